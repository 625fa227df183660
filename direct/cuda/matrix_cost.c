/* Prices a matrix kernel: what a block asks of each unit, and how long it takes on its own. The
 * constants are fitted to `olaconv-bench solvers --variants` on an H200. */
#include "direct/cuda/matrix.h"

/* Of a multiprocessor. */
static const double CYCLES_PER_PRODUCT = 1.6;

/* Issue slots of a warp. */
static const double SLOTS_PER_WARP = 350;
static const double SLOTS_PER_STRIP = 30;
static const double SLOTS_PER_QUAD = 110; /* 4 x 4 staged samples */
static const double SLOTS_PER_SPLIT = 40; /* a cell of floats */
static const double SLOTS_PER_VECTOR = 50;
static const double SLOTS_PER_SUM = 4;

static const double LOAD_CYCLES = 1200; /* for which a thread waits for its samples */
static const double LONE_WARP_SLOWDOWN = 2;
static const double MEMORY_COST = 1.1;
static const double CACHED_READ_COST = 0.3;

/* Tensor cores of cards for graphics add in float32 at a half or a quarter of the H200's rate. */
static double product_cycles(const DeviceFacts *facts) {
    return CYCLES_PER_PRODUCT * (facts->double_slowdown > 2        ? 4
                                 : facts->compute_capability >= 90 ? 1
                                                                   : 1.3);
}

static double reduction_seconds(const Request *request, const Matrix *matrix) {
    const double sums = pooled_sums(request->geometry) * matrix->parts;
    return matrix->parts > 1 ? LAUNCH_SECONDS + 2 * cache_seconds(request->facts, 4 * sums) : 0;
}

double matrix_seconds(const Request *request, const Matrix *matrix) {
    const DeviceFacts *facts = request->facts;
    const Geometry *geometry = request->geometry;
    const Weave *weave = &matrix->weave;
    const Format format = matrix->format;
    const int warps = matrix->sets * matrix->column_warps, threads = warps * WARP;
    const double tiles = (double)warp_columns(format) / MATRIX_COLUMNS;

    const double bundles = (double)matrix->part_stages * matrix->stage_bundles;
    const double sweeps = bundles * weave->tap_parts * weave->steps;
    const double taps = sweeps * (double)geometry->axis[Y].taps;
    const double strips =
        sweeps * (double)larger(weave->phases, divide_up(geometry->axis[Y].taps, STRIP_TAPS));
    const double products = taps * matrix->rows * (format == SPLIT_FLOATS ? 3 : tiles);
    const double window_rows = taps + strips * (matrix->rows - 1);
    const double stage_samples = (double)matrix->stage_bundles * weave->slabs * matrix->items *
                                 matrix->staged_rows * matrix->staged_pixels *
                                 weave->pixel_channels;
    const double samples = stage_samples * matrix->part_stages;
    const double quads = ceil(stage_samples / (QUAD * QUAD * threads)) * matrix->part_stages;
    const double sums = QUAD * tiles * matrix->rows;
    const double result_bytes = matrix->parts > 1 ? 4
                                                  : (double)element_bytes(geometry->output_dtype) /
                                                        (geometry->epilogue.pooling ? 4 : 1);
    const double vectors = sums * result_bytes / VECTOR_BYTES;

    const double slots = SLOTS_PER_WARP + products + 2 * window_rows * tiles +
                         strips * SLOTS_PER_STRIP + quads * SLOTS_PER_QUAD +
                         (has_floats(format) ? samples / QUAD / threads * SLOTS_PER_SPLIT : 0) +
                         sums * SLOTS_PER_SUM + vectors * SLOTS_PER_VECTOR;
    const double shared_cycles = 4 * (window_rows + taps * step_matrices(format)) + 12 * vectors +
                                 samples * sample_bytes(format) / 32 / warps;
    const double tensor_cycles = products * product_cycles(facts);
    const double busy = overlapped(overlapped(tensor_cycles, shared_cycles) * SCHEDULERS, slots);
    const Waves waves = {
        .blocks = matrix->blocks,
        .warps = warps,
        .resident = resident_blocks(facts, threads, MATRIX_THREADS, matrix->shared_bytes),
        .slots = busy,
        .lone_cycles = (tensor_cycles * (double)divide_up(warps, SCHEDULERS) * SCHEDULERS) +
                       slots * LONE_WARP_SLOWDOWN +
                       LOAD_CYCLES * (weave->pixel_channels > 1 ? quads : matrix->part_stages),
    };

    const double stored = (double)(input_count(geometry) * element_bytes(geometry->dtype) +
                                   result_count(geometry) * element_bytes(geometry->output_dtype)) +
                          (double)matrix_filter(geometry, matrix).plain_at;
    const double cached =
        (double)matrix->blocks * (samples * sample_bytes(format) +
                                  taps * step_matrices(format) * matrix->sets * MATRIX_BYTES / 4);
    const double traffic = overlapped(memory_seconds(facts, MEMORY_COST * stored),
                                      cache_seconds(facts, CACHED_READ_COST * cached));
    return LAUNCH_SECONDS + overlapped(wave_seconds(facts, &waves), traffic) +
           reduction_seconds(request, matrix);
}
