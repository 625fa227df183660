/* Finds the largest magnitude among the values that a transform meets, for internal/guard.h. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_PEAKS_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_PEAKS_H

#include "fft/cpu/transform/lanes.h"
#include "internal/guard.h"

#include <math.h>

/* An integer as wide as a Real. Magnitudes have the order of their bits, with NaN above all. */
typedef __typeof__(_Generic((Real)0, float: (int32_t)0, double: (int64_t)0)) RealBits;

/* Starts as zeros. The threads that share a block add to it. */
typedef struct Peak {
    _Atomic RealBits bits;
    bool seeks_fractions;
    atomic_bool has_fraction;
} Peak;

static inline RealBits magnitude_bits(const Real *value) {
    RealBits bits;
    memcpy(&bits, value, sizeof bits);
    return bits & (sizeof bits == sizeof(int32_t) ? INT32_MAX : INT64_MAX);
}

static inline Real real_of(RealBits bits) {
    Real value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* From this magnitude on every Real is whole, so adding it rounds a smaller one. */
static const Real ALL_WHOLE = sizeof(Real) == sizeof(float) ? 0x1p23 : 0x1p52;

static inline bool holds_fraction(const Real *values, int64_t count) {
    RealBits found = 0;
    for (int64_t i = 0; i < count; i++) {
        const Real size = real_of(magnitude_bits(values + i));
        found |= (size < ALL_WHOLE) & (size + ALL_WHOLE - ALL_WHOLE != size);
    }
    return found;
}

/* Takes `runs` runs of `length` vectors, `pitch` apart. `peak` may be NULL. */
static void add_to_peak(Peak *peak, const Complex *data, int64_t runs, int64_t pitch,
                        int64_t length) {
    if (!peak || length <= 0)
        return;
    RealBits largest = 0;
    for (int64_t run = 0; run < runs; run++) {
        const Real *values = (const Real *)(data + run * pitch);
        for (int64_t i = 0; i < 2 * length * LANES; i++)
            largest = magnitude_bits(values + i) > largest ? magnitude_bits(values + i) : largest;
        if (peak->seeks_fractions && !peak->has_fraction &&
            holds_fraction(values, 2 * length * LANES))
            peak->has_fraction = true;
    }
    RealBits seen = peak->bits;
    while (largest > seen && !atomic_compare_exchange_weak(&peak->bits, &seen, largest))
        continue;
}

#endif
