/* What the guard learns of the values that a transform meets, while they are in the first cache.
 * None of it depends on the order in which they come, and so on the threads. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_PEAKS_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_PEAKS_H

#include "fft/cpu/transform/complex.h"
#include "internal/cpu/guard.h"
#include "internal/cpu/real_bits.h"

/* Of a tile's samples, or of its sums. The threads that share a block add to it. */
typedef struct Peak {
    Real floor;   /* if it is not 0, the reals below it are counted */
    Real ceiling; /* if it `has_outliers`, the reals that are not within this become zeros */
    bool has_outliers, seeks_fractions;
    bool is_columnar; /* an output meets one column, so `most_small` is of one lane */

    _Atomic int64_t bits; /* of a bound on the magnitudes, which is 0 or not finite if they are */
    _Atomic int64_t small, most_small; /* below the floor: in all, and in one strip of one plane */
    atomic_bool has_fraction;
} Peak;

/* One task's share of a peak. */
typedef struct Tally {
    Words largest;
    Mask fractions;
    int64_t small, most_small;
} Tally;

/* From this magnitude on every Real is whole, so adding it rounds a smaller one. */
static const Real ALL_WHOLE = sizeof(Real) == sizeof(float) ? 0x1p23 : 0x1p52;

static inline Mask lanes_within(Vector values, Real ceiling) {
    return magnitudes_of(values) <= ceiling;
}

/* Returns how many reach the floor in each lane, if it `counts`. */
SPECIALISED Mask tally_vectors(Tally *tally, const Vector *values, int64_t count, Real floor,
                               bool counts, bool seeks_fractions) {
    Words largest = tally->largest;
    Mask fractions = tally->fractions, reaching = (Mask)(Vector){0};
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        const Vector size = magnitudes_of(values[i]);
        largest = larger_words(largest, (Words)size);
        if (counts)
            reaching -= size >= floor;
        if (seeks_fractions)
            fractions |= (size < ALL_WHOLE) & (size + ALL_WHOLE - ALL_WHOLE != size);
    }
    tally->largest = largest;
    tally->fractions = fractions;
    return reaching;
}

/* `reals` of the data are samples, and not zeros from outside the input. */
static inline void tally_run(Tally *tally, const Peak *peak, Complex *data, int64_t length,
                             int64_t reals) {
    Vector *values = (Vector *)data;
    for (int64_t i = 0; peak->has_outliers && i < 2 * length; i++)
        values[i] = (Vector)((Mask)values[i] & lanes_within(values[i], peak->ceiling));
    const bool seeks_fractions = peak->seeks_fractions && !any_lane(tally->fractions);
    if (!seeks_fractions && peak->floor == 0) {
        tally_vectors(tally, values, 2 * length, 0, false, false);
        return;
    }
    const Mask reaching = seeks_fractions
                              ? tally_vectors(tally, values, 2 * length, peak->floor, true, true)
                              : tally_vectors(tally, values, 2 * length, peak->floor, true, false);
    RealBits total = 0;
    for (int lane = 0; lane < LANES; lane++)
        total += reaching[lane];
    const int64_t small = reals - total;
    int64_t in_column = peak->is_columnar ? 0 : small;
    for (int lane = 0; peak->is_columnar && lane < LANES; lane++)
        in_column = larger(in_column, 2 * length - reaching[lane]);
    tally->small += small;
    tally->most_small = larger(tally->most_small, smaller(small, in_column));
}

static inline void raise_to(_Atomic int64_t *bound, int64_t value) {
    int64_t seen = *bound;
    while (value > seen && !atomic_compare_exchange_weak(bound, &seen, value))
        continue;
}

static inline void add_tally(Peak *peak, const Tally *tally) {
    int64_t largest = 0;
    for (int lane = 0; lane < LANES; lane++)
        largest = larger(largest, ((Mask)tally->largest)[lane]);
    if (LANE_WORDS == 2 && largest) /* a double's low word may be another value's */
        largest |= UINT32_MAX;
    raise_to(&peak->bits, largest);
    if (peak->floor > 0) {
        peak->small += tally->small;
        raise_to(&peak->most_small, tally->most_small);
    }
    if (any_lane(tally->fractions))
        peak->has_fraction = true;
}

static inline Real peak_size(const Peak *peak) {
    return real_of((RealBits)peak->bits);
}

/* `peak` may be NULL. */
static inline void add_to_peak(Peak *peak, Complex *data, int64_t length) {
    if (!peak || length <= 0)
        return;
    Tally tally = {0};
    tally_run(&tally, peak, data, length, 0);
    add_tally(peak, &tally);
}

#endif
