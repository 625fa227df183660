/* Prices a tiling: the instructions and shared-memory cycles of one tile, and the bytes that all of
 * them move. */
#include "direct/cuda/tiled/pieces.h"

#include "internal/gpu_constants.h"
#include "internal/gpu_cost.h"

/* What a tile asks of its multiprocessor. */
typedef struct Demand {
    double slots;
    double shared_cycles;
} Demand;

/* The first and last tiles of a folded signal cross its ends, and move single elements. */
static double end_tile_share(const Tiling *tiling) {
    return tiling->folded ? fmin(1, 2 / (double)tiling->axis[X].tiles) : 0;
}

static void add_copies(Demand *demand, const TiledConstants *fitted, const Tiling *tiling,
                       double elements, int length) {
    const double end_share = end_tile_share(tiling);
    const double copies = elements / WARP / length;
    demand->slots +=
        copies * fitted->slots_per_copy + end_share * elements / WARP * fitted->slots_per_end_copy;
    demand->shared_cycles += copies * (length > 1 ? 6 : 4);
}

static double staged_samples(const Tiling *tiling) {
    return (double)tiling->stages * tiling->input.rows * tiling->input.columns;
}

static double staged_tap_bytes(const Tiling *tiling) {
    return tiling->fixed_taps ? 0 : (double)tiling->stages * tiling->taps_bytes;
}

/* Eight threads read their vectors at once. Where they span two rows, they may share banks. */
static double bank_conflicts(const Tiling *tiling) {
    const int across = tiling->choice.threads[X];
    const int pitch = tiling->shape.rows * tiling->axis[X].staged / tiling->vector;
    if (across % 8 == 0 || (pitch - across) % 8 == 0)
        return 1;
    return 1 + fmin(1, 7.0 / across);
}

static Demand inner_loops_of_one_warp(const Request *request, const Tiling *tiling) {
    const TiledConstants *fitted = &request->constants->tiled;
    const Geometry *geometry = request->geometry;
    const ThreadShape *shape = &tiling->shape;
    const TileAxis *x = &tiling->axis[X];
    const double channels = (double)geometry->input_channels;
    const double taps = channels * (double)tap_count(geometry);
    const double multiply_adds = taps * shape->rows * shape->channels * tiling->vector *
                                 operations_per_product(geometry) *
                                 arithmetic_slots(request->facts, geometry->sum_dtype);

    const double filter_tiles_across = (double)divide_up(tiling->lead + x->taps, FILTER_TILE_WIDTH);
    const double filter_tiles =
        channels * (double)geometry->axis[Z].taps * x->tap_phases * filter_tiles_across;
    const double inner_loops = filter_tiles * tiling->axis[Y].tap_phases;
    const double tap_rows = filter_tiles * (double)geometry->axis[Y].taps;
    const double row_loads =
        shape->step + ceil(((tiling->lead + x->taps) / filter_tiles_across - 1) / tiling->vector);
    const bool slides = shape->channels == 1;
    const double sample_loads =
        row_loads * (slides ? tap_rows + inner_loops * (shape->rows - 1) : tap_rows * shape->rows);
    const double tap_loads =
        channels * tiling->channel_taps * (double)element_bytes(geometry->tap_dtype) / VECTOR_BYTES;
    return (Demand){
        .slots = multiply_adds * fitted->slots_per_multiply_add + sample_loads + tap_loads +
                 inner_loops * fitted->slots_per_filter_tile +
                 tap_rows * fitted->slots_per_tap_row + (slides ? 0 : taps * fitted->slots_per_tap),
        .shared_cycles = sample_loads * 4 * bank_conflicts(tiling) + tap_loads * 2,
    };
}

static double stores_per_vector(const Tiling *tiling) {
    return tiling->choice.stores_directly ? (double)tiling->vector / tiling->store_length : 1;
}

static Demand tile_demand(const Request *request, const Tiling *tiling) {
    const TiledConstants *fitted = &request->constants->tiled;
    const ThreadShape *shape = &tiling->shape;
    const double warps = (double)tiling->threads / WARP, passes = tiling->choice.passes;
    const double vectors = shape->rows * shape->channels;
    const double stores = vectors * stores_per_vector(tiling);
    const Demand pass = inner_loops_of_one_warp(request, tiling);
    Demand demand = {
        .slots = warps * (passes * (pass.slots + fitted->slots_per_pass +
                                    stores * fitted->slots_per_store) +
                          tiling->stages * fitted->slots_per_stage) +
                 staged_tap_bytes(tiling) / VECTOR_BYTES,
        .shared_cycles = warps * passes * (pass.shared_cycles + 4 * stores),
    };
    add_copies(&demand, fitted, tiling, staged_samples(tiling), tiling->load_length);
    if (!tiling->choice.stores_directly)
        add_copies(&demand, fitted, tiling, tiling->threads * vectors * tiling->vector, 1);
    return demand;
}

/* How much more than its own bytes a tile moves, given the elements that lie side by side. */
static double row_waste(const Request *request, const Tiling *tiling, int elements) {
    const TiledConstants *fitted = &request->constants->tiled;
    if (tiling->folded || tiling->axis[X].tiles == 1)
        return 1;
    return 1 + fitted->row_end_bytes /
                   (double)(elements * element_bytes(request->geometry->input_dtype));
}

static double traffic_seconds(const Request *request, const Tiling *tiling) {
    const TiledConstants *fitted = &request->constants->tiled;
    const double bytes = (double)element_bytes(request->geometry->input_dtype);
    const double read =
        (double)tiling->tiles *
        (staged_samples(tiling) * bytes * row_waste(request, tiling, tiling->input.columns) +
         staged_tap_bytes(tiling));
    const double written = (double)output_count(request->geometry) * bytes *
                           row_waste(request, tiling, tiling->output.columns);
    const double write_cost =
        fitted->cached_write_cost + fitted->narrow_write_cost * (stores_per_vector(tiling) - 1);
    return overlapped(
        memory_seconds(request->facts,
                       least_bytes(request->geometry) +
                           tiling->folded * (double)tiling->tiles * fitted->folded_tile_bytes),
        cache_seconds(request->facts, read * fitted->cached_read_cost + written * write_cost));
}

static double scatter_seconds(const Request *request, const Tiling *tiling) {
    const TiledConstants *fitted = &request->constants->tiled;
    const Geometry *geometry = request->geometry;
    const TileChoice *choice = &tiling->choice;
    const double store_cost = choice->stores_directly
                                  ? fitted->scattered_store_cost +
                                        fitted->lone_store_cost / (choice->groups * choice->sets)
                                  : fitted->gathered_store_cost;
    /* A stage's channels lie side by side across groups only if it has all of each. */
    const int together = choice->stage_channels * (tiling->stages == 1 ? choice->groups : 1);
    const double load_cost =
        fitted->lone_load_cost / together + tiling->folded * fitted->folded_load_cost;
    const double loads =
        (double)tiling->tiles * staged_samples(tiling) / (double)input_count(geometry);
    return store_cost * scattered_store_seconds(request->facts, geometry) +
           load_cost * loads * scattered_load_seconds(request->facts, geometry);
}

static double folded_cycles(const TiledConstants *fitted, const Tiling *tiling) {
    const double sample_cycles =
        end_tile_share(tiling) * fitted->end_sample_cycles +
        (tiling->load_length < tiling->vector) * fitted->narrow_sample_cycles;
    return tiling->folded ? (tiling->stages - 1) * fitted->folded_stage_cycles +
                                sample_cycles * staged_samples(tiling) / tiling->threads
                          : 0;
}

static int blocks_per_processor(const DeviceFacts *facts, const Tiling *tiling) {
    return resident_blocks(facts, tiling->threads, tiling->shape.resident_threads,
                           tiling->shared_bytes);
}

/* Block b takes tiles b, b + blocks, and so on. Whole waves of blocks keep the card full. A
 * multiple of the tiles in a row keeps each block in one column, where its tables seldom change. */
int tiling_blocks(const Request *request, const Tiling *tiling) {
    const int64_t wave =
        (int64_t)request->facts->processors * blocks_per_processor(request->facts, tiling);
    const int64_t least = divide_up(tiling->tiles, MAX_BLOCK_TILES);
    const int64_t blocks = round_up(least + least / 8, wave);
    if (blocks >= tiling->tiles)
        return (int)tiling->tiles;
    int64_t period = 1, tiles = divide_up(tiling->sets, tiling->choice.sets);
    for (int axis = X; axis >= Z; axis--) {
        tiles *= tiling->axis[axis].tiles *
                 (tiling->axis[axis].output_phases / (axis == X ? tiling->choice.phases : 1));
        if (blocks % tiles <= blocks / 16)
            period = tiles;
    }
    return (int)(blocks - blocks % period);
}

double tiling_seconds(const Request *request, const Tiling *tiling) {
    const TiledConstants *fitted = &request->constants->tiled;
    const DeviceFacts *facts = request->facts;
    const Demand demand = tile_demand(request, tiling);

    /* Resident blocks take turns at the schedulers, and hide each other's waits. */
    const double blocks = (double)divide_up(tiling->choice.blocks, facts->processors);
    const double resident = fmin(blocks, blocks_per_processor(facts, tiling));
    const double warps = resident * tiling->threads / WARP;
    const double issue_cycles = demand.slots / warps * ceil(warps / SCHEDULERS);
    const double wait_cycles = demand.slots / warps * fitted->lone_warp_slowdown;
    const double tile_cycles =
        overlapped(overlapped(issue_cycles, wait_cycles), demand.shared_cycles) *
        (1 + fitted->lone_block_loss / resident);
    const double tiles = blocks * (double)divide_up(tiling->tiles, tiling->choice.blocks);
    return LAUNCH_SECONDS + scatter_seconds(request, tiling) +
           tiles / resident * folded_cycles(fitted, tiling) / facts->cycles_per_second +
           pipelined((tiles * tile_cycles + fitted->start_cycles) / facts->cycles_per_second,
                     traffic_seconds(request, tiling));
}

void price_tiling(const Request *request, Candidate *candidate) {
    const TiledPlan plan = tiled_plan_of(candidate);
    const FilterPiece first = tiled_piece(request->geometry, &plan, 0);
    Request each = *request;
    each.geometry = &first.geometry;
    candidate->seconds =
        (double)piece_count(request->geometry, &plan) * tiling_seconds(&each, &first.tiling);
}
