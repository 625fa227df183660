/* What the guard learns of the values that a transform meets, while they are in the first cache.
 * None of it depends on the order in which they come, and so on the threads. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_PEAKS_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_PEAKS_H

#include "fft/cpu/transform/lanes.h"
#include "internal/cpu/guard.h"
#include "internal/cpu/real_bits.h"

/* Of a tile's samples, or of its sums. The threads that share a block add to it. */
typedef struct Peak {
    Real floor;   /* if it is not 0, the reals that reach it are counted */
    Real ceiling; /* if it `has_outliers`, the reals that are not within this become zeros */
    bool has_outliers, seeks_fractions;

    _Atomic RealBits bits; /* of a bound on the magnitudes, which is 0 or not finite if they are */
    _Atomic int64_t reaching_floor;
    atomic_bool has_fraction;
} Peak;

/* One task's share of a peak. */
typedef struct Tally {
    Words largest;
    Mask reaching_floor, fractions;
} Tally;

/* From this magnitude on every Real is whole, so adding it rounds a smaller one. */
static const Real ALL_WHOLE = sizeof(Real) == sizeof(float) ? 0x1p23 : 0x1p52;

static inline Mask lanes_within(Vector values, Real ceiling) {
    return magnitudes_of(values) <= ceiling;
}

SPECIALISED void tally_vectors(Tally *tally, const Vector *values, int64_t count, Real floor,
                               bool counts, bool seeks_fractions) {
    Tally own = *tally;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        const Vector size = magnitudes_of(values[i]);
        own.largest = larger_words(own.largest, (Words)size);
        if (counts)
            own.reaching_floor -= size >= floor;
        if (seeks_fractions)
            own.fractions |= (size < ALL_WHOLE) & (size + ALL_WHOLE - ALL_WHOLE != size);
    }
    *tally = own;
}

static inline void tally_run(Tally *tally, const Peak *peak, Complex *data, int64_t length) {
    Vector *values = (Vector *)data;
    for (int64_t i = 0; peak->has_outliers && i < 2 * length; i++)
        values[i] = (Vector)((Mask)values[i] & lanes_within(values[i], peak->ceiling));
    if (peak->seeks_fractions && !any_lane(tally->fractions))
        tally_vectors(tally, values, 2 * length, peak->floor, true, true);
    else if (peak->floor > 0)
        tally_vectors(tally, values, 2 * length, peak->floor, true, false);
    else
        tally_vectors(tally, values, 2 * length, 0, false, false);
}

static inline void add_tally(Peak *peak, const Tally *tally) {
    RealBits largest = 0;
    int64_t reaching_floor = 0;
    for (int lane = 0; lane < LANES; lane++) {
        const RealBits bits = ((Mask)tally->largest)[lane];
        largest = bits > largest ? bits : largest;
        reaching_floor += tally->reaching_floor[lane];
    }
    if (LANE_WORDS == 2 && largest) /* a double's low word may be another value's */
        largest |= (RealBits)UINT32_MAX;
    RealBits seen = peak->bits;
    while (largest > seen && !atomic_compare_exchange_weak(&peak->bits, &seen, largest))
        continue;
    if (peak->floor > 0)
        peak->reaching_floor += reaching_floor;
    if (any_lane(tally->fractions))
        peak->has_fraction = true;
}

/* `peak` may be NULL. */
static inline void add_to_peak(Peak *peak, Complex *data, int64_t length) {
    if (!peak || length <= 0)
        return;
    Tally tally = {0};
    tally_run(&tally, peak, data, length);
    add_tally(peak, &tally);
}

#endif
