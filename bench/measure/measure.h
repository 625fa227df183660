/* Plans, verifies and times problems. docs/benchmarks.md describes the method. */
#ifndef OLACONV_BENCH_MEASURE_H
#define OLACONV_BENCH_MEASURE_H

#include "bench/measure/measurement.h"
#include "bench/measure/operands.h"

typedef struct Method {
    bool verify;
    bool one_call;
    double time_limit; /* a candidate estimated to take more seconds than this is skipped */
} Method;

typedef struct Job {
    const Operands *operands;
    olaconv_options options;
    Measurement result;
} Job;

/* Does no more than ask the planner: fills in the candidate, its estimate and its workspace. */
Measurement predict(const olaconv_problem *problem, const olaconv_options *options);

/* Verifying takes far longer than timing and leaves a GPU idle, so jobs are verified in groups, a
 * thread for each. Timing starts only when all those threads have ended. */
enum { MAX_GROUP = 16 };

/* Whether a group of so many jobs, with so much data, can take one more. An empty one can. */
bool group_has_room(const Machine *machine, const Method *method, int jobs, double bytes);

/* Measures the first group, at least one job, and gives its size. */
int measure_some(Job *jobs, int count, const Method *method);

void measure_all(Job *jobs, int count, const Method *method);

/* Sorts the values. */
double median(double *values, int count);

#endif
