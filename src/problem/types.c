#include "src/problem/types.h"

#include "internal/formats.h"
#include "runtime/error.h"
#include "src/problem/tensor.h"

#include <float.h>
#include <inttypes.h>

/* A sample less its zero point is at most 255 in size and a tap 128, so this many fit an int32. */
enum { MAX_INTEGER_PRODUCTS = 1 << 16 };

double held_fill(const olaconv_problem *problem, double value) {
    const olaconv_dtype dtype = problem->input.dtype;
    if (has_quantised_input(problem))
        return (double)problem->input_zero_point;
    if (is_double(dtype))
        return value;
    union {
        float single;
        uint16_t half;
    } held;
    write_float(&held, dtype, 0, (float)value);
    return read_float(&held, dtype, 0);
}

static olaconv_tensor for_each_channel(const olaconv_problem *problem, olaconv_dtype dtype,
                                       bool is_present) {
    return olaconv_packed(dtype, 3, (int64_t[]){1, 1, is_present ? problem->filter.shape[0] : 0});
}

olaconv_tensor bias_tensor(const olaconv_problem *problem) {
    return for_each_channel(problem, sum_dtype_of(problem->input.dtype), problem->has_bias);
}

olaconv_tensor scales_tensor(const olaconv_problem *problem) {
    return for_each_channel(problem, OLACONV_F32, has_scales(problem));
}

olaconv_dtype output_dtype_for(const olaconv_problem *problem) {
    if (!has_quantised_input(problem))
        return problem->input.dtype;
    return is_half(problem->output.dtype) ? problem->output.dtype : OLACONV_F32;
}

/* NULL if the filter suits the data; otherwise the types that would. */
static const char *wanted_filter(const olaconv_problem *problem) {
    const olaconv_dtype data = problem->input.dtype, filter = problem->filter.dtype;
    if (has_quantised_input(problem))
        return filter == OLACONV_I8 || filter == OLACONV_I4 ? NULL : "i8 or i4";
    if (filter == data)
        return NULL;
    if (is_double(data))
        return filter == OLACONV_F64 ? NULL : is_complex(data) ? "c128 or f64" : "f64";
    if (filter == OLACONV_F32 || holds_codes(filter))
        return NULL;
    return data == OLACONV_F32 ? "f32, i8, e4m3 or i4" : "the input's type, f32, i8, e4m3 or i4";
}

static olaconv_status check_dtypes(const olaconv_problem *problem) {
    const olaconv_dtype data = problem->input.dtype, filter = problem->filter.dtype;
    if (holds_codes(data) && !has_quantised_input(problem))
        return FAIL(OLACONV_ERROR_UNSUPPORTED, "problem.input.dtype is %s, which is for filters",
                    dtype_name(data));
    if (problem->output.dtype != (int32_t)output_dtype_for(problem))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.output.dtype is %s; for %s input it must be %s",
                    dtype_name(problem->output.dtype), dtype_name(data),
                    has_quantised_input(problem) ? "f32, f16 or bf16" : "the same");
    if (wanted_filter(problem))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.filter.dtype is %s; for %s input it must be %s", dtype_name(filter),
                    dtype_name(data), wanted_filter(problem));
    return OLACONV_OK;
}

static olaconv_status check_fill(const olaconv_problem *problem, const char *field, double value) {
    const olaconv_dtype dtype = problem->input.dtype;
    if (value != 0 && problem->boundary != OLACONV_BOUNDARY_CONSTANT)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.%s is %g, but only OLACONV_BOUNDARY_CONSTANT has a fill", field,
                    value);
    if (value != 0 && has_quantised_input(problem))
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.%s is %g; it must be 0 for i8 input, whose zero point lies outside it",
                    field, value);
    if (!is_double(dtype) && isfinite(value) &&
        (fabs(value) > FLT_MAX || isinf(held_fill(problem, value))))
        return FAIL(OLACONV_ERROR_INVALID, "problem.%s is %g, which %s cannot hold", field, value,
                    dtype_name(dtype));
    return OLACONV_OK;
}

static olaconv_status check_integer_input(const olaconv_problem *problem) {
    const int64_t products = tensor_count(&problem->filter) / problem->filter.shape[0];
    if (!(problem->input_scale >= FLT_MIN && problem->input_scale <= FLT_MAX))
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.input_scale is %g; it must be positive and in f32's normal range",
                    problem->input_scale);
    if (problem->input_zero_point < INT8_MIN || problem->input_zero_point > INT8_MAX)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.input_zero_point is %" PRId64 "; it must be from -128 to 127",
                    problem->input_zero_point);
    if (products > MAX_INTEGER_PRODUCTS)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.filter has %" PRId64 " taps for each output; i8 input allows %d, so "
                    "that an int32 holds their sum",
                    products, MAX_INTEGER_PRODUCTS);
    return OLACONV_OK;
}

olaconv_status read_types(olaconv_problem *problem) {
    TRY(check_dtypes(problem));
    if (problem->fill_imaginary != 0 && !is_complex(problem->input.dtype))
        return FAIL(OLACONV_ERROR_INVALID, "problem.fill_imaginary is %g, but the data is real",
                    problem->fill_imaginary);
    TRY(check_fill(problem, "fill", problem->fill));
    TRY(check_fill(problem, "fill_imaginary", problem->fill_imaginary));

    if (problem->input_scale == 0)
        problem->input_scale = 1;
    if (has_quantised_input(problem))
        return check_integer_input(problem);
    if (problem->input_scale != 1 || problem->input_zero_point != 0)
        return FAIL(OLACONV_ERROR_INVALID, "problem.%s is set, but the input is %s and not i8",
                    problem->input_zero_point ? "input_zero_point" : "input_scale",
                    dtype_name(problem->input.dtype));
    return OLACONV_OK;
}
