#include "src/compose/guard/summary.h"

#include "direct/cpu/taps.h"

#include <math.h>

/* Until the end, a tap's `input_channel` holds its index among all the channel's taps. */
static void keep_if_large(LargeTap *largest, int count, double size, int64_t index) {
    int place = count;
    for (; place > 0 && size > largest[place - 1].magnitude; place--)
        if (place < count)
            largest[place] = largest[place - 1];
    if (place < count)
        largest[place] = (LargeTap){.magnitude = size, .input_channel = index};
}

TapSummary summarise_taps(const Geometry *geometry, const void *taps, int64_t channel) {
    const olaconv_dtype dtype = geometry->tap_dtype;
    const int64_t first = first_tap(geometry, channel, 0), terms = term_count(geometry);
    const int64_t count = terms / part_count(dtype);
    TapSummary summary = {.is_whole = true, .count = largest_taps_needed(geometry)};
    for (int64_t index = 0; index < count; index++) {
        const double real = fabs(read_real(taps, dtype, first + index));
        const double other = fabs(read_real(taps, dtype, first + terms - count + index));
        keep_if_large(summary.largest, summary.count, real > other ? real : other, index);
        summary.is_whole = summary.is_whole && real == trunc(real) && other == trunc(other);
    }

    /* In units of the largest tap, so that the squares stay in range. */
    const double unit = fmax(summary.largest[0].magnitude, DBL_MIN), scale = 1 / unit;
    double squares = 0;
    for (int64_t index = 0; index < terms; index++) {
        const double tap = scale * read_real(taps, dtype, first + index);
        squares += tap * tap;
    }
    summary.norm = unit * sqrt(squares);

    for (LargeTap *tap = summary.largest; tap < summary.largest + summary.count; tap++) {
        for (int axis = X; axis >= Z; axis--) {
            tap->place[axis] = tap->input_channel % geometry->axis[axis].taps;
            tap->input_channel /= geometry->axis[axis].taps;
        }
    }
    return summary;
}

TapSizes measure_taps(const Geometry *geometry, const void *taps, int64_t channel) {
    const olaconv_dtype dtype = geometry->tap_dtype;
    const int64_t first = first_tap(geometry, channel, 0), terms = term_count(geometry);
    const int64_t count = terms / part_count(dtype);
    TapSizes sizes = {.least = INFINITY};
    bool has_positive = false, has_negative = false;
    for (int64_t index = 0; index < count; index++) {
        const double real = read_real(taps, dtype, first + index);
        const double other = fabs(read_real(taps, dtype, first + terms - count + index));
        const double size = fabs(real) > other ? fabs(real) : other;
        sizes.sum += size;
        sizes.least = size > 0 && size < sizes.least ? size : sizes.least;
        sizes.has_zeros |= size == 0;
        has_positive |= real > 0;
        has_negative |= real < 0;
    }
    sizes.has_one_sign = !is_complex(dtype) && !(has_positive && has_negative);
    return sizes;
}
