/* Which runs of an FFT's outputs hold marks, and what it would cost to sum them directly. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_MARKS_H
#define OLACONV_SRC_COMPOSE_GUARD_MARKS_H

#include "internal/cpu/epilogue.h"
#include "internal/cpu/guard.h"

/* A *run* is up to RUN_RESULTS outputs of one row, which direct sums compute together. */
typedef struct Marks {
    const Job *job; /* with its guard, and the real taps for its filter */
    const DeviceFacts *facts;
    float *cycles;  /* to sum each run; 0 if it has no mark. [item][channel][z][y][run] */
    int64_t runs_in_row, count;
} Marks;

/* True if further FFTs of `cycles` in all are worth trying against direct sums. */
static inline bool repays(double direct_cycles, double cycles) {
    return direct_cycles > 1.5 * cycles;
}

static inline int64_t run_number(const Marks *marks, int64_t map, int64_t z, int64_t y, int64_t x) {
    const Axis *axis = marks->job->geometry->axis;
    return ((map * axis[Z].output + z) * axis[Y].output + y) * marks->runs_in_row + x / RUN_RESULTS;
}

#endif
