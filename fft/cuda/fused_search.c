/* Finds the fused kernels that take a problem, and cuts it into their tiles. */
#include "fft/cuda/fused.h"

#include <stdio.h>
#include <string.h>

enum {
    LINE_BYTES = 128,    /* of the cache */
    MAX_COUNT = 1 << 30, /* of tiles and of filters, which are counted in ints */
    MAX_BANK = 32,
};

#define AS_LINE(first, points, type, is_bank, ...)                                                 \
    {(first) * (points), points, OLACONV_##type, is_bank, false, __VA_ARGS__, 0},
#define AS_PLANE(side, type, is_bank, ...)                                                         \
    {side, (side) / 2, OLACONV_##type, is_bank, true, __VA_ARGS__, 0},
#define AS_NARROW(side, taps, type, is_bank, ...)                                                  \
    {side, (side) / 2, OLACONV_##type, is_bank, true, __VA_ARGS__, taps},
static const FusedKernel line_kernels[] = {LINE_KERNELS(AS_LINE)};
static const FusedKernel plane_kernels[] = {PLANE_KERNELS(AS_PLANE) NARROW_KERNELS(AS_NARROW)};

/* With zeros outside, those after the input can wrap round onto those before it. */
static bool fits_whole(const Geometry *geometry, const Axis *axis, int size, int lead) {
    const int64_t reach = lead + read_extent(axis), zeros = lead + axis->pad;
    return reach <= size || (has_zeros_outside(geometry) && zeros + axis->input <= size &&
                             reach - size <= zeros && (axis->output - 1) * axis->step < size);
}

/* No outputs if the filter is too long. Loads and stores start at multiples of `alignment`. */
static Cut cut_axis(const Geometry *geometry, const Axis *axis, int size, int alignment) {
    Cut cut = {.size = size, .lead = shortfall(axis->pad, alignment)};
    const int64_t spare = size - cut.lead - filter_extent(axis);
    if (spare < 0)
        return cut;
    cut.outputs = (int)(fits_whole(geometry, axis, size, cut.lead)
                            ? axis->output
                            : (spare / axis->step + 1) / alignment * alignment);
    if (cut.outputs > 0)
        cut.tiles = (int)smaller(divide_up(axis->output, cut.outputs), MAX_COUNT);
    return cut;
}

/* Aligns a row's tiles if that costs few more of them. */
static Cut cut_row(const Geometry *geometry, int size) {
    const Axis *x = &geometry->axis[X];
    const Cut plain = cut_axis(geometry, x, size, 1);
    const Cut aligned =
        cut_axis(geometry, x, size, (int)(LINE_BYTES / element_bytes(geometry->dtype)));
    return aligned.outputs > 0 && aligned.tiles - plain.tiles <= plain.tiles / 16 ? aligned : plain;
}

static Cut cut_narrow_row(const Axis *x, const FusedKernel *kernel) {
    Cut cut = {.size = kernel->threads};
    if (filter_extent(x) <= kernel->row_taps) {
        cut.outputs = (int)divide_up(narrow_outputs(cut.size, kernel->row_taps), x->step);
        cut.tiles = (int)smaller(divide_up(x->output, cut.outputs), MAX_COUNT);
    }
    return cut;
}

static Fusion fuse(const Geometry *geometry, const FusedKernel *kernel, int filters) {
    const int strip = is_complex(geometry->dtype) ? kernel->points : 2 * kernel->points;
    const int points = kernel->threads * kernel->points;
    Fusion fusion = {
        .kernel = *kernel,
        .axis[Z] = cut_axis(geometry, &geometry->axis[Z], 1, 1),
        .filters = filters,
        .sets = (int)divide_up(geometry->output_channels, filters),
    };
    if (kernel->is_plane) { /* its two tables of rows take as much as a point for each thread */
        fusion.axis[Y] = cut_axis(geometry, &geometry->axis[Y], strip, 1);
        fusion.axis[X] = kernel->row_taps
                             ? cut_narrow_row(&geometry->axis[X], kernel)
                             : cut_axis(geometry, &geometry->axis[X], kernel->threads, 1);
        fusion.team_bytes =
            POINT_BYTES * (points + kernel->points * PLANE_ROW_GAP + kernel->threads);
    } else {
        fusion.axis[Y] = cut_axis(geometry, &geometry->axis[Y], 1, 1);
        fusion.axis[X] = cut_row(geometry, kernel->threads * strip);
        fusion.team_bytes = POINT_BYTES * (points + points / 8);
        fusion.table_points = LINE_TABLE_ROWS * kernel->threads;
    }
    int64_t tiles = geometry->batch * geometry->groups * fusion.sets;
    for (int axis = 0; axis < AXES; axis++)
        tiles = saturating_product(tiles, fusion.axis[axis].tiles);
    fusion.tiles = tiles < MAX_COUNT ? (int)tiles : 0;
    return fusion;
}

static void name_variant(char *name, size_t capacity, const Fusion *fusion) {
    char rows[16] = "", kind[16] = "";
    if (fusion->kernel.is_plane)
        snprintf(rows, sizeof rows, "%dx", fusion->axis[Y].size);
    if (fusion->kernel.is_bank)
        snprintf(kind, sizeof kind, "bank%d-", fusion->filters);
    if (fusion->kernel.row_taps)
        snprintf(kind, sizeof kind, "narrow%d-", fusion->kernel.row_taps);
    snprintf(name, capacity, "%s%s%d", kind, rows, fusion->axis[X].size);
}

static void offer_kernel(const Request *request, const FusedKernel *kernels, int index,
                         int filters) {
    const Geometry *geometry = request->geometry;
    const FusedKernel *kernel = &kernels[index];
    Fusion fusion = fuse(geometry, kernel, filters);
    fusion.index = index;
    if (fusion.tiles == 0 ||
        fusion.team_bytes * kernel->teams > request->facts->shared_bytes_per_block)
        return;

    Candidate candidate = {
        .seconds = fusion_seconds(request, &fusion),
        .filter_bytes = POINT_BYTES * (fusion.table_points + channel_pair_count(geometry) *
                                                                 kernel->threads * kernel->points),
        .filter_layout = {kernel->threads, kernel->points, fusion.axis[X].lead, kernel->row_taps},
    };
    for (int axis = 0; axis < AXES; axis++)
        if (fusion.axis[axis].size > 1)
            candidate.seams[axis].period = fusion.axis[axis].outputs * geometry->axis[axis].step;
    name_variant(candidate.variant, sizeof candidate.variant, &fusion);
    memcpy(candidate.parameters, &fusion, sizeof fusion);
    request->offer(request, &candidate);
}

static const char *search_kernels(const Request *request, const FusedKernel *kernels, int count) {
    const Geometry *geometry = request->geometry;
    if (is_double(geometry->dtype))
        return "it takes only f32 and c64";
    if (geometry->input_channels > 1)
        return "it does not sum input channels";
    if (channel_pair_count(geometry) > MAX_COUNT)
        return "there are over 2^30 filters";
    for (int index = 0; index < count; index++) {
        if (kernels[index].dtype != geometry->dtype)
            continue;
        /* Large banks repeat the fewest transforms, and small ones spread the work. */
        int tried = kernels[index].is_bank;
        for (int limit = 1; limit <= (kernels[index].is_bank ? MAX_BANK : 1); limit *= 2) {
            const int filters = (int)even_part(geometry->output_channels, limit);
            if (filters > tried)
                offer_kernel(request, kernels, index, tried = filters);
        }
    }
    return NULL;
}

/* Rows are found by offsets of 32 bits from the tile's first, or from the input's nearest. */
static bool rows_are_within_reach(const Geometry *geometry) {
    const Axis *y = &geometry->axis[Y];
    const int64_t overhang = larger(0, larger(y->pad, read_extent(y) - y->pad - y->input));
    const int64_t rows = geometry->boundary == OLACONV_BOUNDARY_WRAP
                             ? y->input
                             : smaller(y->input, overhang + INT64_C(2) * MAX_SIDE);
    return saturating_product(rows, magnitude(y->input_stride)) < INT32_MAX &&
           saturating_product(smaller(y->output, MAX_SIDE), magnitude(y->output_stride)) <
               INT32_MAX;
}

const char *propose_line_fusions(const Request *request) {
    const Axis *axes = request->geometry->axis;
    if (axes[Z].taps > 1 || axes[Y].taps > 1)
        return "the filter does not lie along the input's rows";
    return search_kernels(request, line_kernels, LENGTH_OF(line_kernels));
}

const char *propose_plane_fusions(const Request *request) {
    const Axis *axes = request->geometry->axis;
    if (axes[Z].taps > 1)
        return "the filter does not lie in the input's planes";
    if (axes[Y].taps == 1 && axes[Y].output == 1)
        return "it needs several rows";
    if (!rows_are_within_reach(request->geometry))
        return "a tile's rows lie 2^31 elements apart or more";
    return search_kernels(request, plane_kernels, LENGTH_OF(plane_kernels));
}
