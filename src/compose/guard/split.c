/* Samples and taps are split into high parts, which are small whole numbers of a unit, and the
 * rest:
 *
 *     x * w  =  x_high * w_high  +  x_high * w_low  +  x_low * w
 *
 * The first convolution is exact once it is rounded. Each of the others has a small factor, and so
 * a small error. A fourth, of the magnitudes, gives each output's A. */
#include "src/compose/guard/split.h"

#include "direct/cpu/taps.h"
#include "src/compose/guard/passes.h"

static bool is_moderate(double value) {
    return value > 1e-130 && value < 1e130;
}

static void add_three_products(DoubleFft *fft, double unit, SplitBuffers to) {
    const Geometry *shape = &fft->node->geometry;
    const int64_t samples = input_count(shape) * part_count(shape->sum_dtype);
    const int64_t sums = output_count(shape) * part_count(shape->sum_dtype);
    for (int64_t i = 0; i < samples; i++)
        to.sample_scratch[i] = nearest_whole(to.samples[i] / unit);
    convolve_bare(fft, HIGH_TAPS, to.sample_scratch, to.sums);
    convolve_bare(fft, LOW_TAPS, to.sample_scratch, to.sum_scratch);
    for (int64_t i = 0; i < sums; i++)
        to.sums[i] = unit * (nearest_whole(to.sums[i]) * fft->tap_unit + to.sum_scratch[i]);

    for (int64_t i = 0; i < samples; i++)
        to.sample_scratch[i] = to.samples[i] - to.sample_scratch[i] * unit;
    convolve_bare(fft, OWN_TAPS, to.sample_scratch, to.sum_scratch);
    for (int64_t i = 0; i < sums; i++)
        to.sums[i] += to.sum_scratch[i];
}

/* Leaves a lower bound on each output's A, but for a bare FFT's error, in `sum_scratch`. */
static void add_magnitudes(DoubleFft *fft, SplitBuffers to) {
    const Geometry *shape = &fft->node->geometry;
    const int64_t parts = part_count(shape->sum_dtype), samples = input_count(shape);
    for (int64_t i = 0; i < samples; i++) {
        to.sample_scratch[i * parts + parts - 1] = 0;
        to.sample_scratch[i * parts] = sample_size(to.samples + i * parts, parts);
    }
    convolve_bare(fft, MAGNITUDE_TAPS, to.sample_scratch, to.sum_scratch);
}

bool convolve_split(DoubleFft *fft, Promise promise, double largest, bool is_whole, SplitBuffers buffers) {
    if (!is_moderate(largest) || !is_moderate(fft->magnitudes))
        return false;
    /* The high taps' magnitudes are at most twice the taps', so the first product errs by under
     * 1/2. */
    const Geometry *shape = &fft->node->geometry;
    const double bare_error = BARE_ERROR * largest * fft->magnitudes;
    const double unit = ldexp(2, ilogb(8 * bare_error / fft->tap_unit));
    const double low_magnitudes = (double)term_count(shape) * fft->tap_unit / 2;
    const double error = BARE_ERROR * (2 * largest * low_magnitudes + unit / 2 * fft->magnitudes);
    add_three_products(fft, unit, buffers);

    const int64_t parts = part_count(shape->sum_dtype), outputs = output_count(shape);
    if (is_whole && error < 0.125) {
        for (int64_t i = 0; i < outputs * parts; i++)
            buffers.sums[i] = round(buffers.sums[i]);
        return true;
    }
    add_magnitudes(fft, buffers);
    const double least = fmax(2 * error / promise.tolerance, is_whole ? promise.exact_below : 0);
    for (int64_t i = 0; i < outputs; i++)
        if (buffers.sum_scratch[i * parts] < least + bare_error)
            buffers.sums[i * parts] = double_mark();
    return true;
}
