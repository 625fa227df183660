/* How a line of taps is cut into *parts* for line_sums.cuh. The last parts have RUN taps each, and
 * the first has the rest, up to RUN + 1. */
#ifndef OLACONV_DIRECT_CUDA_LINE_TAPS_H
#define OLACONV_DIRECT_CUDA_LINE_TAPS_H

#include "internal/runs.h"

typedef struct LineTaps {
    int count;
    int parts, first_part;
    int slots, vectors; /* in the prepared filter, where each part starts on a vector */
    int lead_runs;      /* of samples that a run of sums reads before its own */
} LineTaps;

static inline LineTaps line_taps(int64_t count, olaconv_dtype dtype) {
    LineTaps line;
    line.count = (int)count;
    line.lead_runs = (int)divide_up(count - 1, RUN);
    line.parts = (int)larger(line.lead_runs, 1);
    line.first_part = line.count - (line.parts - 1) * RUN;
    line.slots = line.count + shortfall(line.first_part, reals_per_vector(dtype));
    line.vectors = line.slots / reals_per_vector(dtype);
    return line;
}

/* The tap that a slot holds, or -1. */
static inline HOST_DEVICE int tap_in_slot(const LineTaps *line, int slot) {
    const int tap = slot - (line->slots - line->count);
    return slot < line->first_part ? slot : tap >= line->first_part && tap < line->count ? tap : -1;
}

/* The vectors that a thread loads to add a line of taps to a run of sums. */
static inline int line_loads(const LineTaps *line, olaconv_dtype dtype) {
    const int length = reals_per_vector(dtype);
    return (int)divide_up(line->first_part - 1, length) + (2 * line->parts - 1) * RUN / length;
}

#endif
