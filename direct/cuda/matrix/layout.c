/* Lays a problem out for the matrix kernels: the filter, the staged samples and the results. */
#include "direct/cuda/matrix/matrix.h"

enum { BANKS_BYTES = 128 };

bool has_signals(const Geometry *geometry) {
    const Axis *y = &geometry->axis[Y];
    return y->input == 1 && y->taps == 1 && y->output == 1 && y->pad == 0;
}

Geometry as_planes(const Geometry *geometry) {
    Geometry planes = *geometry;
    Axis *y = &planes.axis[Y];
    if (has_signals(geometry)) {
        y->input = y->output = geometry->batch;
        y->input_stride = geometry->input_batch_stride;
        y->output_stride = geometry->output_batch_stride;
        planes.batch = 1;
    }
    return planes;
}

Geometry as_stored(const Geometry *geometry, int parts) {
    Geometry stored = *geometry;
    if (parts > 1) {
        int64_t stride = 1;
        for (int axis = X; axis >= Z; stride *= stored.axis[axis--].output)
            stored.axis[axis].output_stride = stride;
        stored.output_channel_stride = stride;
        stored.output_batch_stride = stride * stored.groups * stored.output_channels;
        stored.output_dtype = OLACONV_F32;
        stored.epilogue = (Epilogue){0};
    }
    return stored;
}

/* The pixels that one column's cells span. */
static int column_pixels(const Toeplitz *toeplitz, Format format) {
    return cell_samples(format) / toeplitz->pixel_channels * (COLUMN_CELLS / toeplitz->slices);
}

static void set_steps(Toeplitz *toeplitz, const Axis *x, Format format, int lead) {
    toeplitz->lead = lead;
    toeplitz->lead_taps = lead % (cell_samples(format) / toeplitz->pixel_channels);
    toeplitz->step_pixels = column_pixels(toeplitz, format);
    toeplitz->steps =
        (int)divide_up(toeplitz->lead_taps + (toeplitz->positions - 1) * x->step + filter_extent(x),
                       toeplitz->step_pixels);
    if (toeplitz->step_pixels == 1 &&
        toeplitz->positions == 1) { /* passes over a dilation's zeros */
        toeplitz->step_pixels = (int)x->dilation;
        toeplitz->steps = (int)x->taps;
    }
}

Toeplitz toeplitz_form(const Geometry *planes, Format format, int positions, int k_block) {
    const Axis *x = &planes->axis[X], *y = &planes->axis[Y];
    Toeplitz toeplitz = {
        .positions = positions,
        .sets = (int)divide_up(planes->output_channels, MATRIX_ROWS / positions),
        .pixel_channels = (int)smaller(k_block, SLICE_CHANNELS),
        .slices = (int)divide_up(k_block, SLICE_CHANNELS),
        .k_blocks = (int)divide_up(planes->input_channels, k_block),
        .phases = (int)(y->step % y->dilation ? y->taps : smaller(y->step / y->dilation, y->taps)),
        .tap_parts = 1,
    };
    set_steps(&toeplitz, x, format, 0);
    for (int length = 2; length <= LOAD_TILE_SIDE && input_rows_align(planes, length);
         length *= 2) {
        Toeplitz aligned = toeplitz;
        set_steps(&aligned, x, format, shortfall(x->pad, length));
        if (aligned.steps == toeplitz.steps)
            toeplitz = aligned;
    }
    return toeplitz;
}

/* Returns the unplaced dimension with the smallest stride. Dimensions of length 1 come last. */
static int next_dimension(const ResultTile *tile, const bool is_placed[TILE_DIMENSIONS]) {
    int next = 0;
    int64_t least = INT64_MAX;
    for (int d = 0; d < TILE_DIMENSIONS; d++) {
        const int64_t size = tile->length[d] > 1 ? magnitude(tile->stride[d]) : INT64_MAX - 1;
        if (!is_placed[d] && size < least) {
            least = size;
            next = d;
        }
    }
    return next;
}

/* The epilogue stores every row of a band without a test, so there is room for `stored_rows`
 * even where the output has fewer. */
static void set_pitches(ResultTile *tile, int element, int stored_rows) {
    bool is_placed[TILE_DIMENSIONS] = {false}, is_running = true;
    int64_t bytes = element, reach = 0;
    tile->runs = 1;
    tile->run_bytes = element;
    for (int placed = 0; placed < TILE_DIMENSIONS; placed++) {
        const int d = next_dimension(tile, is_placed);
        is_placed[d] = true;
        tile->in_run[d] = is_running = is_running && tile->stride[d] == bytes;
        int64_t pitch = bytes + (is_running ? 0 : shortfall(bytes - tile->stride[d], VECTOR_BYTES));
        /* Lanes write to neighbouring channels or pixels, so padding avoids bank conflicts. */
        if (!is_running && (d == CHANNEL || d == PIXEL) && pitch / VECTOR_BYTES % 2 == 0)
            pitch += VECTOR_BYTES;
        tile->pitch[d] = (int)pitch;
        const int stored_extent = d == ROW ? stored_rows : tile->extent[d];
        bytes += (stored_extent - 1) * pitch;
        reach += saturating_product(tile->extent[d] - 1, magnitude(tile->stride[d]));
        *(is_running ? &tile->run_bytes : &tile->runs) *= tile->extent[d];
        is_running = is_running && stored_extent == tile->length[d] && placed == 0;
    }
    tile->run_ends = tile->run_bytes > element ? 2 : 1;
    tile->bytes = reach < INT32_MAX / 2 ? (int)bytes + VECTOR_BYTES : 0;
}

ResultTile result_tile(const Geometry *stored, const Matrix *matrix) {
    const int element = (int)element_bytes(stored->output_dtype);
    const int window = stored->epilogue.pooling ? 2 : 1, positions = matrix->toeplitz.positions;
    ResultTile tile = {
        .extent = {matrix->columns * positions / window, matrix->bands * matrix->rows / window,
                   matrix->sets * MATRIX_ROWS / positions, matrix->items},
        .length = {pool_along(stored, X).results, pool_along(stored, Y).results,
                   stored->output_channels, stored->batch},
        .stride = {stored->axis[X].output_stride, stored->axis[Y].output_stride,
                   stored->output_channel_stride, stored->output_batch_stride},
    };
    const int stored_rows = tile.extent[ROW];
    for (int d = 0; d < TILE_DIMENSIONS; d++) {
        tile.extent[d] = (int)smaller(tile.extent[d], tile.length[d]);
        tile.stride[d] *= element;
    }
    set_pitches(&tile, element, stored_rows);
    return tile;
}

bool has_unaligned_runs(const ResultTile *tile) {
    int64_t edges = tile->run_bytes;
    for (int d = 0; d < TILE_DIMENSIONS; d++) {
        const int64_t length = tile->length[d], extent = tile->extent[d];
        /* Whole rows run on into the next dimension. */
        const bool ends_run = tile->stride[d] * extent == tile->run_bytes;
        edges |=
            !tile->in_run[d] ? tile->stride[d] * (length > 1) : ends_run * tile->stride[d] * length;
    }
    return edges % VECTOR_BYTES != 0;
}

MatrixFilter matrix_filter(const Geometry *geometry, const Matrix *matrix) {
    const Toeplitz *toeplitz = &matrix->toeplitz;
    MatrixFilter filter = {
        .k_block_matrices = geometry->axis[Y].taps * toeplitz->tap_parts * toeplitz->steps *
                            step_matrices(matrix->format),
        .matrices_at =
            round_up(geometry->groups * geometry->output_channels * (int64_t)sizeof(ChannelFacts),
                     BUFFER_ALIGNMENT),
    };
    filter.set_matrices = filter.k_block_matrices * toeplitz->k_blocks * geometry->axis[Z].taps;
    /* Kernels load one matrix beyond the last. */
    filter.plain_at =
        filter.matrices_at + MATRIX_BYTES +
        saturating_product(filter.set_matrices * MATRIX_BYTES, geometry->groups * toeplitz->sets);
    const int64_t plain = channel_pair_count(geometry) * tap_count(geometry);
    filter.bytes = filter.plain_at + (matrix->format == BYTES ? 0 : plain * (int64_t)sizeof(float));
    return filter;
}

/* Returns the bytes of a K block, or more than any block has. */
static int64_t lay_out_samples(Matrix *matrix, const Geometry *planes) {
    const Toeplitz *toeplitz = &matrix->toeplitz;
    const Axis *x = &planes->axis[X], *y = &planes->axis[Y];
    const int64_t pixels =
        round_up(toeplitz->lead - toeplitz->lead_taps +
                     (matrix->columns - 1) * x->step * toeplitz->positions +
                     (int64_t)(toeplitz->steps - 1) * toeplitz->step_pixels +
                     column_pixels(toeplitz, matrix->format),
                 larger(LOAD_TILE_SIDE, cell_samples(matrix->format) / toeplitz->pixel_channels));
    matrix->loads_pixels = toeplitz->pixel_channels > 1 &&
                           channels_interleave(planes->input_channel_stride, x->input_stride);
    matrix->transposes = toeplitz->pixel_channels > 1 && !matrix->loads_pixels;
    /* Lines are loaded four at a time. */
    const int64_t rows = round_up(
        (matrix->bands * matrix->rows - 1) * y->step + filter_extent(y),
        matrix->transposes ? 1 : LOAD_TILE_SIDE / lowest_bit(matrix->items | LOAD_TILE_SIDE));
    const int64_t row_bytes = pixels * toeplitz->pixel_channels * sample_bytes(matrix->format);
    int64_t slice_bytes = matrix->items * rows * row_bytes;
    if (slice_bytes > 1 << 20)
        return SATURATED;
    if (toeplitz->slices > 1) /* a column's four cells then lie in different banks */
        slice_bytes += shortfall(slice_bytes - BANKS_BYTES / COLUMN_CELLS, BANKS_BYTES);
    matrix->staged_pixels = (int)pixels;
    matrix->staged_rows = (int)rows;
    matrix->row_bytes = (int)row_bytes;
    matrix->item_bytes = (int)(rows * row_bytes);
    matrix->slice_bytes = (int)slice_bytes;
    return slice_bytes * toeplitz->slices;
}

static int64_t lines_of(const Matrix *matrix, int64_t k_blocks) {
    const Toeplitz *toeplitz = &matrix->toeplitz;
    return (matrix->loads_pixels ? 1 : k_blocks * toeplitz->slices * toeplitz->pixel_channels) *
           matrix->items * matrix->staged_rows;
}

/* The K blocks that a stage can have if an int is to hold the offset of each of its samples. */
static int64_t k_blocks_in_reach(const Matrix *matrix, const Geometry *planes) {
    int64_t left =
        INT32_MAX - saturating_product(matrix->items - 1, magnitude(planes->input_batch_stride));
    for (int axis = Y; axis <= X && left > 0; axis++)
        left -= saturating_product(axis == Y && matrix->has_signals ? matrix->staged_rows
                                                                    : planes->axis[axis].input,
                                   magnitude(planes->axis[axis].input_stride));
    const int64_t channels = left / larger(magnitude(planes->input_channel_stride), 1) + 1;
    return left <= 0 ? 0
           : channels >= planes->input_channels
               ? matrix->toeplitz.k_blocks
               : channels / matrix->toeplitz.slices / matrix->toeplitz.pixel_channels;
}

static void cut_stages(Matrix *matrix, int64_t depth, int64_t most_k_blocks) {
    const int k_blocks = matrix->toeplitz.k_blocks;
    matrix->stage_k_blocks = (int)even_part(
        k_blocks, larger(smaller(most_k_blocks, k_blocks * depth / matrix->parts), 1));
    matrix->plane_stages = (int)divide_up(k_blocks, matrix->stage_k_blocks);
    matrix->part_stages = (int)divide_up(matrix->plane_stages * depth, matrix->parts);
    matrix->parts = (int)divide_up(matrix->plane_stages * depth, matrix->part_stages);
    matrix->lines = (int)lines_of(matrix, matrix->stage_k_blocks);
}

/* Moves `end` past a region of shared memory, and returns where the region starts. */
static int reserve(int *end, int64_t bytes) {
    const int start = *end;
    *end = (int)smaller(start + round_up(bytes, VECTOR_BYTES), 1 << 30);
    return start;
}

static ResultTile lay_out_shared(Matrix *matrix, const Geometry *geometry) {
    const Geometry whole = as_stored(geometry, matrix->parts), stored = as_planes(&whole);
    const ResultTile results = result_tile(&stored, matrix);
    const Toeplitz *toeplitz = &matrix->toeplitz;
    const int64_t threads = matrix_threads(matrix), word = sizeof(int);
    const int64_t samples =
        (int64_t)matrix->stage_k_blocks * toeplitz->slices * matrix->slice_bytes;
    const int64_t steps = stored.axis[Y].taps * toeplitz->steps * matrix->stage_k_blocks;
    matrix->has_totals =
        has_floats(matrix->format) && (steps > STEPS_IN_SUM || matrix->part_stages > 1);
    MatrixOffsets *at = &matrix->at;
    at->end = 0;
    reserve(&at->end, round_up(larger(samples, results.bytes), BANKS_BYTES));
    at->second = reserve(&at->end, repacks(matrix->format, matrix) ? samples : at->end);
    at->totals = reserve(&at->end, matrix->has_totals ? threads * matrix->rows * VECTOR_BYTES : 0);
    /* The load beyond the last matrix finds the tables, and goes unused. */
    const int64_t matrices = matrix->sets * matrix_filter(geometry, matrix).set_matrices;
    at->taps = reserve(&at->end, matrix->holds_taps ? matrices * MATRIX_BYTES : 0);
    at->pixels = reserve(&at->end, matrix->staged_pixels * word);
    at->lines = reserve(&at->end, matrix->lines * word);
    at->stages = reserve(&at->end, (int64_t)matrix->part_stages * VECTOR_BYTES);
    at->channel_constants = reserve(&at->end, threads / WARP * MATRIX_ROWS * VECTOR_BYTES);
    at->places = reserve(&at->end, threads * VECTOR_BYTES);
    at->block_state = reserve(&at->end, BLOCK_STATE_BYTES);
    at->moves = reserve(&at->end, 2 * word * results.runs * (results.run_bytes / VECTOR_BYTES));
    at->unaligned_end = at->end;
    reserve(&at->unaligned_end, 2 * word * results.runs * results.run_ends);
    at->end = has_unaligned_runs(&results) ? at->unaligned_end : at->end;
    return results;
}

int64_t lay_out_matrix(Matrix *matrix, ResultTile *results, const Geometry *geometry,
                       const DeviceFacts *facts) {
    const Geometry planes = as_planes(geometry);
    const int64_t k_block_bytes = lay_out_samples(matrix, &planes);
    const int64_t in_reach = k_blocks_in_reach(matrix, &planes), depth = planes.axis[Z].taps;
    if (k_block_bytes > facts->shared_bytes_per_block || in_reach == 0)
        return 0;
    matrix->column_warps = (int)divide_up((int64_t)matrix->columns * matrix->bands * matrix->items,
                                          warp_columns(matrix->format));
    const int threads = matrix_threads(matrix);

    /* As many K blocks in a stage as leave room for all the blocks that the registers allow. */
    Matrix least = *matrix;
    cut_stages(&least, depth, 1);
    lay_out_shared(&least, geometry);
    const int64_t room = smaller(facts->shared_bytes_per_processor / (MATRIX_THREADS / threads) -
                                     RESERVED_SHARED_BYTES,
                                 facts->shared_bytes_per_block) -
                         (least.at.end - least.at.totals);
    cut_stages(matrix, depth,
               smaller(room / (2 * k_block_bytes + least.lines * (int64_t)sizeof(int)), in_reach));
    *results = lay_out_shared(matrix, geometry);

    int64_t places = planes.groups * planes.axis[Z].output * matrix->parts;
    for (int d = 0; d < ITEM; d++) {
        matrix->tiles[d] = (int)divide_up(results->length[d], results->extent[d]);
        places = saturating_product(places, matrix->tiles[d]);
    }
    const bool fits = results->bytes > 0 && places < INT32_MAX &&
                      matrix->at.unaligned_end <= facts->shared_bytes_per_block;
    return fits ? places : 0;
}
