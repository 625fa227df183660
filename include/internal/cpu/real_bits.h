/* The bits of a build's Real, and the marks of internal/cpu/guard.h. */
#ifndef OLACONV_INTERNAL_CPU_REAL_BITS_H
#define OLACONV_INTERNAL_CPU_REAL_BITS_H

#include "internal/cpu/vector.h"

#include <float.h>

/* An integer as wide as a Real. Magnitudes have the order of their bits, with NaN above all. */
typedef __typeof__(_Generic((Real)0, float: (int32_t)0, double: (int64_t)0)) RealBits;

#define REAL_MAX _Generic((Real)0, float: FLT_MAX, double: DBL_MAX)

enum { MARK_BITS = -1 };

static inline RealBits bits_of(Real value) {
    RealBits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline Real real_of(RealBits bits) {
    Real value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline bool is_mark(Real value) {
    return bits_of(value) == MARK_BITS;
}

#endif
