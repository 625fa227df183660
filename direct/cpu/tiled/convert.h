/* Copies of rows between the caller's types and the sums' type. */
#ifndef OLACONV_DIRECT_CPU_TILED_CONVERT_H
#define OLACONV_DIRECT_CPU_TILED_CONVERT_H

#include "internal/cpu/vector.h"

SPECIALISED void widen_at(Real *restrict to, const void *restrict from, olaconv_dtype dtype,
                          int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (Real)read_real(from, dtype, i * stride);
}

/* A type and a stride that the compiler knows become vector loads and shuffles. */
SPECIALISED void widen_from(Real *restrict to, const void *restrict from, olaconv_dtype dtype,
                            int64_t stride, int64_t count) {
    if (stride == 1)
        widen_at(to, from, dtype, 1, count);
    else if (stride == 3)
        widen_at(to, from, dtype, 3, count);
    else
        widen_at(to, from, dtype, stride, count);
}

/* From the input's elements `first`, `first + stride` and so on. */
static void widen_row(Real *restrict to, const Job *job, int64_t first, int64_t stride,
                      int64_t count) {
    const olaconv_dtype dtype = job->geometry->input_dtype;
    const void *from = (const char *)job->input + first * real_bytes(dtype);
    if (dtype == OLACONV_F32)
        widen_from(to, from, OLACONV_F32, stride, count);
    else if (dtype == OLACONV_U8)
        widen_from(to, from, OLACONV_U8, stride, count);
    else if (dtype == OLACONV_I8)
        widen_from(to, from, OLACONV_I8, stride, count);
    else if (dtype == OLACONV_U16)
        widen_from(to, from, OLACONV_U16, stride, count);
    else
        widen_from(to, from, OLACONV_I16, stride, count);
}

SPECIALISED void narrow_at(void *restrict to, olaconv_dtype dtype, int64_t stride,
                           const Real *restrict from, int64_t count, Rounding rounding) {
    for (int64_t i = 0; i < count; i++)
        write_rounded(to, dtype, i * stride, from[i], rounding);
}

/* Results are rounded side by side, which vectorises, even if they are then stored apart. */
SPECIALISED void narrow_to(void *restrict to, olaconv_dtype dtype, int64_t stride,
                           const Real *restrict from, int64_t count, Rounding rounding) {
    enum { PIECE = 256 };
    const int64_t bytes = real_bytes(dtype);
    if (stride == 1) {
        narrow_at(to, dtype, 1, from, count, rounding);
        return;
    }
    for (int64_t first = 0; first < count; first += PIECE) {
        float piece[PIECE];
        const int64_t length = smaller(PIECE, count - first);
        narrow_at(piece, dtype, 1, from + first, length, rounding);
        for (int64_t i = 0; i < length; i++)
            memcpy((char *)to + (first + i) * stride * bytes, (char *)piece + i * bytes,
                   (size_t)bytes);
    }
}

/* Signed integers are stored as unsigned ones of their size, with the same low bits. */
SPECIALISED void narrow_to_whole(void *restrict to, olaconv_dtype dtype, int64_t stride,
                                 const Real *restrict from, int64_t count, Rounding rounding,
                                 bool truncates) {
    rounding.truncates = truncates;
    if (real_bytes(dtype) == 1)
        narrow_to(to, OLACONV_U8, stride, from, count, rounding);
    else
        narrow_to(to, OLACONV_U16, stride, from, count, rounding);
}

/* To the output's elements `first`, `first + stride` and so on. */
static void narrow_row(const Job *job, int64_t first, int64_t stride, const Real *restrict from,
                       int64_t count) {
    const olaconv_dtype dtype = job->geometry->output_dtype;
    const Rounding rounding = rounding_of(job->geometry);
    void *to = (char *)job->output + first * real_bytes(dtype);
    if (dtype == OLACONV_F32)
        narrow_to(to, OLACONV_F32, stride, from, count, rounding);
    else if (rounding.truncates)
        narrow_to_whole(to, dtype, stride, from, count, rounding, true);
    else
        narrow_to_whole(to, dtype, stride, from, count, rounding, false);
}

#endif
