/* Upsampling along X, as a bank of filters with one step and no zeros.
 *
 * Outputs that are upsampling / gcd(upsampling, step) apart use the same taps, on samples that are
 * step / gcd apart. So that many outputs are one *period*, and all read the same run of samples:
 *
 *     places     x0 .  .  x1 .  .  x2 .  .  x3      upsampling 3, step 2
 *     phase 0    a        d
 *     phase 1             b
 *     phase 2                      c
 *     phase 0                      a        d       the next period, two samples on */
#ifndef OLACONV_DIRECT_CPU_TILED_UPSAMPLING_H
#define OLACONV_DIRECT_CPU_TILED_UPSAMPLING_H

#include "internal/geometry.h"

static inline int64_t output_phase_count(const Axis *axis) {
    return smaller((axis->gaps + 1) / common_divisor(axis->gaps + 1, axis->step), axis->output);
}

/* The problem with one output for each period, whose filter spans all the samples that a period
 * reads. An upsampled X has no dilation. */
static inline Geometry periods_of(const Geometry *geometry) {
    const Axis *axis = &geometry->axis[X];
    Geometry periods = *geometry;
    if (axis->gaps == 0)
        return periods;
    const int64_t phases = output_phase_count(axis), first = phase_of(axis, 0).sample;
    int64_t span = 1;
    for (int64_t number = 0; number < phases; number++) {
        const Phase phase = phase_of(axis, number);
        span = larger(span, phase.sample - first + phase.count);
    }
    const int64_t count = divide_up(axis->output, phases);
    periods.axis[X] = (Axis){
        .input = axis->input,
        .taps = span,
        .output = count,
        .step = count > 1 ? axis->step / common_divisor(axis->gaps + 1, axis->step) : 1,
        .dilation = 1,
        .pad = -first,
        .input_stride = axis->input_stride,
        .output_stride = axis->output_stride * phases,
    };
    return periods;
}

#endif
