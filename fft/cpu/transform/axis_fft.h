/* How transform.h is built from line FFTs. An AxisFft transforms along one axis: it copies as many
 * lines as a vector has lanes to scratch memory, transforms them there, and copies them back in
 * natural order.
 *
 * A single long axis takes the four-step FFT. It is *folded* into a matrix, with point j at row j /
 * columns. The first AxisFft transforms the columns, multiplies bin f of column c by the twiddle
 * exp(-2 pi i f c / points), and writes the transposed matrix to scratch memory. The second
 * transforms the columns of that. */
#ifndef OLACONV_FFT_CPU_TRANSFORM_AXIS_FFT_H
#define OLACONV_FFT_CPU_TRANSFORM_AXIS_FFT_H

#include "fft/cpu/transform/line.h"
#include "fft/cpu/transform/transform.h"

/* In reals. One of the two is 1. */
typedef struct AxisStrides {
    int64_t point, line;
} AxisStrides;

/* An array is `slabs` equal parts, each of `lines` lines. */
typedef struct AxisFft {
    int64_t length, slabs, lines;
    AxisStrides source, destination;
    Line line;
    int32_t *places; /* of each frequency */
} AxisFft;

typedef enum TransformKind {
    TRANSFORM_EACH_AXIS,
    TRANSFORM_FOUR_STEP,
    TRANSFORM_ACROSS_ARRAYS, /* of one short axis, so each array is a line */
} TransformKind;

struct Transform {
    olaconv_dtype dtype;
    olaconv_instructions instructions;
    int64_t points, longest;
    TransformKind kind;
    int fft_count;
    AxisFft ffts[AXES];
    void *fold_twiddles; /* complex vectors: [columns / lanes][frequency] */
};

typedef struct TransformKernels {
    void (*run)(const Transform *transform, TransformDirection direction, void *data, int64_t count,
                void *scratch);
} TransformKernels;

#endif
