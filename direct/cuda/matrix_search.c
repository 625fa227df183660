/* Chooses the weaves and tiles that the matrix kernels offer. No choice looks at the batch size, so
 * that a variant exists for every batch or for none; its tile is then cut down to the batch. */
#include "direct/cuda/matrix.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_LENGTH = 1 << 28, /* of anything that kernels count in an int */
    MAX_SPAN = 1 << 12,   /* of a filter or a step; more would not fit in shared memory */
    MAX_PARTS = 64,
};

#define AS_ENTRY(format, rows) {format, rows},
static const struct {
    Format format;
    int rows;
} kernels[] = {MATRIX_KERNELS(AS_ENTRY)};

typedef struct Search {
    const Request *request;
    Geometry planes;
    Matrix matrix; /* as it is named */
    bool rounds;   /* an operand */
} Search;

static void offer_matrix(const Search *search, const Matrix *matrix) {
    const Geometry *geometry = search->request->geometry;
    const Weave *weave = &matrix->weave;
    const int bundle = weave->pixel_channels * weave->slabs;
    Candidate candidate = {
        .seconds = matrix_seconds(search->request, matrix),
        .workspace_bytes =
            matrix->parts > 1 ? matrix->parts * output_count(geometry) * (int64_t)sizeof(float) : 0,
        .filter_bytes = matrix_filter(geometry, matrix).bytes,
        .filter_layout = {2 * matrix->format + weave->tap_parts, weave->positions, bundle,
                          weave->lead_taps, geometry->axis[X].step, weave->phases},
        .arithmetic = matrix->format == BYTES ? ARITHMETIC_PLAIN
                      : search->rounds        ? ARITHMETIC_ROUNDED
                                              : ARITHMETIC_TENSOR,
    };
    const Matrix *named = &search->matrix;
    const int width = matrix->columns * weave->positions;
    candidate.seams[X].period = width * geometry->axis[X].step;
    candidate.seams[Y].period = (int64_t)matrix->bands * matrix->rows * geometry->axis[Y].step;
    char suffix[16] = {named->holds_taps ? 't' : 0};
    if (named->parts > 1)
        snprintf(suffix, sizeof suffix, "k%d", named->parts);
    snprintf(candidate.variant, sizeof candidate.variant, "%sr%dp%dc%d-%dx%dx%dx%d%.4s",
             search->rounds ? "fast" : "", named->rows, weave->positions, bundle, named->items,
             named->sets * MATRIX_ROWS / weave->positions, named->bands * named->rows, width,
             suffix);
    _Static_assert(sizeof *matrix <= sizeof candidate.parameters, "raise Candidate.parameters");
    memcpy(candidate.parameters, matrix, sizeof *matrix);
    search->request->offer(search->request, &candidate);
}

/* Takes as much of the batch as there is and as fits. Returns the blocks for one batch item. */
static int64_t offer_for_batch(const Search *search) {
    const Request *request = search->request;
    const Matrix *named = &search->matrix;
    const int64_t batch =
        divide_up(request->geometry->batch, search->matrix.has_signals ? named->rows : 1);
    for (int most = search->matrix.has_signals ? named->bands : named->items; most > 0; most /= 2) {
        Matrix matrix = *named;
        *(search->matrix.has_signals ? &matrix.bands : &matrix.items) = (int)even_part(batch, most);
        if (!lay_out_matrix(&matrix, request->geometry, request->facts))
            continue;
        if (!search->planes.epilogue.pooling || matrix.parts > 1 || matrix.rows % 2 == 0)
            offer_matrix(search, &matrix);
        return matrix.blocks / matrix.tiles[search->matrix.has_signals ? ROW : ITEM];
    }
    return 0;
}

/* The whole sum in each block; and in parts, while one item's blocks would leave the card idle. */
static void offer_parts(Search *search) {
    Matrix *matrix = &search->matrix;
    const int64_t stages = matrix->weave.bundles * search->planes.axis[Z].taps;
    matrix->parts = 1;
    matrix->holds_taps = true;
    offer_for_batch(search);
    matrix->holds_taps = false;
    const int64_t blocks = offer_for_batch(search);
    while (blocks > 0 && matrix->parts < smaller(stages, MAX_PARTS) &&
           blocks * matrix->parts <= 2 * (int64_t)search->request->facts->processors) {
        matrix->parts *= 4;
        offer_for_batch(search);
    }
}

/* As many bands as fit, and items in the rest; or, if that fills the warps better, one band. */
static void offer_heights(Search *search, int warps, int64_t all_bands) {
    Matrix *matrix = &search->matrix;
    const int64_t room = (int64_t)warps * warp_columns(matrix->format) / matrix->columns;
    const int64_t heights[] = {search->matrix.has_signals ? room : even_part(all_bands, room), 1};
    double best = 0;
    for (int i = 0; i < (search->matrix.has_signals ? 1 : LENGTH_OF(heights)); i++) {
        matrix->bands = (int)heights[i];
        matrix->items = (int)(room / matrix->bands);
        const int64_t used = (int64_t)matrix->bands * matrix->items;
        const double share = (double)(used * all_bands) / (double)round_up(all_bands, heights[i]);
        if (share > 1.05 * best)
            offer_parts(search);
        best = share;
    }
}

/* Whole rows if they fit, and tiles a half, a quarter... as wide. */
static void offer_tiles(Search *search, int warps) {
    Matrix *matrix = &search->matrix;
    const Geometry *planes = &search->planes;
    const int positions = matrix->weave.positions;
    const int64_t unit = larger(QUAD / positions, 1), pair = positions == 1 ? 2 : 1;
    const int64_t all_columns = round_up(divide_up(planes->axis[X].output, positions), pair);
    const int64_t all_bands = divide_up(planes->axis[Y].output, matrix->rows);
    const int64_t room = (int64_t)warps * warp_columns(matrix->format);
    int64_t previous = 0;
    for (int64_t width = room, tried = 0; width >= unit && tried < 3; width /= 2) {
        const int64_t columns = all_columns <= width
                                    ? all_columns
                                    : even_part(divide_up(all_columns, unit), width / unit) * unit;
        if (columns == previous)
            continue;
        if (previous && columns * positions < 16)
            break;
        previous = columns;
        tried++;
        matrix->columns = (int)columns;
        offer_heights(search, warps, all_bands);
    }
}

static void offer_weave(Search *search) {
    Matrix *matrix = &search->matrix;
    for (int limit = 1, tried = 0; limit <= 8; limit *= 2) {
        matrix->sets = (int)even_part(matrix->weave.sets, limit);
        if (matrix->sets == tried || (limit == 1 && matrix->weave.sets > 2))
            continue;
        tried = matrix->sets;
        for (int warps = (int)larger(2 / matrix->sets, 1);
             warps * matrix->sets * WARP <= MATRIX_THREADS; warps *= 2)
            offer_tiles(search, warps);
    }
}

/* Matrix products for each row of outputs; none if a column would not start on a cell. */
static double products_of(const Search *search, const Weave *weave) {
    const Axis *x = &search->planes.axis[X];
    const int cell_pixels = cell_samples(search->matrix.format) / weave->pixel_channels;
    return weave->positions * x->step % cell_pixels != 0
               ? INFINITY
               : (double)weave->sets * weave->bundles * weave->steps *
                     (double)divide_up(x->output, weave->positions);
}

/* Only the weaves that waste least. */
static void offer_weaves(Search *search) {
    enum { BUNDLES = 3, POSITIONS = 5, MOST_OFFERED = 3 };
    Matrix *matrix = &search->matrix;
    Weave weaves[BUNDLES * POSITIONS];
    double products[BUNDLES * POSITIONS], least = INFINITY;
    for (int i = 0; i < LENGTH_OF(weaves); i++) {
        weaves[i] = weave_filter(&search->planes, matrix->format, 1 << i / BUNDLES,
                                 1 << (BUNDLES - 1 - i % BUNDLES) * 2);
        products[i] = products_of(search, &weaves[i]);
        least = fmin(least, products[i]);
    }
    for (int offered = 0; offered < MOST_OFFERED; offered++) {
        int best = 0;
        for (int i = 1; i < LENGTH_OF(weaves); i++)
            best = products[i] < products[best] ? i : best;
        if (products[best] > 1.2 * least)
            return;
        products[best] = INFINITY;
        matrix->weave = weaves[best];
        if (!has_floats(matrix->format) && search->planes.stored_dtype == OLACONV_F32)
            matrix->weave.tap_parts = search->rounds ? 1 : 2;
        offer_weave(search);
    }
}

static bool format_suits(Format format, olaconv_dtype dtype) {
    return dtype == OLACONV_F16    ? format == HALVES
           : dtype == OLACONV_BF16 ? format == BFLOATS
           : dtype == OLACONV_I8   ? format == BYTES
                                   : has_floats(format);
}

static bool is_within_reach(const Geometry *planes) {
    int64_t longest = larger(planes->batch, planes->groups * planes->output_channels);
    longest = larger(longest, saturating_product(planes->input_channels, planes->axis[Z].taps));
    for (int axis = 0; axis < AXES; axis++) {
        const Axis *along = &planes->axis[axis];
        longest = larger(longest, along->output);
        if (axis != Z && larger(filter_extent(along), along->step) > MAX_SPAN)
            return false;
    }
    return longest < MAX_LENGTH;
}

bool matrix_takes(const Geometry *geometry) {
    return !geometry->epilogue.pooling || pools_in_pairs(geometry);
}

const char *propose_matrices(const Request *request) {
    const olaconv_dtype dtype = request->geometry->dtype;
    Geometry any_batch = *request->geometry;
    any_batch.input_batch_stride = 0;
    Search search = {.request = request, .planes = as_planes(&any_batch)};
    if (is_complex(dtype) || is_double(dtype))
        return "it takes only f32, f16, bf16 and int8";
    if (request->facts->compute_capability < (dtype == OLACONV_BF16 ? 80 : 75))
        return "the GPU has no tensor cores for this type";
    if (!is_within_reach(&search.planes))
        return "an axis, the filter or the step is too long";
    for (int index = 0; index < LENGTH_OF(kernels); index++) {
        if (!format_suits(kernels[index].format, dtype))
            continue;
        search.matrix = (Matrix){.kernel = index,
                                 .rows = kernels[index].rows,
                                 .format = kernels[index].format,
                                 .has_signals = has_signals(&any_batch)};
        search.rounds = kernels[index].format == ROUNDED_FLOATS;
        offer_weaves(&search);
        if (is_half(dtype) && request->geometry->stored_dtype == OLACONV_F32) {
            search.rounds = true;
            offer_weaves(&search);
        }
    }
    return NULL;
}
