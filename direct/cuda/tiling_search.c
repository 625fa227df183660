/* Finds the tiles worth pricing, for each kernel that suits the problem. */
#include "direct/cuda/tiling.h"

#include "internal/gpu_cost.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_TAPS = 1 << 16,   /* more than any card's shared memory holds */
    MAX_PERIOD = 1 << 20, /* of steps and dilations, so that phases can be counted in an int */
    MAX_TRIED = 256,
};

/* Upper limits on a block's threads, in all and along each dimension. */
typedef struct Limits {
    int threads, across, depth, sets, maps, passes;
} Limits;

typedef struct Search {
    const Request *request;
    int shape;
    TileChoice tried[MAX_TRIED]; /* many limits lead to one tile */
    int tried_count;
} Search;

/* Gives a dimension as many of the remaining threads as it can use, up to a limit. */
static int allot(int *remaining, int64_t wanted, int limit) {
    const int count = (int)even_part(wanted, smaller(limit, *remaining));
    *remaining /= count;
    return count;
}

static int largest_divisor(int64_t count, int64_t limit) {
    int64_t divisor = smaller(count, limit);
    while (count % divisor != 0)
        divisor--;
    return (int)divisor;
}

/* Does not look at the batch size, so that a variant exists for every batch or for none. */
static TileChoice fill_block(const Geometry *geometry, int shape_index, Limits limits) {
    const ThreadShape shape = thread_shape(shape_index);
    const int64_t bytes = element_bytes(geometry->dtype);
    int64_t wanted[AXES];
    for (int axis = 0; axis < AXES; axis++)
        wanted[axis] = divide_up(geometry->axis[axis].output,
                                 axis_phases(&geometry->axis[axis]).output_period);
    wanted[X] = divide_up(wanted[X] * bytes, VECTOR_BYTES);

    /* First what lies side by side in memory, until it fills a sector. */
    TileChoice choice = {.shape = shape_index, .groups = 1, .items = 1, .passes = 1};
    choice.phases =
        largest_divisor(axis_phases(&geometry->axis[X]).output_phases, SECTOR_BYTES / bytes);
    int remaining = limits.threads / choice.phases;
    const int64_t groups = geometry->groups,
                  sets = divide_up(geometry->output_channels, shape.channels);
    if (has_interleaved_channels(geometry))
        choice.groups = allot(&remaining, groups,
                              (int)divide_up(SECTOR_BYTES, bytes * geometry->input_channels));
    choice.sets = allot(&remaining, sets, limits.sets);
    if (is_folded(geometry, &shape)) {
        choice.threads[X] = allot(&remaining, divide_up(wanted[X], shape.rows), limits.across);
        wanted[Y] = divide_up(wanted[X], choice.threads[X]);
    } else {
        choice.threads[X] = allot(&remaining, wanted[X], wanted[Y] > 1 ? limits.across : remaining);
    }
    choice.threads[Z] = allot(&remaining, wanted[Z], limits.depth);
    choice.threads[Y] = allot(&remaining, divide_up(wanted[Y], shape.rows),
                              (int)larger(1, remaining / limits.maps));
    choice.passes = (int)even_part(divide_up(wanted[Y], (int64_t)choice.threads[Y] * shape.rows),
                                   limits.passes);
    if (choice.groups == 1)
        choice.groups = allot(&remaining, groups, remaining);
    choice.items = remaining;
    return choice;
}

static bool is_new(Search *search, const TileChoice *choice) {
    for (int i = 0; i < search->tried_count; i++)
        if (memcmp(&search->tried[i], choice, sizeof *choice) == 0)
            return false;
    if (search->tried_count == MAX_TRIED)
        return false;
    search->tried[search->tried_count++] = *choice;
    return true;
}

/* Stages as many input channels at once as fit without costing the multiprocessor a block. */
static bool fit_channels(Tiling *tiling, const Request *request, TileChoice choice) {
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    choice.stage_channels = choice.passes > 1 ? (int)geometry->input_channels : 1;
    if (!derive_tiling(tiling, geometry, &choice) ||
        tiling->shared_bytes > facts->shared_bytes_per_block)
        return false;

    const int blocks = resident_blocks(facts, tiling->threads, tiling->shape.resident_threads,
                                       tiling->shared_bytes);
    const int64_t budget =
        smaller(facts->shared_bytes_per_block,
                facts->shared_bytes_per_processor / blocks - RESERVED_SHARED_BYTES);
    for (int limit = 2 * choice.stage_channels;
         limit / 2 < geometry->input_channels && limit <= 256; limit *= 2) {
        Tiling deeper;
        choice.stage_channels = largest_divisor(geometry->input_channels, limit);
        if (derive_tiling(&deeper, geometry, &choice) && deeper.shared_bytes <= budget)
            *tiling = deeper;
    }
    return true;
}

static void offer_choice(const Request *request, TileChoice choice) {
    const Geometry *geometry = request->geometry;
    const int named_items = choice.items;
    Tiling tiling;
    if (!fit_channels(&tiling, request, choice) ||
        (!choice.stores_directly && tiling.store_length == tiling.vector))
        return;
    if (choice.items > geometry->batch) { /* only now, since the stages can shape the filter */
        choice = tiling.choice;
        choice.items = (int)geometry->batch;
        if (!derive_tiling(&tiling, geometry, &choice))
            return;
    }
    tiling.choice.blocks = tiling_blocks(request, &tiling);

    const ThreadShape *shape = &tiling.shape;
    Candidate candidate = {
        .seconds = tiling_seconds(request, &tiling),
        .filter_bytes = saturating_product(geometry->groups * tiling.sets * tiling.stages,
                                           tiling.taps_bytes / (choice.groups * choice.sets)),
        .filter_layout = {shape->channels, tiling.lead, tiling.axis[X].tap_period},
    };
    snprintf(candidate.variant, sizeof candidate.variant, "r%dc%d%s-%dx%dx%d-p%ds%dg%di%d%s",
             shape->rows, shape->channels, shape->step > 1 ? "x2" : "", tiling.axis[Z].outputs,
             tiling.axis[Y].outputs, tiling.axis[X].outputs, choice.passes, choice.sets,
             choice.groups, named_items, tiling.choice.stores_directly ? "" : "t");
    for (int index = 0; index < AXES; index++) {
        const TileAxis *axis = &tiling.axis[index];
        candidate.seams[index].period =
            axis->outputs * (int64_t)axis->output_period * geometry->axis[index].step;
    }
    memcpy(candidate.parameters, &tiling.choice, sizeof tiling.choice);
    request->offer(request, &candidate);
}

static void offer_tile(Search *search, Limits limits) {
    const Request *request = search->request;
    TileChoice choice = fill_block(request->geometry, search->shape, limits);
    if (!is_new(search, &choice))
        return;
    if (choice.passes == 1)
        offer_choice(request, choice);
    choice.stores_directly = true;
    offer_choice(request, choice);
}

static void search_shape(const Request *request, int shape_index) {
    const Geometry *geometry = request->geometry;
    const ThreadShape shape = thread_shape(shape_index);
    if (shape.dtype != geometry->dtype || shape.filter_dtype != geometry->filter_dtype ||
        shape.channels > 2 * geometry->output_channels)
        return;
    const Axis *x = &geometry->axis[X];
    const bool folded = is_folded(geometry, &shape);
    if (shape.step > 1 && (x->step != shape.step || x->dilation > 1 || folded))
        return;
    /* The last two serve to fit a map's size, which a folded signal does not have. */
    static const int thread_limits[] = {32, 64, 128, 256, 160, 320};
    const int64_t sets = divide_up(geometry->output_channels, shape.channels);
    const int deepest = geometry->axis[Z].output > 1 ? 8 : 1;

    /* Small maps fill a block evenly only several at a time. */
    const int most_maps = geometry->axis[X].output <= 128 && deepest == 1 ? 4 : 1;

    Search search = {.request = request, .shape = shape_index};
    for (int i = 0; i < LENGTH_OF(thread_limits) - 2 * folded; i++)
        for (int across = folded ? WARP : 8; across <= 32; across *= 2)
            for (int depth = 1; depth <= deepest; depth *= 8)
                for (int set_limit = 1; set_limit <= 4 && set_limit / 4 < sets; set_limit *= 4)
                    for (int maps = 1; maps <= most_maps; maps *= 2)
                        for (int passes = 1; passes <= 2; passes++)
                            offer_tile(&search, (Limits){thread_limits[i], across, depth, set_limit,
                                                         maps, passes});
}

const char *propose_tilings(const Request *request) {
    const Geometry *geometry = request->geometry;
    if (tap_count(geometry) > MAX_TAPS)
        return "one channel of the filter does not fit in shared memory";
    if (geometry->input_channels > INT32_MAX)
        return "a group has 2^31 input channels or more";
    for (int axis = 0; axis < AXES; axis++)
        if (geometry->axis[axis].step > MAX_PERIOD || geometry->axis[axis].dilation > MAX_PERIOD)
            return "a step or dilation is above 2^20";
    for (int shape = 0; shape < thread_shape_count(); shape++)
        search_shape(request, shape);
    return NULL;
}
