/* Lays a problem out for the matrix kernels: the filter, the staged samples and the results. */
#include "direct/cuda/matrix.h"

enum { BANKS_BYTES = 128 };

Geometry as_planes(const Geometry *geometry) {
    Geometry planes = *geometry;
    Axis *y = &planes.axis[Y];
    if (y->input == 1 && y->taps == 1 && y->output == 1 && y->pad == 0) {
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
static int column_pixels(const Weave *weave, Format format) {
    return cell_samples(format) / weave->pixel_channels * (QUAD / weave->slabs);
}

static void set_steps(Weave *weave, const Axis *x, Format format, int lead) {
    weave->lead = lead;
    weave->lead_taps = lead % (cell_samples(format) / weave->pixel_channels);
    weave->step_pixels = column_pixels(weave, format);
    weave->steps = (int)divide_up(
        weave->lead_taps + (weave->positions - 1) * x->step + filter_extent(x), weave->step_pixels);
    if (weave->step_pixels == 1 && weave->positions == 1) { /* passes over a dilation's zeros */
        weave->step_pixels = (int)x->dilation;
        weave->steps = (int)x->taps;
    }
}

Weave weave_filter(const Geometry *planes, Format format, int positions, int bundle) {
    const Axis *x = &planes->axis[X], *y = &planes->axis[Y];
    Weave weave = {
        .positions = positions,
        .sets = (int)divide_up(planes->output_channels, MATRIX_ROWS / positions),
        .pixel_channels = (int)smaller(bundle, QUAD),
        .slabs = (int)divide_up(bundle, QUAD),
        .bundles = (int)divide_up(planes->input_channels, bundle),
        .phases = (int)(y->step % y->dilation ? y->taps : smaller(y->step / y->dilation, y->taps)),
        .tap_parts = 1,
    };
    set_steps(&weave, x, format, 0);
    for (int length = 2; length <= QUAD && input_rows_align(planes, length); length *= 2) {
        Weave aligned = weave;
        set_steps(&aligned, x, format, shortfall(x->pad, length));
        if (aligned.steps == weave.steps)
            weave = aligned;
    }
    return weave;
}

/* The dimension that is left with the smallest stride. One of a single result comes last. */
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

static void set_pitches(ResultTile *tile, int element) {
    bool is_placed[TILE_DIMENSIONS] = {false}, is_running = true;
    int64_t bytes = element, reach = 0;
    tile->run_bytes = element;
    for (int placed = 0; placed < TILE_DIMENSIONS; placed++) {
        const int d = next_dimension(tile, is_placed);
        is_placed[d] = true;
        tile->in_run[d] = is_running = is_running && tile->stride[d] == bytes;
        int64_t pitch = bytes + (is_running ? 0 : shortfall(bytes - tile->stride[d], VECTOR_BYTES));
        /* Lanes write to neighbouring channels or pixels, which should not share their banks. */
        if (!is_running && (d == CHANNEL || d == PIXEL) && pitch / VECTOR_BYTES % 2 == 0)
            pitch += VECTOR_BYTES;
        tile->pitch[d] = (int)pitch;
        bytes += (tile->extent[d] - 1) * pitch;
        reach += saturating_product(tile->extent[d] - 1, magnitude(tile->stride[d]));
        tile->run_bytes = is_running ? (int)bytes : tile->run_bytes;
        is_running = is_running && tile->extent[d] == tile->length[d] && placed == 0;
    }
    tile->bytes = reach < INT32_MAX / 2 ? (int)bytes + VECTOR_BYTES : 0;
}

ResultTile result_tile(const Geometry *stored, const Matrix *matrix) {
    const int element = (int)element_bytes(stored->output_dtype);
    const int window = stored->epilogue.pooling ? 2 : 1, positions = matrix->weave.positions;
    ResultTile tile = {
        .extent = {matrix->columns * positions / window, matrix->bands * matrix->rows / window,
                   matrix->sets * MATRIX_ROWS / positions, matrix->items},
        .length = {pool_along(stored, X).results, pool_along(stored, Y).results,
                   stored->output_channels, stored->batch},
        .stride = {stored->axis[X].output_stride, stored->axis[Y].output_stride,
                   stored->output_channel_stride, stored->output_batch_stride},
    };
    for (int d = 0; d < TILE_DIMENSIONS; d++) {
        tile.extent[d] = (int)smaller(tile.extent[d], tile.length[d]);
        tile.stride[d] *= element;
    }
    set_pitches(&tile, element);
    return tile;
}

MatrixFilter matrix_filter(const Geometry *geometry, const Matrix *matrix) {
    const Weave *weave = &matrix->weave;
    MatrixFilter filter = {
        .bundle_matrices = geometry->axis[Y].taps * weave->tap_parts * weave->steps *
                           step_matrices(matrix->format),
        .matrices_at = round_up(geometry->groups * geometry->output_channels * (int64_t)sizeof(int),
                                BUFFER_ALIGNMENT),
    };
    filter.set_matrices = filter.bundle_matrices * weave->bundles * geometry->axis[Z].taps;
    /* Kernels load one step beyond the last. */
    filter.plain_at =
        filter.matrices_at + MATRIX_BYTES * step_matrices(matrix->format) +
        saturating_product(filter.set_matrices * MATRIX_BYTES, geometry->groups * weave->sets);
    const int64_t plain = channel_pair_count(geometry) * tap_count(geometry);
    filter.bytes = filter.plain_at + (matrix->format == BYTES ? 0 : plain * (int64_t)sizeof(float));
    return filter;
}

/* Returns the bytes of a bundle, or more than any block has. */
static int64_t lay_out_samples(Matrix *matrix, const Geometry *planes) {
    const Weave *weave = &matrix->weave;
    const Axis *x = &planes->axis[X], *y = &planes->axis[Y];
    const int64_t pixels = round_up(
        weave->lead - weave->lead_taps + (matrix->columns - 1) * x->step * weave->positions +
            (int64_t)(weave->steps - 1) * weave->step_pixels + column_pixels(weave, matrix->format),
        larger(QUAD, cell_samples(matrix->format) / weave->pixel_channels));
    const int64_t rows = round_up((matrix->bands * matrix->rows - 1) * y->step + filter_extent(y),
                                  QUAD / weave->pixel_channels);
    const int64_t row_bytes = pixels * weave->pixel_channels * sample_bytes(matrix->format);
    int64_t slab_bytes = matrix->items * rows * row_bytes;
    if (slab_bytes > 1 << 20)
        return SATURATED;
    if (weave->slabs > 1) /* a column's four cells then lie in different banks */
        slab_bytes += shortfall(slab_bytes - BANKS_BYTES / QUAD, BANKS_BYTES);
    matrix->staged_pixels = (int)pixels;
    matrix->staged_rows = (int)rows;
    matrix->row_bytes = (int)row_bytes;
    matrix->item_bytes = (int)(rows * row_bytes);
    matrix->slab_bytes = (int)slab_bytes;
    return slab_bytes * weave->slabs;
}

/* As many bundles in a stage as leave room for all the blocks that the registers allow. */
static void cut_stages(Matrix *matrix, const Geometry *planes, int64_t room) {
    const int bundles = matrix->weave.bundles;
    const int64_t depth = planes->axis[Z].taps;
    const int64_t fitting = room / ((int64_t)matrix->slab_bytes * matrix->weave.slabs);
    matrix->stage_bundles =
        (int)even_part(bundles, larger(smaller(fitting, bundles * depth / matrix->parts), 1));
    matrix->plane_stages = (int)divide_up(bundles, matrix->stage_bundles);
    matrix->part_stages = (int)divide_up(matrix->plane_stages * depth, matrix->parts);
    matrix->parts = (int)divide_up(matrix->plane_stages * depth, matrix->part_stages);
}

bool lay_out_matrix(Matrix *matrix, const Geometry *geometry, const DeviceFacts *facts) {
    const Geometry planes = as_planes(geometry);
    const int64_t bundle_bytes = lay_out_samples(matrix, &planes);
    if (bundle_bytes > facts->shared_bytes_per_block)
        return false;
    matrix->column_warps = (int)divide_up((int64_t)matrix->columns * matrix->bands * matrix->items,
                                          warp_columns(matrix->format));
    const int threads = matrix->column_warps * matrix->sets * WARP;
    const int64_t steps = planes.axis[Y].taps * matrix->weave.steps * matrix->weave.bundles;
    const bool has_totals =
        has_floats(matrix->format) &&
        (steps > STEPS_IN_SUM || matrix->weave.bundles > 1 || planes.axis[Z].taps > 1);
    const int totals_bytes = has_totals ? threads * matrix->rows * VECTOR_BYTES : 0;
    const int tables_bytes =
        (int)sizeof(int) * (matrix->staged_pixels + matrix->staged_rows + MATRIX_THREADS / WARP);
    cut_stages(matrix, &planes,
               smaller(facts->shared_bytes_per_processor / (MATRIX_THREADS / threads) -
                           RESERVED_SHARED_BYTES,
                       facts->shared_bytes_per_block) -
                   totals_bytes - tables_bytes);

    const Geometry whole = as_stored(geometry, matrix->parts), stored = as_planes(&whole);
    const ResultTile results = result_tile(&stored, matrix);
    matrix->blocks = planes.groups * planes.axis[Z].output * matrix->parts;
    for (int d = 0; d < TILE_DIMENSIONS; d++) {
        matrix->tiles[d] = (int)divide_up(results.length[d], results.extent[d]);
        matrix->blocks = saturating_product(matrix->blocks, matrix->tiles[d]);
    }
    matrix->totals_at = (int)(bundle_bytes * matrix->stage_bundles);
    matrix->tables_at = matrix->totals_at + totals_bytes;
    matrix->shared_bytes = (int)larger(matrix->tables_at + tables_bytes, results.bytes);
    return results.bytes > 0 && matrix->blocks < INT32_MAX &&
           matrix->shared_bytes <= facts->shared_bytes_per_block;
}
