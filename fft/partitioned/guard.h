/* Keeps NaN, infinity, overflow and silence within the filter's length, on either backend.
 *
 * A transform mixes every sample of its window into every output. So an *outlier*, a sample that is
 * not finite or that could overflow a transform, stays in the history but enters windows as zero.
 * The transforms' result is then corrected, by what the last `taps` samples hold:
 *
 *     a NaN            the output is NaN
 *     only zeros       the output is zero, whatever rounding the transforms left
 *     other outliers   their terms are added by the definition, from a plain copy of the taps
 *
 * One copy of this code serves both precisions, by reading them as double. That costs little, since
 * on ordinary samples it only keeps a Reach up to date. */
#ifndef OLACONV_FFT_PARTITIONED_GUARD_H
#define OLACONV_FFT_PARTITIONED_GUARD_H

#include "fft/partitioned/engine.h"

#include <float.h>
#include <math.h>

/* For a rare path's loop. Unrolled, it would cost its kernel registers on every call. */
#ifdef __CUDA_ARCH__
#define NOT_UNROLLED _Pragma("unroll 1")
#else
#define NOT_UNROLLED
#endif

typedef struct Guard {
    const Partitioning *partitioning;
    char *state;
} Guard;

/* What the last `taps` samples hold. */
typedef enum Content { CONTENT_ZEROS, CONTENT_NUMBERS, CONTENT_NAN } Content;

static inline HOST_DEVICE double load_real(const Guard *guard, const void *reals, int64_t index) {
    return is_double(guard->partitioning->shape.dtype) ? ((const double *)reals)[index]
                                                       : ((const float *)reals)[index];
}

static inline HOST_DEVICE void store_real(const Guard *guard, void *reals, int64_t index,
                                          double value) {
    if (is_double(guard->partitioning->shape.dtype))
        ((double *)reals)[index] = value;
    else
        ((float *)reals)[index] = (float)value;
}

/* ---- The filter ---- */

static inline HOST_DEVICE void *plain_taps(const Guard *guard, int64_t pair, int64_t part) {
    const StreamShape *shape = &guard->partitioning->shape;
    return guard->state + guard->partitioning->taps_at +
           (pair * shape->filter_parts + part) * shape->taps * real_bytes(shape->dtype);
}

/* Copies every `step`th of the taps from `first` up to `end` that an input channel meets, and gives
 * the sum of their magnitudes. */
static inline HOST_DEVICE double keep_taps(const Guard *guard, const Response *response,
                                           int64_t channel, int64_t first, int64_t end,
                                           int64_t step) {
    const StreamShape *shape = &guard->partitioning->shape;
    const Lines *lines = &response->lines;
    double gain = 0;
    for (int64_t output = 0; output < shape->outputs; output++) {
        const int64_t pair = first_pair(shape, channel / shape->inputs * shape->outputs + output) +
                             channel % shape->inputs;
        const int64_t start = line_offset(lines, pair);
        for (int64_t part = 0; part < shape->filter_parts; part++) {
            void *taps = plain_taps(guard, pair, part);
            for (int64_t k = first; k < end; k += step) {
                const double tap = load_real(guard, lines->data, start + k * lines->stride + part);
                store_real(guard, taps, k, part == 1 && response->conjugate ? -tap : tap);
                gain += fabs(tap);
            }
        }
    }
    return gain;
}

/* No bin, and no partial sum of an unscaled inverse transform, exceeds a small multiple of
 * points * gain * the largest sample. A group's inputs share that range equally. A filter that is
 * not finite spoils the transforms whatever the limit is.
 *
 * Filters that share the windows must share the limit too, so there it allows for an ample gain. */
static inline HOST_DEVICE void set_limit(const Guard *guard, int64_t channel, double gain) {
    const Partitioning *partitioning = guard->partitioning;
    if (partitioning->shape.changes_filter)
        gain = 0x1p40;
    const double range = is_double(partitioning->shape.dtype) ? DBL_MAX : FLT_MAX;
    const double growth =
        8 * (double)longest_level(partitioning)->points * (double)partitioning->shape.inputs;
    store_real(guard, guard->state + partitioning->limits_at, channel,
               range / growth / (gain > 1 && gain <= DBL_MAX ? gain : 1));
}

/* The largest magnitude that is no outlier. */
static inline HOST_DEVICE double limit_of(const Guard *guard, int64_t input_line) {
    const StreamShape *shape = &guard->partitioning->shape;
    return load_real(guard, guard->state + guard->partitioning->limits_at,
                     input_line % (shape->groups * shape->inputs));
}

/* ---- The input ---- */

static inline HOST_DEVICE Reach *reach_of(const Guard *guard, int64_t plane) {
    return (Reach *)(guard->state + guard->partitioning->reaches_at) + plane;
}

static inline HOST_DEVICE uint8_t *contents_of(const Guard *guard, int64_t plane) {
    return (uint8_t *)guard->state + guard->partitioning->contents_at +
           plane * guard->partitioning->level[0].size;
}

static inline HOST_DEVICE int64_t blocks_in_history(const Guard *guard) {
    return guard->partitioning->history_length / guard->partitioning->level[0].size;
}

/* The blocks of the head, numbered through the histories of all planes. */
static inline HOST_DEVICE int64_t history_slot(const Guard *guard, int64_t plane, int64_t block) {
    return plane * blocks_in_history(guard) + block % blocks_in_history(guard);
}

static inline HOST_DEVICE OutlierRange *outliers_in(const Guard *guard, int64_t slot) {
    return (OutlierRange *)(guard->state + guard->partitioning->outliers_at) + slot;
}

static inline HOST_DEVICE double history_sample(const Guard *guard, int64_t slot, int64_t n) {
    return load_real(guard, guard->state + guard->partitioning->history_at,
                     slot * guard->partitioning->level[0].size + n);
}

static inline HOST_DEVICE Content content_at(const Reach *reach, int64_t time) {
    return time < reach->nan_end       ? CONTENT_NAN
           : time < reach->nonzero_end ? CONTENT_NUMBERS
                                       : CONTENT_ZEROS;
}

/* What an engine finds among a plane's new samples, as it takes them into the history. */
typedef struct Census {
    bool has_zero, has_nonzero, has_outlier;
} Census;

/* Takes note of a plane's new samples, once the head's forward stage has stored them. */
static inline HOST_DEVICE void note_samples(const Guard *guard, const StageTask *task,
                                            int64_t plane, Census census, double limit) {
    const int64_t taps = guard->partitioning->shape.taps;
    const int64_t start = task->block * guard->partitioning->level[0].size;
    const int64_t slot = history_slot(guard, plane, task->block);
    Reach reach = {0, 0, 0, false};
    if (start + task->from > 0)
        reach = *reach_of(guard, plane);
    OutlierRange *outliers = outliers_in(guard, slot);
    if (task->from == 0)
        outliers->first = outliers->end = 0;

    /* Quiet recordings have stray zeros, which are too few to be a silence. */
    const bool is_unbroken = !census.has_zero || (task->to - task->from <= taps &&
                                                  history_sample(guard, slot, task->from) != 0 &&
                                                  history_sample(guard, slot, task->to - 1) != 0);
    reach.is_listed = census.has_outlier || (census.has_nonzero && !is_unbroken);
    if (!reach.is_listed && census.has_nonzero)
        reach.nonzero_end = start + task->to - 1 + taps;
    for (int64_t n = task->from; reach.is_listed && n < task->to; n++) {
        const double size = fabs(history_sample(guard, slot, n));
        if (size != 0)
            reach.nonzero_end = start + n + taps;
        if (size > limit) {
            reach.outlier_end = start + n + taps;
            outliers->first = outliers->end > 0 ? outliers->first : (int32_t)n;
            outliers->end = (int32_t)n + 1;
        } else if (isnan(size)) {
            reach.nan_end = start + n + taps;
        }
        contents_of(guard, plane)[n] = (uint8_t)content_at(&reach, start + n);
    }
    *reach_of(guard, plane) = reach;
}

/* ---- The output ---- */

/* One of the real convolutions that add up to an output plane. */
typedef struct Source {
    int64_t line, plane; /* of the input */
    int64_t pair, filter_part;
    double sign;
} Source;

static inline HOST_DEVICE int64_t source_count(const Guard *guard) {
    return guard->partitioning->shape.inputs * guard->partitioning->shape.filter_parts;
}

/* (a + bi)(c + di) = (ac - bd) + (bc + ad)i */
static inline HOST_DEVICE Source source_of(const Guard *guard, int64_t output_line, int64_t part,
                                           int64_t index) {
    const StreamShape *shape = &guard->partitioning->shape;
    const int64_t input = shape->filter_parts == 2 ? index / 2 : index;
    const int64_t filter_part = shape->filter_parts == 2 ? index % 2 : 0;
    const int64_t line = first_input_line(shape, output_line) + input;
    const Source source = {line, line * guard->partitioning->parts + (part ^ filter_part),
                           first_pair(shape, output_line) + input, filter_part,
                           filter_part > part ? -1.0 : 1.0};
    return source;
}

/* False if the transforms' result stands for all the new samples of an output plane. */
static inline HOST_DEVICE bool needs_correction(const Guard *guard, const StageTask *task,
                                                int64_t line, int64_t part) {
    const int64_t start = task->block * guard->partitioning->level[0].size;
    bool may_be_silent = true;
    NOT_UNROLLED
    for (int64_t index = 0, count = source_count(guard); index < count; index++) {
        const Reach *reach = reach_of(guard, source_of(guard, line, part, index).plane);
        if (larger(reach->nan_end, reach->outlier_end) > start + task->from)
            return true;
        if (!reach->is_listed && reach->nonzero_end >= start + task->to)
            may_be_silent = false;
    }
    return may_be_silent;
}

static inline HOST_DEVICE bool are_all_nan(const double *values, int count) {
    for (int i = 0; i < count; i++)
        if (!isnan(values[i]))
            return false;
    return true;
}

/* Adds the outliers' terms to the outputs from `time` on, which lie in one block. A burst of
 * infinities under taps of both signs soon makes them all NaN, which ends the work. */
static inline HOST_DEVICE void add_outliers(const Guard *guard, const Source *source, int64_t time,
                                            double *values, int count) {
    const int64_t taps = guard->partitioning->shape.taps, size = guard->partitioning->level[0].size;
    const int64_t first_slot = history_slot(guard, source->plane, 0);
    const int64_t last_slot = first_slot + blocks_in_history(guard) - 1;
    const double limit = limit_of(guard, source->line);
    const void *filter = plain_taps(guard, source->pair, source->filter_part);

    int64_t slot = history_slot(guard, source->plane, time / size);
    NOT_UNROLLED
    for (int64_t start = time / size * size; start >= 0 && start + size + taps > time + 1;
         start -= size, slot = slot > first_slot ? slot - 1 : last_slot) {
        const OutlierRange outliers = *outliers_in(guard, slot);
        if (outliers.end > 0 && are_all_nan(values, count))
            return;
        NOT_UNROLLED
        for (int64_t n = outliers.first; n < outliers.end; n++) {
            const double sample = source->sign * history_sample(guard, slot, n);
            const int64_t delay = time - start - n;
            const int64_t reached = fabs(sample) > limit ? taps - delay : 0;
            const int64_t end = count < reached ? count : reached;
            NOT_UNROLLED
            for (int64_t i = larger(0, -delay); i < end; i++)
                values[i] += sample * load_real(guard, filter, delay + i);
        }
    }
}

/* Corrects `count` of the outputs that the head's inverse stage has written, from sample `first` of
 * its block on. `values` is room for as many. */
static inline HOST_DEVICE void correct_outputs(const Guard *guard, const StageTask *task,
                                               int64_t line, int64_t part, int64_t first,
                                               double *values, int count) {
    const Lines *output = &task->samples;
    const int64_t time = task->block * guard->partitioning->level[0].size + first;
    const int64_t offset = line_offset(output, line) + (first - task->from) * output->stride + part;
    /* A result that is not finite comes from the filter, and a zero sample does not cancel that. */
    for (int i = 0; i < count; i++)
        values[i] = 0 * fabs(load_real(guard, output->data, offset + i * output->stride));

    NOT_UNROLLED
    for (int64_t index = 0; index < source_count(guard); index++) {
        const int64_t plane = source_of(guard, line, part, index).plane;
        const Reach reach = *reach_of(guard, plane);
        const uint8_t *listed = contents_of(guard, plane) + first;
        for (int i = 0; i < count; i++) {
            const int content = reach.is_listed ? listed[i] : (int)content_at(&reach, time + i);
            if (content == CONTENT_NAN)
                values[i] = NAN;
            else if (content == CONTENT_NUMBERS && !isnan(values[i]))
                values[i] = load_real(guard, output->data, offset + i * output->stride);
        }
    }
    NOT_UNROLLED
    for (int64_t index = 0; index < source_count(guard); index++) {
        const Source source = source_of(guard, line, part, index);
        if (reach_of(guard, source.plane)->outlier_end > time)
            add_outliers(guard, &source, time, values, count);
    }
    for (int i = 0; i < count; i++)
        store_real(guard, output->data, offset + i * output->stride, values[i]);
}

#endif
