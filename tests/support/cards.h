/* Recorded devices, and a way to plan for one of them on the GPU at hand. */
#ifndef OLACONV_TESTS_CARDS_H
#define OLACONV_TESTS_CARDS_H

#include "internal/solver.h"

#define HOPPER(card, memory, cache, bandwidth)                                                     \
    {.backend = OLACONV_BACKEND_CUDA,                                                              \
     .name = #card,                                                                                \
     .memory_bytes = (int64_t)(memory),                                                            \
     .cache_bytes = (cache) << 20,                                                                 \
     .bytes_per_second = (bandwidth),                                                              \
     .cycles_per_second = 1.98e9,                                                                  \
     .processors = 132,                                                                            \
     .compute_capability = 90,                                                                     \
     .double_slowdown = 2,                                                                         \
     .threads_per_processor = 2048,                                                                \
     .shared_bytes_per_processor = 233472,                                                         \
     .shared_bytes_per_block = 232448}

static const DeviceFacts devices[] = {
    {.backend = OLACONV_BACKEND_CPU,
     .name = "one CPU core",
     .instructions = OLACONV_INSTRUCTIONS_AVX2,
     .memory_bytes = (int64_t)32e9,
     .cache_bytes = 16 << 20,
     .bytes_per_second = 1e10,
     .cycles_per_second = 3e9,
     .processors = 1},
#ifdef OLACONV_WITH_CUDA
    HOPPER(H200, 141e9, 60, 4.8e12),
    HOPPER(H100, 80e9, 50, 3.35e12),
    {.backend = OLACONV_BACKEND_CUDA,
     .name = "A100",
     .memory_bytes = (int64_t)40e9,
     .cache_bytes = 40 << 20,
     .bytes_per_second = 1.555e12,
     .cycles_per_second = 1.41e9,
     .processors = 108,
     .compute_capability = 80,
     .double_slowdown = 2,
     .threads_per_processor = 2048,
     .shared_bytes_per_processor = 167936,
     .shared_bytes_per_block = 166912},
    {.backend = OLACONV_BACKEND_CUDA,
     .name = "T4",
     .memory_bytes = (int64_t)16e9,
     .cache_bytes = 4 << 20,
     .bytes_per_second = 3.2e11,
     .cycles_per_second = 1.59e9,
     .processors = 40,
     .compute_capability = 75,
     .double_slowdown = 32,
     .threads_per_processor = 1024,
     .shared_bytes_per_processor = 65536,
     .shared_bytes_per_block = 65536},
#endif
};

/* For the rest of this test, plans count on so few multiprocessors that small problems
 * fill them. */
void pretend_processors(int count);

#endif
