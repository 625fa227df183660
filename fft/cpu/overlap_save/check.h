/* Clears or marks each stored output of a tile, as internal/guard.h describes.
 *
 * It looks for the cheapest lower bound on A that reaches the tile's threshold:
 *
 *     the output's own magnitude              nearly every output
 *     the terms of the filter's largest taps  outputs that are small because their terms cancel
 *     more terms, one by one                  edges, and dark spots
 */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_CHECK_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_CHECK_H

#include "fft/cpu/overlap_save/loading.h"
#include "fft/cpu/overlap_save/storing.h"
#include "fft/cpu/overlap_save/taps.h"
#include "fft/cpu/overlap_save/terms.h"

/* A task takes about this many outputs. Tasks depend on the tile alone, so that the marks are the
 * same with any number of threads. */
enum { OUTPUTS_IN_TASK = 4096 };

/* Single terms are slow. A task has an *allowance* of them, and where they fail to clear an output
 * they will mostly fail on its neighbours, so that costs much of the allowance. */
enum { ALLOWANCE = OUTPUTS_IN_TASK, TERMS_FOR_AN_OUTPUT = 128, COST_OF_FAILURE = ALLOWANCE / 2 };

typedef struct StoredTile {
    const Work *work;
    const Job *job;
    const Tile *tile;
    int64_t channel; /* through all groups */
    const Destination *destination;
} StoredTile;

/* One of the largest taps, as a tile's outputs meet it. */
typedef struct TileTap {
    Real magnitude;
    int64_t offset;                 /* in reals, of the sample under it for the first output */
    int64_t begin[AXES], end[AXES]; /* the outputs for which that sample is in the input */
} TileTap;

typedef enum Verdict { ROUND_ALL, MARK_ALL, CLEAR_OR_MARK } Verdict;

typedef struct Check {
    StoredTile stored;
    Verdict verdict;
    Real threshold;
    TileTap taps[LARGEST_TAPS];
    int tap_count;
    int64_t begin[AXES], end[AXES]; /* the outputs that are in all of their ranges */
    int64_t sample_stride[AXES];    /* in reals, from one output to the next */
    int64_t rows_in_task, tasks_in_row;
} Check;

/* Some consecutive outputs of one row of a tile. */
typedef struct CheckedRow {
    Real *sums; /* of the whole row */
    int64_t z, y, begin, end;
} CheckedRow;

static void place_taps(Check *check, const TapSummary *summary) {
    const Work *work = check->stored.work;
    const Geometry *geometry = work->geometry;
    const Tile *tile = check->stored.tile;
    const int64_t parts = part_count(geometry->sum_dtype);
    const int64_t first_input =
        check->stored.channel / geometry->output_channels * geometry->input_channels;
    check->tap_count = summary->count;
    for (int index = 0; index < summary->count; index++) {
        const LargeTap *large = &summary->largest[index];
        TileTap *tap = &check->taps[index];
        tap->magnitude = (Real)large->magnitude;
        tap->offset =
            parts * (tile->item * geometry->input_batch_stride +
                     (first_input + large->input_channel) * geometry->input_channel_stride);
        for (int along = 0; along < AXES; along++) {
            const Axis *axis = &geometry->axis[along];
            const int64_t step = tile->count[along] > 1 ? work->phases[along].sample_step : 1;
            const int64_t origin =
                tile->first[along] * axis->step + large->place[along] * axis->dilation - axis->pad;
            tap->offset += parts * origin * axis->input_stride;
            tap->begin[along] = steps_to_cover(-origin, step);
            tap->end[along] = steps_to_cover(axis->input - origin, step);
            check->begin[along] = larger(index ? check->begin[along] : 0, tap->begin[along]);
            check->end[along] = smaller(index ? check->end[along] : INT64_MAX, tap->end[along]);
            check->sample_stride[along] = parts * step * axis->input_stride;
        }
    }
}

/* A complex number's larger part stands for its magnitude. */
SPECIALISED Vector load_magnitudes(const Real *values, int64_t stride, bool has_parts) {
    const Vector first = magnitudes_of(load_spaced(values, stride));
    return has_parts ? larger_lanes(first, magnitudes_of(load_spaced(values + 1, stride))) : first;
}

static inline bool holds_vector(const int64_t begin[AXES], const int64_t end[AXES],
                                const CheckedRow *row, int64_t x) {
    return row->z >= begin[Z] && row->z < end[Z] && row->y >= begin[Y] && row->y < end[Y] &&
           x >= begin[X] && x + LANES <= end[X];
}

/* Which of the outputs from x on are small, even with the terms of `taps` largest taps. */
SPECIALISED Mask lanes_in_doubt(const Check *check, const CheckedRow *row, int64_t x, int taps,
                                bool has_parts, int64_t sum_stride, int64_t sample_stride) {
    const Mask is_small =
        load_magnitudes(row->sums + x * sum_stride, sum_stride, has_parts) < check->threshold;
    const Real *input = check->stored.job->input;
    const int64_t offset =
        row->z * check->sample_stride[Z] + row->y * check->sample_stride[Y] + x * sample_stride;
    const bool is_interior = holds_vector(check->begin, check->end, row, x);
    Vector terms = {0};
    Mask in_doubt = is_small;
    for (int first = 0; first < taps && (first == 0 || any_lane(in_doubt)); first += TAPS_AT_ONCE) {
        UNROLLED for (int index = 0; index < TAPS_AT_ONCE; index++) {
            const TileTap *tap = &check->taps[first + index];
            if (is_interior || holds_vector(tap->begin, tap->end, row, x))
                terms += tap->magnitude *
                         load_magnitudes(input + (tap->offset + offset), sample_stride, has_parts);
        }
        in_doubt = is_small & (terms < check->threshold);
    }
    return in_doubt;
}

static inline void note_marks(const Check *check) {
    Guard *guard = check->stored.job->guard;
    if (!guard->has_marks)
        guard->has_marks = true;
}

static void clear_or_mark(const Check *check, const CheckedRow *row, int64_t x,
                          int64_t *allowance) {
    const StoredTile *stored = &check->stored;
    Real *sum = row->sums + x * stored->destination->stride[X];
    const int64_t last_part = part_count(stored->work->geometry->sum_dtype) - 1;
    if (!(larger_part(sum, last_part) < check->threshold))
        return;
    if (*allowance > 0) {
        int64_t position[AXES] = {row->z, row->y, x}, terms = TERMS_FOR_AN_OUTPUT;
        for (int axis = 0; axis < AXES; axis++)
            position[axis] =
                stored->tile->first[axis] + position[axis] * stored->work->phases[axis].output_step;
        const bool is_clear = terms_reach(stored->job, stored->tile->item, stored->channel,
                                          position, check->threshold, &terms);
        *allowance -= is_clear ? TERMS_FOR_AN_OUTPUT - terms : COST_OF_FAILURE;
        if (is_clear)
            return;
    }
    *sum = NAN;
    note_marks(check);
}

/* Small outputs fall at random, so a first pass lists their vectors without a branch. The last
 * vector moves back to end with the row. */
SPECIALISED void check_vectors(const Check *check, const CheckedRow *row, int64_t *allowance,
                               bool has_parts, int64_t sum_stride, int64_t sample_stride) {
    int16_t listed[OUTPUTS_IN_TASK / LANES + 1];
    int count = 0;
    for (int64_t next = row->begin; next < row->end; next += LANES) {
        const int64_t x = smaller(next, row->end - LANES);
        listed[count] = (int16_t)(x - row->begin);
        count += any_lane(lanes_in_doubt(check, row, x, 0, has_parts, sum_stride, sample_stride));
    }
    for (int index = 0; index < count; index++) {
        const int64_t x = row->begin + listed[index];
        const Mask in_doubt =
            lanes_in_doubt(check, row, x, *allowance > 0 ? check->tap_count : TAPS_AT_ONCE,
                           has_parts, sum_stride, sample_stride);
        if (!any_lane(in_doubt))
            continue;
        if (*allowance <= 0 && sum_stride == 1) { /* all bits set is a NaN */
            store_vector(row->sums + x, (Vector)((Mask)load_vector(row->sums + x) | in_doubt));
            note_marks(check);
            continue;
        }
        for (int64_t lane = 0; lane < LANES; lane++)
            if (in_doubt[lane])
                clear_or_mark(check, row, x + lane, allowance);
    }
}

static void check_row(const Check *check, const CheckedRow *row, int64_t *allowance) {
    const bool has_parts = is_complex(check->stored.work->geometry->sum_dtype);
    const int64_t sum_stride = check->stored.destination->stride[X];
    if (row->end - row->begin < LANES) {
        for (int64_t x = row->begin; x < row->end; x++)
            clear_or_mark(check, row, x, allowance);
    } else if (!has_parts && sum_stride == 1 && check->sample_stride[X] == 1) {
        check_vectors(check, row, allowance, false, 1, 1);
    } else {
        check_vectors(check, row, allowance, has_parts, sum_stride, check->sample_stride[X]);
    }
}

/* By truncation, which does not depend on the caller's rounding mode. */
static void round_reals(Real *values, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const Real value = values[i * stride];
        values[i * stride] = (Real)(RealBits)(value + (value < 0 ? (Real)-0.5 : (Real)0.5));
    }
}

static void give_verdict(const Check *check, const CheckedRow *row, int64_t *allowance) {
    const int64_t stride = check->stored.destination->stride[X];
    if (check->verdict == CLEAR_OR_MARK) {
        check_row(check, row, allowance);
    } else if (check->verdict == MARK_ALL) {
        for (int64_t x = row->begin; x < row->end; x++)
            row->sums[x * stride] = NAN;
    } else {
        for (int64_t part = 0; part < part_count(check->stored.work->geometry->sum_dtype); part++)
            round_reals(row->sums + row->begin * stride + part, stride, row->end - row->begin);
    }
}

static void check_rows(const void *context, int64_t task, int thread) {
    (void)thread;
    const Check *check = context;
    const Destination *to = check->stored.destination;
    const int64_t first = task / check->tasks_in_row * check->rows_in_task;
    const int64_t end = smaller(first + check->rows_in_task, to->count[Z] * to->count[Y]);
    CheckedRow row = {.z = first / to->count[Y],
                      .y = first % to->count[Y],
                      .begin = task % check->tasks_in_row * OUTPUTS_IN_TASK};
    row.end = smaller(row.begin + OUTPUTS_IN_TASK, to->count[X]);
    int64_t allowance = ALLOWANCE;
    for (int64_t number = first; number < end; number++) {
        row.sums = to->first + row.z * to->stride[Z] + row.y * to->stride[Y];
        give_verdict(check, &row, &allowance);
        row.y = row.y + 1 < to->count[Y] ? row.y + 1 : 0;
        row.z += row.y == 0;
    }
}

static void check_tile(const StoredTile *stored, const Peak *samples, const Peak *sums,
                       int thread) {
    Guard *guard = stored->job->guard;
    const Scheme *scheme = stored->work->scheme;
    const TapSummary *summary = &guard->summaries[stored->channel];
    const int64_t *count = stored->destination->count;
    const TilePeaks peaks = {
        real_of(samples->bits), real_of(sums->bits),
        (double)(scheme->planes * scheme->rows * scheme->columns),
        filter_gains(stored->work->geometry, scheme, stored->job->filter)[stored->channel]};
    const double error = tile_error(stored->work->geometry->sum_dtype, peaks, summary->norm);
    if (count[X] == 0 || (isfinite(error) && (peaks.sample == 0 || summary->norm == 0)))
        return; /* zeros stay zeros in a transform */

    const bool is_whole = summary->is_whole && !samples->has_fraction;
    const double least = error / guard->promise.tolerance;
    Check check; /* too large to clear for each tile */
    check.stored = *stored;
    check.threshold = (Real)(error + (is_whole ? fmax(least, guard->promise.exact_below) : least));
    check.verdict = !isfinite(error)          ? MARK_ALL
                    : is_whole && error < 0.5 ? ROUND_ALL
                                              : CLEAR_OR_MARK;
    if (check.verdict == MARK_ALL)
        note_marks(&check);
    else if (check.verdict == CLEAR_OR_MARK)
        place_taps(&check, summary);
    check.rows_in_task = larger(OUTPUTS_IN_TASK / count[X], 1);
    check.tasks_in_row = divide_up(count[X], OUTPUTS_IN_TASK);
    run_loop(stored->work, SHARE_PASSES, thread,
             divide_up(count[Z] * count[Y], check.rows_in_task) * check.tasks_in_row, check_rows,
             &check);
}

#endif
