/* The prepared filter of the CPU's direct solvers: real taps, whatever the problem's type.
 *
 * Each part of an output is one real sum of *terms*, a tap times a sample each. The terms go in the
 * order [input part][input channel][z][y][x]. With a real filter a sum reads only its own part of
 * the input, and both parts use the same taps. With a complex filter a + ib it reads both:
 *
 *     real part      = sum of a * real(x) + sum of -b * imaginary(x)
 *     imaginary part = sum of b * real(x) + sum of  a * imaginary(x)
 *
 * The prepared filter is [output channel][filter part][term]. */
#ifndef OLACONV_DIRECT_CPU_TAPS_H
#define OLACONV_DIRECT_CPU_TAPS_H

#include "internal/cpu/reals.h"
#include "internal/solver.h"

static inline int64_t term_count(const Geometry *geometry) {
    return part_count(geometry->tap_dtype) * geometry->input_channels * tap_count(geometry);
}

/* The index of a sum's first tap. `output_channel` counts through all groups. */
static inline int64_t first_tap(const Geometry *geometry, int64_t output_channel, int64_t part) {
    const int64_t sum =
        is_complex(geometry->tap_dtype) ? 2 * output_channel + part : output_channel;
    return sum * term_count(geometry);
}

/* The input part that a sum's first term reads. */
static inline int64_t first_input_part(const Geometry *geometry, int64_t part) {
    return is_complex(geometry->tap_dtype) ? 0 : part;
}

/* The sample under one tap of one output, or -1 for the fill value. */
static inline int64_t sample_index(const Geometry *geometry, int along, int64_t output,
                                   int64_t tap) {
    const Axis *axis = &geometry->axis[along];
    return extended_index(output * axis->step + tap * axis->dilation - axis->pad, axis->input,
                          geometry->boundary);
}

/* Real factors, with one input channel and several taps, are prepared as [output channel][tap].
 * Those of one tap are multiplied into the first of the others. The others follow it in order, and
 * then comes a 1, which stands for any of one tap. This counts the taps before an axis's factor. */
static inline int64_t taps_before_factor(const Geometry *geometry, int along) {
    int64_t taps = 0;
    for (int axis = 0; axis < AXES; axis++)
        if (geometry->axis[axis].taps > 1 && (axis < along || geometry->axis[along].taps == 1))
            taps += geometry->axis[axis].taps;
    return taps;
}

static inline int64_t factor_taps(const Geometry *geometry) {
    return taps_before_factor(geometry, X) + geometry->axis[X].taps + (geometry->axis[X].taps > 1);
}

int64_t real_taps_bytes(const Geometry *geometry);
olaconv_status prepare_real_taps(const FilterJob *job);

/* True if the caller's weights are already what prepare_real_taps would write. */
bool weights_are_real_taps(const Geometry *geometry, const FilterView *view);

#endif
