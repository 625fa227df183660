/* The memory that a plan on the CPU should keep within. */
#ifndef OLACONV_INTERNAL_CPU_MEMORY_H
#define OLACONV_INTERNAL_CPU_MEMORY_H

#include "internal/cpu/costs.h"

/* For the workspace and the prepared filter together: a quarter of the input and the output, and
 * most of 64 MB. A large filter needs spectra and blocks of several times its own size. */
static inline int64_t plan_memory_budget(const Geometry *geometry) {
    const double spare_bytes = 56e6, times_the_filter = 64;
    double filter_bytes =
        (double)channel_pair_count(geometry) * (double)element_bytes(geometry->sum_dtype);
    for (int axis = 0; axis < AXES; axis++)
        filter_bytes *= (double)geometry->axis[axis].taps;
    return (int64_t)fmin(
        fmax(streamed_bytes(geometry) / 4 + spare_bytes, times_the_filter * filter_bytes),
        (double)SATURATED);
}

#endif
