/* Chooses the Toeplitz forms and tiles that the matrix kernels offer. No choice looks at the batch
 * size, so that a variant exists for every batch or for none; its tile is then cut down to the
 * batch. */
#include "direct/cuda/matrix/matrix.h"

#include "internal/variant_name.h"
#include "runtime/grid_search.h"

#include <string.h>

enum {
    MAX_LENGTH = 1 << 28, /* of anything that kernels count in an int */
    MAX_SPAN = 1 << 12,   /* of a filter or a step; more would not fit in shared memory */
};

#define AS_ENTRY(format, rows) {format, rows},
static const struct {
    Format format;
    int rows;
} kernels[] = {MATRIX_KERNELS(AS_ENTRY)};

enum { MOST_FORMS = 3 }; /* for a kernel */

/* A kernel with a Toeplitz form. */
typedef struct Family {
    Matrix matrix;
    bool rounds; /* an operand is rounded to 16 bits, and not split */
} Family;

typedef struct Families {
    Geometry planes;
    Family family[2 * LENGTH_OF(kernels) * MOST_FORMS];
    int count;
} Families;

/* All that a variant's name says. */
typedef struct Variant {
    int family, sets, columns, bands, items, parts, holds_taps;
} Variant;

static double offer_matrix(const Request *request, const Matrix *matrix, const Matrix *named,
                           bool rounds) {
    const Geometry *geometry = request->geometry;
    const Toeplitz *toeplitz = &matrix->toeplitz;
    const int k_block = toeplitz->pixel_channels * toeplitz->slices;
    Candidate candidate = {
        .workspace_bytes =
            matrix->parts > 1 ? matrix->parts * output_count(geometry) * (int64_t)sizeof(float) : 0,
        .filter_bytes = matrix_filter(geometry, matrix).bytes,
        .filter_layout = {2 * matrix->format + toeplitz->tap_parts, toeplitz->positions, k_block,
                          toeplitz->lead_taps, geometry->axis[X].step, toeplitz->phases},
        .arithmetic = matrix->format == BYTES ? ARITHMETIC_PLAIN
                      : rounds                ? ARITHMETIC_ROUNDED
                                              : ARITHMETIC_TENSOR,
    };
    const int width = matrix->columns * toeplitz->positions;
    candidate.seams[X].period = width * geometry->axis[X].step;
    candidate.seams[Y].period = (int64_t)matrix->bands * matrix->rows * geometry->axis[Y].step;
    VariantName name = name_of(&candidate);
    add_count(&name, rounds ? "fastr" : "r", named->rows);
    add_count(&name, "p", toeplitz->positions);
    add_count(&name, "c", k_block);
    add_count(&name, "-", named->items);
    add_count(&name, "x", named->sets * MATRIX_ROWS / toeplitz->positions);
    add_count(&name, "x", (int64_t)named->bands * named->rows);
    add_count(&name, "x", width);
    if (named->parts > 1)
        add_count(&name, "k", named->parts);
    else if (named->holds_taps)
        add_word(&name, "t");
    _Static_assert(sizeof *matrix <= sizeof candidate.parameters, "raise Candidate.parameters");
    memcpy(candidate.parameters, matrix, sizeof *matrix);
    price_matrix(request, &candidate);
    request->offer(request, &candidate);
    return candidate.seconds;
}

/* Many iterations in a block amortise its tables, and few fill the card's last wave better. The
 * step between iterations must keep the output's alignment, which the tables depend on. */
static int choose_batch_blocks(const ResultTile *results, int64_t places, int64_t slots,
                               double setup) {
    const int64_t whole = results->length[ITEM] / results->extent[ITEM];
    const int partial = results->length[ITEM] % results->extent[ITEM] != 0;
    int64_t unit = 1, best = whole;
    while (unit * results->extent[ITEM] * (results->stride[ITEM] % VECTOR_BYTES) % VECTOR_BYTES)
        unit *= 2;
    double least = (double)divide_up(places * (whole + partial), slots) * (setup + 1);
    for (int waves = 8; waves > 0; waves--) {
        const int64_t batch_blocks =
            larger((waves * slots / larger(places, 1) - partial) / unit, 1) * unit;
        const double cost = (double)divide_up(places * (batch_blocks + partial), slots) *
                            (setup + (double)divide_up(whole, batch_blocks));
        if (batch_blocks < whole && cost < least) {
            least = cost;
            best = batch_blocks;
        }
    }
    return (int)best;
}

/* Lays a matrix out, and shares the batch among its blocks. False if it does not fit. */
static bool complete_matrix(Matrix *matrix, const Request *request) {
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    ResultTile results;
    const int64_t places = lay_out_matrix(matrix, &results, geometry, facts);
    if (places == 0)
        return false;
    const int resident =
        resident_blocks(facts, matrix_threads(matrix), MATRIX_THREADS, matrix->at.end);
    matrix->batch_blocks = choose_batch_blocks(
        &results, places, (int64_t)facts->processors * resident, setup_share(request, matrix));
    matrix->tiles[ITEM] = matrix->batch_blocks + (results.length[ITEM] % results.extent[ITEM] != 0);
    matrix->blocks = places * matrix->tiles[ITEM];
    return matrix->blocks < INT32_MAX;
}

/* A sum is cut into parts only while one item's blocks would leave the card idle. */
static bool parts_could_pay(const Request *request, const Geometry *planes, const Matrix *matrix) {
    const int fewer = matrix->parts / 4;
    const int64_t rows = matrix->has_signals ? 1
                                             : divide_up(planes->axis[Y].output,
                                                         (int64_t)matrix->bands * matrix->rows);
    const double blocks = (double)planes->groups * (double)planes->axis[Z].output * (double)rows *
                          (double)divide_up(planes->axis[X].output,
                                            (int64_t)matrix->columns * matrix->toeplitz.positions) *
                          (double)divide_up(matrix->toeplitz.sets, matrix->sets);
    return fewer < matrix->toeplitz.k_blocks * planes->axis[Z].taps &&
           blocks * fewer <= 2 * request->facts->processors;
}

/* Takes as much of the batch as there is and as fits. */
static double offer_for_batch(const GridSearch *search, const void *chosen) {
    const Request *request = search->request;
    const Families *families = search->context;
    const Variant *variant = chosen;
    const Family *family = &families->family[variant->family];
    Matrix named = family->matrix;
    named.sets = variant->sets;
    named.columns = variant->columns;
    named.bands = variant->bands;
    named.items = variant->items;
    named.parts = variant->parts;
    named.holds_taps = variant->holds_taps;
    if (named.parts > 1 && !parts_could_pay(request, &families->planes, &named))
        return INFINITY;

    const int64_t batch = divide_up(request->geometry->batch, named.has_signals ? named.rows : 1);
    for (int most = named.has_signals ? named.bands : named.items; most > 0; most /= 2) {
        Matrix matrix = named;
        *(named.has_signals ? &matrix.bands : &matrix.items) = (int)even_part(batch, most);
        if (!complete_matrix(&matrix, request))
            continue;
        const bool can_pool = matrix.parts > 1 || matrix.rows % 2 == 0;
        return !families->planes.epilogue.pooling || can_pool
                   ? offer_matrix(request, &matrix, &named, family->rounds)
                   : INFINITY;
    }
    return INFINITY;
}

/* Whole rows if they fit in `room` columns, or a tile that is narrower by so many halvings. 0 if
 * there is no such tile. */
static int64_t tile_columns(const Geometry *planes, int positions, int64_t room, int halvings) {
    const int64_t unit = larger(LOAD_TILE_SIDE / positions, 1), pair = positions == 1 ? 2 : 1;
    const int64_t all_columns = round_up(divide_up(planes->axis[X].output, positions), pair);
    int64_t previous = 0;
    for (int64_t width = room; width >= unit; width /= 2) {
        const int64_t columns = all_columns <= width
                                    ? all_columns
                                    : even_part(divide_up(all_columns, unit), width / unit) * unit;
        if (columns == previous)
            continue;
        if (previous && columns * positions < 16)
            break;
        if (halvings-- == 0)
            return columns;
        previous = columns;
    }
    return 0;
}

/* Returns as many bands as fit in `room`; batch items fill the rest. With `wants_one`, returns 1
 * instead if that leaves fewer columns idle. */
static int64_t tile_bands(const Geometry *planes, const Matrix *matrix, int64_t room,
                          bool wants_one) {
    if (matrix->has_signals)
        return room;
    const int64_t all_bands = divide_up(planes->axis[Y].output, matrix->rows),
                  bands = even_part(all_bands, room);
    const double used =
        (double)(room - room % bands) * (double)all_bands / (double)round_up(all_bands, bands);
    return wants_one && (double)room > 1.05 * used ? 1 : bands;
}

enum { FAMILY, WARPS, SETS, WIDTH, HEIGHT, PARTS };

/* Along PARTS: the whole sum with its taps held, then without, then in 4, 16 and 64 parts. */
static double price_variant(GridSearch *search, const GridPoint *point) {
    const Families *families = search->context;
    const int *index = point->index;
    const Matrix *matrix = &families->family[index[FAMILY]].matrix;
    const int sets = (int)even_part(matrix->toeplitz.sets,
                                    larger(1 << index[SETS], 1 + (matrix->toeplitz.sets > 2)));
    int warps = 1;
    while (warps * sets < 2 || 2 * warps * sets <= 2 << index[WARPS])
        warps *= 2;
    const int64_t room = (int64_t)warps * warp_columns(matrix->format);
    const int64_t columns =
        tile_columns(&families->planes, matrix->toeplitz.positions, room, index[WIDTH]);
    if (columns == 0)
        return INFINITY;
    const int64_t bands = tile_bands(&families->planes, matrix, room / columns, index[HEIGHT]);
    const Variant variant = {.family = index[FAMILY],
                             .sets = sets,
                             .columns = (int)columns,
                             .bands = (int)bands,
                             .items = (int)(room / columns / bands),
                             .parts = index[PARTS] > 1 ? 1 << 2 * (index[PARTS] - 1) : 1,
                             .holds_taps = index[PARTS] == 0};
    return offer_once(search, &variant, sizeof variant, offer_for_batch);
}

/* Matrix products for each row of outputs; none if a column would not start on a cell. */
static double products_of(const Geometry *planes, Format format, const Toeplitz *toeplitz) {
    const Axis *x = &planes->axis[X];
    const int cell_pixels = cell_samples(format) / toeplitz->pixel_channels;
    return toeplitz->positions * x->step % cell_pixels != 0
               ? INFINITY
               : (double)toeplitz->sets * toeplitz->k_blocks * toeplitz->steps *
                     (double)divide_up(x->output, toeplitz->positions);
}

/* Adds the forms that need the fewest products: up to MOST_FORMS, within 20% of the best. */
static void add_toeplitz_forms(Families *families, Family family) {
    enum { K_BLOCKS = 3, POSITIONS = 5 };
    const Geometry *planes = &families->planes;
    Matrix *matrix = &family.matrix;
    Toeplitz forms[K_BLOCKS * POSITIONS];
    double products[K_BLOCKS * POSITIONS], least = INFINITY;
    for (int i = 0; i < LENGTH_OF(forms); i++) {
        forms[i] = toeplitz_form(planes, matrix->format, 1 << i / K_BLOCKS,
                                 1 << (K_BLOCKS - 1 - i % K_BLOCKS) * 2);
        products[i] = products_of(planes, matrix->format, &forms[i]);
        least = fmin(least, products[i]);
    }
    for (int added = 0; added < MOST_FORMS; added++) {
        int best = 0;
        for (int i = 1; i < LENGTH_OF(forms); i++)
            best = products[i] < products[best] ? i : best;
        if (products[best] > 1.2 * least)
            return;
        products[best] = INFINITY;
        matrix->toeplitz = forms[best];
        if (!has_floats(matrix->format) && planes->weight_dtype == OLACONV_F32)
            matrix->toeplitz.tap_parts = family.rounds ? 1 : 2;
        families->family[families->count++] = family;
    }
}

static bool format_suits(Format format, olaconv_dtype dtype) {
    return dtype == OLACONV_F16    ? format == HALVES
           : dtype == OLACONV_BF16 ? format == BFLOATS
           : dtype == OLACONV_I8   ? format == BYTES
                                   : dtype == OLACONV_F32 && has_floats(format);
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
    const olaconv_dtype dtype = request->geometry->input_dtype;
    Geometry any_batch = *request->geometry;
    any_batch.input_batch_stride = 0;
    Families families = {.planes = as_planes(&any_batch)};
    if (is_complex(dtype) || is_double(dtype))
        return "it takes only f32, f16, bf16 and int8";
    if (request->facts->compute_capability < (dtype == OLACONV_BF16 ? 80 : 75))
        return "the GPU has no tensor cores for this type";
    if (!is_within_reach(&families.planes))
        return "an axis, the filter or the step is too long";
    const bool may_round = request->is_thorough || request->precision == OLACONV_PRECISION_FAST;
    for (int index = 0; index < LENGTH_OF(kernels); index++) {
        const Format format = kernels[index].format;
        const Matrix matrix = {.kernel = index,
                               .rows = kernels[index].rows,
                               .format = format,
                               .has_signals = has_signals(&any_batch)};
        if (!format_suits(format, dtype))
            continue;
        if (format != ROUNDED_FLOATS)
            add_toeplitz_forms(&families, (Family){matrix, false});
        if (may_round && (format == ROUNDED_FLOATS ||
                          (is_half(dtype) && request->geometry->weight_dtype == OLACONV_F32)))
            add_toeplitz_forms(&families, (Family){matrix, true});
    }
    _Static_assert(MATRIX_THREADS / WARP == 2 << 3, "the warps along WARPS are 2, 4, 8 and 16");
    GridSearch search = {.request = request,
                         .size = {{families.count, 4, 4, 3, 2, 5}},
                         .start = {{[WARPS] = 1, [SETS] = 1, [PARTS] = 1}},
                         .price = price_variant,
                         .context = &families};
    search_grid(&search);
    return NULL;
}
