/* The tiled CPU solver's time, from the counts of what its loops do. */
#include "direct/cpu/tiling.h"

typedef struct Rates {
    double product, load;         /* of a vector, in the inner loops */
    double column, register_tile; /* besides those */
    double row, copied_vector;    /* in staging and storing */
} Rates;

static const Rates rates[] = {
    [OLACONV_INSTRUCTIONS_PORTABLE] = {0.5, 0.5, 1, 30, 8, 1.2},
    [OLACONV_INSTRUCTIONS_AVX2] = {0.5, 0.7, 1, 30, 8, 2},
    [OLACONV_INSTRUCTIONS_AVX512] = {0.95, 1.5, 1, 60, 8, 4},
};

static const double CYCLES_PER_TILE = 300, CYCLES_PER_MAP = 30, CYCLES_PER_CHANNEL = 30;
static const double CYCLES_PER_STRIDED_REAL = 1, CYCLES_PER_SHUFFLED_REAL = 0.3;
static const double CYCLES_PER_LISTED_TERM = 3;

/* For each staged byte, once a tile outgrows the first cache and once it outgrows the second. */
static const double SECOND_CACHE_CYCLES = 0.015, THIRD_CACHE_CYCLES = 0.03;

/* A row that starts somewhere new in memory costs as much as this many bytes more. */
static const double BYTES_PER_JUMP = 128, CYCLES_PER_JUMPED_BYTE = 0.15;

static double register_tile_cycles(const Geometry *geometry, const Tiling *tiling,
                                   const Rates *rate, int bytes) {
    const double stacks = STACKS_AT_ONCE(bytes), terms = (double)term_count(geometry);
    double columns = terms, loads = terms * (stacks + STACK_HEIGHT / 2.0);
    if (tiling->stacking != STACK_CHANNELS) {
        const int64_t taps = geometry->axis[sliding_axis(tiling)].taps;
        const int64_t period =
            smaller(column_period(geometry, tiling, bytes / real_bytes(geometry->dtype)), taps);
        columns *=
            (double)(period * divide_up(taps, period * TALLEST_COLUMN(bytes))) / (double)taps;
        loads = (terms + columns * (STACK_HEIGHT - 1)) * stacks + terms / 2;
    }
    return rate->register_tile + columns * rate->column +
           slower_of(terms * stacks * STACK_HEIGHT * rate->product, loads * rate->load);
}

static double row_cycles(const Rates *rate, int64_t count, int64_t lanes, int64_t stride,
                         int64_t most_shuffled) {
    if (stride == 1)
        return rate->row + (double)divide_up(count, lanes) * rate->copied_vector;
    const bool is_shuffled = stride > 1 && stride <= most_shuffled;
    return 3 * rate->row +
           (double)count * (is_shuffled ? CYCLES_PER_SHUFFLED_REAL : CYCLES_PER_STRIDED_REAL);
}

double tiling_cycles(const Geometry *geometry, const Tiling *tiling,
                     olaconv_instructions instructions) {
    const Rates *rate = &rates[instructions];
    const Axis *along_x = &geometry->axis[X];
    const TileAxis *axis = tiling->axis;
    const int bytes = vector_bytes(instructions);
    const int64_t lanes = bytes / real_bytes(geometry->dtype), parts = part_count(geometry->dtype);
    const int64_t outputs[AXES] = {axis[Z].outputs, axis[Y].outputs, axis[X].outputs};

    const double staged = (double)staged_count(geometry, tiling);
    const double staged_bytes = staged * (double)real_bytes(geometry->dtype);
    const double staged_rows = staged / (double)axis[X].run;
    const double staging =
        staged_rows * (row_cycles(rate, axis[X].run, lanes,
                                  along_x->input_stride * along_x->step * parts, 4) +
                       CYCLES_PER_MAP / (double)axis[Y].run) +
        (staged_bytes > FIRST_CACHE_BYTES ? staged_bytes * SECOND_CACHE_CYCLES : 0);

    const double passes = (double)(divide_up(tiling->channels, stack_channels(tiling)) * parts);
    const int64_t register_tiles =
        divide_up(tiling->items * stack_count(tiling, outputs, lanes), STACKS_AT_ONCE(bytes));
    const double summing =
        passes * (CYCLES_PER_CHANNEL +
                  (double)register_tiles * register_tile_cycles(geometry, tiling, rate, bytes) +
                  (staged_bytes > PRIVATE_CACHE_BYTES ? staged_bytes * THIRD_CACHE_CYCLES : 0));

    const double output_rows = (double)(tiling->channels * tiling->items * outputs[Z] * outputs[Y]);
    const double storing =
        can_store_stacks(geometry, tiling, outputs)
            ? 0
            : output_rows * (double)parts *
                  row_cycles(rate, outputs[X], lanes, along_x->output_stride * parts, parts);

    const double jumps = outputs[X] < along_x->output
                             ? staged_rows + output_rows
                             : staged_rows / (double)axis[Y].run + output_rows / (double)outputs[Y];
    const double jumping = tiling->prefetches ? jumps * BYTES_PER_JUMP * CYCLES_PER_JUMPED_BYTE : 0;
    return (double)term_count(geometry) * CYCLES_PER_LISTED_TERM +
           (double)tile_count(geometry, tiling) *
               (CYCLES_PER_TILE + staging + summing + storing + jumping);
}
