/* The loops of overlap-save: over rounds, over a round's channels, and over a block's bands.
 * Threads share any one of the three, and the results are the same whichever it is. */
#include "fft/cpu/overlap_save/check.h"
#include "fft/cpu/overlap_save/loading.h"
#include "fft/cpu/overlap_save/products.h"
#include "fft/cpu/overlap_save/storing.h"
#include "fft/cpu/overlap_save/taps.h"

_Static_assert((int)MOST_SUMS <= MAX_REGIONS, "every output of a round must have a region");

typedef struct Execution {
    Work work;
    const Job *job;
    int64_t rounds_in_group, rounds_in_task;
} Execution;

typedef struct Round {
    const Work *work;
    const Job *job;
    int64_t group;
    int tile_count;
    Tile tiles[MOST_TILES];
    Complex *spectra;
    Census *censuses; /* one for each tile, while the round runs */
} Round;

static inline Peak *if_guarded(const Round *round, Peak *peak) {
    return round->job->guard ? peak : NULL;
}

/* Stores a tile's sums for one output channel, and checks them while they are in the cache. */
static void finish_tile(const Round *round, int tile, int64_t channel, const Block *block,
                        int thread) {
    finish_block(block, thread);
    if (round->job->guard)
        check_tile(
            &(StoredTile){round->work, round->job, &round->tiles[tile], channel, block->tensor},
            &round->censuses[tile], block->peak, thread);
}

static inline Complex *spectrum_at(const Round *round, int64_t band, int64_t tile, int64_t input) {
    const Scheme *scheme = round->work->scheme;
    return round->spectra +
           ((band * scheme->tiles_at_once + tile) * scheme->inputs + input) * scheme->line_pitch;
}

static inline const Complex *filter_at(const Round *round, int64_t output, int64_t band) {
    const Scheme *scheme = round->work->scheme;
    const int64_t channel = round->group * round->work->geometry->output_channels + output;
    return (const Complex *)round->job->filter +
           (channel * scheme->bands + band) * scheme->columns * scheme->inputs;
}

/* `index` counts the inputs of all a round's tiles. */
static inline Source source_at(const Round *round, int64_t index) {
    const int64_t inputs = round->work->scheme->inputs;
    return source_of(round->work, round->job->input, &round->tiles[index / inputs], round->group,
                     index % inputs);
}

static inline Complex *block_of(const Work *work, int thread) {
    return work->blocks + thread * work->buffer_sizes.blocks;
}

/* Loads one input of a tile, and transforms it along Y and Z. */
static Block start_input(const Round *round, int64_t tile, const Source *source, Lookahead *ahead,
                         int thread) {
    Census *census = &round->censuses[tile];
    const Block block = input_block(round->work, block_of(round->work, thread), source, ahead,
                                    if_guarded(round, &census->peak));
    start_block(&block, thread);
    return block;
}

/* Once a tile has loaded. True if that took a search, which overwrites the thread's block. */
static bool searched_for_outliers(const Round *round, int tile, int thread) {
    Census *census = &round->censuses[tile];
    if (!round->job->guard || !may_have_outliers(census))
        return false;
    set_outliers_aside(census, round->work, round->job, &round->tiles[tile], round->group,
                       block_of(round->work, thread));
    return true;
}

static void fetch_input(Lookahead *ahead, const Round *round, int64_t index) {
    const Source source = source_at(round, index);
    lookahead_add(ahead, source_region(round->work, &source));
}

/* ---- One channel to one, in place ---- */

typedef struct BlockPair {
    const Round *round;
    Block input, output;
} BlockPair;

static void filter_band(const void *context, int64_t band, int thread) {
    const BlockPair *pair = context;
    const Work *work = pair->round->work;
    Complex *line = work->lines + thread * work->buffer_sizes.lines;
    start_band(&pair->input, band, line);
    multiply_line(line, line, filter_at(pair->round, 0, band), work->scheme->columns);
    finish_band(&pair->output, band, line);
}

/* With one tap along X, the spectrum is the same in every column, and the band stays as it lies. */
static void filter_columns(const void *context, int64_t band, int thread) {
    (void)thread;
    const BlockPair *pair = context;
    const Scheme *scheme = pair->round->work->scheme;
    const Complex spectrum = *filter_at(pair->round, 0, band);
    const Real scale =
        (Real)scheme->columns; /* which an inverse transform along X would have gained */
    for (int64_t strip = 0; strip < pair->output.strips; strip++) {
        Complex *rows = pair->output.data + strip * scheme->strip_pitch + band * LANES;
        if (strip >= pair->input.strips)
            clear_vectors(rows, LANES);
        for (int row = 0; row < LANES; row++)
            rows[row] = times_conjugate(rows[row],
                                        (Complex){spectrum.real[row] * scale - (Vector){0},
                                                  spectrum.imaginary[row] * scale - (Vector){0}});
    }
}

/* Groups that share their lines each fetch a part of the next tile, for all of them. */
static void fetch_ahead(Lookahead *ahead, const Round *round, const Round *next) {
    const Work *work = round->work;
    const bool shares = groups_share_lines(work->geometry);
    if (shares && !next)
        return;
    const Destination destination =
        destination_of(work, round->job->output, (shares ? next : round)->tiles, round->group);
    const int64_t part = shares ? round->group : 0, parts = shares ? work->geometry->groups : 1;
    lookahead_add(ahead, part_of(destination_region(work, &destination), part, parts));
    if (next) {
        const Source source = source_at(next, 0);
        lookahead_add(ahead, part_of(source_region(work, &source), part, parts));
    }
}

static void filter_tile(const Round *round, const Round *next, int thread) {
    const Work *work = round->work;
    const Source source = source_at(round, 0);
    const Destination destination =
        destination_of(work, round->job->output, round->tiles, round->group);
    Lookahead lookahead = {0}, *ahead = work->scheme->fetches_tiles ? &lookahead : NULL;
    if (ahead)
        fetch_ahead(ahead, round, next);
    Peak sum_peak = {0};
    const BlockPair pair = {round, start_input(round, 0, &source, ahead, thread),
                            output_block(work, block_of(work, thread), &destination, ahead,
                                         if_guarded(round, &sum_peak))};
    if (searched_for_outliers(round, 0, thread))
        start_input(round, 0, &source, ahead, thread);
    if (work->scheme->is_columnar)
        run_loop(work, SHARE_PASSES, thread, work->scheme->bands, filter_columns, &pair);
    else
        run_loop(work, SHARE_PASSES, thread, work->scheme->bands, filter_band, &pair);
    finish_tile(round, 0, round->group, &pair.output, thread);
}

/* ---- Several channels, through their spectra ---- */

typedef struct Arrival {
    const Round *round;
    int64_t tile, input;
    Block block;
} Arrival;

static void keep_band(const void *context, int64_t band, int thread) {
    (void)thread;
    const Arrival *arrival = context;
    start_band(&arrival->block, band,
               spectrum_at(arrival->round, band, arrival->tile, arrival->input));
}

static void take_input(const void *context, int64_t index, int thread) {
    const Round *round = context;
    const Work *work = round->work;
    const int64_t tile = index / work->scheme->inputs, input = index % work->scheme->inputs;
    const Source source = source_at(round, index);
    Lookahead lookahead = {0}, *ahead = work->scheme->fetches_tiles ? &lookahead : NULL;
    if (ahead && index + 1 < round->tile_count * work->scheme->inputs)
        fetch_input(ahead, round, index + 1);
    const Arrival arrival = {round, tile, input, start_input(round, tile, &source, ahead, thread)};
    run_loop(work, SHARE_PASSES, thread, work->scheme->bands, keep_band, &arrival);
}

static void retake_input(const void *context, int64_t index, int thread) {
    const Round *round = context;
    if (round->censuses[index / round->work->scheme->inputs].outliers.count > 0)
        take_input(round, index, thread);
}

static void take_inputs(const Round *round, int thread) {
    const int64_t count = round->tile_count * round->work->scheme->inputs;
    run_loop(round->work, SHARE_CHANNELS, thread, count, take_input, round);
    bool has_searched = false;
    for (int tile = 0; tile < round->tile_count; tile++)
        has_searched |= searched_for_outliers(round, tile, thread);
    if (has_searched)
        run_loop(round->work, SHARE_CHANNELS, thread, count, retake_input, round);
}

/* Some outputs of each of a round's tiles. */
typedef struct OutputBatch {
    const Round *round;
    int64_t first_output;
    int outputs;
    Block blocks[MOST_TILES][WIDE_OUTPUTS];
} OutputBatch;

/* Where tiles or outputs run short, the last one stands in for the rest. */
static void mix_band(const void *context, int64_t band, int thread) {
    const OutputBatch *batch = context;
    const Round *round = batch->round;
    const Scheme *scheme = round->work->scheme;
    Products products = {.lines = round->work->lines + thread * round->work->buffer_sizes.lines};
    for (int tile = 0; tile < MOST_TILES; tile++)
        products.spectra[tile] = spectrum_at(round, band, smaller(tile, round->tile_count - 1), 0);
    for (int output = 0; output < WIDE_OUTPUTS; output++)
        products.filter[output] =
            filter_at(round, batch->first_output + smaller(output, batch->outputs - 1), band);
    take_products(&products, scheme);
    for (int tile = 0; tile < round->tile_count; tile++)
        for (int output = 0; output < batch->outputs; output++)
            finish_band(&batch->blocks[tile][output], band,
                        products.lines +
                            (tile * scheme->outputs_at_once + output) * scheme->line_pitch);
}

static void give_outputs(const void *context, int64_t index, int thread) {
    const Round *round = context;
    const Work *work = round->work;
    const Scheme *scheme = work->scheme;
    const int64_t channels = work->geometry->output_channels;
    Destination destinations[MOST_TILES][WIDE_OUTPUTS];
    Lookahead lookahead = {0}, *ahead = scheme->fetches_tiles ? &lookahead : NULL;
    Peak sum_peaks[MOST_TILES][WIDE_OUTPUTS] = {0};
    OutputBatch batch;
    batch.round = round;
    batch.first_output = index * scheme->outputs_at_once;
    batch.outputs = (int)smaller(scheme->outputs_at_once, channels - batch.first_output);
    Complex *data = block_of(work, thread);
    for (int tile = 0; tile < round->tile_count; tile++) {
        for (int output = 0; output < batch.outputs; output++) {
            destinations[tile][output] =
                destination_of(work, round->job->output, &round->tiles[tile],
                               round->group * channels + batch.first_output + output);
            batch.blocks[tile][output] =
                output_block(work, data, &destinations[tile][output], ahead,
                             if_guarded(round, &sum_peaks[tile][output]));
            if (ahead)
                lookahead_add(ahead, destination_region(work, &destinations[tile][output]));
            data += scheme->strips * scheme->strip_pitch;
        }
    }
    run_loop(work, SHARE_PASSES, thread, scheme->bands, mix_band, &batch);
    for (int tile = 0; tile < round->tile_count; tile++)
        for (int output = 0; output < batch.outputs; output++)
            finish_tile(round, tile, round->group * channels + batch.first_output + output,
                        &batch.blocks[tile][output], thread);
}

/* ---- The whole ---- */

/* The group is the slowest digit of the index, so that consecutive rounds find their filter in the
 * cache, unless the groups are interleaved and share cache lines. */
static Round round_at(const Execution *execution, int64_t index, int thread) {
    const Work *work = &execution->work;
    const Geometry *geometry = work->geometry;
    const Scheme *scheme = work->scheme;
    const bool interleave = has_interleaved_channels(geometry);
    const int64_t inner = interleave ? geometry->groups : execution->rounds_in_group;
    const int64_t first = (interleave ? index / inner : index % inner) * scheme->tiles_at_once;
    Round round = {work, execution->job, interleave ? index % inner : index / inner,
                   (int)smaller(scheme->tiles_at_once, scheme->tiles - first),
                   .spectra = work->spectra + thread * work->buffer_sizes.spectra};
    for (int tile = 0; tile < round.tile_count; tile++)
        round.tiles[tile] = tile_at(work, first + tile);
    return round;
}

/* `next` is this thread's next round that meets other cache lines, or NULL. */
static void run_round(Round round, const Round *next, int thread) {
    const Work *work = round.work;
    const Geometry *geometry = work->geometry;
    const Scheme *scheme = work->scheme;
    Census censuses[MOST_TILES] = {0};
    for (int tile = 0; round.job->guard && tile < round.tile_count; tile++)
        start_census(&censuses[tile], work, round.job, &round.tiles[tile], round.group);
    round.censuses = censuses;
    if (scheme->keeps_spectra) {
        take_inputs(&round, thread);
        run_loop(work, SHARE_CHANNELS, thread,
                 divide_up(geometry->output_channels, scheme->outputs_at_once), give_outputs,
                 &round);
    } else {
        filter_tile(&round, next, thread);
    }
    for (int tile = 0; tile < round.tile_count; tile++)
        free(censuses[tile].outliers.list);
}

static void run_rounds(const void *context, int64_t task, int thread) {
    const Execution *execution = context;
    const int64_t rounds = execution->work.geometry->groups * execution->rounds_in_group;
    const int64_t end = smaller((task + 1) * execution->rounds_in_task, rounds);
    const Geometry *geometry = execution->work.geometry;
    const int64_t distance = groups_share_lines(geometry) ? geometry->groups : 1;
    int64_t index = task * execution->rounds_in_task;
    for (Round round = round_at(execution, index, thread);;) {
        const bool has_next = index + distance < end;
        const Round next = has_next ? round_at(execution, index + distance, thread) : round;
        run_round(round, has_next ? &next : NULL, thread);
        index++;
        if (index == end || !workers_poll(execution->work.workers, (double)index / (double)rounds))
            return;
        round = distance == 1 ? next : round_at(execution, index, thread);
    }
}

static void run(const Job *job, const Scheme *scheme, const Tables *tables) {
    const int64_t in_group = divide_up(scheme->tiles, scheme->tiles_at_once);
    const int64_t rounds = job->geometry->groups * in_group;
    const bool are_shared = scheme->sharing == SHARE_ROUNDS && scheme->threads > 1;
    /* A task is a run of neighbouring rounds, which find each other's halos cached. */
    const int64_t tasks = are_shared ? TASKS_PER_THREAD * scheme->threads : 1;
    const Execution execution = {
        work_of(job->geometry, scheme, tables, job->workers, job->workspace), job, in_group,
        larger(rounds / tasks, 1)};
    run_loop(&execution.work, SHARE_ROUNDS, 0, divide_up(rounds, execution.rounds_in_task),
             run_rounds, &execution);
}

const RoundKernels IN_THIS_BUILD(round_kernels) = {prepare_filter, run};
