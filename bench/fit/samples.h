/* A problem's candidates, each with a measured time and an estimate under any constants. */
#ifndef OLACONV_BENCH_FIT_SAMPLES_H
#define OLACONV_BENCH_FIT_SAMPLES_H

#include "bench/fit/constants.h"

#include <olaconv/olaconv.h>

typedef struct Sample {
    const char *name; /* as options.solver takes it */
    const char *solver;
    double seconds; /* for the caller to measure */
    const struct Ranked *entry;
} Sample;

typedef struct SampleSet {
    Sample *samples;
    int count;
    struct Planning *planning;
} SampleSet;

/* For a problem in the current GPU's memory: at most `variants` candidates of each solver that
 * could be the fastest. Dies if no solver takes the problem. */
SampleSet sample_candidates(const olaconv_problem *problem, const olaconv_options *options,
                            int variants);

/* Drops the samples whose time is NaN. */
void keep_measured(SampleSet *set);

double sample_estimate(const SampleSet *set, const Sample *sample, const Constants *constants);

/* The one of the samples that the planner would pick. There must be one. */
const Sample *sample_picked(const SampleSet *set, const Constants *constants);

void sample_set_destroy(SampleSet *set);

#endif
