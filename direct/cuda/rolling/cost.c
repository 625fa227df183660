/* Prices a way to roll: the instructions of one warp, the waves of blocks, and the bytes moved. The
 * constants are fitted to `olaconv-bench solvers --variants` on an H200. */
#include "direct/cuda/rolling/rolling.h"

/* Issue slots of one warp. */
static const double SLOTS_PER_BAND = 775;
static const double SLOTS_PER_STEP = 12.2;
static const double SLOTS_PER_COPIED_STEP = 226;
static const double SLOTS_PER_LINE = 26.9; /* with taps in shared memory */
static const double SLOTS_PER_TESTED_TAP_ROW = 9.58;
static const double SLOTS_PER_SCALAR_ROW = 64.9;
static const double SLOTS_PER_POOLED_ROW = 5;
static const double SLOTS_PER_HELD_PRODUCT = 1.09;
static const double SLOTS_PER_SHARED_PRODUCT = 1.23;

/* A warp on its own waits for its own results, and for each stage. */
static const double LONE_WARP_SLOWDOWN = 1.29;
static const double STAGE_CYCLES = 1340;

static const double MEMORY_COST = 1.07;
static const double LAST_WAVE_LOSS = 0.222; /* of a wave, while its blocks end at different times */
static const double CROWDING_COST =
    0.178; /* when shared memory leaves no cache for copies of elements */
static const double CACHED_READ_COST = 0.773;
static const double SECTOR_COST = 2.21; /* of strided accesses, for each sector touched */

int rolling_resident_blocks(const Request *request, const Rolling *rolling) {
    return resident_blocks(request->facts, rolling->channels * rolling->planes * WARP,
                           rolling_kernels[rolling->kernel]
                               .resident_threads[rolling_accesses(request->geometry, rolling)],
                           rolling->shared_bytes);
}

static double slots_of_one_warp(const Geometry *geometry, const Rolling *rolling) {
    const RollingKernel kernel = rolling_kernels[rolling->kernel];
    const double height = (double)geometry->axis[Y].taps, band = rolling->band;
    const double steps = ceil((band + height - 1) / STEP_ROWS);
    const double lines = (double)(geometry->input_channels * geometry->axis[Z].taps);
    const double products = lines * height * kernel.width * COLUMN;
    const double tested_rows = height < kernel.height ? band : fmin(band, 2 * height);
    const double sums =
        kernel.lines == ANY_LINES
            ? steps * (STEP_ROWS * products * SLOTS_PER_SHARED_PRODUCT + lines * SLOTS_PER_LINE)
            : band * products * SLOTS_PER_HELD_PRODUCT +
                  tested_rows * height * SLOTS_PER_TESTED_TAP_ROW;
    const double staged_rows =
        ceil((band + height - 1) / rolling->stage_rows) * rolling->stage_rows;
    const double copied =
        staged_rows / STEP_ROWS * rolling->lines / (rolling->channels * rolling->planes);
    return SLOTS_PER_BAND + sums + steps * SLOTS_PER_STEP + copied * SLOTS_PER_COPIED_STEP +
           (rolling_accesses(geometry, rolling) == POOLED ? band * SLOTS_PER_POOLED_ROW : 0) +
           (rolling_accesses(geometry, rolling) != ELEMENTS ? 0 : band * SLOTS_PER_SCALAR_ROW);
}

double rolling_seconds(const Request *request, const Rolling *rolling) {
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const double rows = (double)(rolling->band + geometry->axis[Y].taps - 1);
    const double slots = slots_of_one_warp(geometry, rolling),
                 stages = 1 + rows / rolling->stage_rows;
    const Waves waves = {.blocks = rolling->blocks,
                         .warps = rolling->channels * rolling->planes,
                         .resident = rolling_resident_blocks(request, rolling),
                         .slots = slots,
                         .lone_cycles =
                             overlapped(slots * LONE_WARP_SLOWDOWN, stages * STAGE_CYCLES)};

    const Axis *x = &geometry->axis[X];
    const double read = (double)rolling->blocks * rolling->lines * rows * rolling->lanes * COLUMN *
                        (1 + SECTOR_COST * extra_sectors(geometry, x->input_stride));
    const double written =
        (double)output_count(geometry) * SECTOR_COST * extra_sectors(geometry, x->output_stride);
    const double last_wave = last_wave_share(facts, &waves);
    const double crowding = rolling_accesses(geometry, rolling) == VECTORS
                                ? 0
                                : pow((double)waves.resident * rolling->shared_bytes /
                                          facts->shared_bytes_per_processor,
                                      4);
    const double cost = MEMORY_COST + LAST_WAVE_LOSS * last_wave + CROWDING_COST * crowding;
    const double traffic =
        overlapped(memory_seconds(facts, cost * least_bytes(geometry)),
                   cache_seconds(facts, sizeof(float) * (read * CACHED_READ_COST + written)));
    return LAUNCH_SECONDS + pipelined(wave_seconds(facts, &waves), traffic);
}
