/* An *outlier* is a NaN, an infinity, or one of a few reals that stand far above the rest of a
 * tile. It would spoil a transform. So it is listed, loads as zero, and has its terms added
 * afterwards. Where the rest is all zeros, as under stars, that is the whole convolution. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_OUTLIERS_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_OUTLIERS_H

#include "fft/cpu/overlap_save/loading.h"
#include "fft/cpu/overlap_save/storing.h"

#include <stdlib.h>

/* Terms are added one by one. The roundings of so many in one output stay within an FFT's typical
 * error, and within an eighth of the promise. */
enum { MOST_FINITE_OUTLIERS = 192 };

/* The list may take half as much memory as the tile's samples, and its NaNs as long as the further
 * FFTs of src/compose/guard/ would. */
enum { SAMPLES_FOR_AN_OUTLIER = 16, CYCLES_FOR_A_SAMPLE = 64, CYCLES_FOR_A_ROW = 8 };

/* Where NaNs fill the filter's whole box, one of these stands for all those of a row whose boxes
 * touch. They lie from `place` to `last`. */
typedef struct Outlier {
    Real value;
    int32_t input, part, place[AXES], last;
} Outlier;

typedef struct Outliers {
    Outlier *list; /* to be freed */
    int64_t count, capacity;
} Outliers;

/* One tile's search. */
typedef struct Survey {
    const Work *work;
    Outliers found;
    Real ceiling;
    bool merges_nans;
    int64_t finite, most;
    int64_t band, in_band, most_in_band; /* see has_room_for_finite */
    double cycles_left;
} Survey;

static bool append_outlier(Survey *survey, const Outlier *outlier) {
    Outliers *found = &survey->found;
    if (found->count == found->capacity) {
        const int64_t capacity = smaller(larger(2 * found->count, 64), survey->most);
        Outlier *list =
            capacity > found->count ? realloc(found->list, (size_t)capacity * sizeof *list) : NULL;
        if (!list)
            return false;
        *found = (Outliers){list, found->count, capacity};
    }
    found->list[found->count++] = *outlier;
    return true;
}

static double footprint_cycles(const int64_t taps[AXES]) {
    return (double)(taps[Z] * taps[Y]) * (CYCLES_FOR_A_ROW + (double)taps[X] / LANES);
}

/* A large tile may have more than the most, if no output meets as many. One real input is searched
 * in order, so it is cut along its slowest axis into bands as thick as the filter, of which an
 * output meets two. */
static bool has_room_for_finite(Survey *survey, const Outlier *outlier, const int64_t taps[AXES]) {
    const Scheme *scheme = survey->work->scheme;
    const int slowest = scheme->planes > 1 ? Z : scheme->is_folded ? X : Y;
    const int64_t band = outlier->place[slowest] / taps[slowest];
    survey->in_band = band == survey->band ? survey->in_band + 1 : 1;
    survey->band = band;
    survey->most_in_band = larger(survey->most_in_band, survey->in_band);
    if (++survey->finite <= MOST_FINITE_OUTLIERS)
        return true;
    survey->cycles_left -= footprint_cycles(taps);
    return scheme->inputs == 1 && !is_complex(survey->work->geometry->sum_dtype) &&
           2 * survey->most_in_band <= MOST_FINITE_OUTLIERS && survey->cycles_left > 0;
}

/* False if there are too many. */
static bool note_outlier(Survey *survey, Outlier outlier, const int64_t taps[AXES]) {
    if (!isnan(outlier.value))
        return (isinf(outlier.value) || has_room_for_finite(survey, &outlier, taps)) &&
               append_outlier(survey, &outlier);
    Outlier *previous = survey->found.count ? &survey->found.list[survey->found.count - 1] : NULL;
    if (survey->merges_nans && previous && isnan(previous->value) &&
        previous->input == outlier.input && previous->part == outlier.part &&
        previous->place[Z] == outlier.place[Z] && previous->place[Y] == outlier.place[Y] &&
        outlier.last - previous->last <= taps[X]) {
        survey->cycles_left -=
            (double)(taps[Z] * taps[Y] * (outlier.last - previous->last)) / LANES;
        previous->last = outlier.last;
        return true;
    }
    outlier.value = NAN; /* and so not a mark */
    survey->cycles_left -= footprint_cycles(taps);
    return survey->cycles_left > 0 && append_outlier(survey, &outlier);
}

/* One part of a row of a loaded block. `first` has the place of its first real. */
static bool survey_row(Survey *survey, const Block *block, const Vector *slot, Outlier first,
                       const int64_t taps[AXES]) {
    const int64_t pitch = 2 * survey->work->scheme->strip_pitch;
    const Real ceiling = survey->ceiling;
    for (int64_t strip = 0; strip < block->strips; strip++) {
        const Vector values = slot[strip * pitch];
        const Mask is_outlier = ~lanes_within(values, ceiling);
        for (int lane = 0; any_lane(is_outlier) && lane < LANES; lane++) {
            if (!is_outlier[lane])
                continue;
            Outlier outlier = first;
            outlier.value = values[lane];
            outlier.last = outlier.place[X] += (int32_t)(strip * LANES + lane);
            if (!note_outlier(survey, outlier, taps))
                return false;
        }
    }
    return true;
}

/* Loads one input of the tile again, and searches its rows in order. */
static bool survey_block(Survey *survey, const Block *block, int64_t input) {
    const Work *work = survey->work;
    const Scheme *scheme = work->scheme;
    const bool has_parts = is_complex(work->geometry->sum_dtype);
    const Input phase = input_at(work, input);
    for (int64_t index = 0; index < block->planes * patches_in_plane(block); index++) {
        const Patch patch = patch_at(block, index);
        load_patch(work, block->tensor, &patch);
    }
    for (int32_t plane = 0; plane < block->planes; plane++) {
        for (int32_t part = 0; part < 2; part++) {
            for (int64_t row = 0; row < scheme->rows; row++) {
                const int32_t height = (int32_t)(has_parts ? row : row + part * scheme->rows);
                const Outlier first = {
                    .input = (int32_t)input,
                    .part = has_parts ? part : 0,
                    .place = {plane, scheme->is_folded ? 0 : height,
                              scheme->is_folded ? height * (int32_t)scheme->columns : 0}};
                const Vector *slot = (Vector *)(block->data + plane * scheme->rows + row) + part;
                if (!survey_row(survey, block, slot, first, phase.taps))
                    return false;
            }
        }
    }
    return workers_poll(work->workers, 0);
}

/* Lists the reals of a tile that are not within `ceiling`, or none if they are too many. `data` is
 * a block to work in. */
static Outliers find_outliers(const Work *work, const Job *job, const Tile *tile, int64_t group,
                              Real ceiling, Complex *data) {
    const Scheme *scheme = work->scheme;
    const int64_t samples = scheme->size[Z] * scheme->size[Y] * scheme->size[X];
    Survey survey = {
        .work = work,
        .ceiling = ceiling,
        .merges_nans = !cpu_guard_of(job)->skips_taps,
        .most = MOST_FINITE_OUTLIERS + samples * scheme->inputs / SAMPLES_FOR_AN_OUTLIER,
        .cycles_left = CYCLES_FOR_A_SAMPLE * (double)samples * (double)scheme->inputs,
    };
    for (int64_t input = 0; input < scheme->inputs; input++) {
        const Source source = source_of(work, job->input, tile, group, input);
        const Block block = input_block(work, data, &source, NULL, NULL);
        if (!survey_block(&survey, &block, input)) {
            free(survey.found.list);
            return (Outliers){0};
        }
    }
    return survey.found;
}

/* ---- Their terms ---- */

/* Consecutive outputs, of which the first meets an outlier with `tap`. */
typedef struct TermRow {
    Real *sums;
    const Real *tap;
    int64_t count, stride, tap_step;
    int64_t other_part; /* how far from a complex tap's one part to its other */
} TermRow;

static inline void fill_with_nan(TermRow row) {
    if (row.stride != 1 || row.count < LANES) {
        for (int64_t x = 0; x < row.count; x++)
            row.sums[x * row.stride] = NAN;
        return;
    }
    for (int64_t x = 0; x < row.count; x += LANES)
        store_vector(row.sums + smaller(x, row.count - LANES), (Real)NAN - (Vector){0});
}

static inline void add_terms(TermRow row, Real value, bool skips_zeros) {
    int64_t x = 0;
    if (row.stride == 1 && row.tap_step == 1 && row.other_part == 0) {
        for (; x + LANES <= row.count; x += LANES) {
            const Vector taps = reversed(load_vector(row.tap - x - (LANES - 1)));
            const Mask is_skipped = (taps == 0) & -(RealBits)skips_zeros;
            store_vector(row.sums + x,
                         load_vector(row.sums + x) + (Vector)((Mask)(taps * value) & ~is_skipped));
        }
    }
    for (; x < row.count; x++) {
        const Real *tap = row.tap - x * row.tap_step;
        if (!skips_zeros || tap[0] != 0 || tap[row.other_part] != 0)
            row.sums[x * row.stride] += *tap * value;
    }
}

/* To one part of a tile's sums. A complex filter has a set of real taps for each part of a sum and
 * of a sample. */
static void add_outlier(const Work *work, const Job *job, int64_t channel, const Destination *to,
                        const Outlier *outlier, int64_t part) {
    const Geometry *geometry = work->geometry;
    const Input input = input_at(work, outlier->input);
    const int64_t taps = geometry->input_channels * tap_count(geometry);
    const int64_t half = is_complex(geometry->tap_dtype) ? taps : 0;
    TermRow row = {
        .sums = to->first + part,
        .stride = to->stride[X],
        .tap_step = work->phases[X].tap_step,
        .other_part = outlier->part ? -half : half,
    };
    int64_t tap = input.channel, count[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t place = outlier->place[axis], last = axis == X ? outlier->last : place;
        const int64_t first = larger(place - input.taps[axis] + 1, 0);
        count[axis] = smaller(last + 1, to->count[axis]) - first;
        if (count[axis] <= 0)
            return;
        row.sums += first * to->stride[axis];
        tap = tap * geometry->axis[axis].taps + input.first[axis] +
              (place - first) * work->phases[axis].tap_step;
    }
    row.count = count[X];
    row.tap = (const Real *)job->guard->taps + tap +
              (half ? 4 * channel + 2 * part + outlier->part : channel) * taps;

    const bool skips_zeros = cpu_guard_of(job)->skips_taps;
    for (int64_t z = 0; z < count[Z]; z++) {
        for (int64_t y = 0; y < count[Y]; y++) {
            TermRow moved = row;
            moved.sums += z * to->stride[Z] + y * to->stride[Y];
            moved.tap -= (z * work->phases[Z].tap_step * geometry->axis[Y].taps +
                          y * work->phases[Y].tap_step) *
                         geometry->axis[X].taps;
            if (isnan(outlier->value) && !skips_zeros)
                fill_with_nan(moved);
            else
                add_terms(moved, outlier->value, skips_zeros);
        }
    }
}

static void add_outliers(const Work *work, const Job *job, int64_t channel, const Destination *to,
                         const Outliers *outliers) {
    for (int64_t index = 0; index < outliers->count && workers_poll(work->workers, 0); index++) {
        const Outlier *outlier = &outliers->list[index];
        add_outlier(work, job, channel, to, outlier, outlier->part);
        if (is_complex(work->geometry->tap_dtype))
            add_outlier(work, job, channel, to, outlier, 1 - outlier->part);
    }
}

#endif
