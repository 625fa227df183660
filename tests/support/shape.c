#include "tests/support/shape.h"

#include "src/problem/tensor.h"
#include "src/problem/types.h"
#include "tests/support/harness.h"

#include <inttypes.h>

int shape_axes(const Shape *shape) {
    int axes = 0;
    while (axes < OLACONV_MAX_AXES && shape->size[axes] != 0)
        axes++;
    return axes;
}

static void put_channels_last(olaconv_tensor *tensor) {
    for (int d = 2; d < tensor->rank; d++)
        tensor->stride[d] *= tensor->shape[1];
    tensor->stride[1] = 1;
}

void refill_output(olaconv_problem *problem) {
    const int32_t dtype = problem->output.dtype;
    ASSERT_OK(olaconv_set_output(problem));
    problem->output.dtype = dtype;
}

void add_pooling(olaconv_problem *problem, const Shape *shape) {
    if (!shape->layer.pooling)
        return;
    problem->pooling = (int32_t)shape->layer.pooling;
    for (int axis = 0; axis < shape_axes(shape); axis++) {
        problem->pool_window[axis] =
            smaller(shape->layer.window[axis], problem->output.shape[2 + axis]);
        problem->pool_step[axis] = shape->layer.pool_step[axis];
    }
    refill_output(problem);
    if (shape->channels_last)
        put_channels_last(&problem->output);
}

olaconv_problem problem_of(Shape shape) {
    const olaconv_dtype dtype = shape.dtype ? shape.dtype : OLACONV_F32;
    const olaconv_dtype real_dtype = is_double(dtype) ? OLACONV_F64 : OLACONV_F32;
    const olaconv_dtype filter_dtype = shape.layer.filter_dtype ? shape.layer.filter_dtype
                                       : shape.real_filter      ? real_dtype
                                                                : dtype;
    const int64_t groups = larger(shape.groups, 1), inputs = larger(shape.inputs, 1);
    const int axes = shape_axes(&shape);

    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = (int32_t)(shape.operation ? shape.operation : OLACONV_CORRELATE);
    problem.boundary = (int32_t)shape.boundary;
    problem.groups = groups;
    problem.has_bias = shape.layer.has_bias;
    problem.bias_dtype = shape.layer.bias_dtype;
    problem.activation = shape.layer.smooth      ? (int32_t)shape.layer.smooth
                         : shape.layer.rectifies ? OLACONV_ACTIVATION_RELU
                                                 : OLACONV_ACTIVATION_NONE;
    problem.transposed = shape.is_transposed;
    problem.separable = shape.is_separable;
    problem.input_scale = dtype == OLACONV_I8 && holds_codes(filter_dtype) ? 0.013 : 0;
    problem.input_zero_point = shape.layer.zero_point;
    problem.output.dtype = (int32_t)shape.layer.output_dtype;
    int64_t input[OLACONV_MAX_RANK] = {larger(shape.batch, 1), groups * inputs};
    const int64_t outputs = larger(shape.outputs, 1);
    int64_t filter[OLACONV_MAX_RANK] = {groups * (shape.is_transposed ? inputs : outputs),
                                        shape.is_transposed ? outputs : inputs};
    for (int axis = 0; axis < axes; axis++) {
        input[2 + axis] = shape.size[axis];
        filter[2 + axis] = larger(shape.taps[axis], 1);
        problem.step[axis] = larger(shape.step[axis], 1);
        problem.upsampling[axis] = shape.upsampling[axis];
        problem.dilation[axis] = larger(shape.dilation[axis], 1);
    }
    problem.input = olaconv_packed(dtype, 2 + axes, input);
    problem.filter = olaconv_packed(filter_dtype, 2 + axes, filter);
    ASSERT_OK(olaconv_set_mode(&problem, shape.mode ? shape.mode : OLACONV_SAME));
    if (shape.layer.output_dtype)
        problem.output.dtype = (int32_t)shape.layer.output_dtype;
    if (shape.channels_last) {
        put_channels_last(&problem.input);
        put_channels_last(&problem.output);
    }
    add_pooling(&problem, &shape);
    return problem;
}

int64_t problem_work(const olaconv_problem *problem) {
    const int64_t products = tensor_count(&problem->filter) / problem->output.shape[1] *
                             (is_complex(problem->input.dtype) ? 2 : 1) *
                             (is_complex(problem->filter.dtype) ? 2 : 1);
    int64_t sums = tensor_count(&problem->output);
    for (int axis = 0; axis < OLACONV_MAX_AXES; axis++)
        sums *= larger(1, larger(problem->pool_window[axis], problem->pool_step[axis]));
    return sums * (products + 16) + tensor_count(&problem->input) * 4;
}

static void print_list(FILE *text, const char *name, const int64_t *values, int count) {
    fprintf(text, " %s", name);
    for (int i = 0; i < count; i++)
        fprintf(text, "%c%" PRId64, i ? ',' : ' ', values[i]);
}

void print_tensor(FILE *text, const char *name, const olaconv_tensor *tensor) {
    fprintf(text, "\n  %s %s", name, dtype_name(tensor->dtype));
    print_list(text, "shape", tensor->shape, tensor->rank);
    print_list(text, "stride", tensor->stride, tensor->rank);
}

const char *problem_text(const olaconv_problem *problem) {
    static const char *const boundaries[] = {"constant", "nearest", "symmetric", "mirror", "wrap"};
    static char characters[1024];
    FILE *text = fmemopen(characters, sizeof characters - 1, "w");
    if (!text)
        return "(no memory to print the problem)";

    const int axes = problem->input.rank - 2;
    fprintf(text, "%s%s, %s memory, groups %" PRId64 ", boundary %s, fill %g%+gi,",
            problem->operation == OLACONV_CONVOLVE ? "convolve" : "correlate",
            problem->conjugate ? " conjugated" : "",
            problem->memory == OLACONV_MEMORY_HOST ? "host" : "device", problem->groups,
            boundaries[problem->boundary], problem->fill, problem->fill_imaginary);
    print_list(text, "step", problem->step, axes);
    print_list(text, "dilation", problem->dilation, axes);
    print_list(text, "upsampling", problem->upsampling, axes);
    print_list(text, "pad_before", problem->pad_before, axes);
    print_list(text, "pad_after", problem->pad_after, axes);
    fprintf(text, "%s%s%s", problem->has_bias ? ", bias" : "",
            problem->bias_dtype ? " of halves" : "", problem->activation ? ", ReLU" : "");
    if (problem->pooling) {
        fprintf(text, ", %s pooling", problem->pooling == OLACONV_POOLING_MAX ? "max" : "average");
        print_list(text, "window", problem->pool_window, axes);
        print_list(text, "step", problem->pool_step, axes);
    }
    fprintf(text, "%s%s%s", problem->separable ? ", separable" : "",
            problem->rounding ? ", truncated" : "", problem->missing ? ", missing data" : "");
    fprintf(text, "%s%s%s", problem->transposed ? ", transposed" : "",
            problem->skip_zero_taps ? ", skips zero taps" : "",
            problem->skip_padding ? ", skips padding" : "");
    if (has_quantised_input(problem))
        fprintf(text, ", scale %g, zero point %" PRId64, problem->input_scale,
                problem->input_zero_point);
    print_tensor(text, "input", &problem->input);
    print_tensor(text, "filter", &problem->filter);
    print_tensor(text, "output", &problem->output);
    fclose(text);
    return characters;
}
