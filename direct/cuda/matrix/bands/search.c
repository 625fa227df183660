/* Finds the ways to run a problem on the band kernels. */
#include "direct/cuda/matrix/bands/bands.h"

#include "internal/variant_name.h"

enum { MAX_EXTENT = 2048, MAX_PLACES = 1 << 29, MAX_MAP_PLACES = 512, MOST_CHANNELS = 16 };

static bool offer(const Request *request, const Bands *bands) {
    const Geometry *geometry = request->geometry;
    if (bands->shared_bytes > request->facts->shared_bytes_per_block ||
        saturating_product(bands->blocks, bands->warps) > INT32_MAX)
        return false;
    const int64_t words =
        plain_taps_at(geometry, bands) + channel_pair_count(geometry) * tap_count(geometry);
    Candidate candidate = {
        .filter_bytes = saturating_product(words, 4),
        .filter_layout = {BANDED, bands->origin, bands->table_words},
        .seams = {[Y] = {.period = bands->rows * geometry->axis[Y].step},
                  [X] = {.period =
                             bands->has_maps ? UNIT_COLUMNS * geometry->axis[X].step : SHEET}},
        .arithmetic = ARITHMETIC_TENSOR,
    };
    VariantName name = name_of(&candidate);
    if (bands->has_maps)
        add_count(&name, "maps", bands->channels);
    else
        add_word(&name, "lines");
    memcpy(candidate.parameters, bands, sizeof *bands);
    price_bands(request, &candidate);
    request->offer(request, &candidate);
    return true;
}

/* The coordinates that an axis has or reads lie within this of 0. */
static int64_t reach_of(const Axis *axis) {
    return larger(magnitude(axis->pad) + read_extent(axis), larger(axis->input, axis->step));
}

static bool offers_lines(const Request *request) {
    const Geometry *geometry = request->geometry;
    const Axis *x = &geometry->axis[X];
    if (tap_count(geometry) > x->taps || x->step > 1 || x->input_stride != 1 ||
        x->output_stride != 1 || filter_extent(x) > MAX_EXTENT || reach_of(x) > MAX_PLACES)
        return false;
    const int vector = VECTOR_BYTES / 2, read = segments_read((int)filter_extent(x), vector - 1);
    Bands bands = {
        .origin = LINE_ORIGIN,
        .table_words = LINE_ORIGIN + read * SEGMENT,
        .warps = LINE_WARPS,
        /* Tiles are aligned in memory, so the first may start before its row. */
        .tiles = (int)divide_up(x->output + vector - 1, LINE_TILE),
    };
    bands.warp_bytes = 4 * bands.table_words + 2 * (LINE_TILE + (read - 1) * SEGMENT);
    bands.shared_bytes = LINE_WARPS * bands.warp_bytes;
    bands.blocks =
        divide_up(saturating_product(output_count(geometry) / x->output, bands.tiles), LINE_WARPS);
    return offer(request, &bands);
}

/* The map kernel finds its elements with ints. */
static bool has_short_strides(const Geometry *geometry) {
    const Axis *y = &geometry->axis[Y], *x = &geometry->axis[X];
    const int64_t spans[][3] = {
        {UNIT_ITEMS, geometry->input_batch_stride, geometry->output_batch_stride},
        {channel_pair_count(geometry), geometry->input_channel_stride,
         geometry->output_channel_stride},
        {larger(y->input, y->output), y->input_stride, y->output_stride},
        {larger(x->input, x->output), x->input_stride, x->output_stride},
    };
    for (int i = 0; i < LENGTH_OF(spans); i++)
        if (saturating_product(spans[i][0],
                               larger(magnitude(spans[i][1]), magnitude(spans[i][2]))) > MAX_PLACES)
            return false;
    return true;
}

static bool offers_maps(const Request *request) {
    const Geometry *geometry = request->geometry;
    const Axis *z = &geometry->axis[Z], *y = &geometry->axis[Y], *x = &geometry->axis[X];
    if (!has_zeros_outside(geometry) || reach_of(z) > 1 || z->taps > 1 ||
        larger(reach_of(y), reach_of(x)) > MAX_MAP_PLACES || !has_short_strides(geometry))
        return false;
    Bands bands = {
        .has_maps = true,
        .row_groups = (int)divide_up(y->output, MAP_ROWS),
        .rows = (int)even_part(y->output, MAP_ROWS),
        .input_units = (int)divide_up(x->input, UNIT_COLUMNS),
        .output_units = (int)divide_up(x->output, UNIT_COLUMNS),
    };
    const int64_t last_start = (bands.output_units * UNIT_COLUMNS - 1) * x->step;
    bands.origin = (int)(last_start - x->pad);
    bands.table_words = (int)round_up(last_start + (int64_t)bands.input_units * UNIT_COLUMNS, 4);
    /* Results take the samples' place. Two more words put each channel in other banks. */
    const int64_t units = larger((y->input + 1) * bands.input_units,
                                 (int64_t)bands.row_groups * bands.rows * bands.output_units);
    bands.channel_bytes = (int)units * UNIT_BYTES + 8;

    const int64_t channels = channel_pair_count(geometry);
    bool has_offered = false;
    for (bands.channels = 1; bands.channels <= smaller(MOST_CHANNELS, 2 * channels - 1);
         bands.channels *= 2) {
        bands.warps = bands.channels * bands.row_groups * bands.output_units;
        bands.tables_at =
            (int)round_up((int64_t)bands.channels * bands.channel_bytes, VECTOR_BYTES);
        bands.shared_bytes = (int)smaller(
            bands.tables_at + bands.channels * y->taps * bands.table_words * 4, INT32_MAX);
        bands.blocks = divide_up(channels, bands.channels) * divide_up(geometry->batch, UNIT_ITEMS);
        has_offered |= bands.warps <= MAP_WARPS && offer(request, &bands);
    }
    return has_offered;
}

bool offer_bands(const Request *request) {
    const Geometry *geometry = request->geometry;
    const olaconv_dtype dtype = geometry->input_dtype;
    if (!is_half(dtype) || geometry->weight_dtype != dtype || geometry->output_dtype != dtype ||
        (dtype == OLACONV_BF16 && request->facts->compute_capability < 80) ||
        geometry->epilogue.pooling || geometry->input_channels > 1 ||
        channel_pair_count(geometry) > MAX_PLACES)
        return false;
    const bool has_lines = offers_lines(request), has_maps = offers_maps(request);
    return has_lines || has_maps;
}
