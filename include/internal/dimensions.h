/* A problem with one channel in each group, as five *dimensions* that are all alike. */
#ifndef OLACONV_INTERNAL_DIMENSIONS_H
#define OLACONV_INTERNAL_DIMENSIONS_H

#include "internal/geometry.h"

/* After Z, Y and X. These two are axes with one tap. */
enum { BATCH = AXES, CHANNEL, DIMENSIONS };

static inline Axis dimension_of(const Geometry *geometry, int dimension) {
    if (dimension < AXES)
        return geometry->axis[dimension];
    const bool is_batch = dimension == BATCH;
    Axis axis;
    memset(&axis, 0, sizeof axis);
    axis.input = axis.output =
        is_batch ? geometry->batch : geometry->groups * geometry->output_channels;
    axis.taps = axis.step = axis.dilation = 1;
    axis.input_stride = is_batch ? geometry->input_batch_stride : geometry->input_channel_stride;
    axis.output_stride = is_batch ? geometry->output_batch_stride : geometry->output_channel_stride;
    return axis;
}

/* The same, with strides in bytes. */
static inline Axis dimension_in_bytes(const Geometry *geometry, int dimension) {
    Axis axis = dimension_of(geometry, dimension);
    axis.input_stride *= element_bytes(geometry->input_dtype);
    axis.output_stride *= element_bytes(geometry->output_dtype);
    return axis;
}

/* True if, in the input or the output, the first has the smaller strides. */
static inline bool lies_inside(const Axis *inner, const Axis *outer) {
    return channels_interleave(inner->input_stride, outer->input_stride) ||
           channels_interleave(inner->output_stride, outer->output_stride);
}

#endif
