/* The CPU repairs whole runs of results, so that its vectors run along X. */
#ifndef OLACONV_SRC_COMPOSE_REPAIR_CPU_H
#define OLACONV_SRC_COMPOSE_REPAIR_CPU_H

#include "internal/cpu/epilogue.h"

/* Both take a job whose filter is the real taps of direct/cpu/taps.h. */
typedef struct RepairKernels {
    bool (*is_finite)(const Job *job, const SumRun *results);
    ReadSums read_sums;
} RepairKernels;

#endif
