/* What the cost models of GPU solvers share. */
#ifndef OLACONV_INTERNAL_GPU_COST_H
#define OLACONV_INTERNAL_GPU_COST_H

#include "internal/solver.h"

#include <math.h>

enum {
    WARP = 32,
    SECTOR_BYTES = 32,           /* the least that memory moves */
    LINE_BYTES = 128,            /* of the caches; the first looks up one in a cycle */
    SCHEDULERS = 4,              /* in a multiprocessor; each issues one warp instruction a cycle */
    RESERVED_SHARED_BYTES = 1024 /* the system's part of each resident block */
};

/* Between the end of one kernel and the next at full speed. */
static const double LAUNCH_SECONDS = 2.5e-6;

/* A plain copy reaches about this share of the rated bandwidth. */
static inline double memory_seconds(const DeviceFacts *facts, double bytes) {
    return bytes / (0.88 * facts->bytes_per_second);
}

/* Between the last cache and the multiprocessors, at a nominal 16 bytes a cycle for each. */
static inline double cache_seconds(const DeviceFacts *facts, double bytes) {
    return bytes / (16 * facts->processors * facts->cycles_per_second);
}

/* With every scheduler busy. */
static inline double issue_seconds(const DeviceFacts *facts, double thread_instructions) {
    return thread_instructions / (WARP * SCHEDULERS * facts->processors * facts->cycles_per_second);
}

/* Issue slots that one real multiply-add takes. */
static inline double arithmetic_slots(const DeviceFacts *facts, olaconv_dtype dtype) {
    return is_double(dtype) ? facts->double_slowdown : 1;
}

/* The blocks that a multiprocessor holds, if its registers suffice for `register_threads`. */
static inline int resident_blocks(const DeviceFacts *facts, int threads, int register_threads,
                                  int shared_bytes) {
    const int64_t by_threads = smaller(register_threads, facts->threads_per_processor) / threads;
    const int64_t by_shared = facts->shared_bytes_per_processor /
                              round_up(shared_bytes + RESERVED_SHARED_BYTES, 128); /* its unit */
    return (int)larger(1, smaller(smaller(by_threads, by_shared), 32));
}

/* Two demands that mostly overlap: near the larger, and a quarter over it when they are equal. */
static inline double overlapped(double first, double second) {
    return cbrt(first * first * first + second * second * second);
}

/* The same for a kernel that loads ahead of its work: an eighth over when they are equal. */
static inline double pipelined(double first, double second) {
    return sqrt(overlapped(first * first, second * second));
}

/* What a solver's kernels take to prepare a filter. */
static inline double gpu_setup_seconds(const DeviceFacts *facts, double least_seconds,
                                       double slots_per_byte, int64_t filter_bytes) {
    const double bytes = (double)filter_bytes;
    return least_seconds +
           overlapped(issue_seconds(facts, slots_per_byte * bytes), memory_seconds(facts, bytes));
}

/* Blocks of equal work, which multiprocessors take as room comes free. */
typedef struct Waves {
    int64_t blocks;
    int warps, resident; /* in a block, and the blocks in a multiprocessor */
    double slots;        /* that each warp takes */
    double lone_cycles;  /* that it would take on its own */
} Waves;

static inline double one_wave_cycles(const Waves *waves, int64_t blocks) {
    const double turns = (double)divide_up(blocks * waves->warps, SCHEDULERS);
    return blocks > 0 ? overlapped(turns * waves->slots, waves->lone_cycles) : 0;
}

/* The share of the blocks that one wave holds. */
static inline double last_wave_share(const DeviceFacts *facts, const Waves *waves) {
    return fmin(1, (double)waves->resident * facts->processors / (double)waves->blocks);
}

static inline double wave_seconds(const DeviceFacts *facts, const Waves *waves) {
    const int64_t blocks = divide_up(waves->blocks, facts->processors);
    const int64_t whole = blocks / waves->resident;
    return ((double)whole * one_wave_cycles(waves, waves->resident) +
            one_wave_cycles(waves, blocks % waves->resident)) /
           facts->cycles_per_second;
}

/* The pieces of memory that a warp's access touches, beyond each that a stride of 1 would. */
static inline double extra_pieces(const Geometry *geometry, int64_t stride, int piece_bytes) {
    const int64_t elements = piece_bytes / element_bytes(geometry->input_dtype);
    return (double)(smaller(larger(magnitude(stride), 1), elements) - 1);
}

static inline double extra_sectors(const Geometry *geometry, int64_t stride) {
    return extra_pieces(geometry, stride, SECTOR_BYTES);
}

static inline double extra_lines(const Geometry *geometry, int64_t stride) {
    return extra_pieces(geometry, stride, LINE_BYTES);
}

/* For outputs that are stored one to a sector, and at another time than their neighbours. Once the
 * output outgrows the cache, sectors go to memory half written, and must come back. */
static inline double scattered_store_seconds(const DeviceFacts *facts, const Geometry *geometry) {
    static const double CACHED_COST = 1.7, UNCACHED_COST = 5;
    const double bytes =
        (double)output_count(geometry) * (double)element_bytes(geometry->input_dtype);
    const double missed = fmax(1 - 0.75 * (double)facts->cache_bytes / bytes, 0);
    return cache_seconds(facts, bytes * extra_sectors(geometry, geometry->axis[X].output_stride) *
                                    (CACHED_COST + missed * UNCACHED_COST));
}

static inline double scattered_load_seconds(const DeviceFacts *facts, const Geometry *geometry) {
    return cache_seconds(facts, (double)input_count(geometry) *
                                    (double)element_bytes(geometry->input_dtype) *
                                    extra_sectors(geometry, geometry->axis[X].input_stride));
}

/* Each input read once and each result written once. */
static inline double least_bytes(const Geometry *geometry) {
    return (double)element_bytes(geometry->input_dtype) * (double)input_count(geometry) +
           (double)element_bytes(geometry->output_dtype) * (double)result_count(geometry);
}

#endif
