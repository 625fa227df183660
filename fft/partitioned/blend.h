/* The one pointwise step of a live stream, on either backend. It fades from one filter's outputs to
 * another's, keeps every few of them, or does both. */
#ifndef OLACONV_FFT_PARTITIONED_BLEND_H
#define OLACONV_FFT_PARTITIONED_BLEND_H

#include "fft/partitioned/engine.h"

/* Writes one part of element `n` of a line. A share of 1 leaves out even the other's NaN, and the
 * sum of the growths may fall short of it by a few roundings. */
static inline HOST_DEVICE void blend_real(const Blend *blend, olaconv_dtype dtype, int64_t line,
                                          int64_t n, int64_t part) {
    const int64_t index = line_offset(&blend->newer, line) + n * blend->newer.stride + part;
    const double share = blend->share + (double)n * blend->growth;
    double value = read_real(blend->newer.data, dtype, index);
    if (share < 1 - 0x1p-50)
        value = share * value + (1 - share) * read_real(blend->older, dtype, index);
    const int64_t place = line_offset(&blend->output, line) + n * blend->output.stride + part;
    if (is_double(dtype))
        ((double *)blend->output.data)[place] = value;
    else
        ((float *)blend->output.data)[place] = (float)value;
}

#endif
