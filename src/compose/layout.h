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

#endif
