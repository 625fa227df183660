/* Prices a fused kernel: the instructions of one warp, the waves of blocks, and the bytes moved.
 * The constants are fitted to `olaconv-bench solvers --variants` on an H200. */
#include "fft/cuda/fused/fused.h"

/* Issue slots of one thread, for each of its points in one direction of a transform. */
static const double LINE_SLOTS_PER_BIT = 4.99; /* of the transform's length */
static const double LINE_SLOTS_PER_EXCHANGE = 5.85;
static const double PLANE_SLOTS_PER_BIT = 5.87;
static const double ODD_RADIX_SLOTS = 3.17;
static const double NARROW_SLOTS = 10; /* for the sums along a row, in place of a transform */
static const double NARROW_SLOTS_PER_TAP = 3;
static const double STAGED_SLOTS = 20.7;  /* for a line's samples that pass through shared memory */
static const double STRIDED_SLOTS = 28.9; /* the same, where they are apart in memory */
static const double SLOTS_PER_TILE = 7.28;

/* A warp on its own waits for its own results, and for its samples. */
static const double LONE_WARP_SLOWDOWN = 1.18;
static const double LOAD_CYCLES = 5190;
/* Warps that meet at barriers all wait at once, unless other blocks fill the gaps. */
static const double LONE_BLOCK_LOSS = 0.0679;

static const double BANK_SLOWDOWN = 1.05; /* with registers for fewer warps */

static const double FEW_TILES_COST = 0.65; /* a multiprocessor with one tile would load in bursts */
static const double MEMORY_COST = 1.1;
static const double SHORT_ROWS_COST = 0.14; /* more, where a plane's tiles cut the rows */
static const double CACHED_READ_COST = 0.0445;
static const double SPECTRUM_COST = 0.0572; /* where each multiprocessor meets many filters */
static const double ROW_END_BYTES = 8.12;   /* wasted in each row of a plane's outputs */

/* Of strided accesses, for each further sector or cache line that they touch. */
static const double STORED_SECTOR_COST = 1.03;
static const double STORED_LINE_COST = 0.215;
static const double LOADED_LINE_COST = 0.088;

static double slots_of_plane(const Fusion *fusion) {
    const FusedKernel *kernel = &fusion->kernel;
    const double transform = log2(kernel->threads * kernel->points) * PLANE_SLOTS_PER_BIT +
                             (kernel->points & (kernel->points - 1) ? ODD_RADIX_SLOTS : 0);
    const double rest = kernel->row_taps ? NARROW_SLOTS + NARROW_SLOTS_PER_TAP * kernel->row_taps
                                         : transform * fusion->filters;
    return SLOTS_PER_TILE + kernel->points * (transform + rest);
}

static double slots_of_line(const Geometry *geometry, const Fusion *fusion) {
    const FusedKernel *kernel = &fusion->kernel;
    const Axis *x = &geometry->axis[X];
    const double bits = log2(kernel->threads * kernel->points), transforms = 1 + fusion->filters;
    const double exchanges = kernel->threads > kernel->points ? 2 : 1;
    const double at_ends =
        geometry->boundary == OLACONV_BOUNDARY_CONSTANT ? 0 : fmin(1, 2.0 / fusion->axis[X].tiles);
    const double staged =
        (x->input_stride == 1 ? at_ends * STAGED_SLOTS : STRIDED_SLOTS) +
        fusion->filters * (x->output_stride == 1 ? (x->step > 1) * STAGED_SLOTS : STRIDED_SLOTS);
    return SLOTS_PER_TILE + kernel->points * (transforms * (bits * LINE_SLOTS_PER_BIT +
                                                            exchanges * LINE_SLOTS_PER_EXCHANGE) +
                                              2 * staged);
}

/* Teams in one warp take neighbouring channels, and so share their sectors. Each multiprocessor has
 * its own path to the cache, so the one with the most blocks sets the pace. */
double strided_bytes(const Request *request, const Fusion *fusion, double read, double written) {
    const Geometry *geometry = request->geometry;
    const Axis *x = &geometry->axis[X];
    const int64_t blocks = divide_up(fusion->tiles, fusion->kernel.teams);
    const double uneven = (double)round_up(blocks, request->facts->processors) / (double)blocks;
    return uneven * fmin(1, (double)fusion->kernel.threads / WARP) *
           (read * LOADED_LINE_COST * extra_lines(geometry, x->input_stride) +
            written * (STORED_LINE_COST * extra_lines(geometry, x->output_stride) +
                       STORED_SECTOR_COST * extra_sectors(geometry, x->output_stride)));
}

static double traffic_seconds(const Request *request, const Fusion *fusion) {
    const Geometry *geometry = request->geometry;
    const double bytes = (double)element_bytes(geometry->input_dtype);
    const double tile_bytes = (double)POINT_BYTES * fusion->kernel.threads * fusion->kernel.points;
    const bool reads_whole_tiles =
        fusion->axis[X].tiles * fusion->axis[Y].tiles > 1 || !has_zeros_outside(geometry);
    const double read = reads_whole_tiles ? fusion->tiles * tile_bytes
                                          : fusion->sets * (double)input_count(geometry) * bytes;
    const double spectra =
        channel_pair_count(geometry) > 1 ? tile_bytes * fusion->tiles * fusion->filters : 0;
    const double row_ends = fusion->kernel.is_plane && fusion->axis[X].tiles > 1
                                ? ROW_END_BYTES / fusion->axis[X].outputs
                                : 0;
    const double outputs = (double)output_count(geometry);
    const double cached = read * CACHED_READ_COST + spectra * SPECTRUM_COST + outputs * row_ends +
                          strided_bytes(request, fusion, read, outputs * bytes);
    const double stored = least_bytes(geometry) + (double)channel_pair_count(geometry) * tile_bytes;
    return overlapped(memory_seconds(request->facts,
                                     (MEMORY_COST + (row_ends > 0 ? SHORT_ROWS_COST : 0)) * stored),
                      cache_seconds(request->facts, cached));
}

static Waves waves_of(const Request *request, const Fusion *fusion) {
    const DeviceFacts *facts = request->facts;
    const FusedKernel *kernel = &fusion->kernel;
    const int threads = (int)round_up((int64_t)kernel->teams * kernel->threads, WARP);
    const double slots =
        (kernel->is_plane ? slots_of_plane(fusion) : slots_of_line(request->geometry, fusion)) *
        (kernel->is_bank ? BANK_SLOWDOWN : 1);
    return (Waves){
        .blocks = divide_up(fusion->tiles, kernel->teams),
        .warps = threads / WARP,
        .resident = resident_blocks(facts, threads, threads * kernel->resident_blocks,
                                    kernel->teams * fusion->team_bytes),
        .slots = slots,
        .lone_cycles = slots * LONE_WARP_SLOWDOWN + LOAD_CYCLES,
    };
}

double fusion_work_seconds(const Request *request, const Fusion *fusion) {
    const Waves waves = waves_of(request, fusion);
    const double loss = fusion->kernel.threads > WARP ? LONE_BLOCK_LOSS / waves.resident : 0;
    return wave_seconds(request->facts, &waves) * (1 + loss);
}

double fusion_seconds(const Request *request, const Fusion *fusion) {
    const int tiles = waves_of(request, fusion).resident * fusion->kernel.teams;
    return LAUNCH_SECONDS +
           overlapped(fusion_work_seconds(request, fusion),
                      traffic_seconds(request, fusion) * (1 + FEW_TILES_COST / tiles));
}

/* One block transforms a filter, so a large tile takes long however few there are. */
double spectra_seconds(const Request *request, const Fusion *fusion) {
    static const SetupCost OF_LINES = {15e-6, 15}, OF_PLANES = {5.6e-6, 10};
    const bool is_plane = fusion->kernel.is_plane;
    const double cycles = (is_plane ? 1.4 : 2.3) * (double)tile_points(fusion);
    return cycles / request->facts->cycles_per_second +
           gpu_setup_seconds(request->facts, is_plane ? OF_PLANES : OF_LINES,
                             spectra_bytes(request->geometry, fusion));
}
