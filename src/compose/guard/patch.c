#include "src/compose/guard/patch.h"

static int64_t patch_outputs(const Geometry *geometry, int along, int reach) {
    const Axis *axis = &geometry->axis[along];
    int long_axes = 0;
    for (int other = 0; other < AXES; other++)
        long_axes += geometry->axis[other].output > 1;
    const int64_t least = long_axes < 2 ? 8192 : long_axes == 2 ? 128 : 24;
    const int64_t outputs =
        even_part(axis->output, larger(least, reach * (filter_extent(axis) / axis->step)));
    return along == X ? smaller(round_up(outputs, RUN_RESULTS), axis->output) : outputs;
}

Geometry patch_geometry(const Geometry *geometry, int reach) {
    const olaconv_dtype dtype = is_complex(geometry->sum_dtype) ? OLACONV_C128 : OLACONV_F64;
    const olaconv_dtype tap_dtype = is_complex(geometry->tap_dtype) ? OLACONV_C128 : OLACONV_F64;
    Geometry patch = {.input_dtype = dtype,
                      .sum_dtype = dtype,
                      .output_dtype = dtype,
                      .weight_dtype = tap_dtype,
                      .tap_dtype = tap_dtype,
                      .boundary = OLACONV_BOUNDARY_CONSTANT,
                      .batch = 1,
                      .groups = 1,
                      .input_channels = geometry->input_channels,
                      .output_channels = 1,
                      .input_channel_stride = 1,
                      .output_channel_stride = 1};
    for (int along = X; along >= Z; along--) {
        const Axis *whole = &geometry->axis[along];
        Axis *axis = &patch.axis[along];
        *axis = (Axis){.taps = whole->taps,
                       .output = patch_outputs(geometry, along, reach),
                       .step = whole->step,
                       .dilation = whole->dilation,
                       .input_stride = patch.input_channel_stride,
                       .output_stride = patch.output_channel_stride};
        axis->input = read_extent(axis);
        patch.input_channel_stride = saturating_product(axis->input_stride, axis->input);
        patch.output_channel_stride *= axis->output;
    }
    patch.input_batch_stride = saturating_product(patch.input_channel_stride, patch.input_channels);
    patch.output_batch_stride = patch.output_channel_stride;
    return patch;
}

static int64_t patches_along(const Geometry *geometry, const Geometry *shape, int axis) {
    return divide_up(geometry->axis[axis].output, shape->axis[axis].output);
}

int64_t patch_count(const Geometry *geometry, const Geometry *shape) {
    int64_t count = geometry->batch * geometry->groups * geometry->output_channels;
    for (int axis = 0; axis < AXES; axis++)
        count *= patches_along(geometry, shape, axis);
    return count;
}

Patch patch_at(const Marks *marks, const Geometry *shape, int64_t index) {
    const Geometry *geometry = marks->job->geometry;
    Patch patch = {.marks = marks, .shape = shape};
    for (int axis = X; axis >= Z; axis--) {
        const int64_t size = shape->axis[axis].output;
        patch.first[axis] = index % patches_along(geometry, shape, axis) * size;
        patch.count[axis] = smaller(size, geometry->axis[axis].output - patch.first[axis]);
        index /= patches_along(geometry, shape, axis);
    }
    patch.item = index % geometry->batch;
    patch.channel = index / geometry->batch;
    return patch;
}

double patch_cycles(const Patch *patch) {
    const int64_t across = divide_up(patch->count[X], RUN_RESULTS);
    double cycles = 0;
    for (int64_t z = 0; z < patch->count[Z]; z++)
        for (int64_t y = 0; y < patch->count[Y]; y++)
            for (int64_t run = 0; run < across; run++)
                cycles += row_cycles(patch, z, y)[run];
    const int64_t outputs = patch->count[Z] * patch->count[Y] * patch->count[X];
    return fmin(cycles, patch->marks->dense_cycles * (double)outputs);
}
