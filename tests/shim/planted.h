/* One small kernel that is right, and faults that can be planted in it. */
#ifndef OLACONV_TESTS_SHIM_PLANTED_H
#define OLACONV_TESTS_SHIM_PLANTED_H

#include "internal/basics.h"

#include <cuda_runtime_api.h>

BEGIN_C_LINKAGE

typedef enum Fault {
    NO_FAULT,
    GLOBAL_OVERRUN,
    SHARED_OVERRUN,
    COPY_OVERRUN,
    MISALIGNED_VECTOR,
    MISALIGNED_COPY,
    MISSING_WAIT,
    MISSING_BARRIER,
    SPLIT_BARRIER,
    SPLIT_SHUFFLE,
    UNWRITTEN_OUTPUT,
} Fault;

/* Runs the kernel and counts its wrong outputs; -1 if the runtime refuses a call. */
int count_wrong_outputs(Fault fault);

/* The winner of a race within one block. */
int first_thread_to_run(int threads);

/* Launches a kernel that does nothing, with an allowance of shared memory unless that is 0. */
cudaError_t launch_idle(unsigned grid_y, unsigned threads, int shared_bytes, int allowed_bytes);

END_C_LINKAGE

#endif
