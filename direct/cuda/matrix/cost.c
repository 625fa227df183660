/* Prices a matrix kernel: what a block asks of each unit, and how long it takes on its own. */
#include "direct/cuda/matrix/matrix.h"

#include "internal/gpu_constants.h"

#include <string.h>

/* What a warp does for one tile. */
typedef struct Work {
    double taps, products, samples;
    double slots, shared_cycles;
} Work;

/* Tensor cores of cards for graphics add in float32 at a half or a quarter of the H200's rate. */
static double product_cycles(const MatrixConstants *fitted, const DeviceFacts *facts) {
    return fitted->cycles_per_product * (facts->double_slowdown > 2        ? 4
                                         : facts->compute_capability >= 90 ? 1
                                                                           : 1.3);
}

static Work tile_work(const Request *request, const Matrix *matrix) {
    const MatrixConstants *fitted = &request->constants->matrix;
    const Geometry *geometry = request->geometry;
    const Toeplitz *toeplitz = &matrix->toeplitz;
    const Format format = matrix->format;
    const double threads = matrix_threads(matrix), stages = matrix->part_stages;
    const double tiles = (double)warp_columns(format) / MATRIX_COLUMNS;
    const double filter_columns =
        stages * matrix->stage_k_blocks * toeplitz->tap_parts * toeplitz->steps;
    const double filter_tiles =
        filter_columns *
        (double)larger(toeplitz->phases, divide_up(geometry->axis[Y].taps, FILTER_TILE_ROWS));
    Work work = {
        .taps = filter_columns * (double)geometry->axis[Y].taps,
        .samples = stages * matrix->stage_k_blocks * toeplitz->slices * matrix->items *
                   matrix->staged_rows * matrix->staged_pixels * toeplitz->pixel_channels / threads,
    };
    work.products = work.taps * matrix->rows * (format == SPLIT_FLOATS ? 3 : tiles);

    const double window_rows = work.taps + filter_tiles * (matrix->rows - 1);
    const double loaded = work.samples * sample_bytes(format) / VECTOR_BYTES;
    const double repacked = repacks(matrix->format, matrix) ? stages * ceil(loaded / stages) : 0;
    const double sums = FRAGMENT_WORDS * tiles * matrix->rows;
    const double result_bytes = matrix->parts > 1 ? 4
                                                  : (double)element_bytes(geometry->output_dtype) /
                                                        (geometry->epilogue.pooling ? 4 : 1);
    const double vectors = sums * result_bytes / VECTOR_BYTES;
    work.slots =
        fitted->slots_per_tile + stages * fitted->slots_per_stage +
        filter_tiles * fitted->slots_per_filter_tile + work.products + 2 * window_rows * tiles +
        stages * ceil(work.samples / stages / (LOAD_TILE_SIDE * LOAD_TILE_SIDE)) *
            fitted->slots_per_load_tile +
        repacked *
            (fitted->slots_per_repacked + (has_floats(format) ? fitted->slots_per_split : 0)) +
        sums * fitted->slots_per_sum + vectors * fitted->slots_per_vector;
    work.shared_cycles = 4 * (window_rows + work.taps * step_matrices(format) + 2 * loaded +
                              2 * repacked + 4 * vectors);
    return work;
}

double setup_share(const Request *request, const Matrix *matrix) {
    const Work work = tile_work(request, matrix);
    enum { TABLE_SLOTS = 900 };
    return TABLE_SLOTS / (work.slots + work.products * SCHEDULERS);
}

static double reduction_seconds(const Request *request, const Matrix *matrix) {
    const double sums = pooled_sums(request->geometry) * matrix->parts;
    return matrix->parts > 1 ? LAUNCH_SECONDS + 2 * cache_seconds(request->facts, 4 * sums) : 0;
}

static double matrix_seconds(const Request *request, const Matrix *matrix) {
    const MatrixConstants *fitted = &request->constants->matrix;
    const DeviceFacts *facts = request->facts;
    const Geometry *geometry = request->geometry;
    const Geometry whole = as_stored(geometry, matrix->parts), stored = as_planes(&whole);
    const ResultTile results = result_tile(&stored, matrix);
    const Work work = tile_work(request, matrix);
    const int threads = matrix_threads(matrix), warps = threads / WARP;
    const double iterations = (double)divide_up(stored.batch / matrix->items, matrix->batch_blocks);
    const double tiles = (double)matrix->blocks / matrix->tiles[ITEM] *
                         (double)divide_up(stored.batch, matrix->items);

    const double slots =
        work.slots +
        (has_unaligned_runs(&results) ? fitted->slots_per_run * results.runs / threads : 0);
    const double tap_bytes =
        work.taps * step_matrices(matrix->format) * matrix->sets * MATRIX_BYTES;
    const double missed = matrix->holds_taps ? 0 : fmin(tap_bytes / fitted->tap_cache_bytes, 1);
    const double tensor_cycles = work.products * product_cycles(fitted, facts);
    const double busy =
        overlapped(overlapped(tensor_cycles, work.shared_cycles) * SCHEDULERS, slots);
    const double lone =
        tensor_cycles * (double)round_up(warps, SCHEDULERS) + slots * fitted->lone_warp_slowdown +
        work.taps *
            (matrix->holds_taps ? 0 : fitted->tap_cycles + missed * fitted->tap_miss_cycles) +
        fitted->barrier_cycles * (2 + matrix->part_stages * (1 + repacks(matrix->format, matrix)));
    const Waves waves = {
        .blocks = matrix->blocks,
        .warps = warps,
        .resident = resident_blocks(facts, threads, MATRIX_THREADS, matrix->at.end),
        .slots = fitted->slots_per_block + iterations * busy,
        .lone_cycles = fitted->slots_per_block * fitted->lone_warp_slowdown + iterations * lone,
    };

    const double last_wave = last_wave_share(facts, &waves);
    const double saturation = tensor_cycles * SCHEDULERS / busy;
    const double uneven = 1 + fitted->last_wave_loss * last_wave * saturation * saturation *
                                  (1 - 1.0 / waves.resident);

    const double moved = least_bytes(geometry) + (double)matrix_filter(geometry, matrix).plain_at +
                         tiles * results.runs * fitted->short_run_bytes;
    const double read = tiles * work.samples * threads * sample_bytes(matrix->format);
    const double cached =
        fitted->sample_read_cost * read + tiles * fitted->tap_read_cost * missed * tap_bytes;
    const double sectors = matrix->has_signals && geometry->input_channels > 1
                               ? extra_sectors(geometry, geometry->axis[X].input_stride)
                               : 0;
    /* A block that takes one of several interleaved channels uses a part of each sector. Where the
     * output is interleaved too, its short runs stand for both. */
    const double lone_sectors =
        geometry->input_channels == 1 && magnitude(geometry->axis[X].output_stride) == 1
            ? extra_sectors(geometry, geometry->axis[X].input_stride)
            : 0;
    const double traffic = overlapped(memory_seconds(facts, fitted->memory_cost * moved),
                                      cache_seconds(facts, cached));
    return LAUNCH_SECONDS + overlapped(uneven * wave_seconds(facts, &waves), traffic) +
           cache_seconds(facts, read * (fitted->signal_sector_cost * sectors +
                                        fitted->lone_sector_cost * lone_sectors)) +
           reduction_seconds(request, matrix);
}

void price_matrix(const Request *request, Candidate *candidate) {
    const SetupConstants *setup = &request->constants->setup;
    Matrix matrix;
    memcpy(&matrix, candidate->parameters, sizeof matrix);
    candidate->seconds = matrix_seconds(request, &matrix);
    candidate->setup_seconds =
        gpu_setup_seconds(request->facts, setup->matrix_seconds, setup->matrix_slots_per_byte,
                          candidate->filter_bytes);
}
