/* The guard's passes over outputs and samples. Each is compiled for every build, and takes the one
 * of the job's own precision. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_PASSES_H
#define OLACONV_SRC_COMPOSE_GUARD_PASSES_H

#include "internal/cpu/builds.h"
#include "src/compose/guard/patch.h"

/* 0 or 1. Compilers vectorise loops over these, and not over bools. */
typedef unsigned char Flag;

/* The larger part, or NaN if either is. */
static inline double sample_size(const double *sample, int64_t parts) {
    const double first = fabs(sample[0]), second = fabs(sample[parts - 1]);
    return parts == 1 || first > second || isnan(first) ? first : second;
}

/* Of a patch's reals. */
typedef struct SampleRange {
    double least, largest; /* bounds on those that are finite and not zero; 0 if there are none */
    bool has_zeros, has_both_signs, has_nans, has_infinities;
} SampleRange;

/* Values for a patch's outputs, with its shape. One is known unless it is a mark, or is excluded,
 * or has a size from `zero_below` up to `known_from`. */
typedef struct PatchSums {
    const double *values;
    const Flag *is_excluded;
    double zero_below, known_from;
} PatchSums;

typedef struct GuardPasses {
    /* Samples that no output reads are zeros. */
    void (*gather_samples)(const Patch *patch, double *samples);
    SampleRange (*range_of)(const Geometry *shape, const double *samples);
    bool (*are_whole)(const Geometry *shape, const double *samples);

    /* An indicator is 1 for each sample whose size is not within `limit`, and 0 for the rest. */
    void (*indicate_above)(const Geometry *shape, const double *samples, double limit,
                           double *indicators);

    /* Stores the known values in place of marks, and prices their runs again. True if a
     * mark is left that is not excluded. */
    bool (*accept_sums)(const Patch *patch, PatchSums sums);
} GuardPasses;

DECLARE_BUILDS(GuardPasses, guard_passes)

static inline const GuardPasses *passes_of(const Job *job) {
    return guard_passes_for(job->candidate->instructions, job->geometry->sum_dtype);
}

#endif
