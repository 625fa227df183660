/* The loop over tiles that each thread of the tiled CPU solver runs. tiling.h gives the layout. */
#include "direct/cpu/tiled/copy.h"
#include "direct/cpu/tiled/factors.h"
#include "direct/cpu/tiled/lane_taps.h"
#include "direct/cpu/tiled/work.h"

/* Threads take neighbouring tiles together, in about so many portions each. */
enum { PORTIONS_PER_THREAD = 16 };

/* For the first output phase. It lacks `results` and `result_stride`. */
static Summation summation_for(const Work *work, Scratch *scratch, const Tile *tile,
                               int64_t channel, int64_t part) {
    const Geometry *geometry = work->stated;
    const Tiling *tiling = work->tiling;
    Summation summation = {
        .samples = staged_samples(work, scratch, tile, channel, part),
        .taps = (const Real *)work->job->filter + first_tap(geometry, channel, part),
        .columns = scratch->columns,
        .last_end = scratch->phase_ends[0],
        .prefetch = &scratch->prefetch,
    };
    if (tiling->stacking == STACK_CHANNELS) {
        summation.tap_stride = first_tap(geometry, 1, 0);
    } else if (tiling->stacking == STACK_ROWS) {
        summation.tap_stride = column_period(geometry, tiling, LANES) * geometry->axis[X].taps;
        summation.sample_stride = tiling->axis[Y].shift * tiling->axis[X].run;
    } else {
        summation.tap_stride =
            column_period(geometry, tiling, LANES) * (geometry->axis[X].gaps + 1);
        summation.sample_stride = LANES;
    }
    set_epilogue(&summation, work, channel, part);
    return summation;
}

static void sum_into_output(const Work *work, Scratch *scratch, const Tile *tile, int64_t channel) {
    const Geometry *geometry = work->job->geometry;
    const Tiling *tiling = work->tiling;
    Summation summation = summation_for(work, scratch, tile, channel, 0);
    aim_at_output(&summation, work->job,
                  output_offset(geometry, tile->first_item, channel, tile->first[Z], tile->first[Y],
                                tile->first[X]));
    summation.result_stride = tiling->stacking == STACK_CHANNELS ? geometry->output_channel_stride
                              : tiling->stacking == STACK_ROWS
                                  ? tiling->axis[Y].shift * geometry->axis[Y].output_stride
                                  : LANES;
    if (tiling->has_lane_taps)
        sum_by_colour(work, scratch, tile, summation, scratch->stacks.destinations);
    else
        sum_listed(work, &summation, &scratch->stacks, scratch->stacks.destinations);
}

/* The sums are [output phase][part][slot][box], with a slot for each held channel. */
static void sum_into_scratch(const Work *work, Scratch *scratch, const Tile *tile, int64_t channel,
                             int64_t slot) {
    const Tiling *tiling = work->tiling;
    const int64_t parts = part_count(work->stated->sum_dtype);
    const int64_t taps = stack_channels(tiling) * term_count(work->stated);
    for (int64_t part = 0; part < parts; part++) {
        Summation summation = summation_for(work, scratch, tile, channel, part);
        summation.result_stride =
            tiling->stacking == STACK_CHANNELS ? tiling->box : summation.sample_stride;
        for (int64_t phase = 0; phase < tiling->output_phases; phase++) {
            summation.last_end = scratch->phase_ends[phase];
            summation.results =
                scratch->sums +
                ((phase * parts + part) * tiling->held_channels + slot) * tiling->box;
            if (tiling->has_lane_taps)
                sum_by_colour(work, scratch, tile, summation, scratch->stacks.sources);
            else
                sum_in_workspace(work, &summation, &scratch->stacks, taps);
            summation.columns = summation.last_end + 1;
        }
    }
}

/* A row's last period may lack some phases. */
static void store_periods(const Work *work, const Real *sums, Tile tile, int64_t first,
                          int64_t count) {
    const int64_t phases = work->tiling->output_phases;
    const int64_t left = work->stated->axis[X].output - tile.first[X] * phases;
    const int64_t periods = tile.outputs[X], whole = smaller(periods, left / phases);
    tile.outputs[X] = whole;
    if (whole > 0)
        store_channels(sums, work->job, work->tiling, &tile, first, count, phases);
    tile.first[X] += whole;
    tile.outputs[X] = 1;
    if (whole < periods)
        store_channels(sums + whole, work->job, work->tiling, &tile, first, count, left % phases);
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
        store_periods(work, scratch->sums + (begin - lowest) * tiling->box, *tile, begin,
                      end - begin);
}

/* How many columns the sums of a tile add. */
static int64_t tile_columns(const Work *work, const Scratch *scratch, const Passes *passes,
                            const Tile *tile) {
    const Tiling *tiling = work->tiling;
    const int64_t listed =
        passes ? 0 : scratch->phase_ends[tiling->output_phases - 1] - scratch->columns;
    return divide_up(tile->channels, stack_channels(tiling)) * part_count(work->stated->sum_dtype) *
           (passes ? pass_columns(passes, &scratch->stacks, tile)
                   : larger(listed, 1) * scratch->stacks.count / STACKS);
}

/* `passes` is NULL without factors. `next` numbers the tile to prefetch, unless it is past the
 * last. */
static void run_tile(const Work *work, Scratch *scratch, Passes *passes, const Tile *tile,
                     int64_t next) {
    const Job *job = work->job;
    const Tiling *tiling = work->tiling;
    if (tile->items != scratch->listed.items ||
        memcmp(tile->outputs, scratch->listed.outputs, sizeof tile->outputs) != 0) {
        if (passes)
            list_band_stacks(passes, &scratch->stacks, work, tile);
        else if (tiling->has_lane_taps)
            list_stacks_by_colour(work, scratch, tile);
        else
            list_stacks(&scratch->stacks, job->geometry, tiling, tile);
        scratch->listed = *tile;
    }
    stage_tile(scratch->staged, job, tiling, tile);

    if (next < work->tiles) {
        const Tile coming = tile_at(job->geometry, tiling, next);
        scratch->prefetch = plan_prefetch((uintptr_t *)(scratch->memory + work->share->lines),
                                          work->share->most_lines, job, &coming,
                                          tile_columns(work, scratch, passes, tile));
    }
    const int64_t end = tile->first_channel + tile->channels;
    for (int64_t begin = tile->first_channel; begin < end && workers_poll(job->workers, 0);
         begin += tiling->held_channels) {
        const int64_t count = smaller(tiling->held_channels, end - begin);
        if (passes)
            sum_factors((Bundle){work, scratch, passes, tile, 0, begin, count});
        else
            sum_channels(work, scratch, tile, begin, begin + count);
    }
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

    const Share *share = work->share;
    char *memory = (char *)work->job->workspace + thread * tiling->thread_bytes;
    Scratch scratch = {
        .memory = memory,
        .staged = (Real *)memory,
        .sums = (Real *)(memory + share->sums),
        .columns = (Column *)(memory + share->columns),
        .phase_ends = (const Column **)(memory + share->phase_ends),
        .stacks = {(int64_t *)(memory + share->sources), (int64_t *)(memory + share->destinations),
                   0},
    };
    Passes passes;
    if (tiling->has_factors)
        passes = list_passes(work, &scratch);
    else
        list_columns(scratch.columns, scratch.phase_ends, work->stated, tiling);
    if (tiling->has_lane_taps)
        list_lane_taps(work, &scratch);

    /* A prefetch must know the next tile, but claiming it early is fair only if tiles are many. */
    const bool looks_ahead = tiling->prefetches && work->portion > 1;
    while (number < work->tiles &&
           workers_poll(work->job->workers, (double)number / (double)work->tiles)) {
        const Tile tile = tile_at(geometry, tiling, number);
        if (looks_ahead)
            number = claim_after(work, number);
        run_tile(work, &scratch, tiling->has_factors ? &passes : NULL, &tile,
                 looks_ahead ? number : work->tiles);
        if (!looks_ahead)
            number = claim_after(work, number);
    }
}

static void run(const Job *job, const Geometry *periods, const Tiling *tiling, const Share *share) {
    Job own = *job;
    own.geometry = periods;
    _Atomic int64_t next_portion = 0;
    const int64_t tiles = tile_count(periods, tiling);
    const int64_t portion =
        tiling->threads > 1 ? divide_up(tiles, tiling->threads * PORTIONS_PER_THREAD) : tiles;
    const Work work = {&own, job->geometry, tiling, share, tiles, portion, &next_portion};
    workers_run(job->workers, tiling->threads, tiling->threads, run_tiles, &work);
}

const TileKernels IN_THIS_BUILD(tile_kernels) = {run};
