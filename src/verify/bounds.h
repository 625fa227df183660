/* How far rounding can move a correct result. docs/accuracy.md explains each term. */
#ifndef OLACONV_SRC_VERIFY_BOUNDS_H
#define OLACONV_SRC_VERIFY_BOUNDS_H

#include "src/verify/reference.h"

/* Of one output. */
typedef struct Bound {
    double element; /* on its error */
    double typical; /* its share of the L2 bound, which is the root of the sum of their squares */
} Bound;

/* What the bounds need to know of one output channel's taps. */
typedef struct TapProfile {
    double l1_norm, l2_norm;
    double cancellation; /* from 0 for taps of one sign to 1 for taps that sum to 0 */
    double regularity;   /* from 0 for noise to 1 for taps whose products may all round one way */
} TapProfile;

/* For the reference's selected channel. */
TapProfile profile_taps(const Reference *reference);

/* For the reference's latest output. */
Bound direct_bound(const Reference *reference, const TapProfile *taps, bool splits_products);

/* How large a transform's values become on account of the reference's latest output. */
double fft_peak(const Reference *reference, const TapProfile *taps);

/* For every output of a channel, from the largest sample in its group and its largest fft_peak. */
Bound fft_bound(const Reference *reference, const TapProfile *taps, double largest_sample,
                double largest_peak);

#endif
