#include "src/gradients/problems.h"

#include "src/problem/problem.h"
#include "src/problem/tensor.h"
#include "src/problem/transpose.h"

static int spatial_axes(const olaconv_problem *problem) {
    return problem->input.rank - FIRST_AXIS;
}

static olaconv_tensor with_five_dimensions(olaconv_tensor tensor) {
    for (; tensor.rank < OLACONV_MAX_RANK; tensor.rank++) {
        tensor.shape[tensor.rank] = 1;
        tensor.stride[tensor.rank] = 0;
    }
    return tensor;
}

GradientPass clearing_pass(const olaconv_tensor *tensor) {
    return (GradientPass){.to = with_five_dimensions(*tensor)}; /* it gathers from no elements */
}

/* Unless windows overlap or average, or a slope scales it, each element of dz is one of dy or 0,
 * which dy's type holds. */
static olaconv_dtype unpooled_dtype(const olaconv_problem *problem) {
    bool selects = problem->pooling != OLACONV_POOLING_AVERAGE && !has_smooth_activation(problem);
    for (int axis = 0; axis < OLACONV_MAX_AXES; axis++)
        selects &= problem->pool_window[axis] <= problem->pool_step[axis];
    return selects ? (olaconv_dtype)problem->output.dtype : sum_dtype_for(problem);
}

/* The forward problem as far as its bias, with dz as its output. */
static olaconv_problem linear_problem(const Backward *backward) {
    const olaconv_problem *problem = &backward->forward;
    olaconv_problem linear = *problem;
    linear.output = backward->gradients.output;
    if (!backward->unpools)
        return linear;
    linear.activation = linear.pooling = 0;
    for (int axis = 0; axis < OLACONV_MAX_AXES; axis++)
        linear.pool_window[axis] = linear.pool_step[axis] = 1;
    for (int axis = 0; axis < spatial_axes(problem); axis++)
        linear.output.shape[FIRST_AXIS + axis] = unpooled_length(problem, axis);
    linear.output.dtype = unpooled_dtype(problem);
    tensor_pack_like(&linear.output, &problem->output);
    return linear;
}

static void state_unpooling(Backward *backward, const olaconv_problem *linear) {
    const olaconv_problem *problem = &backward->forward;
    backward->unpooling =
        (GradientPass){.from = with_five_dimensions(backward->gradients.output),
                       .to = with_five_dimensions(linear->output),
                       .unpools = true,
                       .rectifies = problem->activation == OLACONV_ACTIVATION_RELU,
                       .smooth = has_smooth_activation(problem) ? problem->activation : 0,
                       .pooling = problem->pooling,
                       .sum_dtype = sum_dtype_for(problem)};
    memcpy(backward->unpooling.window, problem->pool_window, sizeof problem->pool_window);
    memcpy(backward->unpooling.step, problem->pool_step, sizeof problem->pool_step);
    backward->has_stage[STAGE_SUMS] = compares_sums(problem);
    backward->stage[STAGE_SUMS] = *linear;
    backward->stage[STAGE_SUMS].output.dtype = sum_dtype_for(problem);
}

/* Makes the samples that the outputs read, inside the input or not, into a problem's input. Returns
 * false if they are just the input's own. */
static bool absorb_boundary(olaconv_problem *problem, int64_t first[AXES]) {
    const olaconv_tensor input = problem->input;
    bool differs = false;
    for (int axis = 0; axis < spatial_axes(problem); axis++) {
        const int64_t upsampling = problem->upsampling[axis], pad = problem->pad_before[axis];
        const int64_t last_place =
            (problem->output.shape[FIRST_AXIS + axis] - 1) * problem->step[axis] +
            extent_along(problem, axis) - 1 - pad;
        first[axis] = -divide_down(pad, upsampling);
        const int64_t count = larger(divide_down(last_place, upsampling) - first[axis] + 1, 1);
        differs |= first[axis] != 0 || count != input.shape[FIRST_AXIS + axis];
        problem->input.shape[FIRST_AXIS + axis] = count;
        problem->pad_before[axis] = pad + first[axis] * upsampling;
    }
    problem->input.dtype = sum_dtype_for(problem);
    tensor_pack_like(&problem->input, &input);
    return differs;
}

static void state_input_gradient(Backward *backward, olaconv_problem linear) {
    const olaconv_boundary boundary = linear.boundary;
    linear.input = backward->gradients.input;
    linear.boundary = OLACONV_BOUNDARY_CONSTANT;
    linear.fill = linear.fill_imaginary = 0;
    olaconv_problem extended = linear;
    GradientPass *folding = &backward->folding;
    backward->folds =
        boundary != OLACONV_BOUNDARY_CONSTANT && absorb_boundary(&extended, folding->first);
    folding->from = with_five_dimensions(extended.input);
    folding->to = with_five_dimensions(linear.input);
    folding->boundary = boundary;
    backward->stage[STAGE_INPUT] = transposed_problem(backward->folds ? &extended : &linear);
}

/* A problem and its transpose have the same filter gradient. Steps suit the solvers better than
 * upsampling does. */
static bool is_better_transposed(const olaconv_problem *problem) {
    bool upsamples = false, steps = false;
    for (int axis = 0; axis < OLACONV_MAX_AXES; axis++) {
        upsamples |= problem->upsampling[axis] > 1;
        steps |= problem->step[axis] > 1;
    }
    return upsamples && !steps && problem->boundary == OLACONV_BOUNDARY_CONSTANT &&
           problem->fill == 0 && problem->fill_imaginary == 0;
}

static void state_filter_gradient(Backward *backward, olaconv_problem linear) {
    linear.filter = backward->gradients.filter;
    linear.has_bias = linear.bias_dtype = 0;
    linear.separable = linear.skip_zero_taps = linear.skip_padding = 0;
    backward->exchanges_operands = is_better_transposed(&linear);
    backward->stage[STAGE_FILTER] =
        backward->exchanges_operands ? transposed_problem(&linear) : linear;
}

/* The real parts of a complex tensor; any other as it is. */
static olaconv_tensor real_parts(olaconv_tensor tensor) {
    const olaconv_dtype dtype = (olaconv_dtype)tensor.dtype;
    for (int d = 0; d < tensor.rank; d++)
        tensor.stride[d] = tensor.shape[d] > 1 ? tensor.stride[d] * part_count(dtype) : 0;
    if (is_complex(dtype))
        tensor.dtype = is_double(dtype) ? OLACONV_F64 : OLACONV_F32;
    return tensor;
}

/* It runs once for each part of complex data, since a product with 1 + 0i would carry a NaN from
 * one part to the other. */
static olaconv_problem bias_problem(const olaconv_problem *linear) {
    const olaconv_tensor *dz = &linear->output;
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CORRELATE;
    problem.input = problem.output = real_parts(*dz);
    memset(problem.input.stride, 0, sizeof problem.input.stride);
    problem.groups = dz->shape[CHANNEL_DIMENSION];
    problem.filter = real_parts(
        olaconv_packed(sum_dtype_for(linear), dz->rank, (int64_t[]){problem.groups, 1, 1, 1, 1}));
    problem.memory = linear->memory;
    problem.input_scale = 1;
    for (int axis = 0; axis < OLACONV_MAX_AXES; axis++)
        problem.step[axis] = problem.dilation[axis] = problem.upsampling[axis] =
            problem.pool_window[axis] = problem.pool_step[axis] = 1;
    return problem;
}

Backward state_backward(const olaconv_problem *problem, const olaconv_gradients *gradients) {
    Backward backward = {.forward = *problem, .gradients = *gradients};
    if (tensor_count(&problem->output) == 0)
        return backward;
    backward.unpools = problem->activation || problem->pooling;
    const olaconv_problem linear = linear_problem(&backward);
    backward.has_stage[STAGE_INPUT] = gradients->input.rank > 0;
    backward.has_stage[STAGE_FILTER] = gradients->filter.rank > 0;
    backward.has_stage[STAGE_BIAS] = gradients->bias;
    if (backward.unpools)
        state_unpooling(&backward, &linear);
    if (backward.has_stage[STAGE_INPUT])
        state_input_gradient(&backward, linear);
    if (backward.has_stage[STAGE_FILTER])
        state_filter_gradient(&backward, linear);
    if (backward.has_stage[STAGE_BIAS])
        backward.stage[STAGE_BIAS] = bias_problem(&linear);
    return backward;
}
