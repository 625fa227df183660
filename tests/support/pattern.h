/* Kinds of data, from the easy to those that are hardest on rounding. */
#ifndef OLACONV_TESTS_PATTERN_H
#define OLACONV_TESTS_PATTERN_H

#include "tests/support/buffer.h"

typedef enum Pattern {
    NOISE,    /* uniform, with a mean of zero */
    POSITIVE, /* uniform from 0 to 1 */
    FLAT,     /* as a filter, a box */
    RAMP,
    BELL,    /* a Gaussian whose tails are lost in any sum with its centre */
    HAAR,    /* a step from -c to c halfway along each row */
    HALVES,  /* the same step, halfway through each channel */
    NYQUIST, /* c, -c, c, ...; as a filter, a derivative */
    TONE,
    IMPULSE, /* 1 at each channel's centre */
    SPIKE,   /* POSITIVE, with 1e8 at each channel's centre */
    ZEROS,
    PATTERN_COUNT,
} Pattern;

const char *pattern_name(Pattern pattern);

/* Writes the image. The seed also sets the level c, since rounding depends on its low bits. */
void pattern_fill(Buffer *buffer, Pattern pattern, double scale, uint64_t seed);

#endif
