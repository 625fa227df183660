/* Copies of short rows of reals: plain, strided, and between interleaved and separate planes. */
#ifndef OLACONV_DIRECT_CPU_TILED_ROWS_H
#define OLACONV_DIRECT_CPU_TILED_ROWS_H

#include "direct/cpu/tiled/registers.h"

#ifdef __AVX512F__
#include <immintrin.h>
#endif

/* Rows are short, and a call of memcpy would cost as much as the copy. A store that straddles cache
 * lines is slow, so only the first and the last may. */
SPECIALISED void copy_reals(Real *restrict to, const Real *restrict from, int64_t count) {
    if (count >= LANES) {
        const int64_t aligned = LANES - (int64_t)((uintptr_t)to / sizeof(Real) % LANES);
        store_vector(to, load_vector(from));
        for (int64_t i = aligned; i < count - LANES; i = opaque(i + LANES))
            store_vector(to + i, load_vector(from + i));
        store_vector(to + count - LANES, load_vector(from + count - LANES));
        return;
    }
#ifdef __AVX512F__
    const __mmask16 words = (__mmask16)((1U << count * (sizeof(Real) / 4)) - 1);
    _mm512_mask_storeu_epi32(to, words, _mm512_maskz_loadu_epi32(words, from));
#else
    for (int64_t i = 0; i < count; i = opaque(i + 1))
        to[i] = from[i];
#endif
}

SPECIALISED void gather_at(Real *restrict to, const Real *restrict from, int64_t count,
                           int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * stride];
}

/* A stride that the compiler knows becomes vector loads and shuffles. */
static void gather_reals(Real *restrict to, const Real *restrict from, int64_t count,
                         int64_t stride) {
    if (stride == 2)
        gather_at(to, from, count, 2);
    else if (stride == 3)
        gather_at(to, from, count, 3);
    else if (stride == 4)
        gather_at(to, from, count, 4);
    else
        gather_at(to, from, count, stride);
}

SPECIALISED void fill_reals(Real *to, int64_t count, Real fill) {
    if (count < LANES) {
        const Vector fills = in_every_lane(fill);
        copy_reals(to, (const Real *)&fills, count);
        return;
    }
    for (int64_t i = 0; i < count; i = opaque(i + LANES))
        store_vector(to + smaller(i, count - LANES), in_every_lane(fill));
}

typedef Real FourReals __attribute__((vector_size(4 * sizeof(Real))));

/* Two perfect shuffles of sixteen reals transpose them. */
SPECIALISED void transpose_4x4(Real *to, int64_t to_pitch, const Real *from, int64_t from_pitch) {
    FourReals rows[4];
    UNROLLED for (int row = 0; row < 4; row++)
        memcpy(&rows[row], from + row * from_pitch, sizeof(FourReals));
    UNROLLED for (int round = 0; round < 2; round++) {
        const FourReals a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = (FourReals){a[0], c[0], a[1], c[1]};
        rows[1] = (FourReals){a[2], c[2], a[3], c[3]};
        rows[2] = (FourReals){b[0], d[0], b[1], d[1]};
        rows[3] = (FourReals){b[2], d[2], b[3], d[3]};
    }
    UNROLLED for (int row = 0; row < 4; row++)
        memcpy(to + row * to_pitch, &rows[row], sizeof(FourReals));
}

/* to[column * to_pitch + row] = from[row * from_pitch + column], for at least four of each. */
static void transpose(Real *restrict to, int64_t to_pitch, const Real *restrict from,
                      int64_t from_pitch, int64_t rows, int64_t columns) {
    for (int64_t top = 0; top < rows; top += 4) {
        for (int64_t left = 0; left < columns; left += 4) {
            const int64_t row = smaller(top, rows - 4), column = smaller(left, columns - 4);
            transpose_4x4(to + column * to_pitch + row, to_pitch, from + row * from_pitch + column,
                          from_pitch);
        }
    }
}

/* Rows that the caller interleaves, and a tile holds `pitch` reals apart. */
typedef struct Planes {
    int64_t count, pitch;
} Planes;

/* `stride` lies between the caller's elements of one plane. */
SPECIALISED void separate(Real *restrict to, Planes planes, const Real *restrict from,
                          int64_t stride, int64_t count) {
    if (planes.count >= 4 && count >= 4) {
        transpose(to, planes.pitch, from, stride, count, planes.count);
        return;
    }
    for (int64_t plane = 0; plane < planes.count; plane++)
        gather_reals(to + plane * planes.pitch, from + plane, count, stride);
}

SPECIALISED void scatter_at(Real *restrict to, int64_t stride, const Real *restrict from,
                            Planes planes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        for (int64_t plane = 0; plane < planes.count; plane++)
            to[i * stride + plane] = from[plane * planes.pitch + i];
}

static void interleave(Real *restrict to, int64_t stride, const Real *restrict from, Planes planes,
                       int64_t count) {
    if (planes.count >= 4 && count >= 4)
        transpose(to, stride, from, planes.pitch, planes.count, count);
    else if (planes.count == 2 && stride == 2)
        scatter_at(to, 2, from, (Planes){2, planes.pitch}, count);
    else if (planes.count == 3 && stride == 3)
        scatter_at(to, 3, from, (Planes){3, planes.pitch}, count);
    else
        for (int64_t plane = 0; plane < planes.count; plane++)
            scatter_at(to + plane, stride, from + plane * planes.pitch, (Planes){1, 0}, count);
}

#endif
