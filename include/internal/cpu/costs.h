/* The costs that the CPU's models share: those of memory and of threads. Constants here and in
 * the solvers were fitted to timings of one Zen 4 core, in cycles of a nominal 3 GHz. */
#ifndef OLACONV_INTERNAL_CPU_COSTS_H
#define OLACONV_INTERNAL_CPU_COSTS_H

#include "internal/solver.h"

/* What a core's own cache can be relied on to hold. */
enum { FIRST_CACHE_BYTES = 32 * 1024, PRIVATE_CACHE_BYTES = 256 * 1024, CACHE_LINE_BYTES = 64 };

/* Two things that overlap, though not perfectly. */
static inline double slower_of(double a, double b) {
    return a > b ? a + b * b / a / 4 : b > 0 ? b + a * a / b / 4 : 0;
}

static inline double streamed_bytes(const Geometry *geometry) {
    return (double)input_count(geometry) * (double)element_bytes(geometry->input_dtype) +
           (double)result_count(geometry) * (double)element_bytes(geometry->output_dtype);
}

/* The time for `cycles` of work in equal tasks, during which the input and output pass once. */
static inline double threaded_seconds(const Geometry *geometry, const DeviceFacts *facts,
                                      double cycles, int64_t tasks, int threads) {
    const double seconds_to_wake = 5e-6, saturating_cores = 6;
    const double core_bytes_per_second =
        2 * streamed_bytes(geometry) > (double)facts->cache_bytes ? 1.6e10 : 4e10;
    const double share = (double)divide_up(tasks, threads) / (double)tasks;
    const double memory =
        streamed_bytes(geometry) / core_bytes_per_second * fmax(share, 1 / saturating_cores);
    return slower_of(cycles * share / facts->cycles_per_second, memory) +
           (threads > 1 ? seconds_to_wake : 0);
}

/* A plan that runs once starts its threads one after another, and each must repay that. */
static inline int threads_repaid_by(double cycles, int limit) {
    const double cycles_to_start = 120000;
    return (int)fmax(fmin(sqrt(cycles / cycles_to_start), limit), 1);
}

#endif
