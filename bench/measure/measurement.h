/* The outcome and the figures of one timed problem. */
#ifndef OLACONV_BENCH_MEASUREMENT_H
#define OLACONV_BENCH_MEASUREMENT_H

#include "bench/workloads/workload.h"

#include <stdio.h>

typedef enum Outcome {
    OUTCOME_OK,
    OUTCOME_SKIPPED,
    OUTCOME_DECLINED, /* no permitted solver takes the problem */
    OUTCOME_WRONG,
    OUTCOME_FAILED,
} Outcome;

/* A figure that was not measured is NaN. */
typedef struct Measurement {
    Outcome outcome;
    char note[512]; /* the reason for any outcome but OUTCOME_OK */
    char solver[NAME_BYTES];
    char candidate[NAME_BYTES];
    double seconds;
    double estimated_seconds;
    double relative_l2_error;
    double workspace_bytes;
    double filter_bytes;
    double bytes_per_second; /* counting the input, the filter and the output once each */
} Measurement;

/* A measurement with no figures. */
Measurement unmeasured(Outcome outcome, const char *note);

/* Sets an outcome other than OUTCOME_OK. It drops the time, and keeps the planner's figures. */
void abandon(Measurement *measurement, Outcome outcome, const char *note);

/* False for the outcomes that make the program's exit status a failure. */
bool is_acceptable(const Measurement *measurement);

const char *outcome_name(Outcome outcome);

/* These write the last columns of a line, and end it. Callers write their own columns first. */
void write_measurement_header(FILE *tsv);
void write_measurement(FILE *tsv, const Measurement *measurement);

#endif
