/* Finds the ways to run a layer on the warpgroup kernel. */
#include "direct/cuda/warpgroup/warpgroup.h"

#include "internal/variant_name.h"

/* Tensor cores truncate, and a longer sum of halves could drift beyond the promise. */
enum { MAX_PART_TERMS = 1 << 15 };
enum { MAX_TERMS = 1 << 20, MAX_COUNT = 1 << 30 };

/* A shorter part would spend most of its time on starting and on its sums. */
enum { LEAST_PART_STAGES = 3 };

/* Shared memory comes out of the first cache, which serves the samples. */
enum { RESIDENT_TAP_BYTES = 128 * 1024, RING_BYTES = 96 * 1024, LEAST_SLOTS = 4 };

bool warpgroup_takes(const Geometry *geometry) {
    const olaconv_dtype dtype = geometry->input_dtype;
    return !geometry->quantisation.is_present && !geometry->epilogue.pooling &&
           geometry->output_dtype == dtype && (!is_half(dtype) || geometry->weight_dtype == dtype);
}

/* Enough for a sign and either distance of every coordinate that is read. */
static int field_bits(const Axis *axis) {
    const int64_t first = -axis->pad, last = read_extent(axis) - 1 - axis->pad;
    if (first >= 0 && last < axis->input)
        return 0;
    int bits = 1;
    while (INT64_C(1) << (bits - 1) <=
           larger(larger(-first, last), larger(axis->input - first, last)))
        bits++;
    return bits;
}

static Fetching best_fetching(const Geometry *geometry, Product *product) {
    const int64_t length = VECTOR_BYTES / element_bytes(geometry->input_dtype);
    int64_t reach =
        saturating_product(geometry->input_channels, magnitude(geometry->input_channel_stride));
    int64_t strides = geometry->input_batch_stride | geometry->input_channels;
    int bits[AXES], all_bits = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const Axis *along = &geometry->axis[axis];
        reach += saturating_product(filter_extent(along), magnitude(along->input_stride));
        if (saturating_product(magnitude(along->pad) + read_extent(along),
                               magnitude(along->input_stride)) >= SATURATED / 16)
            return FETCH_SLOWLY;
        strides |= along->input_stride;
        all_bits += bits[axis] = field_bits(along);
    }
    if (reach > MAX_COUNT || all_bits > 31 || (all_bits > 0 && !has_zeros_outside(geometry)))
        return FETCH_SLOWLY;
    memcpy(product->field_bits, bits, sizeof bits);
    return geometry->input_channel_stride == 1 && strides % length == 0 ? FETCH_VECTORS
                                                                        : FETCH_ELEMENTS;
}

/* Of all parts together. */
static int64_t all_stages(const Geometry *geometry, const Product *product) {
    return divide_up(product->terms * element_bytes(geometry->input_dtype), STAGE_BYTES);
}

/* Shares out the terms and lays out the taps' slots. False if a block cannot hold its table. */
static bool cut_into_parts(const Request *request, Product *product, int64_t parts) {
    const int64_t bytes = element_bytes(request->geometry->input_dtype);
    const int64_t stages = all_stages(request->geometry, product);
    product->stages = (int)divide_up(stages, parts);
    product->parts = (int)divide_up(stages, product->stages);
    product->slots =
        product->stages <= smaller(MAX_SLOTS, RESIDENT_TAP_BYTES / product->slot_bytes)
            ? product->stages
            : (int)larger(smaller(RING_BYTES / product->slot_bytes, MAX_SLOTS / 2), LEAST_SLOTS);
    /* A pointer of the caller's that is not aligned takes the larger table. */
    return product->stages * (STAGE_BYTES / bytes) <= MAX_PART_TERMS &&
           product_shared_bytes(product, product->is_repacked ? VECTOR_BYTES : bytes) <=
               request->facts->shared_bytes_per_block;
}

static int64_t row_tiles_of(const Product *product) {
    return divide_up(product->rows, (int64_t)product->warpgroups * WARPGROUP_ROWS);
}

static void offer(const Request *request, const Geometry *problem, Product product) {
    const int64_t slices = problem->groups * product.column_tiles * product.parts;
    const int64_t row_tiles = row_tiles_of(&product);
    product.walkers = (int)divide_up(
        row_tiles, divide_up(row_tiles, larger(request->facts->processors / slices, 1)));
    /* Blocks that start early go wherever there is room, so small ones would pile up on some
     * multiprocessors and leave others idle. */
    if (product.warpgroups <= 2)
        product.least_shared_bytes = request->facts->shared_bytes_per_processor / 2;
    Candidate candidate = {
        .workspace_bytes = repacked_bytes(problem, &product) + part_bytes(problem, &product),
        .filter_bytes =
            saturating_product(saturating_product(slices, product.stages), product.slot_bytes),
        .filter_layout = {product.columns, product.fetching == FETCH_VECTORS,
                          product.has_channels_last, problem->input_channels,
                          (int64_t)product.parts * product.stages},
        .arithmetic = ARITHMETIC_TENSOR,
    };
    if (candidate.filter_bytes / 4 > MAX_COUNT || part_bytes(problem, &product) / 4 > MAX_COUNT)
        return;
    VariantName name = name_of(&candidate);
    add_count(&name, "", (int64_t)product.warpgroups * WARPGROUP_ROWS);
    add_count(&name, "x", product.columns);
    if (product.parts > 1)
        add_count(&name, "k", product.parts);
    if (product.is_repacked)
        add_word(&name, "r");
    memcpy(candidate.parameters, &product, sizeof product);
    price_product(request, &candidate);
    request->offer(request, &candidate);
}

/* Offers the fewest parts that fit. If those leave multiprocessors idle, it also offers as many as
 * fill them, and half of that. */
static void offer_parts(const Request *request, const Geometry *problem, Product product) {
    const int64_t stages = all_stages(problem, &product);
    int64_t fewest = 1;
    while (!cut_into_parts(request, &product, fewest))
        if ((fewest *= 2) > stages)
            return;
    offer(request, problem, product);
    const int64_t blocks = problem->groups * product.column_tiles * row_tiles_of(&product);
    const int64_t most = smaller(request->facts->processors / blocks, stages / LEAST_PART_STAGES);
    for (int64_t divisor = 2; divisor >= 1; divisor--) {
        const int offered = product.parts;
        if (most / divisor > offered && cut_into_parts(request, &product, most / divisor) &&
            product.parts > offered)
            offer(request, problem, product);
    }
}

/* Returns how the input is fetched. */
static Fetching offer_tiles(const Request *request, bool is_repacked) {
    Product product = {.is_repacked = is_repacked};
    const Geometry problem = kernels_problem(request->geometry, &product);
    product.rows = (int)(output_count(&problem) / (problem.groups * problem.output_channels));
    product.terms = (int)(problem.input_channels * tap_count(&problem));
    product.fetching = best_fetching(&problem, &product);
    product.has_channels_last =
        product.fetching == FETCH_VECTORS ||
        channels_interleave(problem.input_channel_stride, problem.axis[X].input_stride);
    if (is_repacked && (product.fetching != FETCH_VECTORS ||
                        repacked_bytes(&problem, &product) / VECTOR_BYTES > MAX_COUNT))
        return product.fetching;
    const bool is_split = problem.input_dtype == OLACONV_F32;
    const bool may_be_wide =
        problem.output_channels > NARROW_TILE && product.fetching != FETCH_SLOWLY;
    for (product.columns = NARROW_TILE; product.columns <= (may_be_wide ? WIDE_TILE : NARROW_TILE);
         product.columns *= 2) {
        product.slot_bytes = product.columns * STAGE_BYTES * (is_split ? 2 : 1);
        product.column_tiles = (int)divide_up(problem.output_channels, product.columns);
        for (product.warpgroups = most_warpgroups(is_split, product.columns, product.fetching);
             product.warpgroups > 0; product.warpgroups--)
            offer_parts(request, &problem, product);
    }
    return product.fetching;
}

const char *propose_products(const Request *request) {
    const Geometry *geometry = request->geometry;
    const int64_t channels = geometry->groups * geometry->output_channels;
    if (request->facts->compute_capability != 90)
        return "it needs a Hopper GPU";
    if (geometry->sum_dtype != OLACONV_F32)
        return "it takes only f32 and halves";
    if (saturating_product(geometry->input_channels, tap_count(geometry)) > MAX_TERMS)
        return "an output has over 2^20 terms";
    if (channels > MAX_COUNT || output_count(geometry) / channels > MAX_COUNT)
        return "there are over 2^30 channels, or outputs in a channel";
    /* With one channel, a repacked vector would be nearly all zeros. */
    if (offer_tiles(request, false) != FETCH_VECTORS && geometry->input_channels > 1)
        offer_tiles(request, true);
    return NULL;
}
