/* Fits the cost models' constants to measured times, and scores any constants against them. */
#ifndef OLACONV_BENCH_FIT_FIT_H
#define OLACONV_BENCH_FIT_FIT_H

#include "bench/fit/samples.h"

#include <stdbool.h>

/* Starts from `start`, and moves only the constants that are free. Every set has a sample. */
Constants fit_constants(const SampleSet *sets, int count, const Constants *start,
                        const bool is_free[CONSTANT_COUNT]);

/* The time of the picked sample over that of the fastest. */
typedef struct Regret {
    double mean, worst; /* the mean is geometric */
} Regret;

Regret regret_of(const SampleSet *sets, int count, const Constants *constants);

/* The median factor by which one solver's estimates are off, either way. NaN without samples. */
double typical_error(const SampleSet *sets, int count, const Constants *constants,
                     const char *solver);

#endif
