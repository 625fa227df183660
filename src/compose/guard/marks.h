/* Which runs of an FFT's outputs hold marks, and what it would cost to sum them directly. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_MARKS_H
#define OLACONV_SRC_COMPOSE_GUARD_MARKS_H

#include "internal/cpu/epilogue.h"
#include "internal/cpu/guard.h"

/* A *run* is up to RUN_RESULTS outputs of one row, which direct sums compute together. */
typedef struct Marks {
    const Job *job; /* with its guard, and the real taps for its filter */
    const DeviceFacts *facts;
    float *cycles; /* to sum each run; 0 if it has no mark. [item][channel][z][y][run] */
    int64_t runs_in_row, count;
    double dense_cycles; /* for an output, if the direct solver takes all those round it too */
} Marks;

/* True if other work of `cycles` in all is worth trying against direct sums. */
static inline bool repays(double direct_cycles, double cycles) {
    return direct_cycles > 1.5 * cycles;
}

static inline SumRun numbered_run(const Geometry *geometry, int64_t number) {
    const Axis *axis = geometry->axis;
    const int64_t across = divide_up(axis[X].output, RUN_RESULTS);
    const int64_t row = number / across, plane = row / axis[Y].output;
    const int64_t map = plane / axis[Z].output, x = number % across * RUN_RESULTS;
    const int64_t channels = geometry->groups * geometry->output_channels;
    return (SumRun){.item = map / channels,
                    .channel = map % channels,
                    .first = {plane % axis[Z].output, row % axis[Y].output, x},
                    .count = smaller(RUN_RESULTS, axis[X].output - x)};
}

static inline int64_t run_number(const Marks *marks, int64_t map, int64_t z, int64_t y, int64_t x) {
    const Axis *axis = marks->job->geometry->axis;
    return ((map * axis[Z].output + z) * axis[Y].output + y) * marks->runs_in_row + x / RUN_RESULTS;
}

#endif
