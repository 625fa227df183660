/* Prices the passes of each level, and the fused kernel between them. The constants are fitted to
 * `olaconv-bench solvers --variants` on an H200. */
#include "fft/cuda/passes/passes.h"

/* Issue slots of a thread: for each point, and once. */
static const double SLOTS_PER_BIT = 3.37;
static const double SLOTS_PER_POINT = 17.6;
static const double FOLD_SLOTS = 10.3;
static const double STAGED_SLOTS = 20.1; /* for samples that pass through shared memory */
static const double SLOTS_PER_THREAD = 189;

static const double LONE_WARP_SLOWDOWN = 1.93;
static const double LOAD_CYCLES = 4820;
static const double MEMORY_COST = 0.961;
static const double FEW_BLOCKS_COST = 0.354; /* a multiprocessor with one would load in bursts */
static const double SECTOR_COST = 2.95;      /* of strided accesses, for each sector touched */

static double pass_seconds(const DeviceFacts *facts, const Level *level, bool is_forward) {
    const Geometry *outer = &level->outer;
    const Axis *along = &outer->axis[level->axis], *inner = level->inner.axis;
    const ColumnShape *shape = &level->shape;
    const Cut *cut = &level->cut[level->axis];
    const int threads = (int)round_up((int64_t)COLUMNS * shape->sharers, WARP),
              bins = column_bins(shape);
    const int64_t groups = (int64_t)level->blocks * level->channels *
                           (is_forward ? inner[Y].input * divide_up(inner[X].input, COLUMNS)
                                       : inner[Y].output * divide_up(inner[X].output, COLUMNS));
    const double at_ends =
        outer->boundary == OLACONV_BOUNDARY_CONSTANT ? 0 : fmin(1, 2.0 / cut->tiles);
    const double staged = is_forward ? at_ends : along->step > 1;
    const double slots =
        SLOTS_PER_THREAD + shape->points * (SLOTS_PER_POINT + SLOTS_PER_BIT * log2(bins) +
                                            (level->fold ? FOLD_SLOTS : 0) + staged * STAGED_SLOTS);
    const Waves waves = {
        .blocks = groups,
        .warps = threads / WARP,
        .resident =
            resident_blocks(facts, threads, shape->resident_threads, column_group_bytes(shape)),
        .slots = slots,
        .lone_cycles = slots * LONE_WARP_SLOWDOWN + LOAD_CYCLES,
    };

    const double samples = (double)(is_forward ? smaller(cut->size, along->input) : cut->outputs) /
                           (double)larger(level->fold, 1);
    const double tensor = (double)(groups * COLUMNS * element_bytes(outer->input_dtype)) * samples;
    const double sectors = extra_sectors(outer, is_forward ? outer->axis[X].input_stride
                                                           : outer->axis[X].output_stride);
    const double traffic =
        overlapped(memory_seconds(facts, tensor + (double)(groups * COLUMNS * POINT_BYTES) * bins) *
                       (MEMORY_COST + FEW_BLOCKS_COST / waves.resident),
                   cache_seconds(facts, tensor * sectors * SECTOR_COST));
    return LAUNCH_SECONDS + overlapped(wave_seconds(facts, &waves), traffic);
}

double passes_seconds(const Request *request, const Passes *passes, const Descent *descent) {
    const Request fused = {.geometry = fused_geometry(descent), .facts = request->facts};
    double seconds = fusion_seconds(&fused, &descent->fusion);
    for (int depth = 0; depth < descent->levels; depth++)
        seconds += pass_seconds(request->facts, &descent->level[depth], true) +
                   pass_seconds(request->facts, &descent->level[depth], false);
    return seconds * (double)divide_up(block_count(request->geometry, passes), passes->blocks) *
           (double)divide_up(channel_pair_count(request->geometry), passes->channels);
}
