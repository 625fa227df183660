/* Finds the fused kernels that take a problem, and cuts it into their tiles. */
#include "fft/cuda/fused.h"

#include <stdio.h>
#include <string.h>

enum {
    POINT_BYTES = 8,
    LINE_BYTES = 128,    /* of the cache */
    MAX_COUNT = 1 << 30, /* of tiles and of filters, which are counted in ints */

    MAX_BANK = 32,

};

#define AS_LINE(first, points, type, ...)                                                          \
    {false, (first) * (points), points, OLACONV_##type, __VA_ARGS__},
#define AS_PLANE(side, type, ...) {true, side, (side) / 2, OLACONV_##type, __VA_ARGS__},
static const FusedKernel line_kernels[] = {LINE_KERNELS(AS_LINE)};
static const FusedKernel plane_kernels[] = {PLANE_KERNELS(AS_PLANE)};

/* With zeros outside, those after the input can wrap round onto those before it. */
static bool fits_whole(const Geometry *geometry, const Axis *axis, int size, int lead) {
    const int64_t reach = lead + read_extent(axis), zeros = lead + axis->pad;
    return reach <= size || (has_zeros_outside(geometry) && zeros + axis->input <= size &&
                             reach - size <= zeros && (axis->output - 1) * axis->step < size);
}

/* No outputs if the filter is too long. Loads and stores start at multiples of `alignment`. */
static Cut cut_axis(const Geometry *geometry, const Axis *axis, int size, int alignment) {
    Cut cut = {.size = size, .lead = (int)((alignment - axis->pad % alignment) % alignment)};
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

static void offer_kernel(const Request *request, const FusedKernel *kernel, int index, int filters,
                         int align) {
    const Geometry *geometry = request->geometry;
    const int strip = is_complex(geometry->dtype) ? kernel->points : 2 * kernel->points;
    const int points = kernel->threads * kernel->points;
    Fusion fusion = {
        .index = index,
        .kernel = *kernel,
        .axis = {cut_axis(geometry, &geometry->axis[Z], 1, 1),
                 cut_axis(geometry, &geometry->axis[Y], kernel->is_plane ? strip : 1, 1),
                 kernel->is_plane ? cut_axis(geometry, &geometry->axis[X], kernel->threads, align)
                 : align > 1 ? cut_axis(geometry, &geometry->axis[X], kernel->threads * strip, 1)
                             : cut_row(geometry, kernel->threads * strip)},
        .filters = filters,
        .sets = (int)divide_up(geometry->output_channels, filters),
        .team_bytes = POINT_BYTES *
                      (points + (kernel->is_plane ? kernel->points * PLANE_ROW_GAP + kernel->threads
                                                  : points / 8)),
        .table_points = kernel->is_plane ? 0 : LINE_TABLE_ROWS * kernel->threads,
    };
    int64_t tiles = geometry->batch * geometry->groups * fusion.sets;
    for (int axis = 0; axis < AXES; axis++)
        tiles = saturating_product(tiles, fusion.axis[axis].tiles);
    if (tiles == 0 || tiles >= MAX_COUNT ||
        fusion.team_bytes * kernel->teams > request->facts->shared_bytes_per_block)
        return;
    fusion.tiles = (int)tiles;

    Candidate candidate = {
        .seconds = fusion_seconds(request, &fusion),
        .filter_bytes = POINT_BYTES * (fusion.table_points + channel_pair_count(geometry) * points),
        .filter_layout = {kernel->threads, kernel->points, fusion.axis[X].lead},
    };
    for (int axis = 0; axis < AXES; axis++)
        if (fusion.axis[axis].size > 1)
            candidate.seams[axis].period = fusion.axis[axis].outputs * geometry->axis[axis].step;
    int length = kernel->is_plane ? snprintf(candidate.variant, sizeof candidate.variant, "%dx%d",
                                             fusion.axis[Y].size, fusion.axis[X].size)
                                  : snprintf(candidate.variant, sizeof candidate.variant, "%d",
                                             fusion.axis[X].size);
    if (kernel->is_bank)
        length += snprintf(candidate.variant + length, sizeof candidate.variant - (size_t)length,
                           "-bank%d", filters);
    snprintf(candidate.variant + length, sizeof candidate.variant - (size_t)length,
             "-k%dp%dt%dr%da%d", index, kernel->points, kernel->teams, kernel->resident_blocks,
             align);
    memcpy(candidate.parameters, &fusion, sizeof fusion);
    request->offer(request, &candidate);
}

static const char *search_kernels(const Request *request, const FusedKernel *kernels, int count) {
    const Geometry *geometry = request->geometry;
    const Axis *strips = &geometry->axis[kernels[0].is_plane ? Y : X];
    if (is_double(geometry->dtype))
        return "it takes only f32 and c64";
    if (geometry->input_channels > 1)
        return "it does not sum input channels";
    if (larger(magnitude(strips->input_stride), magnitude(strips->output_stride)) > INT32_MAX ||
        channel_pair_count(geometry) > MAX_COUNT)
        return "a stride is 2^31 or more, or there are over 2^30 filters";
    for (int index = 0; index < count; index++) {
        if (kernels[index].dtype != geometry->dtype)
            continue;
        if (!kernels[index].is_bank) {
            offer_kernel(request, &kernels[index], index, 1, 1);

        } else
            for (int limit = 4; limit <= MAX_BANK && limit / 2 < 2 * geometry->output_channels - 2;
                 limit *= 2)
                if (limit == 4 || limit / 2 < geometry->output_channels)
                    offer_kernel(request, &kernels[index], index,
                                 (int)even_part(geometry->output_channels, limit), 1);
    }
    return NULL;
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
    return search_kernels(request, plane_kernels, LENGTH_OF(plane_kernels));
}
