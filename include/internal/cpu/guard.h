/* What the CPU's FFT and src/compose/guard/ share, besides internal/guard.h. */
#ifndef OLACONV_INTERNAL_CPU_GUARD_H
#define OLACONV_INTERNAL_CPU_GUARD_H

#include "internal/guard.h"

#include <string.h>

/* Of one output channel. A complex tap's larger part stands for its magnitude. */
typedef struct TapSizes {
    double sum;
    double least; /* of those that are not zero */
    bool has_zeros;
    bool has_one_sign; /* and they are real */
} TapSizes;

/* On the CPU, a job's guard is the first member of one of these. */
typedef struct CpuGuard {
    Guard common;
    const TapSizes *sizes;
    bool skips_taps; /* some channel has zero taps that are no part of its sums */
} CpuGuard;

static inline const CpuGuard *cpu_guard_of(const Job *job) {
    return (const CpuGuard *)job->guard;
}

/* A mark is the NaN that has all its bits set, in an output's real part. Any other NaN is a result.
 * No arithmetic may touch a mark, which might change its bits. */
static inline double double_mark(void) {
    double mark;
    memset(&mark, 0xff, sizeof mark);
    return mark;
}

#endif
