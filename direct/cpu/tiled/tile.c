/* The loop over tiles that each thread of the tiled CPU solver runs. tiling.h gives the layout. */
#include "direct/cpu/tiled/copy.h"
#include "direct/cpu/tiled/prefetch.h"
#include "direct/cpu/tiled/sums.h"
#include "direct/cpu/tiled/tables.h"
#include "direct/cpu/tiled/zero_taps.h"
#include "runtime/threads/workers.h"

#include <stdatomic.h>

/* Threads take neighbouring tiles together, in about so many portions each. */
enum { PORTIONS_PER_THREAD = 16 };

/* From this many columns of taps on, one tile may take too long between two polls. */
enum { LONG_SUM_COLUMNS = 256 };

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
    uintptr_t *lines;
    Prefetch prefetch;
} Scratch;

/* Fills in everything but `results` and `result_stride`, which depend on the destination. */
static Summation summation_for(const Work *work, Scratch *scratch, const Tile *tile,
                               int64_t channel, int64_t part) {
    const Job *job = work->job;
    const Geometry *geometry = job->geometry;
    const Tiling *tiling = work->tiling;
    const int64_t group_reals = geometry->input_channels * phase_count(tiling) * tiling->box;
    const int64_t group = tiling->groups > 1 ? channel - tile->first_channel : 0;
    Summation summation = {
        .samples = scratch->staged +
                   (first_input_part(geometry, part) * tile->groups + group) * group_reals,
        .taps = (const Real *)job->filter + first_tap(geometry, channel, part),
        .columns = scratch->columns,
        .last_end = scratch->last_end,
        .prefetch = &scratch->prefetch,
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
        summation.bias[level] =
            ((const Real *)job->bias)[own * part_count(geometry->sum_dtype) + part];
    }
    return summation;
}

static void sum_tile(const Work *work, const Scratch *scratch, const Summation *summation,
                     const int64_t *destinations) {
    const int64_t *sources = scratch->stacks.sources;
    const bool is_long = scratch->last_end - scratch->columns >= LONG_SUM_COLUMNS;
    for (int64_t stack = 0; stack < scratch->stacks.count; stack += STACKS) {
        if (is_long && !workers_poll(work->job->workers, 0))
            return;
        if (work->tiling->stacking == STACK_CHANNELS)
            sum_channel_stacks(summation, sources + stack, destinations + stack);
        else
            sum_sliding_stacks(summation, sources + stack, destinations + stack);
    }
}

static void sum_into_output(const Work *work, Scratch *scratch, const Tile *tile, int64_t channel) {
    const Geometry *geometry = work->job->geometry;
    const Tiling *tiling = work->tiling;
    Summation summation = summation_for(work, scratch, tile, channel, 0);
    summation.results =
        (Real *)work->job->output + output_offset(geometry, tile->first_item, channel,
                                                  tile->first[Z], tile->first[Y], tile->first[X]);
    summation.result_stride = tiling->stacking == STACK_CHANNELS ? geometry->output_channel_stride
                              : tiling->stacking == STACK_ROWS
                                  ? tiling->axis[Y].shift * geometry->axis[Y].output_stride
                                  : LANES;
    sum_tile(work, scratch, &summation, scratch->stacks.destinations);
}

/* The sums are [part][slot][box], with a slot for each held channel. */
static void sum_into_scratch(const Work *work, Scratch *scratch, const Tile *tile, int64_t channel,
                             int64_t slot) {
    const Tiling *tiling = work->tiling;
    const Geometry *geometry = work->job->geometry;
    for (int64_t part = 0; part < part_count(geometry->sum_dtype); part++) {
        Summation summation = summation_for(work, scratch, tile, channel, part);
        summation.results = scratch->sums + (part * tiling->held_channels + slot) * tiling->box;
        summation.result_stride =
            tiling->stacking == STACK_CHANNELS ? tiling->box : summation.sample_stride;
        sum_tile(work, scratch, &summation, scratch->stacks.sources);
        if (skips_zero_taps_itself(geometry) &&
            has_zero(summation.taps, stack_channels(tiling) * term_count(geometry)) &&
            workers_poll(work->job->workers, 0))
            skip_zero_taps(&summation, scratch->stacks.sources, scratch->stacks.count,
                           tiling->stacking != STACK_CHANNELS);
    }
}

/* Sums and stores the channels from `begin` up to `end`. A stack of channels that would pass
 * `end` moves back to fit, and may then start before `begin`. */
static void sum_channels(const Work *work, Scratch *scratch, const Tile *tile, int64_t begin,
                         int64_t end) {
    const Tiling *tiling = work->tiling;
    const int64_t together = stack_channels(tiling), lowest = smaller(begin, end - together);
    const bool stores_stacks = can_store_stacks(work->job->geometry, tiling, tile->outputs) &&
                               lowest >= tile->first_channel;
    for (int64_t channel = begin; channel < end; channel += together) {
        const int64_t first = smaller(channel, end - together);
        if (stores_stacks)
            sum_into_output(work, scratch, tile, first);
        else
            sum_into_scratch(work, scratch, tile, first, first - lowest);
    }
    if (!stores_stacks)
        store_channels(scratch->sums + (begin - lowest) * tiling->box, work->job, tiling, tile,
                       begin, end - begin);
}

/* `next` numbers the tile to prefetch, unless it is past the last. */
static void run_tile(const Work *work, Scratch *scratch, const Tile *tile, int64_t next) {
    const Job *job = work->job;
    const Tiling *tiling = work->tiling;
    if (tile->items != scratch->listed.items ||
        memcmp(tile->outputs, scratch->listed.outputs, sizeof tile->outputs) != 0) {
        list_stacks(&scratch->stacks, job->geometry, tiling, tile);
        scratch->listed = *tile;
    }
    stage_tile(scratch->staged, job, tiling, tile);

    const int64_t together = stack_channels(tiling), end = tile->first_channel + tile->channels;
    if (next < work->tiles) {
        const Tile coming = tile_at(job->geometry, tiling, next);
        const int64_t turns = divide_up(tile->channels, together) *
                              part_count(job->geometry->sum_dtype) * scratch->stacks.count / STACKS;
        scratch->prefetch = plan_prefetch(scratch->lines, job, tiling, &coming,
                                          turns * (scratch->last_end - scratch->columns));
    }
    for (int64_t begin = tile->first_channel; begin < end && workers_poll(job->workers, 0);
         begin += tiling->held_channels)
        sum_channels(work, scratch, tile, begin, smaller(begin + tiling->held_channels, end));
}

static int64_t claim_portion(const Work *work) {
    return atomic_fetch_add(work->next_portion, 1) * work->portion;
}

static int64_t claim_after(const Work *work, int64_t number) {
    return (number + 1) % work->portion != 0 ? number + 1 : claim_portion(work);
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
        .lines = (uintptr_t *)(share + tiling->lines_at),
        .columns = columns,
        .last_end = list_columns(columns, geometry, tiling),
        .stacks = {(int64_t *)(share + tiling->sources_at),
                   (int64_t *)(share + tiling->destinations_at), 0},
    };
    /* A prefetch must know the next tile, but claiming it early is fair only if tiles are many. */
    const bool looks_ahead = tiling->prefetches && work->portion > 1;
    while (number < work->tiles &&
           workers_poll(work->job->workers, (double)number / (double)work->tiles)) {
        const Tile tile = tile_at(geometry, tiling, number);
        if (looks_ahead)
            number = claim_after(work, number);
        run_tile(work, &scratch, &tile, looks_ahead ? number : work->tiles);
        if (!looks_ahead)
            number = claim_after(work, number);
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
