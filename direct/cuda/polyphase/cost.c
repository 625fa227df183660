/* Prices a way to fold signals: a block's instructions and its turns at shared memory, the waves of
 * blocks, and the bytes moved. */
#include "direct/cuda/polyphase/polyphase.h"

#include "internal/gpu_constants.h"

/* The pieces of memory that a warp touches, if its lanes are in clusters of neighbouring reals. */
static double pieces(int64_t cluster, olaconv_dtype dtype, int piece_bytes) {
    const double length = (double)smaller(cluster, WARP);
    return WARP / length * ceil(length * (double)real_bytes(dtype) / piece_bytes);
}

/* The reals that lie side by side in a tensor, of a block's lanes in so many positions. */
static int64_t cluster(const Geometry *geometry, const Polyphase *plan, int64_t stride,
                       int64_t positions) {
    const int parts = is_complex(geometry->sum_dtype) ? 2 : 1;
    if (magnitude(stride) * parts < plan->lanes) /* the lanes lie in different planes */
        return parts * larger(smaller(positions, WARP / plan->lanes), 1);
    return plan->lanes * (magnitude(stride) * parts == plan->lanes ? positions : 1);
}

void price_polyphase(const Request *request, Candidate *candidate) {
    const PolyphaseConstants *fitted = &request->constants->polyphase;
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const olaconv_dtype dtype = geometry->sum_dtype;
    Polyphase plan;
    memcpy(&plan, candidate->parameters, sizeof plan);
    const Axis *axis = &geometry->axis[plan.along];
    const int64_t read_cluster =
        cluster(geometry, &plan, axis->input_stride, larger(plan.columns, 8));
    const int64_t written_cluster =
        cluster(geometry, &plan, axis->output_stride, plan.gathers ? WARP : plan.phases);

    /* These count turns of a warp. */
    const int64_t loaders = divide_up(plan.quads, RUN_QUADS) * plan.columns * plan.lanes;
    const double loads = (double)divide_up(loaders, WARP);
    const double items = (double)divide_up(polyphase_items(&plan), WARP);
    const double stores =
        (double)plan.item_runs * (double)divide_up(polyphase_items(&plan) / plan.shares, WARP);
    const double lines = items * plan.item_runs * (double)divide_up(plan.lines, plan.shares);
    const double words = RUN * (double)real_bytes(dtype) / 4, warps = (double)plan.threads / WARP;
    const double edge_share = fmin(1, 1.5 / (double)plan.tiles);

    const double issued =
        warps * fitted->slots_per_tile +
        loads * (fitted->slots_per_load + edge_share * fitted->slots_per_edge_load) +
        items * (fitted->slots_per_item + plan.item_runs * fitted->slots_per_run) +
        lines *
            (plan.line.parts * fitted->slots_per_part +
             RUN * plan.line.count * fitted->slots_per_product * arithmetic_slots(facts, dtype)) +
        stores * (fitted->slots_per_store + plan.gathers * fitted->slots_per_gather);
    const double accesses =
        loads * (words + RUN * pieces(read_cluster, geometry->input_dtype, LINE_BYTES)) +
        lines * 4 * (line_loads(&plan.line, dtype) + plan.line.vectors) +
        plan.gathers * items * 2 * words +
        stores * RUN * pieces(written_cluster, geometry->output_dtype, LINE_BYTES);
    const double slots = overlapped(issued, accesses * fitted->slots_per_access) / warps;
    const Waves waves = {.blocks = plan.blocks,
                         .warps = plan.threads / WARP,
                         .resident = resident_blocks(facts, plan.threads,
                                                     polyphase_threads((size_t)real_bytes(dtype)),
                                                     plan.shared_bytes),
                         .slots = slots,
                         .lone_cycles = slots * fitted->lone_warp_slowdown +
                                        ceil(loads / warps) * fitted->load_cycles};
    const double written = pieces(written_cluster, geometry->output_dtype, SECTOR_BYTES),
                 fewest = pieces(WARP, geometry->output_dtype, SECTOR_BYTES);
    const double sectors =
        (double)plan.blocks * RUN *
        (fitted->read_cost * loads * pieces(read_cluster, geometry->input_dtype, SECTOR_BYTES) +
         stores *
             (fitted->write_cost * written + fitted->split_write_cost * fmax(written - fewest, 0)));
    const double traffic =
        overlapped(memory_seconds(facts, fitted->memory_cost * least_bytes(geometry)),
                   cache_seconds(facts, sectors * SECTOR_BYTES));
    candidate->seconds = LAUNCH_SECONDS + pipelined(wave_seconds(facts, &waves), traffic);
}
