/* Prices a tiling: the instructions and shared-memory cycles of one block, and the bytes that all
 * of them move. */
#include "direct/cuda/tiling.h"

#include "internal/gpu_cost.h"

/* Warp instructions. */
enum {
    SLOTS_PER_THREAD = 90, /* finding its place */
    SLOTS_PER_STAGE = 60,
    SLOTS_PER_SWEEP = 40,
    SLOTS_PER_TAP_ROW = 5,
    SLOTS_PER_UNIT = 55, /* of a walk */
    SLOTS_PER_COPY = 5,
};

/* From a block's start to the arrival of its samples, when it computes nothing. */
static const double STAGE_CYCLES = 2500;

/* What a block asks of its multiprocessor. */
typedef struct Demand {
    double slots;
    double shared_cycles;
} Demand;

static void add_walk(Demand *demand, WalkShape walk, double times, double cycles_per_copy) {
    const double columns = times * walk.planes * walk.columns / WARP;
    demand->slots += columns * ((double)divide_up(walk.rows, walk.run) * SLOTS_PER_UNIT +
                                walk.rows * SLOTS_PER_COPY);
    demand->shared_cycles += columns * walk.rows * cycles_per_copy;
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
    const double sample_loads = (tap_rows + sweeps * (shape->rows - 1)) * row_loads;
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

static Demand block_demand(const Request *request, const Tiling *tiling, double stages) {
    const double warps = (double)tiling->threads / WARP;
    const double vectors = tiling->shape.rows * tiling->shape.channels;
    const Demand sweeps = sweeps_of_one_warp(request, tiling);
    Demand demand = {
        .slots = warps * (sweeps.slots + SLOTS_PER_THREAD + stages * SLOTS_PER_STAGE + 6 * vectors),
        .shared_cycles = warps * (sweeps.shared_cycles + 4 * vectors),
    };
    add_walk(&demand, input_walk(tiling, tiling->loads_vectors), stages,
             tiling->loads_vectors ? 4 : 3);
    if (!tiling->stores_vectors)
        add_walk(&demand, output_walk(tiling), 1, 3);
    return demand;
}

/* Halos and taps come from the cache, at about twice the speed of memory. */
static double traffic_seconds(const Request *request, const Tiling *tiling, double stages) {
    const WalkShape walk = input_walk(tiling, false);
    const double staged = (double)tiling->blocks * stages *
                          ((double)walk.planes * walk.rows * walk.columns *
                               (double)element_bytes(request->geometry->dtype) +
                           (tiling->samples_at - tiling->taps_at));
    const double written =
        (double)(output_count(request->geometry) * element_bytes(request->geometry->dtype));
    return memory_seconds(request->facts,
                          overlapped(least_bytes(request->geometry), 0.6 * (staged + written)));
}

double tiling_seconds(const Request *request, const Tiling *tiling) {
    const DeviceFacts *facts = request->facts;
    const double stages =
        (double)divide_up(request->geometry->input_channels, tiling->choice.stage_channels);
    const Demand demand = block_demand(request, tiling, stages);
    const double busy_cycles = overlapped(demand.slots / SCHEDULERS, demand.shared_cycles);

    /* Resident blocks take turns at the schedulers, and hide each other's waits. */
    const double blocks = (double)divide_up(tiling->blocks, facts->processors);
    const double resident =
        fmin(blocks, resident_blocks(facts, tiling->threads, tiling->shape.resident_threads,
                                     tiling->shared_bytes));
    const double warps = (double)tiling->threads / WARP;
    const double alone_cycles = stages * STAGE_CYCLES + 1.5 * demand.slots / warps;
    const double cycles = blocks * overlapped(busy_cycles, alone_cycles / resident);
    return LAUNCH_SECONDS +
           overlapped(cycles / facts->cycles_per_second, traffic_seconds(request, tiling, stages));
}
