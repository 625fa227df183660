/* What one thread has for the patches that it takes. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_SCRATCH_H
#define OLACONV_SRC_COMPOSE_GUARD_SCRATCH_H

#include "src/compose/guard/double_fft.h"
#include "src/compose/guard/passes.h"

typedef struct Scratch {
    DoubleFft fft;
    double *samples, *spare_samples; /* with the shape of the patch's input */
    double *sums, *spare_sums;       /* and of its output */
    Flag *is_excluded;               /* the outputs that meet a sample which has been dropped */
} Scratch;

#endif
