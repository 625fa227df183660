/* A transform as a few *sweeps*, each of which transforms many lines of one length.
 *
 * A sweep copies as many lines as a vector has lanes into a *bundle*, one line to a lane. The
 * butterflies are then plain scalar code that happens to run on vectors: no shuffles, at any radix.
 *
 * Several axes take a sweep each. A lone axis has no neighbouring lines, so if it is long it is
 * *folded* into a matrix of n = rows * columns points. With j = row * columns + column and
 * k = low + rows * high, and w(n) = exp(-2 pi i / n),
 *
 *     X[k] = sum over column of  w(columns)^(column * high) * w(n)^(column * low) *
 *            sum over row of  w(rows)^(row * low) * x[j]
 *
 * The first sweep takes the inner sums, applies the middle factors and stores [column][low] in the
 * scratch. The second takes the outer sums and stores [high][low], which is the natural order. */
#ifndef OLACONV_FFT_CPU_SWEEP_H
#define OLACONV_FFT_CPU_SWEEP_H

#include "fft/cpu/transform.h"
#include "internal/cpu/reals.h"

enum { MAX_RADIX = 5, MAX_PASSES = 31 };

/* Bundles that are loaded together, so that lines side by side use whole cache lines. */
enum { BUNDLES_AT_ONCE = 64 / VECTOR_BYTES };

/* In reals. One of the two is 1. */
typedef struct LineStrides {
    int64_t point, line;
} LineStrides;

typedef struct Sweep {
    int64_t length;
    int64_t slabs, lines; /* an array is `slabs` consecutive sets of `lines` lines */
    LineStrides source, destination;

    int passes;
    int radices[MAX_PASSES];
    /* Pairs of reals, by pass: w(span)^(leg * j) as [j][leg - 1], where span is the length over the
     * earlier radices, j < span / radix and 0 < leg < radix. That makes length - 1 pairs. */
    void *twiddles;
    int32_t *places; /* the passes leave frequency k at places[k] of a bundle */
} Sweep;

typedef enum TransformKind {
    SWEEP_EACH_AXIS,
    SWEEP_FOLDED,
    SWEEP_ACROSS_ARRAYS, /* a short lone axis: the lanes hold different arrays */
} TransformKind;

struct Transform {
    olaconv_dtype dtype;
    int64_t points;
    TransformKind kind;
    int sweep_count;
    Sweep sweeps[AXES];
    /* If folded, w(n)^(column * low) as [column / lanes][low][part][column % lanes]. */
    void *fold_factors;
    int64_t bundle_bytes; /* start the scratch; a folded array follows */
};

void run_sweeps_float(const Transform *transform, TransformDirection direction, void *data,
                      int64_t count, void *scratch);
void run_sweeps_double(const Transform *transform, TransformDirection direction, void *data,
                       int64_t count, void *scratch);

#endif
