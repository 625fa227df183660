/* Adds up the magnitudes of one output's terms, for as long as check.h needs. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_TERMS_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_TERMS_H

#include "internal/cpu/vector.h"
#include "internal/guard.h"

#include <math.h>

/* The digits of a term's number: the three axes, and then the input channel. */
enum { TERM_DIGITS = AXES + 1, INPUT_CHANNEL = AXES };

static inline double larger_part(const Real *value, int64_t other_part) {
    const double first = fabs(value[0]), second = fabs(value[other_part]);
    return first > second ? first : second;
}

static inline double term_magnitude(const Job *job, int64_t item, int64_t channel,
                                    int64_t first_input, const int64_t position[AXES],
                                    const int64_t term[TERM_DIGITS]) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->sum_dtype);
    const int64_t taps = geometry->input_channels * tap_count(geometry);
    int64_t tap = term[INPUT_CHANNEL];
    int64_t sample = item * geometry->input_batch_stride +
                     (first_input + term[INPUT_CHANNEL]) * geometry->input_channel_stride;
    bool is_outside = false;
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const int64_t index =
            extended_index(position[along] * axis->step + term[along] * axis->dilation - axis->pad,
                           axis->input, geometry->boundary);
        is_outside |= index < 0;
        sample += index * axis->input_stride;
        tap = tap * axis->taps + term[along];
    }
    /* A complex filter has four sets of real taps. The first two are its parts, but for a sign. */
    const bool has_parts = is_complex(geometry->tap_dtype);
    const Real *weight =
        (const Real *)job->guard->taps + channel * (has_parts ? 4 : 1) * taps + tap;
    return larger_part(weight, has_parts ? taps : 0) *
           (is_outside ? fmax(fabs(geometry->fill[0]), fabs(geometry->fill[1]))
                       : larger_part((const Real *)job->input + sample * parts, parts - 1));
}

/* True if an output's A is at least `threshold`, as far as `allowance` more terms can show. They
 * start at the largest tap, since its neighbours are likely to be large too. */
static bool terms_reach(const Job *job, int64_t item, int64_t channel, const int64_t position[AXES],
                        double threshold, int64_t *allowance) {
    const Geometry *geometry = job->geometry;
    const LargeTap *largest = job->guard->summaries[channel].largest;
    const int64_t first_input = channel / geometry->output_channels * geometry->input_channels;
    TapRange range[TERM_DIGITS] = {[INPUT_CHANNEL] = {0, geometry->input_channels}};
    int64_t term[TERM_DIGITS] = {[INPUT_CHANNEL] = largest->input_channel};
    int64_t left = geometry->input_channels;
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        range[along] = has_zeros_outside(geometry)
                           ? taps_inside(axis, position[along], position[along])
                           : (TapRange){0, axis->taps};
        term[along] =
            larger(range[along].begin, smaller(largest->place[along], range[along].end - 1));
        left *= range[along].end - range[along].begin;
    }

    static const int fastest_first[] = {X, Y, Z, INPUT_CHANNEL};
    double sum = 0;
    for (; left > 0 && *allowance > 0 && sum < threshold; left--, --*allowance) {
        sum += term_magnitude(job, item, channel, first_input, position, term);
        for (int index = 0; index < TERM_DIGITS; index++) {
            const int digit = fastest_first[index];
            if (++term[digit] < range[digit].end)
                break;
            term[digit] = range[digit].begin;
        }
    }
    return sum >= threshold && isfinite(sum);
}

#endif
