/* The loop over tiles that each thread of the tiled CPU solver runs. tiling.h gives the layout. */
#include "direct/cpu/tile_copy.h"
#include "direct/cpu/tile_prefetch.h"
#include "direct/cpu/tile_sums.h"
#include "direct/cpu/tile_tables.h"

#include <stdatomic.h>

/* Threads take neighbouring tiles together, in about so many portions each. */
enum { PORTIONS_PER_THREAD = 16 };

typedef struct Work {
    const Job *job;
    const Tiling *tiling;
    int64_t tiles, portion;
    _Atomic int64_t *next_portion;
} Work;

/* One thread's share of the workspace, and what it holds. */
typedef struct Scratch {
    Real *staged, *sums;
    const Column *columns, *last_end;
    Stacks stacks;
    Tile listed; /* a tile of the size that the stacks are for */
    Prefetch samples, outputs;
} Scratch;

/* All but where the results go. */
static Summation summation_for(const Work *work, const Scratch *scratch, int64_t channel,
                               int64_t part) {
    const Job *job = work->job;
    const Geometry *geometry = job->geometry;
    const Tiling *tiling = work->tiling;
    const int64_t part_reals = geometry->input_channels * phase_count(tiling) * tiling->box;
    Summation summation = {
        .samples = scratch->staged + first_input_part(geometry, part) * part_reals,
        .taps = (const Real *)job->filter + first_tap(geometry, channel, part),
        .columns = scratch->columns,
        .last_end = scratch->last_end,
        .has_epilogue = has_epilogue(geometry),
        .floor = geometry->epilogue.rectifies ? 0 : -INFINITY,
    };
    if (tiling->stacking == STACK_CHANNELS) {
        summation.tap_stride = first_tap(geometry, 1, 0);
    } else if (tiling->stacking == STACK_ROWS) {
        summation.tap_stride = column_period(geometry, tiling, LANES) * geometry->axis[X].taps;
        summation.sample_stride = tiling->axis[Y].shift * tiling->axis[X].run;
    } else {
        summation.tap_stride = column_period(geometry, tiling, LANES);
        summation.sample_stride = LANES;
    }
    for (int level = 0; level < STACK_HEIGHT && geometry->epilogue.has_bias; level++) {
        const int64_t own = channel + level % stack_channels(tiling);
        summation.bias[level] = ((const Real *)job->bias)[own * part_count(geometry->dtype) + part];
    }
    return summation;
}

static void sum_tile(const Tiling *tiling, Scratch *scratch, const Summation *summation,
                     const int64_t *destinations) {
    const int64_t *sources = scratch->stacks.sources;
    for (int64_t stack = 0; stack < scratch->stacks.count; stack += STACKS) {
        prefetch_some(&scratch->samples);
        prefetch_some(&scratch->outputs);
        if (tiling->stacking == STACK_CHANNELS)
            sum_channel_stacks(summation, sources + stack, destinations + stack);
        else
            sum_sliding_stacks(summation, sources + stack, destinations + stack);
    }
}

static void sum_into_output(const Work *work, Scratch *scratch, const Tile *tile, int64_t channel) {
    const Geometry *geometry = work->job->geometry;
    const Tiling *tiling = work->tiling;
    Summation summation = summation_for(work, scratch, channel, 0);
    summation.results =
        (Real *)work->job->output + output_offset(geometry, tile->first_item, channel,
                                                  tile->first[Z], tile->first[Y], tile->first[X]);
    summation.result_stride = tiling->stacking == STACK_CHANNELS ? geometry->output_channel_stride
                              : tiling->stacking == STACK_ROWS
                                  ? tiling->axis[Y].shift * geometry->axis[Y].output_stride
                                  : LANES;
    sum_tile(tiling, scratch, &summation, scratch->stacks.destinations);
}

/* The sums are [part][channel of the stack][box]. */
static void sum_into_scratch(const Work *work, Scratch *scratch, int64_t channel) {
    const Tiling *tiling = work->tiling;
    for (int64_t part = 0; part < part_count(work->job->geometry->dtype); part++) {
        Summation summation = summation_for(work, scratch, channel, part);
        summation.results = scratch->sums + part * stack_channels(tiling) * tiling->box;
        summation.result_stride =
            tiling->stacking == STACK_CHANNELS ? tiling->box : summation.sample_stride;
        sum_tile(tiling, scratch, &summation, scratch->stacks.sources);
    }
}

/* `next` is the tile that this thread takes afterwards, or NULL. */
static void run_tile(const Work *work, Scratch *scratch, const Tile *tile, const Tile *next) {
    const Job *job = work->job;
    const Tiling *tiling = work->tiling;
    if (tile->items != scratch->listed.items ||
        memcmp(tile->outputs, scratch->listed.outputs, sizeof tile->outputs) != 0) {
        list_stacks(&scratch->stacks, job->geometry, tiling, tile);
        scratch->listed = *tile;
    }
    stage_tile(scratch->staged, job, tiling, tile);

    const int64_t together = stack_channels(tiling), end = tile->first_channel + tile->channels;
    if (next && tiling->prefetches) {
        const int64_t turns = divide_up(tile->channels, together) *
                              part_count(job->geometry->dtype) * scratch->stacks.count / STACKS;
        scratch->samples = walk_samples(job, next, turns);
        scratch->outputs = walk_outputs(job, next, turns);
    }
    const bool stores_stacks =
        can_store_stacks(job->geometry, tiling, tile->outputs) && tile->channels >= together;
    for (int64_t channel = tile->first_channel; channel < end; channel += together) {
        const int64_t first = smaller(channel, end - together);
        if (stores_stacks) {
            sum_into_output(work, scratch, tile, first);
            continue;
        }
        sum_into_scratch(work, scratch, first);
        for (int64_t own = channel; own < first + together; own++)
            store_channel(scratch->sums + (own - first) * tiling->box, job, tiling, tile, own);
    }
}

static int64_t claim_portion(const Work *work) {
    return atomic_fetch_add(work->next_portion, 1) * work->portion;
}

/* A thread claims tiles itself, so that it builds its tables only once. */
static void run_tiles(const void *context, int64_t index, int thread) {
    (void)index;
    const Work *work = context;
    const Geometry *geometry = work->job->geometry;
    const Tiling *tiling = work->tiling;
    int64_t number = claim_portion(work);
    if (number >= work->tiles)
        return;

    char *share = (char *)work->job->workspace + thread * tiling->thread_bytes;
    Column *columns = (Column *)(share + tiling->columns_at);
    Scratch scratch = {
        .staged = (Real *)share,
        .sums = (Real *)(share + tiling->sums_at),
        .columns = columns,
        .last_end = list_columns(columns, geometry, tiling),
        .stacks = {(int64_t *)(share + tiling->sources_at),
                   (int64_t *)(share + tiling->destinations_at), 0},
    };
    for (; number < work->tiles; number = claim_portion(work)) {
        const int64_t end = smaller(number + work->portion, work->tiles);
        Tile next = tile_at(geometry, tiling, number);
        while (number++ < end) {
            const Tile tile = next;
            if (number < end)
                next = tile_at(geometry, tiling, number);
            run_tile(work, &scratch, &tile, number < end ? &next : NULL);
        }
    }
}

static void run(const Job *job, const Tiling *tiling) {
    _Atomic int64_t next_portion = 0;
    const int64_t tiles = tile_count(job->geometry, tiling);
    const int64_t portion =
        tiling->threads > 1 ? divide_up(tiles, tiling->threads * PORTIONS_PER_THREAD) : tiles;
    const Work work = {job, tiling, tiles, portion, &next_portion};
    workers_run(job->workers, tiling->threads, tiling->threads, run_tiles, &work);
}

const TileKernels IN_THIS_BUILD(tile_kernels) = {run};
