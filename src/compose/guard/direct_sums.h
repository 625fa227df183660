/* Direct sums, for the outputs that are marked in one run. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_DIRECT_SUMS_H
#define OLACONV_SRC_COMPOSE_GUARD_DIRECT_SUMS_H

#include "internal/cpu/builds.h"
#include "internal/cpu/epilogue.h"

/* All take a guarded job whose filter is the real taps. */
typedef struct DirectSums {
    double (*cycles)(const Job *job, SumRun run); /* 0 if it has no mark */
    void (*replace_marks)(const Job *job, SumRun run);

    /* Replaces marks by those of some packed sums that are finite. */
    void (*take_finite)(const Job *job, SumRun run, const void *sums);
} DirectSums;

DECLARE_BUILDS(DirectSums, direct_sums)

static inline const DirectSums *direct_sums_of(const Job *job) {
    return direct_sums_for(job->candidate->instructions, job->geometry->sum_dtype);
}

#endif
