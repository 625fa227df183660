/* The one pointwise step of a live stream, on either backend. It fades from one filter's outputs to
 * another's, keeps every few of them, or does both. */
#ifndef OLACONV_FFT_PARTITIONED_BLEND_H
#define OLACONV_FFT_PARTITIONED_BLEND_H

#include "fft/partitioned/engine.h"

/* Where one part of one line starts, in reals. */
typedef struct BlendPlane {
    int64_t from, to;
} BlendPlane;

static inline HOST_DEVICE BlendPlane blend_plane(const Blend *blend, int64_t line, int64_t part) {
    const BlendPlane plane = {line_offset(&blend->newer, line) + part,
                              line_offset(&blend->output, line) + part};
    return plane;
}

/* Writes real `n` of a plane. A share of 1 leaves out even the other's NaN, and the sum of the
 * growths may fall short of it by a few roundings. */
static inline HOST_DEVICE void blend_real(const Blend *blend, bool are_doubles, BlendPlane plane,
                                          int64_t n) {
    const olaconv_dtype dtype = are_doubles ? OLACONV_F64 : OLACONV_F32;
    const int64_t index = plane.from + n * blend->newer.stride;
    const double share = blend->share + (double)n * blend->growth;
    double value = read_real(blend->newer.data, dtype, index);
    if (share < 1 - 0x1p-50)
        value = share * value + (1 - share) * read_real(blend->older, dtype, index);
    const int64_t place = plane.to + n * blend->output.stride;
    if (are_doubles)
        ((double *)blend->output.data)[place] = value;
    else
        ((float *)blend->output.data)[place] = (float)value;
}

#endif
