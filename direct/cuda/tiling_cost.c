/* Prices a tiling: the instructions and shared-memory cycles of one block, and the bytes that all
 * of them move. */
#include "direct/cuda/tiling.h"

#include "internal/gpu_cost.h"

/* Warp instructions. */
enum {
    SLOTS_PER_TILE = 50,
    SLOTS_PER_STAGE = 130,
    SLOTS_PER_SWEEP = 30,
    SLOTS_PER_TAP_ROW = 5,
    SLOTS_PER_COPY = 11,
    SLOTS_PER_RAGGED_COPY = 30,
};

/* From a block's start to the arrival of its first samples. */
static const double START_CYCLES = 5000;

/* What a tile asks of its multiprocessor. */
typedef struct Demand {
    double slots;
    double shared_cycles;
} Demand;

static void add_copies(Demand *demand, const Tiling *tiling, double elements, int length) {
    /* The first and last tiles of a folded signal are ragged. */
    const double ragged = tiling->folded ? fmin(1, 2 / (double)tiling->axis[X].tiles) : 0;
    const double copies = elements / WARP / length;
    demand->slots += copies * SLOTS_PER_COPY + ragged * elements / WARP * SLOTS_PER_RAGGED_COPY;
    demand->shared_cycles += copies * (length > 1 ? 6 : 4);
}

static double staged_samples(const Tiling *tiling) {
    return (double)tiling->stages * tiling->input.rows * tiling->input.columns;
}

static double staged_tap_bytes(const Tiling *tiling) {
    return tiling->fixed_taps ? 0 : (double)tiling->stages * tiling->taps_bytes;
}

static Demand sweeps_of_one_warp(const Request *request, const Tiling *tiling) {
    const Geometry *geometry = request->geometry;
    const ThreadShape *shape = &tiling->shape;
    const TileAxis *x = &tiling->axis[X];
    const double channels = (double)geometry->input_channels;
    const double products = channels * (double)tap_count(geometry);

    const double chunks = (double)divide_up(tiling->lead + x->taps, SWEEP_WIDTH);
    const double strips = channels * (double)geometry->axis[Z].taps * x->tap_phases * chunks;
    const double sweeps = strips * tiling->axis[Y].tap_phases;
    const double tap_rows = strips * (double)geometry->axis[Y].taps;
    const double row_loads = 1 + ceil(((tiling->lead + x->taps) / chunks - 1) / tiling->vector);
    const double sample_loads =
        row_loads *
        (shape->channels == 1 ? tap_rows + sweeps * (shape->rows - 1) : tap_rows * shape->rows);
    const double tap_loads =
        channels * tiling->channel_taps * (double)element_bytes(geometry->filter_dtype) / 16;

    /* A quarter of a warp reads 128 bytes at once; across two rows they may share banks. */
    const double conflicts = tiling->choice.threads[X] % 8 == 0 ? 1 : 1.5;
    return (Demand){
        .slots = products * shape->rows * shape->channels * tiling->vector *
                     operations_per_product(geometry) *
                     arithmetic_slots(request->facts, geometry->dtype) +
                 sample_loads + tap_loads + sweeps * SLOTS_PER_SWEEP + tap_rows * SLOTS_PER_TAP_ROW,
        .shared_cycles = sample_loads * 4 * conflicts + tap_loads * 2,
    };
}

/* Tensor cores are busy for longer than it takes to issue their work, so this counts their time. */
static Demand products_of_one_warp(const Request *request, const Tiling *tiling) {
    /* Cards that are slow in float64 also have a quarter of the TF32 rate. */
    const double product_cycles = request->facts->double_slowdown > 2 ? 16 : 6.5;
    const int rest = tiling->lines % LINE_BATCH;
    const double batches = (double)divide_up(tiling->lines, LINE_BATCH) -
                           (rest > 0 && rest <= LINE_BATCH / 2 ? 0.3 : 0);
    const double taps = tiling->axis[X].taps, strips = ceil(taps / SWEEP_WIDTH);
    return (Demand){
        .slots = tiling->stages * batches * 2 * (12 * taps * product_cycles + 90 * strips),
        .shared_cycles = tiling->stages * batches * 2 * (4 * taps + 30 * strips),
    };
}

static Demand tile_demand(const Request *request, const Tiling *tiling) {
    const double warps = (double)tiling->threads / WARP;
    const double vectors = tiling->shape.on_tensor_cores
                               ? 8
                               : tiling->shape.rows * tiling->shape.channels,
                 passes = tiling->choice.passes;
    const double stores =
        vectors *
        (tiling->choice.stores_directly ? 2 * tiling->vector / tiling->store_length - 1 : 1);
    const Demand sweeps = tiling->shape.on_tensor_cores ? products_of_one_warp(request, tiling)
                                                        : sweeps_of_one_warp(request, tiling);
    Demand demand = {
        .slots = warps * (passes * (sweeps.slots + SLOTS_PER_TILE + 4 * stores) +
                          tiling->stages * SLOTS_PER_STAGE) +
                 staged_tap_bytes(tiling) / 16,
        .shared_cycles = warps * passes * (sweeps.shared_cycles + 4 * vectors),
    };
    add_copies(&demand, tiling, staged_samples(tiling), tiling->load_length);
    if (!tiling->choice.stores_directly)
        add_copies(&demand, tiling, tiling->threads * vectors * tiling->vector, 1);
    return demand;
}

/* Halos and taps come from the cache, at about twice the speed of memory. */
static double traffic_seconds(const Request *request, const Tiling *tiling) {
    const double bytes = (double)element_bytes(request->geometry->dtype);
    const double staged =
        (double)tiling->tiles * (staged_samples(tiling) * bytes + staged_tap_bytes(tiling));
    const double written = (double)output_count(request->geometry) * bytes;
    return memory_seconds(request->facts,
                          overlapped(least_bytes(request->geometry), 0.6 * (staged + written)));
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
    const DeviceFacts *facts = request->facts;
    const Demand demand = tile_demand(request, tiling);
    const double busy_cycles = overlapped(demand.slots / SCHEDULERS, demand.shared_cycles);

    /* Resident blocks take turns at the schedulers, and hide each other's waits. */
    const double blocks = (double)divide_up(tiling->choice.blocks, facts->processors);
    const double resident = fmin(blocks, blocks_per_processor(facts, tiling));
    const double tiles = (double)divide_up(tiling->tiles, tiling->choice.blocks);
    const double warps = resident * tiling->threads / WARP;
    const double balance = ceil(warps / SCHEDULERS) * SCHEDULERS / warps;
    const double alone_cycles = 2 * demand.slots * WARP / tiling->threads;
    const double cycles =
        blocks * tiles * overlapped(busy_cycles * balance, alone_cycles / resident) + START_CYCLES;
    return LAUNCH_SECONDS +
           overlapped(cycles / facts->cycles_per_second, traffic_seconds(request, tiling));
}
