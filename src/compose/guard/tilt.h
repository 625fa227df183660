/* Computes the far tails of a long row, where samples or taps decay, by exponential tilting. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_TILT_H
#define OLACONV_SRC_COMPOSE_GUARD_TILT_H

#include "src/compose/guard/scratch.h"

/* True for a single row, with no step or dilation. */
bool can_tilt(const Geometry *shape);

/* For finite samples up to `largest`. Sums of whole numbers would not come out whole. It takes
 * memory for one more DoubleFft, and without that leaves the marks as they are. */
void accept_tilted(const Patch *patch, Scratch *scratch, double largest);

#endif
