/* Which element types go together, and the settings that depend on them. */
#ifndef OLACONV_SRC_PROBLEM_TYPES_H
#define OLACONV_SRC_PROBLEM_TYPES_H

#include "internal/formats.h"
#include "runtime/error.h"

/* These two alone decide what is quantised. All else asks them, or the Geometry. */
static inline bool has_quantised_input(const olaconv_problem *problem) {
    return problem->input.dtype == OLACONV_I8;
}

static inline bool has_scales(const olaconv_problem *problem) {
    return holds_codes((olaconv_dtype)problem->filter.dtype);
}

/* For a problem with checked tensors. Writes out input_scale. */
olaconv_status read_types(olaconv_problem *problem);

/* The output's type, given what the caller has left in output.dtype. */
olaconv_dtype output_dtype_for(const olaconv_problem *problem);

/* A part of the fill value as the input's type holds it; for quantised input, the zero point. */
double held_fill(const olaconv_problem *problem, double value);

/* What goes with weights.bias and weights.scales; empty if the problem has none. An int32 bias
 * passes for f32 here, whose size it has. */
olaconv_tensor bias_tensor(const olaconv_problem *problem);
olaconv_tensor scales_tensor(const olaconv_problem *problem);

#endif
