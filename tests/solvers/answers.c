/* Answers that were worked out beforehand, so that they check the reference as well as the solvers.
 * Most guard against a fault that a well-known convolution library has shipped. */
#include "tests/support/trial.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

/* Real values along one axis. The mode gives the pads unless `own_pads` is set. */
typedef struct Answer {
    const char *name;
    int64_t length, taps, outputs;
    double x[9], w[9], y[13];
    olaconv_operation operation;
    olaconv_mode mode;
    olaconv_boundary boundary;
    bool own_pads, reversed_view;
    bool direct_only; /* an FFT may spread a NaN, and loses small values beside a large one */
    int64_t pad_before, pad_after;
} Answer;

#define COUNT_OF(...) LENGTH_OF(((double[]){__VA_ARGS__}))
#define INPUT(...) .length = COUNT_OF(__VA_ARGS__), .x = {__VA_ARGS__}
#define FILTER(...) .taps = COUNT_OF(__VA_ARGS__), .w = {__VA_ARGS__}
#define OUTPUT(...) .outputs = COUNT_OF(__VA_ARGS__), .y = {__VA_ARGS__}
#define CONVOLVE(in_mode) .operation = OLACONV_CONVOLVE, .mode = OLACONV_##in_mode
#define CORRELATE(in_mode) .operation = OLACONV_CORRELATE, .mode = OLACONV_##in_mode
#define PADS(before, after) .own_pads = true, .pad_before = (before), .pad_after = (after)
#define DIGITS INPUT(1, 2, 3, 4, 5), FILTER(1, 10, 100, 1000)
#define WIDE_BORDER(kind)                                                                          \
    INPUT(1, 2), FILTER(1, 10, 100, 1e3, 1e4, 1e5, 1e6), CORRELATE(SAME),                          \
        .boundary = OLACONV_BOUNDARY_##kind

static const Answer answers[] = {
    {"scipy.signal.convolve", DIGITS, CONVOLVE(SAME), OUTPUT(12, 123, 1234, 2345, 3450)},
    {"scipy.ndimage.convolve", DIGITS, CONVOLVE(SAME), PADS(1, 2),
     OUTPUT(123, 1234, 2345, 3450, 4500)},
    {"scipy.signal.correlate", DIGITS, CORRELATE(SAME), OUTPUT(2100, 3210, 4321, 5432, 543)},
    {"PyTorch", DIGITS, CORRELATE(SAME), PADS(1, 2), OUTPUT(3210, 4321, 5432, 543, 54)},
    {"causal", DIGITS, CONVOLVE(CAUSAL), OUTPUT(1, 12, 123, 1234, 2345)},
    {"a negative pad", DIGITS, CONVOLVE(FULL), PADS(-1, 1), OUTPUT(2345, 3450)},
    {"a filter longer than the input", INPUT(1, 2), FILTER(1, 10, 100, 1000, 10000), CONVOLVE(SAME),
     OUTPUT(120, 1200)},
    {"an axis of length 1", INPUT(3), FILTER(1, 10, 100), CONVOLVE(SAME), OUTPUT(30)},
    {"a wide symmetric border", WIDE_BORDER(SYMMETRIC), OUTPUT(1221122, 1122112)},
    {"a wide mirror border", WIDE_BORDER(MIRROR), OUTPUT(2121212, 1212121)},
    {"a wide wrap border", WIDE_BORDER(WRAP), OUTPUT(2121212, 1212121)},
    {"a wide nearest border", WIDE_BORDER(NEAREST), OUTPUT(2221111, 2222111)},
    {"no rounding for tensor cores", INPUT(4097, 4096, 4099), FILTER(1, -1), CORRELATE(VALID),
     OUTPUT(1, -3)},
    {"a reversed view", INPUT(8, 6, 4, 2), FILTER(1, 10), CONVOLVE(FULL), .reversed_view = true,
     OUTPUT(8, 86, 64, 42, 20)},
    {"the last tap", INPUT(1, 2, 3, 4, 5), FILTER(1, 0, 0, 0, 0, 0, 0, 0, 2), CONVOLVE(FULL),
     OUTPUT(1, 2, 3, 4, 5, 0, 0, 0, 2, 4, 6, 8, 10)},
    {"a NaN", INPUT(1, 2, NAN, 4, 5, 6), FILTER(1, 1), CONVOLVE(FULL), .direct_only = true,
     OUTPUT(1, 3, NAN, NAN, 9, 11, 6)},
    {"an infinity", INPUT(1, 2, INFINITY, 4, 5, 6), FILTER(1, -1), CONVOLVE(FULL),
     .direct_only = true, OUTPUT(1, 1, INFINITY, -INFINITY, 1, 1, -6)},
    {"a NaN beside unused taps", INPUT(1, 2, NAN, 4, 5, 6, 7, 8, 9), FILTER(1, 1, 1),
     CONVOLVE(FULL), .direct_only = true, OUTPUT(1, 3, NAN, NAN, NAN, 15, 18, 21, 24, 17, 9)},
    {"small values after a large one", INPUT(1e8, 0, 0, 1, 2, 1), FILTER(1, 2, 1), CONVOLVE(FULL),
     .direct_only = true, OUTPUT(1e8, 2e8, 1e8, 1, 4, 6, 4, 1)},
};

/* Small whole numbers add exactly, so only a transform has an error. */
static void assert_output(Trial *trial, const double *expected, int64_t count, int parts) {
    const int output_parts = buffer_parts(&trial->output);
    const double epsilon = is_double(trial->problem.input.dtype) ? DBL_EPSILON : FLT_EPSILON;
    const olaconv_weights weights = trial_weights(trial);
    double reference[64];
    TRIAL_ASSERT(trial, tensor_count(&trial->problem.output) * parts == count,
                 "the output should have %d reals", (int)count);
    TRIAL_OK(trial,
             olaconv_reference(&trial->problem, buffer_data(&trial->input), &weights, reference));

    double largest_input = 0, l1_norm = 0;
    for (int64_t i = 0; i < buffer_reals(&trial->input); i++)
        largest_input = fmax(largest_input, fabs(buffer_get(&trial->input, i)));
    for (int64_t i = 0; i < buffer_reals(&trial->weights); i++)
        l1_norm += fabs(buffer_get(&trial->weights, i));
    const double tolerance = trial->solver->algorithm == OLACONV_ALGORITHM_FFT
                                 ? 4 * epsilon * largest_input * l1_norm
                                 : 0;

    for (int i = 0; i < buffer_reals(&trial->output); i++) {
        const int part = i % output_parts;
        const double right = part < parts ? expected[i / output_parts * parts + part] : 0;
        const double actual = buffer_get(&trial->output, i);
        TRIAL_ASSERT(trial, isnan(right) ? isnan(reference[i]) : reference[i] == right,
                     "real %d of the reference is %.9g, not %.9g", i, reference[i], right);
        TRIAL_ASSERT(trial,
                     isnan(right) ? isnan(actual)
                                  : actual == right || fabs(actual - right) <= tolerance,
                     "real %d of the output is %.9g, not %.9g", i, actual, right);
    }
    trial_verify(trial);
}

/* Lays the answer along one of several axes; the others have length 1. */
static bool check_answer(const Solver *solver, const Answer *answer, olaconv_dtype dtype, int axes,
                         int axis) {
    Shape shape = {.dtype = dtype,
                   .real_filter =
                       answer->direct_only, /* 0 times a NaN would spoil the other part */
                   .mode = answer->mode,
                   .operation = answer->operation,
                   .boundary = answer->boundary};
    for (int other = 0; other < axes; other++)
        shape.size[other] = 1;
    shape.size[axis] = answer->length;
    shape.taps[axis] = answer->taps;

    Trial trial = trial_of(solver, problem_of(shape));
    snprintf(trial.note, sizeof trial.note, "(%s)", answer->name);
    trial.misalignment = axis;
    if (answer->reversed_view)
        trial.problem.input.stride[2 + axis] = -1;
    if (answer->own_pads) {
        trial.problem.pad_before[axis] = answer->pad_before;
        trial.problem.pad_after[axis] = answer->pad_after;
        ASSERT_OK(olaconv_set_output(&trial.problem));
    }
    if (!trial_open(&trial))
        return false;
    buffer_set_real_parts(&trial.input, answer->x);
    buffer_set_real_parts(&trial.weights, answer->w);
    trial_run(&trial);
    assert_output(&trial, answer->y, answer->outputs, 1);
    trial_close(&trial);
    return true;
}

static bool check_reals(const Solver *solver, Shape shape, const double *x, const double *w,
                        const double *y, int64_t outputs) {
    Trial trial = trial_of(solver, problem_of(shape));
    if (!trial_open(&trial))
        return false;
    buffer_set_real_parts(&trial.input, x);
    buffer_set_real_parts(&trial.weights, w);
    trial_run(&trial);
    assert_output(&trial, y, outputs, 1);
    trial_close(&trial);
    return true;
}

static bool check_layer(const Solver *solver, olaconv_dtype dtype, bool channels_last) {
    static const double x[] = {-8, 4, 8, -2, 6, -7, 7, -5, 7, -7, 6, 7, -9, -3, -8, 2, -3, 0};
    static const double w[] = {-8, 1, -2, 3, -6, -6, 2,  4, -6, 8,  -7, 5,
                               -4, 7, -1, 0, -2, -3, -2, 0, -3, -9, 1,  0};
    static const double y[] = {66, -173, 57, 36, 203, -9, -1, -63, -34, -128, 28, 97};
    const Shape shape = {.dtype = dtype,
                         .size = {3, 3},
                         .taps = {2, 2},
                         .inputs = 2,
                         .outputs = 3,
                         .mode = OLACONV_VALID,
                         .channels_last = channels_last};
    return check_reals(solver, shape, x, w, y, LENGTH_OF(y));
}

/* The layer's first input and output channel alone. */
static bool check_image(const Solver *solver, olaconv_dtype dtype) {
    static const double x[] = {-8, 4, 8, -2, 6, -7, 7, -5, 7}, w[] = {-8, 1, -2, 3};
    static const double y[] = {90, -57, -7, -24};
    const Shape shape = {.dtype = dtype, .size = {3, 3}, .taps = {2, 2}, .mode = OLACONV_VALID};
    return check_reals(solver, shape, x, w, y, LENGTH_OF(y));
}

static bool check_conjugate(const Solver *solver, olaconv_dtype dtype) {
    static const double x[] = {1, 2, 3, -1}, w[] = {0, 1, 2, 0, 1, -1};
    static const double y[] = {-1, 3, 6, 6, 8, -3, -1, -3};
    Trial trial = trial_of(
        solver,
        problem_of((Shape){.dtype = dtype, .size = {2}, .taps = {3}, .mode = OLACONV_FULL}));
    trial.problem.conjugate = 1;
    if (!trial_open(&trial))
        return false;
    for (int i = 0; i < LENGTH_OF(x); i++)
        buffer_set(&trial.input, i, x[i]);
    for (int i = 0; i < LENGTH_OF(w); i++)
        buffer_set(&trial.weights, i, w[i]);
    trial_run(&trial);
    assert_output(&trial, y, LENGTH_OF(y), 2);
    trial_close(&trial);
    return true;
}

SOLVER_TEST(answers, worked_examples) {
    static const struct {
        olaconv_dtype dtype;
        int axes, axis;
    } forms[] = {
        {OLACONV_F32, 1, 0}, {OLACONV_F64, 2, 0}, {OLACONV_C64, 2, 1}, {OLACONV_C128, 3, 1}};
    int checked = 0;
    for (int form = 0; form < LENGTH_OF(forms); form++) {
        const olaconv_dtype dtype = forms[form].dtype;
        for (int i = 0; i < LENGTH_OF(answers); i++)
            if (!answers[i].direct_only || solver->algorithm == OLACONV_ALGORITHM_DIRECT)
                checked +=
                    check_answer(solver, &answers[i], dtype, forms[form].axes, forms[form].axis);
        checked += check_layer(solver, dtype, false) + check_layer(solver, dtype, true) +
                   check_image(solver, dtype);
        if (is_complex(dtype))
            checked += check_conjugate(solver, dtype);
    }
    cr_assert(checked > 0, "%s declined every example", solver->name);
}
