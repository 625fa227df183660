/* Worked answers for mixed types, factors, upsampling and missing data, on every solver. */
#include "tests/support/trial.h"

#include <math.h>

#define VALUES(...) ((const double[]){__VA_ARGS__})

/* Integers must match exactly, and other outputs to a few roundings. */
static void expect_answer(const Solver *solver, olaconv_problem problem, const double *samples,
                          const double *weights, const double *answer) {
    Trial trial = trial_of(solver, problem);
    if (!trial_open(&trial))
        return;
    buffer_set_real_parts(&trial.input, samples);
    buffer_set_real_parts(&trial.weights, weights);
    trial_run(&trial);
    double largest = 0;
    for (int64_t i = 0; i < buffer_reals(&trial.output); i++)
        largest = fmax(largest, fabs(answer[i]));
    for (int64_t i = 0; i < buffer_reals(&trial.output); i++) {
        const double actual = buffer_get(&trial.output, i);
        const double tolerance = is_integer(problem.output.dtype) ? 0 : 1e-6 * largest;
        TRIAL_ASSERT(&trial,
                     isnan(answer[i]) ? isnan(actual) : fabs(actual - answer[i]) <= tolerance,
                     "output %d is %.9g and not %.9g", (int)i, actual, answer[i]);
    }
    trial_verify(&trial);
    trial_close(&trial);
}

static olaconv_problem line(olaconv_dtype input, olaconv_dtype filter, olaconv_dtype output,
                            int64_t samples, int64_t taps) {
    return problem_of((Shape){.dtype = input,
                              .mode = OLACONV_VALID,
                              .size = {samples},
                              .taps = {taps},
                              .layer = {.filter_dtype = filter, .output_dtype = output}});
}

SOLVER_TEST(answers, integers_round_and_saturate_or_truncate_and_wrap) {
    const double *samples = VALUES(1, 3, 250, 250, 0, 8), *taps = VALUES(1.5, -0.3);
    /* The sums are 0.6, -70.5, 300, 375 and -2.4, but for the last bits of the second. */
    olaconv_problem problem = line(OLACONV_U8, OLACONV_F64, OLACONV_U8, 6, 2);
    expect_answer(solver, problem, samples, taps, VALUES(1, 0, 255, 255, 0));
    problem.rounding = OLACONV_ROUNDING_TRUNCATE;
    expect_answer(solver, problem, samples, taps, VALUES(0, 186, 44, 119, 254));
    problem.output.dtype = OLACONV_I16;
    expect_answer(solver, problem, samples, taps, VALUES(0, -70, 300, 375, -2));
    expect_answer(solver, line(OLACONV_I8, OLACONV_F32, OLACONV_I8, 4, 2),
                  VALUES(-100, -100, 100, 3), VALUES(1, 2), VALUES(-128, 100, 106));
}

SOLVER_TEST(answers, truncation_keeps_flat_white) {
    const double seventh = 1.0 / 7;
    for (int filter = OLACONV_F32; filter <= OLACONV_F64; filter++) {
        olaconv_problem problem = line(OLACONV_U8, (olaconv_dtype)filter, OLACONV_U8, 8, 7);
        problem.rounding = OLACONV_ROUNDING_TRUNCATE;
        expect_answer(solver, problem, VALUES(255, 255, 255, 255, 255, 255, 255, 254),
                      VALUES(seventh, seventh, seventh, seventh, seventh, seventh, seventh),
                      VALUES(255, 254));
    }
}

SOLVER_TEST(answers, a_double_filter_sums_floats_in_double) {
    expect_answer(solver, line(OLACONV_F32, OLACONV_F64, OLACONV_F32, 4, 3),
                  VALUES(101325, 101326, 101325.5, 101325.25), VALUES(0.1, -0.2, 0.1),
                  VALUES(-0.15, 0.025));
}

SOLVER_TEST(answers, factors_meet_the_fill_in_the_corners_too) {
    olaconv_problem problem = problem_of((Shape){
        .size = {1, 2}, .taps = {2, 3}, .is_separable = true, .operation = OLACONV_CONVOLVE});
    problem.fill = 7;
    /* Reversed, the rows of taps are 30 20 10 over the fill, and 3 2 1 over the samples. */
    expect_answer(solver, problem, VALUES(4, 5), VALUES(1, 10, 1, 2, 3),
                  VALUES(420 + 21 + 8 + 5, 420 + 12 + 10 + 7));
}

SOLVER_TEST(answers, upsampling_with_a_step_resamples) {
    Shape shape = {.mode = OLACONV_FULL,
                   .operation = OLACONV_CONVOLVE,
                   .size = {3},
                   .taps = {4},
                   .upsampling = {3}};
    const double *samples = VALUES(1, 2, 3), *taps = VALUES(1, 10, 100, 1000);
    expect_answer(solver, problem_of(shape), samples, taps,
                  VALUES(1, 10, 100, 1002, 20, 200, 2003, 30, 300, 3000));
    shape.step[0] = 2;
    expect_answer(solver, problem_of(shape), samples, taps, VALUES(1, 100, 20, 2003, 300));
    /* A NaN tap meets no zero between the samples. */
    shape.taps[0] = 2;
    shape.step[0] = 1;
    shape.size[0] = 2;
    expect_answer(solver, problem_of(shape), samples, VALUES(5, NAN), VALUES(5, NAN, 0, 10, NAN));
}

SOLVER_TEST(answers, missing_samples_are_left_out) {
    olaconv_problem problem = problem_of((Shape){.size = {7}, .taps = {3}});
    const double *samples = VALUES(4, 8, NAN, NAN, NAN, 99, 1), *taps = VALUES(1, 2, 1);
    problem.missing = OLACONV_MISSING_NAN;
    expect_answer(solver, problem, samples, taps,
                  VALUES(4, 20.0 / 3, 8, NAN, 99, 199.0 / 3, 25.25));
    problem.missing = OLACONV_MISSING_VALUE;
    problem.missing_value = 99;
    problem.fill = NAN;
    expect_answer(solver, problem, samples, taps, VALUES(16.0 / 3, 20.0 / 3, 8, NAN, NAN, 1, 1));
}
