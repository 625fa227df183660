/* Derives a tile's sizes and its place in shared memory from the planner's choice. */
#include "direct/cuda/tiling.h"

#include "internal/gpu_cost.h"

#include <string.h>

enum { VECTOR_BYTES = 16, BANK_ROW_BYTES = 128, MAX_SHARED_BYTES = 1 << 20 };

#define AS_SHAPE(data, filter, rows, channels, threads)                                            \
    {OLACONV_##data, OLACONV_##filter, rows, channels, threads},
static const ThreadShape shapes[] = {THREAD_SHAPES(AS_SHAPE)};

int thread_shape_count(void) {
    return LENGTH_OF(shapes);
}

ThreadShape thread_shape(int index) {
    return shapes[index];
}

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

TileAxis axis_phases(const Axis *axis) {
    /* An axis with one tap or one output has no use for its dilation or step, and needs no phases.
     */
    const int64_t dilation = axis->taps > 1 ? axis->dilation : axis->step;
    const int64_t step = axis->output > 1 ? axis->step : dilation;
    const int64_t common = common_divisor(step, dilation);
    return (TileAxis){
        .spacing = step / common * dilation,
        .output_period = (int)(dilation / common),
        .output_phases = (int)smaller(dilation / common, axis->output),
        .tap_period = (int)(step / common),
        .tap_phases = (int)smaller(step / common, axis->taps),
        .taps = (int)divide_up(axis->taps, step / common),
    };
}

bool is_folded(const Geometry *geometry) {
    return geometry->axis[Y].output == 1 && geometry->axis[Y].taps == 1;
}

static bool channels_interleave(int64_t channel_stride, int64_t x_stride) {
    return channel_stride != 0 && magnitude(channel_stride) < magnitude(x_stride);
}

int64_t interleaved_items(const Geometry *geometry) {
    const Axis *x = &geometry->axis[X];
    const bool groups = channels_interleave(geometry->input_channel_stride, x->input_stride) ||
                        channels_interleave(geometry->output_channel_stride, x->output_stride);
    return axis_phases(x).output_phases * (groups ? geometry->groups : 1);
}

static bool has_leading_sweep(int lead, int taps) {
    const int64_t width = smaller(taps, SWEEP_WIDTH - lead);
#define MATCHES(built_lead, built_width) || (lead == (built_lead) && width == (built_width))
    return lead == 0 LEADING_SWEEPS(MATCHES);
}

static void choose_routes(Tiling *tiling, const Geometry *geometry) {
    const Axis *x = &geometry->axis[X];
    const TileAxis *phases = &tiling->axis[X];
    const int lead = (int)((tiling->vector - x->pad % tiling->vector) % tiling->vector);
    const bool starts_aligned =
        phases->spacing == 1 &&
        (tiling->shape.channels == 1 ? has_leading_sweep(lead, phases->taps) : lead == 0);
    /* The lead shapes the prepared filter, so it must not depend on the strides. */
    tiling->lead = starts_aligned ? lead : 0;
    tiling->loads_vectors = starts_aligned && input_rows_align(geometry, tiling->vector);
    tiling->stores_vectors =
        phases->output_period == 1 && output_rows_align(geometry, tiling->vector);
    tiling->input_interleaved =
        phases->output_phases > 1 ||
        channels_interleave(geometry->input_channel_stride, x->input_stride);
    tiling->output_interleaved =
        phases->output_phases > 1 ||
        channels_interleave(geometry->output_channel_stride, x->output_stride);
}

static void size_axes(Tiling *tiling, const Geometry *geometry) {
    const int per_thread[AXES] = {1, tiling->shape.rows, tiling->vector};
    for (int index = 0; index < AXES; index++) {
        TileAxis *axis = &tiling->axis[index];
        axis->outputs = tiling->choice.threads[index] * per_thread[index];
        axis->reach = axis->outputs;
        axis->staged = axis->outputs + axis->taps - 1;
    }
    TileAxis *x = &tiling->axis[X], *y = &tiling->axis[Y];
    x->staged = (int)round_up(x->staged + tiling->lead, tiling->vector);
    if (tiling->folded) { /* rows abut, so each one's halo is the start of the next */
        x->reach *= y->outputs;
        y->staged += (int)divide_up(x->staged - x->outputs, x->outputs);
        x->staged = x->outputs;
    }

    const TileChoice *choice = &tiling->choice;
    tiling->sets = divide_up(geometry->output_channels, tiling->shape.channels);
    tiling->items = geometry->batch * geometry->groups;
    tiling->blocks = divide_up(tiling->sets, choice->sets);
    tiling->tap_phases = 1;
    for (int index = 0; index < AXES; index++) {
        TileAxis *axis = &tiling->axis[index];
        axis->tiles =
            divide_up(divide_up(geometry->axis[index].output, axis->output_period), axis->reach);
        tiling->items *= axis->output_phases;
        tiling->blocks = saturating_product(tiling->blocks, axis->tiles);
        tiling->tap_phases *= axis->tap_phases;
    }
    tiling->blocks = saturating_product(tiling->blocks, divide_up(tiling->items, choice->items));
}

static int input_inner_planes(const Tiling *tiling) {
    const TileChoice *choice = &tiling->choice;
    return tiling->input_interleaved ? choice->items * choice->stage_channels * tiling->tap_phases
                                     : tiling->axis[X].tap_phases;
}

static int output_planes_per_slice(const Tiling *tiling) {
    return tiling->choice.items * tiling->choice.sets * tiling->shape.channels;
}

static int output_inner_planes(const Tiling *tiling) {
    return tiling->output_interleaved ? output_planes_per_slice(tiling) : 1;
}

/* Pads a plane so that a warp which walks `inner` planes at once spreads over the banks. */
static int64_t padded_plane(const Tiling *tiling, int64_t elements, int inner) {
    if (inner == 1)
        return elements;
    const int64_t bank_row = BANK_ROW_BYTES / VECTOR_BYTES * (int64_t)tiling->vector;
    const int64_t offset = round_up(divide_up(bank_row, inner), tiling->vector);
    return elements + (offset + bank_row - elements % bank_row) % bank_row;
}

static bool lay_out_shared(Tiling *tiling, const Geometry *geometry) {
    const TileChoice *choice = &tiling->choice;
    const TileAxis *x = &tiling->axis[X], *y = &tiling->axis[Y], *z = &tiling->axis[Z];
    const int64_t bytes = element_bytes(geometry->dtype);
    const int64_t tap_bytes = element_bytes(geometry->filter_dtype);

    const int64_t slots = round_up(tiling->lead + x->taps,
                                   tiling->shape.channels == 1 ? VECTOR_BYTES / tap_bytes : 1);
    const int64_t channel_taps = geometry->axis[Z].taps * geometry->axis[Y].taps * x->tap_phases *
                                 slots * tiling->shape.channels;
    tiling->tap_items = geometry->groups > 1 ? choice->items : 1;
    const int64_t planes =
        (int64_t)z->staged * choice->items * choice->stage_channels * tiling->tap_phases;
    if (planes > MAX_SHARED_BYTES)
        return false;

    const int64_t input_plane =
        padded_plane(tiling, (int64_t)y->staged * x->staged, input_inner_planes(tiling));
    const int64_t output_plane =
        padded_plane(tiling, (int64_t)y->outputs * x->outputs, output_inner_planes(tiling));
    const int64_t taps_at =
        (int64_t)choice->items * ITEM_RECORD_BYTES + planes * PLANE_RECORD_BYTES;
    const int64_t samples_at = taps_at + channel_taps * tap_bytes * tiling->tap_items *
                                             choice->sets * choice->stage_channels;
    const int64_t samples_end = samples_at + planes * input_plane * bytes;
    /* Outputs take the place of the samples, unless they are totals that must last alongside. */
    const int64_t outputs_at = tiling->long_sum ? samples_end : taps_at;
    const int64_t end = larger(samples_end, outputs_at + output_plane * bytes * z->outputs *
                                                             output_planes_per_slice(tiling));
    if (end > MAX_SHARED_BYTES)
        return false;

    tiling->tap_slots = (int)slots;
    tiling->channel_taps = (int)channel_taps;
    tiling->input_plane = (int)input_plane;
    tiling->output_plane = (int)output_plane;
    tiling->taps_at = (int)taps_at;
    tiling->samples_at = (int)samples_at;
    tiling->outputs_at = (int)outputs_at;
    tiling->shared_bytes = (int)end;
    return true;
}

bool derive_tiling(Tiling *tiling, const Geometry *geometry, const TileChoice *choice) {
    const int workers =
        choice->threads[Z] * choice->threads[Y] * choice->threads[X] * choice->sets * choice->items;
    *tiling = (Tiling){
        .choice = *choice,
        .shape = shapes[choice->shape],
        .vector = (int)(VECTOR_BYTES / element_bytes(geometry->dtype)),
        .folded = is_folded(geometry),
        .long_sum = geometry->input_channels * tap_count(geometry) > SUM_BLOCK,
        .threads = (int)round_up(workers, WARP),
    };
    for (int axis = 0; axis < AXES; axis++)
        tiling->axis[axis] = axis_phases(&geometry->axis[axis]);
    choose_routes(tiling, geometry);
    size_axes(tiling, geometry);
    return lay_out_shared(tiling, geometry) && tiling->blocks <= INT32_MAX &&
           tiling->items <= INT32_MAX - choice->items && tiling->sets <= INT32_MAX / 32;
}

Tiling tiling_of(const Geometry *geometry, const Candidate *candidate) {
    TileChoice choice;
    memcpy(&choice, candidate->parameters, sizeof choice);
    Tiling tiling;
    (void)derive_tiling(&tiling, geometry, &choice); /* it succeeded when it was offered */
    return tiling;
}

/* Long runs save index arithmetic and short ones spread the work: takes the quickest mix. */
static WalkShape with_best_run(WalkShape walk, int threads) {
    enum { SLOTS_PER_UNIT = 12, MAX_RUNS = 8 }; /* measured in copies of one row */
    int64_t least = INT64_MAX;
    for (int runs = 1; runs <= smaller(MAX_RUNS, walk.rows); runs++) {
        const int64_t run = divide_up(walk.rows, runs);
        const int64_t units = (int64_t)walk.planes * walk.columns * divide_up(walk.rows, run);
        const int64_t slots = divide_up(units, threads) * (SLOTS_PER_UNIT + run);
        if (slots < least) {
            least = slots;
            walk.run = (int)run;
        }
    }
    return walk;
}

WalkShape input_walk(const Tiling *tiling, bool vectors) {
    const TileChoice *choice = &tiling->choice;
    const WalkShape walk = {
        .planes =
            tiling->axis[Z].staged * choice->items * choice->stage_channels * tiling->tap_phases,
        .inner_planes = input_inner_planes(tiling),
        .rows = tiling->axis[Y].staged,
        .columns = tiling->axis[X].staged / (vectors ? tiling->vector : 1),
    };
    return with_best_run(walk, tiling->threads);
}

WalkShape output_walk(const Tiling *tiling) {
    const WalkShape walk = {
        .planes = tiling->axis[Z].outputs * output_planes_per_slice(tiling),
        .inner_planes = output_inner_planes(tiling),
        .rows = tiling->axis[Y].outputs,
        .columns = tiling->axis[X].outputs,
    };
    return with_best_run(walk, tiling->threads);
}
