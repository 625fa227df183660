/* A short way to write a problem, and a long way to print one. */
#ifndef OLACONV_TESTS_SHAPE_H
#define OLACONV_TESTS_SHAPE_H

#include "internal/basics.h"
#include "olaconv/olaconv.h"

#include <stdio.h>

/* What a neural network's layer adds to a convolution. Zeros are nothing, and the data's
 * own type. */
typedef struct Layer {
    olaconv_dtype filter_dtype, output_dtype, bias_dtype;
    int zero_point;
    bool has_bias, rectifies;
    olaconv_activation smooth; /* takes the place of a ReLU */
    olaconv_pooling pooling;
    int64_t window[OLACONV_MAX_AXES], pool_step[OLACONV_MAX_AXES];
} Layer;

/* Fields of a Layer: the pooling that direct kernels fuse. */
#define IN_PAIRS(kind) .pooling = OLACONV_POOLING_##kind, .window = {2, 2}

/* Zero means f32, one of each count, OLACONV_SAME and OLACONV_CORRELATE. The problem has as many
 * spatial axes as `size` has entries. */
typedef struct Shape {
    olaconv_dtype dtype;
    olaconv_mode mode;
    olaconv_boundary boundary;
    olaconv_operation operation;
    int64_t batch, groups;
    int64_t inputs, outputs; /* channels in each group */
    int64_t size[OLACONV_MAX_AXES], taps[OLACONV_MAX_AXES];
    int64_t step[OLACONV_MAX_AXES], dilation[OLACONV_MAX_AXES], upsampling[OLACONV_MAX_AXES];
    bool real_filter, channels_last, is_separable, is_transposed;
    Layer layer;
} Shape;

int shape_axes(const Shape *shape);

/* Packed, in host memory. */
olaconv_problem problem_of(Shape shape);

/* As olaconv_set_output, but the output keeps its type. */
void refill_output(olaconv_problem *problem);

/* Adds a shape's pooling to a problem without any, and fills the output anew. A window is cut down
 * to the outputs that there are. */
void add_pooling(olaconv_problem *problem, const Shape *shape);

/* The real products that the definition takes, plus an allowance for each input and output. */
int64_t problem_work(const olaconv_problem *problem);

/* On a new line. */
void print_tensor(FILE *text, const char *name, const olaconv_tensor *tensor);

/* Valid until the next call. */
const char *problem_text(const olaconv_problem *problem);

#endif
