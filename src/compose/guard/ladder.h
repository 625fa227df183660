/* Computes one patch's marked outputs by further FFTs. ladder.c lists the steps. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_LADDER_H
#define OLACONV_SRC_COMPOSE_GUARD_LADDER_H

#include "src/compose/guard/scratch.h"

/* `step_cycles` are those of one convolution of the patch. */
void climb_ladder(const Patch *patch, Scratch *scratch, double step_cycles);

#endif
