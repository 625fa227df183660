/* The tiled CPU solver's time, from the counts of what its loops do. */
#include "direct/cpu/tiled/tiling.h"

/* In cycles. */
typedef struct Rates {
    double product, load;         /* of a vector, in the inner loops */
    double column, register_tile; /* besides those */
    double row, copied_vector;    /* in staging and storing */
    double shuffled_real;         /* at a stride of 2 to 4 */
} Rates;

static const Rates rates[] = {
    [OLACONV_INSTRUCTIONS_PORTABLE] = {0.85, 0.75, 1.5, 25, 11, 1.3, 1.1},
    [OLACONV_INSTRUCTIONS_AVX2] = {0.53, 0.85, 0.6, 45, 8, 3.3, 0.65},
    [OLACONV_INSTRUCTIONS_AVX512] = {0.78, 1.3, 2.3, 100, 13, 3.7, 0.65},
};

static const double CYCLES_PER_TILE = 300, CYCLES_PER_MAP = 48, CYCLES_PER_CHANNEL = 22;
static const double CYCLES_PER_STRIDED_REAL = 1.5, CYCLES_PER_TRANSPOSED_REAL = 0.85;
static const double CYCLES_PER_LISTED_TERM = 2.2, CYCLES_PER_BORDER_REAL = 2.4;

/* Cycles for each byte of a tile that does not fit in L1; for each that does not fit in L2; and
 * for each of the latter again at every pass. */
static const double SECOND_CACHE_CYCLES = 0.035, THIRD_CACHE_CYCLES = 0.12, REREAD_CYCLES = 0.01;

/* For a row that starts somewhere new in memory. */
static const double CYCLES_PER_JUMP = 20;

static double register_tile_cycles(const Geometry *geometry, const Tiling *tiling,
                                   const Rates *rate, int bytes) {
    const double stacks = STACKS_AT_ONCE(bytes), terms = (double)term_count(geometry);
    double columns = terms, loads = terms * (stacks + STACK_HEIGHT / 2.0);
    if (tiling->stacking != STACK_CHANNELS) {
        const int64_t taps = geometry->axis[sliding_axis(tiling)].taps;
        const int64_t period =
            smaller(column_period(geometry, tiling, bytes / real_bytes(geometry->sum_dtype)), taps);
        columns *=
            (double)(period * divide_up(taps, period * TALLEST_COLUMN(bytes))) / (double)taps;
        loads = (terms + columns * (STACK_HEIGHT - 1)) * stacks + terms / 2;
    }
    return rate->register_tile + columns * rate->column +
           slower_of(terms * stacks * STACK_HEIGHT * rate->product, loads * rate->load);
}

/* The cycles to copy one row, out of `planes` that are interleaved. */
static double row_cycles(const Rates *rate, int64_t count, int64_t lanes, int64_t stride,
                         int64_t planes, bool is_shuffled) {
    if (stride == 1)
        return rate->row + (double)divide_up(count, lanes) * rate->copied_vector;
    if (planes >= 4)
        return 3 * rate->row / (double)planes + (double)count * CYCLES_PER_TRANSPOSED_REAL;
    return 3 * rate->row +
           (double)count * (is_shuffled ? rate->shuffled_real : CYCLES_PER_STRIDED_REAL);
}

static double converted_row_cycles(olaconv_dtype dtype, int64_t count, int64_t stride,
                                   bool stores) {
    const double per_row = 60, per_real = 0.5, per_rounding = 1.5;
    return per_row + (double)count * ((stride == 1 ? per_real : CYCLES_PER_STRIDED_REAL) +
                                      (stores && is_integer(dtype) ? per_rounding : 0));
}

static double staged_row_cycles(const Geometry *geometry, const Tiling *tiling, const Rates *rate,
                                int64_t lanes) {
    const Axis *along_x = &geometry->axis[X];
    const TileAxis *axis = tiling->axis;
    const int64_t stride = along_x->input_stride * along_x->step * part_count(geometry->sum_dtype);
    const int64_t planes = inputs_adjoin(geometry) ? tiling->groups * geometry->input_channels : 1;
    const int64_t length = larger(axis[X].outputs, axis[X].least) + axis[X].halo;
    const double border = fmax((double)length - (double)along_x->input / (double)along_x->step, 0);
    const bool widens = geometry->input_dtype != geometry->sum_dtype;
    return (widens ? converted_row_cycles(geometry->input_dtype, length, stride, false)
                   : row_cycles(rate, length, lanes, stride, planes, stride > 1 && stride <= 4)) +
           border * CYCLES_PER_BORDER_REAL + CYCLES_PER_MAP / (double)axis[Y].run;
}

static double stored_row_cycles(const Geometry *geometry, const Tiling *tiling, const Rates *rate,
                                int64_t lanes) {
    const int64_t parts = part_count(geometry->sum_dtype);
    const int64_t stride = geometry->axis[X].output_stride * parts;
    const int64_t planes = outputs_adjoin(geometry) ? tiling->held_channels : parts;
    if (geometry->output_dtype != geometry->sum_dtype)
        return (double)parts *
               converted_row_cycles(geometry->output_dtype, tiling->axis[X].outputs, stride, true);
    return (double)parts *
           row_cycles(rate, tiling->axis[X].outputs, lanes, stride, planes, stride == planes);
}

double tiling_cycles(const Geometry *geometry, const Tiling *tiling,
                     olaconv_instructions instructions) {
    const Rates *rate = &rates[instructions];
    const TileAxis *axis = tiling->axis;
    const int bytes = vector_bytes(instructions);
    const int64_t real = real_bytes(geometry->sum_dtype), lanes = bytes / real;
    const int64_t outputs[AXES] = {axis[Z].outputs, axis[Y].outputs, axis[X].outputs};
    const int64_t channels = tiling->groups * tiling->channels;
    const bool is_held = !can_store_stacks(geometry, tiling, outputs);

    const double staged = (double)staged_count(geometry, tiling);
    const double tile_bytes =
        staged * (double)real + (double)(is_held * tiling->held_channels * tiling->box *
                                         element_bytes(geometry->sum_dtype));
    const double passes =
        (double)(divide_up(channels, stack_channels(tiling)) * part_count(geometry->sum_dtype));
    const double spilling =
        fmax(tile_bytes - FIRST_CACHE_BYTES, 0) * SECOND_CACHE_CYCLES +
        fmax(tile_bytes - PRIVATE_CACHE_BYTES, 0) *
            (THIRD_CACHE_CYCLES + REREAD_CYCLES * passes / (double)tiling->groups);

    const int64_t register_tiles =
        divide_up(tiling->items * stack_count(tiling, outputs, lanes), STACKS_AT_ONCE(bytes));
    const double summing =
        passes * (CYCLES_PER_CHANNEL +
                  (double)register_tiles * register_tile_cycles(geometry, tiling, rate, bytes));

    const double staged_rows = staged / (double)axis[X].run;
    const double output_rows = (double)(channels * tiling->items * outputs[Z] * outputs[Y]);
    const double copying =
        staged_rows * staged_row_cycles(geometry, tiling, rate, lanes) +
        (is_held ? output_rows * stored_row_cycles(geometry, tiling, rate, lanes) : 0);
    const double jumps = outputs[X] < geometry->axis[X].output
                             ? staged_rows + output_rows
                             : staged_rows / (double)axis[Y].run + output_rows / (double)outputs[Y];
    return (double)term_count(geometry) * CYCLES_PER_LISTED_TERM +
           (double)tile_count(geometry, tiling) *
               (CYCLES_PER_TILE + copying + spilling + summing +
                (tiling->prefetches ? jumps * CYCLES_PER_JUMP : 0));
}
