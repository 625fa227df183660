/* Interleaved colours, without separating them. A row of W pixels of C colours is
 * a plain row of W * C samples, under a filter that is dilated by C:
 *
 *     r g b r g b r g b r g b
 *       w0    w1    w2
 *
 * Only the boundary differs, since it repeats whole pixels. Colours that are an axis with one tap
 * share a filter. Those that are groups have one each, so each lane has taps of its own. */
#ifndef OLACONV_DIRECT_CPU_TILED_FLAT_COLOURS_H
#define OLACONV_DIRECT_CPU_TILED_FLAT_COLOURS_H

#include "internal/geometry.h"

/* More colours than this fill vectors as they are. */
enum { MOST_FLAT_COLOURS = 32 };

/* C, if the last axis is such colours, and otherwise 1. */
static inline int colours_in_pixel(const Geometry *geometry) {
    const Axis *colours = &geometry->axis[X], *pixels = &geometry->axis[Y];
    const int64_t count = colours->output;
    const bool is_copied = colours->taps == 1 && colours->input == count && colours->pad == 0 &&
                           colours->step == 1 && colours->gaps == 0;
    const bool is_packed = colours->input_stride == 1 && colours->output_stride == 1 &&
                           pixels->input_stride == count && pixels->output_stride == count;
    return is_copied && is_packed && pixels->step == 1 && pixels->gaps == 0 &&
                   count <= MOST_FLAT_COLOURS
               ? (int)count
               : 1;
}

/* The same for colours that are groups. Their taps are listed for every lane, so must be few. */
static inline int groups_in_pixel(const Geometry *geometry) {
    const int64_t most_listed = 1 << 16, count = geometry->groups;
    const Axis *pixels = &geometry->axis[X];
    const bool is_packed = geometry->input_channel_stride == 1 &&
                           geometry->output_channel_stride == 1 && pixels->input_stride == count &&
                           pixels->output_stride == count;
    return is_packed && pixels->step == 1 && pixels->gaps == 0 &&
                   channel_pair_count(geometry) == count &&
                   saturating_product(count + 64, tap_count(geometry)) <= most_listed
               ? (int)count
               : 1;
}

static inline Axis flat_row(const Axis *pixels, int colours) {
    return (Axis){.input = pixels->input * colours,
                  .taps = pixels->taps,
                  .output = pixels->output * colours,
                  .step = 1,
                  .dilation = pixels->taps > 1 ? pixels->dilation * colours : 1,
                  .pad = pixels->pad * colours,
                  .input_stride = 1,
                  .output_stride = 1};
}

/* Its taps are in the same order. */
static inline Geometry with_flat_colours(const Geometry *geometry) {
    const int colours = colours_in_pixel(geometry);
    Geometry flat = *geometry;
    if (colours == 1)
        return flat;
    flat.axis[Z] = (Axis){.input = 1, .taps = 1, .output = 1, .step = 1, .dilation = 1};
    flat.axis[Y] = geometry->axis[Z];
    flat.axis[X] = flat_row(&geometry->axis[Y], colours);
    return flat;
}

static inline bool is_one_signal(const Geometry *geometry) {
    const Axis *axis = &geometry->axis[Y];
    return axis->input == 1 && axis->taps == 1 && axis->output == 1 && axis->pad == 0;
}

/* A signal has no rows to stack, so each of its pixels becomes one. */
static inline Geometry with_flat_groups(const Geometry *geometry) {
    Geometry flat = *geometry;
    flat.groups = 1;
    flat.input_channel_stride = flat.output_channel_stride = 0;
    if (is_one_signal(geometry))
        flat.axis[Y] = geometry->axis[X];
    flat.axis[X] =
        flat_row(&geometry->axis[is_one_signal(geometry) ? Y : X], (int)geometry->groups);
    return flat;
}

#endif
