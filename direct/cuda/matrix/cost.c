/* Prices a matrix kernel: what a block asks of each unit, and how long it takes on its own. The
 * constants are fitted to `olaconv-bench solvers --variants` on an H200. */
#include "direct/cuda/matrix/matrix.h"

/* Of a multiprocessor. */
static const double CYCLES_PER_PRODUCT = 1.81;

/* Issue slots of a warp. */
static const double SLOTS_PER_BLOCK = 2370;
static const double SLOTS_PER_TILE = 63.8;
static const double SLOTS_PER_STAGE = 40.2;
static const double SLOTS_PER_STRIP = 128;
static const double SLOTS_PER_QUAD = 108;      /* of four lines */
static const double SLOTS_PER_ARRANGED = 73.7; /* a vector of cells */
static const double SLOTS_PER_SPLIT = 87.2;
static const double SLOTS_PER_VECTOR = 3.26; /* of results */
static const double SLOTS_PER_RUN = 1230;
static const double SLOTS_PER_SUM = 0.669;

/* What a block on its own waits for. */
static const double TAP_CYCLES = 56.2;
static const double TAP_MISS_CYCLES = 51.6;
static const double BARRIER_CYCLES = 1110;
static const double LONE_WARP_SLOWDOWN = 1.57;
static const double LAST_WAVE_LOSS = 0.222; /* its blocks end at different times, if they compete */

static const double MEMORY_COST = 1.19;
static const double SHORT_RUN_BYTES = 41.4;  /* that a run of results costs beyond its own */
static const double SAMPLE_READ_COST = 1.88; /* from the last cache */
static const double TAP_READ_COST = 0.491;
static const double SIGNAL_SECTOR_COST = 0.208; /* where channels lie between a signal's samples */
static const double TAP_CACHE_BYTES = 104000;   /* from which the first cache keeps none of them */

/* What a warp does for one tile. */
typedef struct Work {
    double taps, products, samples;
    double slots, shared_cycles;
} Work;

/* Tensor cores of cards for graphics add in float32 at a half or a quarter of the H200's rate. */
static double product_cycles(const DeviceFacts *facts) {
    return CYCLES_PER_PRODUCT * (facts->double_slowdown > 2        ? 4
                                 : facts->compute_capability >= 90 ? 1
                                                                   : 1.3);
}

static Work tile_work(const Geometry *geometry, const Matrix *matrix) {
    const Weave *weave = &matrix->weave;
    const Format format = matrix->format;
    const double threads = matrix_threads(matrix), stages = matrix->part_stages;
    const double tiles = (double)warp_columns(format) / MATRIX_COLUMNS;
    const double sweeps = stages * matrix->stage_bundles * weave->tap_parts * weave->steps;
    const double strips =
        sweeps * (double)larger(weave->phases, divide_up(geometry->axis[Y].taps, STRIP_TAPS));
    Work work = {
        .taps = sweeps * (double)geometry->axis[Y].taps,
        .samples = stages * matrix->stage_bundles * weave->slabs * matrix->items *
                   matrix->staged_rows * matrix->staged_pixels * weave->pixel_channels / threads,
    };
    work.products = work.taps * matrix->rows * (format == SPLIT_FLOATS ? 3 : tiles);

    const double window_rows = work.taps + strips * (matrix->rows - 1);
    const double loaded = work.samples * sample_bytes(format) / VECTOR_BYTES;
    const double arranged = arranges(matrix->format, matrix) ? stages * ceil(loaded / stages) : 0;
    const double sums = QUAD * tiles * matrix->rows;
    const double result_bytes = matrix->parts > 1 ? 4
                                                  : (double)element_bytes(geometry->output_dtype) /
                                                        (geometry->epilogue.pooling ? 4 : 1);
    const double vectors = sums * result_bytes / VECTOR_BYTES;
    work.slots = SLOTS_PER_TILE + stages * SLOTS_PER_STAGE + strips * SLOTS_PER_STRIP +
                 work.products + 2 * window_rows * tiles +
                 stages * ceil(work.samples / stages / (QUAD * QUAD)) * SLOTS_PER_QUAD +
                 arranged * (SLOTS_PER_ARRANGED + (has_floats(format) ? SLOTS_PER_SPLIT : 0)) +
                 sums * SLOTS_PER_SUM + vectors * SLOTS_PER_VECTOR;
    work.shared_cycles = 4 * (window_rows + work.taps * step_matrices(format) + 2 * loaded +
                              2 * arranged + 4 * vectors);
    return work;
}

double setup_share(const Geometry *geometry, const Matrix *matrix) {
    const Work work = tile_work(geometry, matrix);
    enum { TABLE_SLOTS = 900 };
    return TABLE_SLOTS / (work.slots + work.products * SCHEDULERS);
}

static double reduction_seconds(const Request *request, const Matrix *matrix) {
    const double sums = pooled_sums(request->geometry) * matrix->parts;
    return matrix->parts > 1 ? LAUNCH_SECONDS + 2 * cache_seconds(request->facts, 4 * sums) : 0;
}

double matrix_seconds(const Request *request, const Matrix *matrix) {
    const DeviceFacts *facts = request->facts;
    const Geometry *geometry = request->geometry;
    const Geometry whole = as_stored(geometry, matrix->parts), stored = as_planes(&whole);
    const ResultTile results = result_tile(&stored, matrix);
    const Work work = tile_work(geometry, matrix);
    const int threads = matrix_threads(matrix), warps = threads / WARP;
    const double walk = (double)divide_up(stored.batch / matrix->items, matrix->walkers);
    const double tiles = (double)matrix->blocks / matrix->tiles[ITEM] *
                         (double)divide_up(stored.batch, matrix->items);

    const double slots =
        work.slots + (has_ragged_runs(&results) ? SLOTS_PER_RUN * results.runs / threads : 0);
    const double tap_bytes =
        work.taps * step_matrices(matrix->format) * matrix->sets * MATRIX_BYTES;
    const double missed = matrix->holds_taps ? 0 : fmin(tap_bytes / TAP_CACHE_BYTES, 1);
    const double tensor_cycles = work.products * product_cycles(facts);
    const double busy =
        overlapped(overlapped(tensor_cycles, work.shared_cycles) * SCHEDULERS, slots);
    const double lone =
        tensor_cycles * (double)round_up(warps, SCHEDULERS) + slots * LONE_WARP_SLOWDOWN +
        work.taps * (matrix->holds_taps ? 0 : TAP_CYCLES + missed * TAP_MISS_CYCLES) +
        BARRIER_CYCLES * (2 + matrix->part_stages * (1 + arranges(matrix->format, matrix)));
    const Waves waves = {
        .blocks = matrix->blocks,
        .warps = warps,
        .resident = resident_blocks(facts, threads, MATRIX_THREADS, matrix->at.end),
        .slots = SLOTS_PER_BLOCK + walk * busy,
        .lone_cycles = SLOTS_PER_BLOCK * LONE_WARP_SLOWDOWN + walk * lone,
    };

    const double last_wave = last_wave_share(facts, &waves);
    const double saturation = tensor_cycles * SCHEDULERS / busy;
    const double uneven =
        1 + LAST_WAVE_LOSS * last_wave * saturation * saturation * (1 - 1.0 / waves.resident);

    const double moved = least_bytes(geometry) + (double)matrix_filter(geometry, matrix).plain_at +
                         tiles * results.runs * SHORT_RUN_BYTES;
    const double read = tiles * work.samples * threads * sample_bytes(matrix->format);
    const double cached = SAMPLE_READ_COST * read + tiles * TAP_READ_COST * missed * tap_bytes;
    const double sectors = matrix->has_signals && geometry->input_channels > 1
                               ? extra_sectors(geometry, geometry->axis[X].input_stride)
                               : 0;
    const double traffic =
        overlapped(memory_seconds(facts, MEMORY_COST * moved), cache_seconds(facts, cached));
    return LAUNCH_SECONDS + overlapped(uneven * wave_seconds(facts, &waves), traffic) +
           cache_seconds(facts, SIGNAL_SECTOR_COST * sectors * read) +
           reduction_seconds(request, matrix);
}
