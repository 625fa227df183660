/* Computes one patch's marked outputs by further FFTs. ladder.c lists the steps. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_LADDER_H
#define OLACONV_SRC_COMPOSE_GUARD_LADDER_H

#include "src/compose/guard/double_fft.h"
#include "src/compose/guard/passes.h"

/* One thread's memory. */
typedef struct Scratch {
    DoubleFft fft;
    double *samples, *spare_samples; /* with the shape of the patch's input */
    double *sums, *spare_sums;       /* and of its output */
    Flag *is_excluded;               /* the outputs that meet a sample which has been dropped */
} Scratch;

/* True if further FFTs of `cycles` in all are worth trying against direct sums. */
static inline bool repays(double direct_cycles, double cycles) {
    return direct_cycles > 1.5 * cycles;
}

/* `step_cycles` are those of one convolution of the patch. */
void climb_ladder(const Patch *patch, Scratch *scratch, double step_cycles);

#endif
