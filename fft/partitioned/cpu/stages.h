/* The CPU's stages of a live stream, and what they work with. */
#ifndef OLACONV_FFT_PARTITIONED_CPU_STAGES_H
#define OLACONV_FFT_PARTITIONED_CPU_STAGES_H

#include "fft/cpu/transform/transform.h"
#include "fft/partitioned/engine.h"
#include "internal/cpu/builds.h"

typedef struct StageKernels {
    void (*write_tables)(const Convolver *convolver);
    void (*prepare)(const Convolver *convolver, const Response *response, Workers *workers);
    void (*run[STAGES])(const Convolver *convolver, const StageTask *task);
} StageKernels;

DECLARE_BUILDS(StageKernels, stage_kernels)

/* What the CPU engine keeps in convolver->own. */
typedef struct CpuState {
    const StageKernels *kernels;
    Transform *transforms[MAX_LEVELS];
    void *window;  /* one spectrum of the longest level; as samples, it is [part][2 * size] */
    void *scratch; /* for the transforms; it follows the window, in the same allocation */
} CpuState;

#endif
