/* Which element types go together, and the settings that depend on them. */
#ifndef OLACONV_SRC_PROBLEM_TYPES_H
#define OLACONV_SRC_PROBLEM_TYPES_H

#include "internal/formats.h"
#include "runtime/error.h"

/* These two alone decide what is quantised. All else asks them, or the Geometry. */
static inline bool has_quantised_input(const olaconv_problem *problem) {
    return problem->input.dtype == OLACONV_I8 && holds_codes((olaconv_dtype)problem->filter.dtype);
}

static inline bool has_scales(const olaconv_problem *problem) {
    return holds_codes((olaconv_dtype)problem->filter.dtype);
}

/* SiLU or a GELU. */
static inline bool has_smooth_activation(const olaconv_problem *problem) {
    return problem->activation && problem->activation != OLACONV_ACTIVATION_RELU;
}

/* The output channels of all groups, and the input channels of one. */
static inline int64_t filter_outputs(const olaconv_problem *problem) {
    const int64_t *shape = problem->filter.shape;
    return problem->transposed ? saturating_product(shape[1], problem->groups) : shape[0];
}

static inline int64_t filter_inputs(const olaconv_problem *problem) {
    const int64_t *shape = problem->filter.shape;
    return problem->transposed ? shape[0] / problem->groups : shape[1];
}

/* Sums are as precise as the filter, and complex if the input is. */
static inline olaconv_dtype sum_dtype_for(const olaconv_problem *problem) {
    const bool has_parts = is_complex((olaconv_dtype)problem->input.dtype);
    if (is_double((olaconv_dtype)problem->filter.dtype))
        return has_parts ? OLACONV_C128 : OLACONV_F64;
    return has_parts ? OLACONV_C64 : OLACONV_F32;
}

/* For a problem with checked tensors. Writes out input_scale. */
olaconv_status read_types(olaconv_problem *problem);

/* The type that olaconv_set_output gives the output, given what the caller has left in
 * output.dtype. */
olaconv_dtype output_dtype_for(const olaconv_problem *problem);

/* The nearest value that a real of the type holds. */
double held_as(olaconv_dtype dtype, double value);

/* A part of the fill value as a half input's type holds it, or else as the sums' type does. For
 * quantised input, the zero point. */
double held_fill(const olaconv_problem *problem, double value);

/* The sample that is missing besides NaN, or NaN. */
double missing_sample(const olaconv_problem *problem);

/* What goes with weights.values: the filter, or the factors of a separable one. */
olaconv_tensor values_tensor(const olaconv_problem *problem);
olaconv_tensor factors_tensor(const olaconv_tensor *filter);

/* What goes with weights.bias and weights.scales; empty if the problem has none. An int32 bias
 * passes for f32 here, whose size it has. */
olaconv_tensor callers_bias_tensor(const olaconv_problem *problem);
olaconv_tensor scales_tensor(const olaconv_problem *problem);

/* The bias as solvers read it, in the type of the sums. */
olaconv_tensor widened_bias_tensor(const olaconv_problem *problem);

#endif
