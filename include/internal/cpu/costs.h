/* The costs that the CPU's models share: those of moving data with runs.h. Constants here and in
 * the solvers were fitted to timings of one Zen 3 core, in cycles of a nominal 3 GHz. */
#ifndef OLACONV_INTERNAL_CPU_COSTS_H
#define OLACONV_INTERNAL_CPU_COSTS_H

#include "internal/solver.h"

/* What a core's own cache can be relied on to hold. */
enum { PRIVATE_CACHE_BYTES = 256 * 1024 };

/* Loading or storing a run of `count` reals, from elements that are adjacent or not. */
static inline double run_cycles(const Geometry *geometry, int64_t count, bool is_adjacent) {
    const double per_run = 35, per_packed_byte = 0.08, per_strided_real = 1.2;
    const bool is_packed = is_adjacent && !is_complex(geometry->dtype);
    return per_run + (double)count * (is_packed
                                          ? per_packed_byte * (double)real_bytes(geometry->dtype)
                                          : per_strided_real);
}

/* Reading the input and writing the output once, unless they stay in the cache between calls. */
static inline double streaming_seconds(const Geometry *geometry, const DeviceFacts *facts) {
    const double bytes = ((double)input_count(geometry) + (double)output_count(geometry)) *
                         (double)element_bytes(geometry->dtype);
    return 2 * bytes > (double)facts->cache_bytes ? bytes / facts->bytes_per_second : 0;
}

#endif
