/* Copies of rows between the caller's types, but for the halves, and the sums' type. */
#ifndef OLACONV_INTERNAL_CPU_CONVERT_H
#define OLACONV_INTERNAL_CPU_CONVERT_H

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
    else if (stride == 2)
        widen_at(to, from, dtype, 2, count);
    else if (stride == 3)
        widen_at(to, from, dtype, 3, count);
    else
        widen_at(to, from, dtype, stride, count);
}

/* From the input's reals `first`, `first + stride` and so on. */
static void widen_row(Real *restrict to, const Job *job, int64_t first, int64_t stride,
                      int64_t count) {
    const olaconv_dtype dtype = job->geometry->input_dtype;
    const void *from = (const char *)job->input + first * real_bytes(dtype);
    if (real_bytes(dtype) == sizeof(float))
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

SPECIALISED void narrow_floats(float *restrict to, int64_t stride, const Real *restrict from,
                               int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i * stride] = (float)from[i];
}

/* A signed integer is stored as an unsigned one with the same low bits. */
SPECIALISED void store_low_bits(void *restrict to, int64_t bytes, int64_t stride,
                                const uint64_t *restrict bits, int64_t count) {
    for (int64_t i = 0; i < count && bytes == 1; i++)
        ((uint8_t *)to)[i * stride] = (uint8_t)bits[i];
    for (int64_t i = 0; i < count && bytes == 2; i++)
        ((uint16_t *)to)[i * stride] = (uint16_t)bits[i];
}

/* Rounding and storing are two loops, since each vectorises best at a width of its own. */
SPECIALISED void narrow_to_whole(char *restrict to, int64_t bytes, int64_t stride,
                                 const Real *restrict from, int64_t count, Rounding rounding,
                                 bool truncates) {
    enum { PIECE = 256 };
    rounding.truncates = truncates;
    for (int64_t first = 0; first < count; first += PIECE) {
        uint64_t bits[PIECE];
        const int64_t length = smaller(PIECE, count - first);
        for (int64_t i = 0; i < length; i++)
            bits[i] = whole_bits(from[first + i], rounding);
        if (stride == 1)
            store_low_bits(to + first * bytes, bytes, 1, bits, length);
        else
            store_low_bits(to + first * stride * bytes, bytes, stride, bits, length);
    }
}

/* To the output's reals `first`, `first + stride` and so on. */
static void narrow_row(const Job *job, int64_t first, int64_t stride, const Real *restrict from,
                       int64_t count) {
    const int64_t bytes = real_bytes(job->geometry->output_dtype);
    void *to = (char *)job->output + first * bytes;
    if (bytes == sizeof(float) && stride == 1)
        narrow_floats(to, 1, from, count);
    else if (bytes == sizeof(float))
        narrow_floats(to, stride, from, count);
    else if (job->geometry->rounding == OLACONV_ROUNDING_TRUNCATE)
        narrow_to_whole(to, bytes, stride, from, count, rounding_of(job->geometry), true);
    else
        narrow_to_whole(to, bytes, stride, from, count, rounding_of(job->geometry), false);
}

#endif
