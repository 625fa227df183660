/* The gradients' reference against the forward one, which knows nothing of them.
 *
 * The loss is the real part of the sum of conj(dy) * y. It is linear in each real of x, w and the
 * bias, but for the kinks of ReLU and max pooling, so a central difference is its gradient. */
#include "src/problem/types.h"
#include "tests/gradients/generator.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { REALS_TRIED = 6 };

static double *forward_reference(const Trial *trial, const olaconv_problem *problem,
                                 const Buffer *input) {
    const olaconv_weights weights = trial_weights(trial);
    double *output = calloc(2 * (size_t)tensor_count(&problem->output), sizeof *output);
    TRIAL_OK(trial, olaconv_reference(problem, buffer_data(input), &weights, output));
    return output;
}

static long double loss_with(Trial *trial, Buffer *operand, int64_t real, double value) {
    buffer_set(operand, real, value);
    buffer_upload(operand);
    double *output = forward_reference(trial, &trial->problem, &trial->input);
    long double loss = 0;
    for (int64_t k = 0; k < buffer_reals(&trial->output); k++)
        loss += (long double)output[k] * buffer_get(&trial->output, k);
    free(output);
    return loss;
}

static void compare_with_differences(GradientTrial *trial, int which, Buffer *operand) {
    const double step = 0x1p-20;
    Trial *base = &trial->base;
    Random random = {base->seed};
    double *gradient = gradient_reference(trial, which);
    for (int i = 0; i < REALS_TRIED; i++) {
        const int64_t last = buffer_reals(operand) - 1;
        const int64_t real = i < 2 ? i * last : random_between(&random, 0, last);
        const double value = buffer_get(operand, real);
        const long double above = loss_with(base, operand, real, value + step);
        const double slope =
            (double)(above - loss_with(base, operand, real, value - step)) / (2 * step);
        buffer_set(operand, real, value);
        buffer_upload(operand);
        TRIAL_ASSERT(base, fabs(slope - gradient[real]) < 1e-6,
                     "real %" PRId64 " of d%c is %.9g, and the slope is %.9g", real, "xwb"[which],
                     gradient[real], slope);
    }
    free(gradient);
}

/* In double precision, and with a place of its own for every element. */
static GradientTrial widened(const GradientTrial *narrow) {
    olaconv_problem problem = narrow->base.problem;
    olaconv_tensor *const tensors[] = {&problem.input, &problem.filter, &problem.output};
    problem.bias_dtype = 0;
    for (int i = 0; i < LENGTH_OF(tensors); i++)
        *tensors[i] = olaconv_packed(is_complex(tensors[i]->dtype) ? OLACONV_C128 : OLACONV_F64,
                                     tensors[i]->rank, tensors[i]->shape);
    GradientTrial trial = gradient_trial_of(narrow->base.solver, problem, WANTS_ALL);
    trial.base.seed = narrow->base.seed;
    return trial;
}

static bool check_slopes(GradientTrial *drawn) {
    GradientTrial trial = widened(drawn);
    cr_assert(gradient_open(&trial), "%s", olaconv_last_error());
    gradient_upload(&trial);
    compare_with_differences(&trial, DX, &trial.base.input);
    if (!trial.base.problem.separable)
        compare_with_differences(&trial, DW, &trial.base.weights);
    if (trial.base.problem.has_bias)
        compare_with_differences(&trial, DB, &trial.base.bias);
    gradient_close(&trial);
    return true;
}

Test(cpu_gradients, the_reference_is_the_slope_of_the_forward_one) {
    const Solver *solver = generic_gradient_solver(OLACONV_BACKEND_CPU);
    run_series(solver, (Series){check_slopes, .count = IS_BRIEF ? 10 : 200, .thrift = 1000});
    run_series(solver, (Series){check_slopes, .count = IS_BRIEF ? 4 : 60, .thrift = 1000,
                                .has_epilogue = true});
}

Test(cpu_gradients, the_reference_has_the_slopes_of_smooth_activations) {
    run_series(generic_gradient_solver(OLACONV_BACKEND_CPU),
               (Series){check_slopes, .count = IS_BRIEF ? 4 : 40, .thrift = 1000,
                        .has_epilogue = true, .is_smooth = true});
}

static bool check_transpose(GradientTrial *drawn) {
    GradientTrial trial = widened(drawn);
    Trial *base = &trial.base;
    olaconv_problem transposed = OLACONV_PROBLEM_INIT;
    base->problem.has_bias = base->problem.activation = 0;
    if (olaconv_transpose(&transposed, &base->problem) == OLACONV_ERROR_UNSUPPORTED)
        return false;
    cr_assert(gradient_open(&trial), "%s", olaconv_last_error());
    gradient_upload(&trial);
    double *expected = gradient_reference(&trial, DX),
           *actual = forward_reference(base, &transposed, &base->output);
    TRIAL_ASSERT(base, tensor_count(&transposed.output) == tensor_count(&base->problem.input), "%s",
                 "the shapes differ");
    for (int64_t real = 0; real < buffer_reals(&base->input); real++)
        TRIAL_ASSERT(base, fabs(actual[real] - expected[real]) < 1e-12,
                     "real %" PRId64 " is %.17g, and that of dx %.17g", real, actual[real],
                     expected[real]);
    free(expected);
    free(actual);
    gradient_close(&trial);
    return true;
}

Test(cpu_gradients, a_transposed_problem_gives_the_gradient_of_the_input) {
    run_series(generic_gradient_solver(OLACONV_BACKEND_CPU),
               (Series){check_transpose, .count = IS_BRIEF ? 20 : 300, .thrift = 200});
}
