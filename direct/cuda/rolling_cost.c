/* Prices a way to roll: the instructions of one warp, the waves of blocks, and the bytes moved. The
 * constants are fitted to `olaconv-bench solvers --variants` on an H200. */
#include "direct/cuda/rolling.h"

/* Issue slots of one warp. */
static const double SLOTS_PER_BAND = 886;
static const double SLOTS_PER_STEP = 34.9;
static const double SLOTS_PER_COPIED_STEP = 34.1;
static const double SLOTS_PER_LINE = 97.6; /* with taps in shared memory */
static const double SLOTS_PER_TESTED_TAP_ROW = 9.58;
static const double SLOTS_PER_SCALAR_ROW = 42.1;
static const double SLOTS_PER_HELD_PRODUCT = 1;
static const double SLOTS_PER_SHARED_PRODUCT = 1.2;

/* A warp on its own waits for its own results, and for each stage. */
static const double LONE_WARP_SLOWDOWN = 1.73;
static const double STAGE_CYCLES = 964;

static const double MEMORY_COST = 1.22;
static const double CACHED_READ_COST = 1.56;
static const double SECTOR_COST = 1.23; /* of strided accesses, for each sector touched */

int rolling_resident_blocks(const Request *request, const Rolling *rolling) {
    return resident_blocks(
        request->facts, rolling->channels * rolling->planes * WARP,
        rolling_kernel(rolling->kernel).resident_threads[fills_whole_columns(request->geometry)],
        rolling->shared_bytes);
}

static double slots_of_one_warp(const Geometry *geometry, const Rolling *rolling) {
    const RollingKernel kernel = rolling_kernel(rolling->kernel);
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
    const double copied = steps * rolling->lines / (rolling->channels * rolling->planes);
    return SLOTS_PER_BAND + sums + steps * SLOTS_PER_STEP + copied * SLOTS_PER_COPIED_STEP +
           (fills_whole_columns(geometry) ? 0 : band * SLOTS_PER_SCALAR_ROW);
}

static double wave_cycles(const Rolling *rolling, double slots, double stages, int64_t blocks) {
    if (blocks == 0)
        return 0;
    const double turns =
        (double)divide_up(blocks * rolling->channels * rolling->planes, SCHEDULERS);
    return overlapped(turns * slots, overlapped(slots * LONE_WARP_SLOWDOWN, stages * STAGE_CYCLES));
}

/* How much more than its own bytes an access touches. */
static double spread(int64_t stride) {
    return 1 + SECTOR_COST * (double)(smaller(larger(magnitude(stride), 1), 8) - 1);
}

double rolling_seconds(const Request *request, const Rolling *rolling) {
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const double rows = (double)(rolling->band + geometry->axis[Y].taps - 1);
    const double slots = slots_of_one_warp(geometry, rolling),
                 stages = 1 + rows / rolling->stage_rows;
    const int64_t blocks = divide_up(rolling->blocks, facts->processors);
    const int resident = rolling_resident_blocks(request, rolling);
    const int64_t waves = blocks / resident;
    const double cycles = (double)waves * wave_cycles(rolling, slots, stages, resident) +
                          wave_cycles(rolling, slots, stages, blocks % resident);

    const double read = (double)rolling->blocks * rolling->lines * rows * rolling->lanes * COLUMN *
                        spread(geometry->axis[X].input_stride);
    const double written =
        (double)output_count(geometry) * (spread(geometry->axis[X].output_stride) - 1);
    const double traffic =
        overlapped(memory_seconds(facts, MEMORY_COST * least_bytes(geometry)),
                   cache_seconds(facts, sizeof(float) * (read * CACHED_READ_COST + written)));
    return LAUNCH_SECONDS + overlapped(cycles / facts->cycles_per_second, traffic);
}
