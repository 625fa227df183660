/* Cuts a problem into the tiles of a fused kernel. */
#include "fft/cuda/fused/fused.h"

#include <stdio.h>

static const FusedKernel line_kernels[] = {LINE_KERNELS(AS_LINE)};
static const FusedKernel plane_kernels[] = {PLANE_KERNELS(AS_PLANE) NARROW_KERNELS(AS_NARROW)};
const FusedKernels fused_lines = {line_kernels, LENGTH_OF(line_kernels)};
const FusedKernels fused_planes = {plane_kernels, LENGTH_OF(plane_kernels)};

/* With zeros outside, those after the input can wrap round onto those before it. */
static bool fits_whole(const Geometry *geometry, const Axis *axis, int size, int lead) {
    const int64_t reach = lead + read_extent(axis), zeros = lead + axis->pad;
    return reach <= size || (has_zeros_outside(geometry) && zeros + axis->input <= size &&
                             reach - size <= zeros && (axis->output - 1) * axis->step < size);
}

Cut cut_axis(const Geometry *geometry, const Axis *axis, int size, int alignment) {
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

Cut cut_row(const Geometry *geometry, int size) {
    const Axis *x = &geometry->axis[X];
    const Cut plain = cut_axis(geometry, x, size, 1);
    const Cut aligned =
        cut_axis(geometry, x, size, (int)(LINE_BYTES / element_bytes(geometry->input_dtype)));
    return aligned.outputs > 0 && aligned.tiles - plain.tiles <= plain.tiles / 16 ? aligned : plain;
}

/* A complex line's transform is cyclic, so it takes a row of its own length that wraps. */
static Cut cut_line(const Geometry *geometry, int size) {
    const Axis *x = &geometry->axis[X];
    if (is_complex(geometry->sum_dtype) && geometry->boundary == OLACONV_BOUNDARY_WRAP &&
        x->input == size && filter_extent(x) <= size && (x->output - 1) * x->step < size)
        return (Cut){.size = size, .outputs = (int)x->output, .tiles = 1};
    return cut_row(geometry, size);
}

static Cut cut_narrow_row(const Axis *x, const FusedKernel *kernel) {
    Cut cut = {.size = kernel->threads};
    if (filter_extent(x) <= kernel->row_taps) {
        cut.outputs = (int)divide_up(narrow_outputs(cut.size, kernel->row_taps), x->step);
        cut.tiles = (int)smaller(divide_up(x->output, cut.outputs), MAX_COUNT);
    }
    return cut;
}

Fusion fuse(const Geometry *geometry, const FusedKernels *kernels, int index, int filters) {
    const FusedKernel *kernel = &kernels->entry[index];
    const int strip = is_complex(geometry->sum_dtype) ? kernel->points : 2 * kernel->points;
    const int points = kernel->threads * kernel->points;
    Fusion fusion = {
        .index = index,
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
        fusion.axis[X] = cut_line(geometry, kernel->threads * strip);
        fusion.team_bytes = POINT_BYTES * (points + points / 8);
        fusion.spectra_start = (int64_t)LINE_TABLE_ROWS * kernel->threads;
    }
    int64_t tiles = geometry->batch * geometry->groups * fusion.sets;
    for (int axis = 0; axis < AXES; axis++)
        tiles = saturating_product(tiles, fusion.axis[axis].tiles);
    fusion.tiles = tiles < MAX_COUNT ? (int)tiles : 0;
    return fusion;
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

const char *why_not_lines(const Geometry *geometry) {
    return geometry->axis[Z].taps > 1 || geometry->axis[Y].taps > 1
               ? "the filter does not lie along the input's rows"
               : NULL;
}

const char *why_not_planes(const Geometry *geometry) {
    const Axis *axes = geometry->axis;
    if (axes[Z].taps > 1)
        return "the filter does not lie in the input's planes";
    if (axes[Y].taps == 1 && axes[Y].output == 1)
        return "it needs several rows";
    return rows_are_within_reach(geometry) ? NULL : "a tile's rows lie 2^31 elements apart or more";
}

const char *why_not_register_ffts(const Geometry *geometry) {
    if (is_double(geometry->sum_dtype))
        return "it does not take double precision";
    return channel_pair_count(geometry) > MAX_COUNT ? "there are over 2^30 filters" : NULL;
}

bool fused_takes(const Geometry *geometry) {
    return is_half(geometry->input_dtype) && is_half(geometry->output_dtype) &&
           !geometry->epilogue.pooling;
}

bool fusion_fits(const Fusion *fusion, const DeviceFacts *facts) {
    return fusion->tiles > 0 &&
           fusion->team_bytes * fusion->kernel.teams <= facts->shared_bytes_per_block;
}

int64_t spectra_bytes(const Geometry *geometry, const Fusion *fusion) {
    return POINT_BYTES * fusion->spectra_start +
           saturating_product(channel_pair_count(geometry), POINT_BYTES * tile_points(fusion));
}

Candidate fused_candidate(const Geometry *geometry, const Fusion *fusion) {
    const FusedKernel *kernel = &fusion->kernel;
    Candidate candidate = {
        .filter_bytes = spectra_bytes(geometry, fusion),
        .filter_layout = {kernel->threads, kernel->points, fusion->axis[X].lead, kernel->row_taps},
    };
    for (int axis = 0; axis < AXES; axis++)
        if (fusion->axis[axis].size > 1)
            candidate.seams[axis].period = fusion->axis[axis].outputs * geometry->axis[axis].step;

    char rows[16] = "", kind[24] = "";
    if (kernel->is_plane)
        snprintf(rows, sizeof rows, "%dx", fusion->axis[Y].size);
    if (kernel->is_bank)
        snprintf(kind, sizeof kind, "bank%d-", fusion->filters);
    if (kernel->row_taps)
        snprintf(kind, sizeof kind, "narrow%d-", kernel->row_taps);
    snprintf(candidate.variant, sizeof candidate.variant, "%.12s%.8s%d", kind, rows,
             fusion->axis[X].size);
    return candidate;
}
