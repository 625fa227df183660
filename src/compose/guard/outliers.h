/* Takes the samples that would spoil a transform out of a patch, and adds up their terms alone. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_OUTLIERS_H
#define OLACONV_SRC_COMPOSE_GUARD_OUTLIERS_H

#include "src/compose/guard/patch.h"

/* The larger part, or NaN if either is. */
static inline double sample_size(const double *sample, int64_t parts) {
    if (parts == 1)
        return fabs(*sample);
    const double first = fabs(sample[0]), second = fabs(sample[parts - 1]);
    return first > second || isnan(first) ? first : second;
}

typedef struct Outliers {
    double
        least; /* the size from which a sample is one; infinity if only those that are not finite */
    int64_t count;
    double largest_other; /* a bound on the other samples; 0 if they are all zeros */
    bool has_zeros;
    int64_t nans; /* among the outliers */
} Outliers;

/* Every NaN and infinity, and up to `most` samples that stand well above the rest. */
Outliers find_outliers(const Geometry *shape, const double *samples, int64_t most);

/* Replaces them with zeros, and adds their terms to `sums`. False if the call is cancelled. */
bool scatter_outliers(const Patch *patch, const Outliers *outliers, const double *weights,
                      double *samples, double *sums);

#endif
