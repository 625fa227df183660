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

/* Every row of a band is kept, whether it exists or not. */
static void set_pitches(ResultTile *tile, int element, int kept_rows) {
    bool is_placed[TILE_DIMENSIONS] = {false}, is_running = true;
    int64_t bytes = element, reach = 0;
    tile->runs = 1;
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
        const int kept = d == ROW ? kept_rows : tile->extent[d];
        bytes += (kept - 1) * pitch;
        reach += saturating_product(tile->extent[d] - 1, magnitude(tile->stride[d]));
        *(is_running ? &tile->run_bytes : &tile->runs) *= tile->extent[d];
        is_running = is_running && kept == tile->length[d] && placed == 0;
    }
    tile->run_ends = tile->run_bytes > element ? 2 : 1;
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
    const int kept_rows = tile.extent[ROW];
    for (int d = 0; d < TILE_DIMENSIONS; d++) {
        tile.extent[d] = (int)smaller(tile.extent[d], tile.length[d]);
        tile.stride[d] *= element;
    }
    set_pitches(&tile, element, kept_rows);
    return tile;
}

bool has_ragged_runs(const ResultTile *tile) {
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
    const Weave *weave = &matrix->weave;
    MatrixFilter filter = {
        .bundle_matrices = geometry->axis[Y].taps * weave->tap_parts * weave->steps *
                           step_matrices(matrix->format),
        .matrices_at = round_up(geometry->groups * geometry->output_channels * (int64_t)sizeof(int),
                                BUFFER_ALIGNMENT),
    };
    filter.set_matrices = filter.bundle_matrices * weave->bundles * geometry->axis[Z].taps;
    /* Kernels load one matrix beyond the last. */
    filter.plain_at =
        filter.matrices_at + MATRIX_BYTES +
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
    matrix->loads_pixels = weave->pixel_channels > 1 &&
                           channels_interleave(planes->input_channel_stride, x->input_stride);
    matrix->transposes = weave->pixel_channels > 1 && !matrix->loads_pixels;
    /* Lines are loaded four at a time. */
    const int64_t rows = round_up((matrix->bands * matrix->rows - 1) * y->step + filter_extent(y),
                                  matrix->transposes ? 1 : QUAD / lowest_bit(matrix->items | QUAD));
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

static int64_t lines_of(const Matrix *matrix, int64_t bundles) {
    const Weave *weave = &matrix->weave;
    return (matrix->loads_pixels ? 1 : bundles * weave->slabs * weave->pixel_channels) *
           matrix->items * matrix->staged_rows;
}

/* The bundles that a stage can have if an int is to hold the offset of each of its samples. */
static int64_t bundles_in_reach(const Matrix *matrix, const Geometry *planes) {
    int64_t left =
        INT32_MAX - saturating_product(matrix->items - 1, magnitude(planes->input_batch_stride));
    for (int axis = Y; axis <= X && left > 0; axis++)
        left -= saturating_product(axis == Y && matrix->has_signals ? matrix->staged_rows
                                                                    : planes->axis[axis].input,
                                   magnitude(planes->axis[axis].input_stride));
    const int64_t channels = left / larger(magnitude(planes->input_channel_stride), 1) + 1;
    return left <= 0 ? 0
           : channels >= planes->input_channels
               ? matrix->weave.bundles
               : channels / matrix->weave.slabs / matrix->weave.pixel_channels;
}

static void cut_stages(Matrix *matrix, int64_t depth, int64_t most_bundles) {
    const int bundles = matrix->weave.bundles;
    matrix->stage_bundles =
        (int)even_part(bundles, larger(smaller(most_bundles, bundles * depth / matrix->parts), 1));
    matrix->plane_stages = (int)divide_up(bundles, matrix->stage_bundles);
    matrix->part_stages = (int)divide_up(matrix->plane_stages * depth, matrix->parts);
    matrix->parts = (int)divide_up(matrix->plane_stages * depth, matrix->part_stages);
    matrix->lines = (int)lines_of(matrix, matrix->stage_bundles);
}

/* Moves `end` past a room, and returns where that starts. */
static int add_room(int *end, int64_t bytes) {
    const int start = *end;
    *end = (int)smaller(start + round_up(bytes, VECTOR_BYTES), 1 << 30);
    return start;
}

static ResultTile lay_out_rooms(Matrix *matrix, const Geometry *geometry) {
    const Geometry whole = as_stored(geometry, matrix->parts), stored = as_planes(&whole);
    const ResultTile results = result_tile(&stored, matrix);
    const Weave *weave = &matrix->weave;
    const int64_t threads = matrix_threads(matrix), word = sizeof(int);
    const int64_t samples = (int64_t)matrix->stage_bundles * weave->slabs * matrix->slab_bytes;
    const int64_t steps = stored.axis[Y].taps * weave->steps * matrix->stage_bundles;
    matrix->has_totals =
        has_floats(matrix->format) && (steps > STEPS_IN_SUM || matrix->part_stages > 1);
    MatrixRooms *at = &matrix->at;
    at->end = 0;
    add_room(&at->end, round_up(larger(samples, results.bytes), BANKS_BYTES));
    at->second = add_room(&at->end, arranges(matrix->format, matrix) ? samples : at->end);
    at->totals = add_room(&at->end, matrix->has_totals ? threads * matrix->rows * VECTOR_BYTES : 0);
    /* The load beyond the last matrix finds the tables, and goes unused. */
    const int64_t matrices = matrix->sets * matrix_filter(geometry, matrix).set_matrices;
    at->taps = add_room(&at->end, matrix->holds_taps ? matrices * MATRIX_BYTES : 0);
    at->pixels = add_room(&at->end, matrix->staged_pixels * word);
    at->lines = add_room(&at->end, matrix->lines * word);
    at->stages = add_room(&at->end, (int64_t)matrix->part_stages * VECTOR_BYTES);
    at->notes = add_room(&at->end, threads / WARP * MATRIX_ROWS * VECTOR_BYTES);
    at->places = add_room(&at->end, threads * VECTOR_BYTES);
    at->memo = add_room(&at->end, MEMO_BYTES);
    at->moves = add_room(&at->end, 2 * word * results.runs * (results.run_bytes / VECTOR_BYTES));
    at->ragged_end = at->end;
    add_room(&at->ragged_end, 2 * word * results.runs * results.run_ends);
    at->end = has_ragged_runs(&results) ? at->ragged_end : at->end;
    return results;
}

int64_t lay_out_matrix(Matrix *matrix, ResultTile *results, const Geometry *geometry,
                       const DeviceFacts *facts) {
    const Geometry planes = as_planes(geometry);
    const int64_t bundle_bytes = lay_out_samples(matrix, &planes);
    const int64_t in_reach = bundles_in_reach(matrix, &planes), depth = planes.axis[Z].taps;
    if (bundle_bytes > facts->shared_bytes_per_block || in_reach == 0)
        return 0;
    matrix->column_warps = (int)divide_up((int64_t)matrix->columns * matrix->bands * matrix->items,
                                          warp_columns(matrix->format));
    const int threads = matrix_threads(matrix);

    /* As many bundles in a stage as leave room for all the blocks that the registers allow. */
    Matrix least = *matrix;
    cut_stages(&least, depth, 1);
    lay_out_rooms(&least, geometry);
    const int64_t room = smaller(facts->shared_bytes_per_processor / (MATRIX_THREADS / threads) -
                                     RESERVED_SHARED_BYTES,
                                 facts->shared_bytes_per_block) -
                         (least.at.end - least.at.totals);
    cut_stages(matrix, depth,
               smaller(room / (2 * bundle_bytes + least.lines * (int64_t)sizeof(int)), in_reach));
    *results = lay_out_rooms(matrix, geometry);

    int64_t places = planes.groups * planes.axis[Z].output * matrix->parts;
    for (int d = 0; d < ITEM; d++) {
        matrix->tiles[d] = (int)divide_up(results->length[d], results->extent[d]);
        places = saturating_product(places, matrix->tiles[d]);
    }
    const bool fits = results->bytes > 0 && places < INT32_MAX &&
                      matrix->at.ragged_end <= facts->shared_bytes_per_block;
    return fits ? places : 0;
}
