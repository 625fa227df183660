/* Separates interleaved rows of Reals, and interleaves them again. A few rows go through shuffles,
 * and more through transpositions. In each loop the last vector moves back, to end with the row. */
#ifndef OLACONV_DIRECT_CPU_ROWS_INTERLEAVE_H
#define OLACONV_DIRECT_CPU_ROWS_INTERLEAVE_H

#include "direct/cpu/rows/rows.h"
#include "internal/cpu/lanes.h"

enum { MOST_SHUFFLED = 8 };

#define UNZIP(i, half) (2 * (i) + (half))

/* Three vectors hold a row's reals in different lanes, since 3 does not divide LANES. So blends
 * gather a row, and one permutation puts it in order. Lane i of vector v belongs to this row: */
#define ROW_AT(v, i) (((v) * LANES + (i)) % 3)
#define FROM_SECOND(i, row) ((i) + (ROW_AT(1, i) == (row)) * LANES)
#define FROM_THIRD(i, row) ((i) + (ROW_AT(2, i) == (row)) * LANES)
#define IN_ORDER(i, row) ((3 * (i) + (row)) % LANES)

#define IN_LANES(i, row)                                                                           \
    ((((ROW_AT(1, i) == (row)) + 2 * (ROW_AT(2, i) == (row))) * LANES + (i)) / 3)
#define OF_SECOND(i, v) ((i) + (ROW_AT(v, i) == 1) * LANES)
#define OF_THIRD(i, v) ((i) + (ROW_AT(v, i) == 2) * LANES)

SPECIALISED void separate_vectors(Vector *vectors, const int count) {
    Vector old[MOST_SHUFFLED];
    if (count == 3) {
#define GATHER(row)                                                                                \
    old[row] =                                                                                     \
        SHUFFLE(SHUFFLE(vectors[0], vectors[1], FROM_SECOND, row), vectors[2], FROM_THIRD, row)
#define ORDER(row) vectors[row] = SHUFFLE(old[row], old[row], IN_ORDER, row)
        GATHER(0), GATHER(1), GATHER(2);
        ORDER(0), ORDER(1), ORDER(2);
        return;
    }
    UNROLLED for (int round = 1; round < count; round *= 2) {
        UNROLLED for (int i = 0; i < count; i++) old[i] = vectors[i];
        UNROLLED for (int i = 0; i < count / 2; i++) {
            vectors[i] = SHUFFLE(old[2 * i], old[2 * i + 1], UNZIP, 0);
            vectors[i + count / 2] = SHUFFLE(old[2 * i], old[2 * i + 1], UNZIP, 1);
        }
    }
}

SPECIALISED void interleave_vectors(Vector *vectors, const int count) {
    Vector old[MOST_SHUFFLED];
    if (count == 3) {
#define SPREAD(row) old[row] = SHUFFLE(vectors[row], vectors[row], IN_LANES, row)
#define BLEND(v) vectors[v] = SHUFFLE(SHUFFLE(old[0], old[1], OF_SECOND, v), old[2], OF_THIRD, v)
        SPREAD(0), SPREAD(1), SPREAD(2);
        BLEND(0), BLEND(1), BLEND(2);
        return;
    }
    UNROLLED for (int round = 1; round < count; round *= 2) {
        UNROLLED for (int i = 0; i < count; i++) old[i] = vectors[i];
        UNROLLED for (int i = 0; i < count / 2; i++) {
            vectors[2 * i] = SHUFFLE(old[i], old[i + count / 2], ZIP, 0);
            vectors[2 * i + 1] = SHUFFLE(old[i], old[i + count / 2], ZIP, 1);
        }
    }
}

SPECIALISED void shuffle_as(Real *restrict to, const Real *restrict from, Rows rows,
                            const int count, const bool separates) {
    for (int64_t next = 0; next < rows.length; next += LANES) {
        const int64_t x = smaller(next, rows.length - LANES);
        Vector vectors[MOST_SHUFFLED];
        UNROLLED for (int i = 0; i < count; i++) {
            vectors[i] =
                load_vector(from + (separates ? x * count + i * LANES : i * rows.pitch + x));
        }
        if (separates)
            separate_vectors(vectors, count);
        else
            interleave_vectors(vectors, count);
        UNROLLED for (int i = 0; i < count; i++) {
            store_vector(to + (separates ? i * rows.pitch + x : x * count + i * LANES), vectors[i]);
        }
    }
}

/* False, with nothing done, for other counts or if there are gaps. */
SPECIALISED bool shuffle_rows(Real *to, const Real *from, Rows rows, const bool separates) {
    if (rows.stride != rows.count || rows.length < LANES)
        return false;
    if (rows.count == 2)
        shuffle_as(to, from, rows, 2, separates);
    else if (rows.count == 3)
        shuffle_as(to, from, rows, 3, separates);
    else if (rows.count == 4)
        shuffle_as(to, from, rows, 4, separates);
    else if (rows.count == MOST_SHUFFLED)
        shuffle_as(to, from, rows, MOST_SHUFFLED, separates);
    else
        return false;
    return true;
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

SPECIALISED void transpose_square(Real *to, int64_t to_pitch, const Real *from,
                                  int64_t from_pitch) {
    Vector square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = load_vector(from + i * from_pitch);
    transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) store_vector(to + i * to_pitch, square[i]);
}

/* to[column * to_pitch + row] = from[row * from_pitch + column], for at least four of each. */
static void transpose_reals(Real *restrict to, int64_t to_pitch, const Real *restrict from,
                            int64_t from_pitch, int64_t rows, int64_t columns) {
    const int64_t side = rows >= LANES && columns >= LANES ? LANES : 4;
    for (int64_t top = 0; top < rows; top += side) {
        for (int64_t left = 0; left < columns; left += side) {
            const int64_t row = smaller(top, rows - side), column = smaller(left, columns - side);
            Real *target = to + column * to_pitch + row;
            if (side == LANES)
                transpose_square(target, to_pitch, from + row * from_pitch + column, from_pitch);
            else
                transpose_4x4(target, to_pitch, from + row * from_pitch + column, from_pitch);
        }
    }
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

/* In these two the rows start at adjacent reals of the caller's. */
static void separate(Real *restrict to, const Real *restrict from, Rows rows) {
    if (shuffle_rows(to, from, rows, true))
        return;
    if (rows.count >= 4 && rows.length >= 4) {
        transpose_reals(to, rows.pitch, from, rows.stride, rows.length, rows.count);
        return;
    }
    for (int64_t row = 0; row < rows.count; row++)
        gather_reals(to + row * rows.pitch, from + row, rows.length, rows.stride);
}

static void interleave(Real *restrict to, const Real *restrict from, Rows rows) {
    if (shuffle_rows(to, from, rows, false))
        return;
    if (rows.count >= 4 && rows.length >= 4) {
        transpose_reals(to, rows.stride, from, rows.pitch, rows.count, rows.length);
        return;
    }
    for (int64_t row = 0; row < rows.count; row++)
        for (int64_t i = 0; i < rows.length; i++)
            to[i * rows.stride + row] = from[row * rows.pitch + i];
}

#endif
