/* A convolution with some 15 bits more than double precision, for data that is double already. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_SPLIT_H
#define OLACONV_SRC_COMPOSE_GUARD_SPLIT_H

#include "src/compose/guard/scratch.h"

enum { SPLIT_CONVOLUTIONS = 4 };

/* `largest` bounds the samples, which with the taps may be whole. Marks the `sums` that may break
 * the promise. False, with nothing done, if the samples or the taps are near the ends of a double's
 * range. */
bool convolve_split(Scratch *scratch, Promise promise, double largest, bool is_whole);

#endif
