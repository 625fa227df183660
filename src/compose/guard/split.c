/* Samples and taps are split into high parts, which are small whole numbers of a unit, and the
 * rest:
 *
 *     x * w  =  x_high * w_high  +  x_high * w_low  +  x_low * w
 *
 * The first convolution is exact once it is rounded. Each of the others has a small factor, and so
 * a small error. A fourth, of the magnitudes, gives each output's A. */
#include "src/compose/guard/split.h"

#include "direct/cpu/taps.h"

/* A bound on a bare convolution's error, over the largest sample times the taps' magnitudes. */
static const double BARE_ERROR = 64 * DBL_EPSILON / 2;

static bool is_moderate(double value) {
    return value > 1e-130 && value < 1e130;
}

static void add_three_products(Scratch *scratch, double unit) {
    DoubleFft *fft = &scratch->fft;
    const Geometry *shape = &fft->node->geometry;
    const int64_t samples = input_count(shape) * part_count(shape->sum_dtype);
    const int64_t sums = output_count(shape) * part_count(shape->sum_dtype);
    for (int64_t i = 0; i < samples; i++)
        scratch->spare_samples[i] = nearest_whole(scratch->samples[i] * (1 / unit));
    convolve_bare(fft, HIGH_TAPS, scratch->spare_samples, scratch->sums);
    convolve_bare(fft, LOW_TAPS, scratch->spare_samples, scratch->spare_sums);
    for (int64_t i = 0; i < sums; i++)
        scratch->sums[i] =
            unit * (nearest_whole(scratch->sums[i]) * fft->tap_unit + scratch->spare_sums[i]);

    for (int64_t i = 0; i < samples; i++)
        scratch->spare_samples[i] = scratch->samples[i] - scratch->spare_samples[i] * unit;
    convolve_bare(fft, OWN_TAPS, scratch->spare_samples, scratch->spare_sums);
    for (int64_t i = 0; i < sums; i++)
        scratch->sums[i] += scratch->spare_sums[i];
}

bool convolve_split(Scratch *scratch, Promise promise, double largest, bool is_whole) {
    DoubleFft *fft = &scratch->fft;
    if (!is_moderate(largest) || !is_moderate(fft->magnitudes))
        return false;
    /* The high taps' magnitudes are at most twice the taps', so the first product errs by under
     * 1/2. */
    const Geometry *shape = &fft->node->geometry;
    const double plain_error = BARE_ERROR * largest * fft->magnitudes;
    const double unit = ldexp(2, ilogb(8 * plain_error / fft->tap_unit));
    const double low_magnitudes = (double)term_count(shape) * fft->tap_unit / 2;
    const double error = BARE_ERROR * (2 * largest * low_magnitudes + unit / 2 * fft->magnitudes);
    add_three_products(scratch, unit);

    const int64_t parts = part_count(shape->sum_dtype), outputs = output_count(shape);
    if (is_whole && error < 0.125) {
        for (int64_t i = 0; i < outputs * parts; i++)
            scratch->sums[i] = round(scratch->sums[i]);
        return true;
    }
    take_magnitudes(shape, scratch->samples, scratch->spare_samples);
    convolve_bare(fft, MAGNITUDE_TAPS, scratch->spare_samples, scratch->spare_sums);
    const double least = fmax(2 * error / promise.tolerance, is_whole ? promise.exact_below : 0);
    for (int64_t i = 0; i < outputs; i++)
        if (scratch->spare_sums[i * parts] < least + plain_error)
            scratch->sums[i * parts] = double_mark();
    return true;
}
