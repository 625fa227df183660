#include "src/problem/types.h"

#include "internal/formats.h"
#include "runtime/error.h"
#include "src/problem/tensor.h"

#include <float.h>
#include <inttypes.h>

/* A sample less its zero point is at most 255 in size and a tap 128, so this many fit an int32. */
enum { MAX_INTEGER_PRODUCTS = 1 << 16 };

double held_as(olaconv_dtype dtype, double value) {
    union {
        double wide;
        float single;
        uint16_t two_bytes;
        int16_t signed_bytes;
    } held;
    write_real(&held, dtype, 0, value);
    return read_real(&held, dtype, 0);
}

static olaconv_dtype fill_dtype(const olaconv_problem *problem) {
    return is_half(problem->input.dtype) ? (olaconv_dtype)problem->input.dtype
                                         : sum_dtype_for(problem);
}

double held_fill(const olaconv_problem *problem, double value) {
    return has_quantised_input(problem) ? (double)problem->input_zero_point
                                        : held_as(fill_dtype(problem), value);
}

double missing_sample(const olaconv_problem *problem) {
    return problem->missing == OLACONV_MISSING_VALUE
               ? held_as(problem->input.dtype, problem->missing_value)
               : NAN;
}

olaconv_tensor factors_tensor(const olaconv_tensor *filter) {
    int64_t shape[] = {filter->shape[0], filter->shape[1], 0};
    for (int d = 2; d < filter->rank; d++)
        shape[2] += filter->shape[d];
    return olaconv_packed(filter->dtype, 3, shape);
}

olaconv_tensor values_tensor(const olaconv_problem *problem) {
    return problem->separable ? factors_tensor(&problem->filter) : problem->filter;
}

static olaconv_tensor for_each_channel(const olaconv_problem *problem, olaconv_dtype dtype,
                                       bool is_present) {
    return olaconv_packed(dtype, 3, (int64_t[]){1, 1, is_present ? filter_outputs(problem) : 0});
}

olaconv_tensor widened_bias_tensor(const olaconv_problem *problem) {
    return for_each_channel(problem, sum_dtype_for(problem), problem->has_bias);
}

olaconv_tensor callers_bias_tensor(const olaconv_problem *problem) {
    olaconv_tensor bias = widened_bias_tensor(problem);
    bias.dtype = problem->bias_dtype ? (int32_t)problem->bias_dtype : bias.dtype;
    return bias;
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
        return filter != OLACONV_E4M3 ? NULL : "i8 or i4, or for plain integers f32 or f64";
    if (filter == OLACONV_F64 || (is_complex(data) && filter == OLACONV_C128))
        return NULL;
    if (is_double(data))
        return is_complex(data) ? "c128 or f64" : "f64";
    if (filter == OLACONV_F32 || holds_codes(filter) ||
        (filter == data && (is_half(data) || is_complex(data))))
        return NULL;
    return is_complex(data) ? "c64, c128, f32, f64, i8, e4m3 or i4"
           : is_half(data)  ? "the input's type, f32, f64, i8, e4m3 or i4"
                            : "f32, f64, i8, e4m3 or i4";
}

/* The same for the output. */
static const char *wanted_output(const olaconv_problem *problem) {
    const olaconv_dtype output = problem->output.dtype;
    if (has_quantised_input(problem))
        return output == OLACONV_F32 || is_half(output) ? NULL : "f32, f16 or bf16";
    if (is_complex(output) != is_complex(problem->input.dtype))
        return is_complex(output) ? "real" : "complex";
    if (holds_codes(output) && !is_integer(output))
        return "a type for data";
    return is_double(output) && !is_double(problem->filter.dtype)
               ? "no wider than the sums, which have the filter's precision"
               : NULL;
}

static olaconv_status check_dtypes(const olaconv_problem *problem) {
    const olaconv_dtype data = problem->input.dtype, filter = problem->filter.dtype;
    if (holds_codes(data) && !is_integer(data))
        return FAIL(OLACONV_ERROR_UNSUPPORTED, "problem.input.dtype is %s, which is for filters",
                    dtype_name(data));
    if (wanted_filter(problem))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.filter.dtype is %s; for %s input it must be %s", dtype_name(filter),
                    dtype_name(data), wanted_filter(problem));
    if (wanted_output(problem))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.output.dtype is %s; for %s input and a filter of %s it must be %s",
                    dtype_name(problem->output.dtype), dtype_name(data), dtype_name(filter),
                    wanted_output(problem));
    if (problem->separable && sum_dtype_of(filter) != filter)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.filter.dtype is %s; a separable filter must be f32, f64, c64 or c128",
                    dtype_name(filter));
    if (problem->transposed && holds_codes(filter))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.filter.dtype is %s; a transposed filter must not be quantised",
                    dtype_name(filter));
    return OLACONV_OK;
}

static olaconv_status check_rounding(const olaconv_problem *problem) {
    if (problem->rounding < OLACONV_ROUNDING_NEAREST ||
        problem->rounding > OLACONV_ROUNDING_TRUNCATE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.rounding is %d; it must be OLACONV_ROUNDING_NEAREST or _TRUNCATE",
                    problem->rounding);
    if (problem->rounding && !is_integer(problem->output.dtype))
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.rounding is set, but the output is %s and not of integers",
                    dtype_name(problem->output.dtype));
    return OLACONV_OK;
}

static olaconv_status check_missing(const olaconv_problem *problem) {
    const olaconv_dtype dtype = problem->input.dtype;
    const double value = problem->missing_value, held = held_as(dtype, value);
    if (problem->missing < OLACONV_MISSING_NONE || problem->missing > OLACONV_MISSING_VALUE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.missing is %d; it must be OLACONV_MISSING_NONE, _NAN or _VALUE",
                    problem->missing);
    if (value != 0 && problem->missing != OLACONV_MISSING_VALUE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.missing_value is %g, but problem.missing is not OLACONV_MISSING_VALUE",
                    value);
    if (is_integer(dtype) ? held != value : isfinite(value) && isinf(held))
        return FAIL(OLACONV_ERROR_INVALID, "problem.missing_value is %g, which %s cannot hold",
                    value, dtype_name(dtype));
    if (problem->missing && (is_complex(dtype) || has_quantised_input(problem)))
        return FAIL(OLACONV_ERROR_UNSUPPORTED, "problem.missing is set, but the input is %s",
                    is_complex(dtype) ? "complex" : "quantised");
    if (problem->missing && problem->skip_padding)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.missing and problem.skip_padding are both set; a fill of NaN leaves "
                    "the padding out");
    return OLACONV_OK;
}

static olaconv_status check_fill(const olaconv_problem *problem, const char *field, double value) {
    const olaconv_dtype dtype = fill_dtype(problem);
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

/* Leaves 0 unless the bias must be widened. */
static olaconv_status read_bias_dtype(olaconv_problem *problem) {
    const int64_t dtype = problem->bias_dtype;
    const olaconv_dtype sums = sum_dtype_for(problem);
    const bool is_narrow = dtype == OLACONV_F16 || dtype == OLACONV_BF16;
    if (dtype && has_quantised_input(problem))
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.bias_dtype is set, but quantised input has a bias of int32");
    if (dtype && dtype != sums && !(is_narrow && sums == OLACONV_F32))
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.bias_dtype is %" PRId64
                    "; for sums of %s it must be 0%s or their type",
                    dtype, dtype_name(sums), sums == OLACONV_F32 ? ", f16, bf16" : "");
    problem->bias_dtype = is_narrow && problem->has_bias ? dtype : 0;
    return OLACONV_OK;
}

olaconv_status read_types(olaconv_problem *problem) {
    TRY(check_dtypes(problem));
    TRY(read_bias_dtype(problem));
    TRY(check_rounding(problem));
    TRY(check_missing(problem));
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
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.%s is set, but the input of %s is not quantised: that takes i8 under "
                    "a filter of i8 or i4",
                    problem->input_zero_point ? "input_zero_point" : "input_scale",
                    dtype_name(problem->input.dtype));
    return OLACONV_OK;
}
