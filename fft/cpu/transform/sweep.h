/* How transform.h is made of lines. A *sweep* transforms along one axis: it copies as many lines as
 * a vector has lanes to scratch memory, transforms them there, and copies them back in order.
 *
 * A single long axis is *folded* into a matrix, with point j at row j / columns. The first sweep
 * transforms the columns, multiplies frequency f of column c by exp(-2 pi i f c / points), and
 * writes the transposed matrix to scratch memory. The second transforms that one's columns. */
#ifndef OLACONV_FFT_CPU_TRANSFORM_SWEEP_H
#define OLACONV_FFT_CPU_TRANSFORM_SWEEP_H

#include "fft/cpu/transform/line.h"
#include "fft/cpu/transform/transform.h"

/* In reals. One of the two is 1. */
typedef struct SweepStrides {
    int64_t point, line;
} SweepStrides;

/* An array is `slabs` equal parts, each of `lines` lines. */
typedef struct Sweep {
    int64_t length, slabs, lines;
    SweepStrides source, destination;
    Line line;
    int32_t *places; /* of each frequency */
} Sweep;

typedef enum SweepKind {
    SWEEP_EACH_AXIS,
    SWEEP_FOLDED,
    SWEEP_ACROSS_ARRAYS, /* of one short axis, so each array is a line */
} SweepKind;

struct Transform {
    olaconv_dtype dtype;
    olaconv_instructions instructions;
    int64_t points, longest;
    SweepKind kind;
    int sweep_count;
    Sweep sweeps[AXES];
    void *fold_factors; /* complex vectors: [columns / lanes][frequency] */
};

typedef struct SweepKernels {
    void (*run)(const Transform *transform, TransformDirection direction, void *data, int64_t count,
                void *scratch);
} SweepKernels;

#endif
