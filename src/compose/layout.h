/* The strides of one of a geometry's two tensors. */
#ifndef OLACONV_SRC_COMPOSE_LAYOUT_H
#define OLACONV_SRC_COMPOSE_LAYOUT_H

#include "internal/geometry.h"

typedef struct Layout {
    int64_t batch_stride, channel_stride, stride[AXES];
} Layout;

static inline Layout input_layout(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    return (Layout){geometry->input_batch_stride,
                    geometry->input_channel_stride,
                    {axis[Z].input_stride, axis[Y].input_stride, axis[X].input_stride}};
}

static inline Layout output_layout(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    return (Layout){geometry->output_batch_stride,
                    geometry->output_channel_stride,
                    {axis[Z].output_stride, axis[Y].output_stride, axis[X].output_stride}};
}

static inline void set_input_layout(Geometry *geometry, Layout layout) {
    geometry->input_batch_stride = layout.batch_stride;
    geometry->input_channel_stride = layout.channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        geometry->axis[axis].input_stride = layout.stride[axis];
}

static inline void set_output_layout(Geometry *geometry, Layout layout) {
    geometry->output_batch_stride = layout.batch_stride;
    geometry->output_channel_stride = layout.channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        geometry->axis[axis].output_stride = layout.stride[axis];
}

/* Without gaps, and with the channels where the caller has them, so that a pass moves in order. */
static inline Layout packed_like(Layout callers, int64_t channels, const int64_t length[AXES]) {
    const bool channels_last = channels_interleave(callers.channel_stride, callers.stride[X]);
    Layout layout;
    int64_t stride = channels_last ? channels : 1;
    for (int axis = X; axis >= Z; axis--) {
        layout.stride[axis] = length[axis] > 1 ? stride : 0;
        stride = saturating_product(stride, length[axis]);
    }
    layout.channel_stride = channels == 1 ? 0 : channels_last ? 1 : stride;
    layout.batch_stride = saturating_product(stride, channels_last ? 1 : channels);
    return layout;
}

/* These two put a tensor in the workspace, as sums that lie as the `model` does. */
static inline void pack_input(Geometry *geometry, Layout model) {
    const Axis *axis = geometry->axis;
    const int64_t length[AXES] = {axis[Z].input, axis[Y].input, axis[X].input};
    geometry->input_dtype = geometry->sum_dtype;
    set_input_layout(geometry,
                     packed_like(model, geometry->groups * geometry->input_channels, length));
}

static inline void pack_output(Geometry *geometry, Layout model) {
    const Axis *axis = geometry->axis;
    const int64_t length[AXES] = {axis[Z].output, axis[Y].output, axis[X].output};
    geometry->output_dtype = geometry->sum_dtype;
    set_output_layout(geometry,
                      packed_like(model, geometry->groups * geometry->output_channels, length));
}

/* Makes an axis's input all the extended samples that it reads, so that it meets no boundary.
 * Returns the coordinate that the first of them had. */
static inline int64_t absorb_boundary(Axis *axis) {
    const int64_t upsampling = axis->gaps + 1, first = -divide_down(axis->pad, upsampling);
    const int64_t last = divide_down(read_extent(axis) - 1 - axis->pad, upsampling);
    axis->input = larger(last - first + 1, 1);
    axis->pad += first * upsampling;
    return first;
}

/* An axis along which output i is the sample at the coordinate first + i. It lacks its strides. */
static inline Axis copying_axis(int64_t input, int64_t first, int64_t output) {
    Axis axis;
    memset(&axis, 0, sizeof axis);
    axis.input = input;
    axis.output = output;
    axis.pad = -first;
    axis.taps = axis.step = axis.dilation = 1;
    return axis;
}

#endif
