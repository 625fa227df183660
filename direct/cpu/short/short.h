/* What the solver for short rows of outputs shares with its kernels. */
#ifndef OLACONV_DIRECT_CPU_SHORT_SHORT_H
#define OLACONV_DIRECT_CPU_SHORT_SHORT_H

#include "internal/cpu/builds.h"
#include "internal/cpu/epilogue.h"

/* What a vector holds neighbours of. */
typedef enum Along { ALONG_OUTPUTS, ALONG_TAPS, ALONG_COUNT } Along;

typedef struct ShortKernels {
    ReadSums read_sums[ALONG_COUNT];
} ShortKernels;

DECLARE_BUILDS(ShortKernels, short_kernels)

#endif
