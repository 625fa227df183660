/* Answers in narrow types and with epilogues that were worked out beforehand, so that they check
 * the reference as well as the solvers. */
#include "tests/support/trial.h"

typedef struct Answer {
    Shape shape;
    double x[12], w[3], bias, scale, input_scale, y[5];
} Answer;

/* The sums are 1 2 3 4 5 and -2 -3 -4 -5 25. Pooling in pairs drops the last column. */
#define DIFFERENCES(type, ...)                                                                     \
    .shape = {.size = {2, 6},                                                                      \
              .taps = {1, 2},                                                                      \
              .mode = OLACONV_VALID,                                                               \
              .dtype = OLACONV_##type,                                                             \
              .layer = {.has_bias = true, __VA_ARGS__}},                                           \
    .x = {1, 2, 4, 7, 11, 16, 9, 7, 4, 0, -5, 20}, .w = {-1, 1}, .bias = -2.5

static const Answer answers[] = {
    {DIFFERENCES(F32, IN_PAIRS(MAX)), .y = {-0.5, 1.5}},
    {DIFFERENCES(F32, IN_PAIRS(AVERAGE)), .y = {-3, -3}},
    {DIFFERENCES(F16, IN_PAIRS(MAX), .rectifies = true), .y = {0, 1.5}},
    {DIFFERENCES(BF16, IN_PAIRS(AVERAGE), .rectifies = true), .y = {0, 0.5}},
    {DIFFERENCES(F32, .pooling = OLACONV_POOLING_MAX, .window = {2, 3}, .pool_step = {1, 1}),
     .y = {0.5, 1.5, 22.5}},
    {.shape =
         {.size = {4}, .taps = {3}, .mode = OLACONV_VALID, .layer = {.filter_dtype = OLACONV_I4}},
     .x = {1, 10, 100, 1000},
     .w = {-1, -8, 7},
     .scale = 0.5,
     .y = {309.5, 3095}},
    /* Outside is the zero point, and the bias is in the units of the integer sums. */
    {.shape = {.size = {4},
               .taps = {2},
               .mode = OLACONV_FULL,
               .dtype = OLACONV_I8,
               .layer = {.has_bias = true, .zero_point = 10}},
     .x = {10, 12, 7, -128},
     .w = {2, -3},
     .bias = 4,
     .scale = 0.25,
     .input_scale = 0.5,
     .y = {0.5, -0.25, 2.125, 51.5, -34}},
};

/* False if the solver declines, which the solvers of last resort must not. */
static bool open_if_taken(Trial *trial) {
    const bool is_taken = trial_open(trial);
    TRIAL_ASSERT(trial, is_taken || !strstr(trial->solver->name, "generic"), "%s",
                 olaconv_last_error());
    return is_taken;
}

SOLVER_TEST(layers, worked_answers) {
    for (const Answer *answer = answers; answer < answers + LENGTH_OF(answers); answer++) {
        Trial trial = trial_of(solver, problem_of(answer->shape));
        trial.problem.input_scale = answer->input_scale;
        if (!open_if_taken(&trial))
            continue;
        buffer_set_real_parts(&trial.input, answer->x);
        buffer_set_real_parts(&trial.weights, answer->w);
        buffer_set_real_parts(&trial.bias, &answer->bias);
        buffer_set_real_parts(&trial.scales, &answer->scale);
        trial_run(&trial);

        const olaconv_weights weights = trial_weights(&trial);
        double reference[LENGTH_OF(answer->y)];
        TRIAL_OK(&trial,
                 olaconv_reference(&trial.problem, buffer_data(&trial.input), &weights, reference));
        for (int i = 0; i < buffer_reals(&trial.output); i++)
            TRIAL_ASSERT(&trial, reference[i] == answer->y[i],
                         "result %d of the reference is %.9g, not %.9g", i, reference[i],
                         answer->y[i]);
        trial_verify(&trial);
        trial_close(&trial);
    }
}

static void fill_with(Buffer *buffer, double value) {
    for (int64_t i = 0; i < buffer_reals(buffer); i++)
        buffer_set(buffer, i, value);
}

static void assert_all(const Trial *trial, double value) {
    for (int64_t i = 0; i < buffer_reals(&trial->output); i++)
        TRIAL_ASSERT(trial, buffer_get(&trial->output, i) == value, "output %d is %.9g, not %.9g",
                     (int)i, buffer_get(&trial->output, i), value);
}

/* The input's sum, which is its spectrum's first bin, is beyond the range of f16. */
SOLVER_TEST(layers, a_half_spectrum_does_not_overflow_where_the_answer_fits) {
    static const Shape shapes[] = {
        {.size = {1024}, .taps = {4}, .mode = OLACONV_VALID, .dtype = OLACONV_F16},
        {.size = {32, 32}, .taps = {2, 2}, .mode = OLACONV_VALID, .dtype = OLACONV_F16},
    };
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        Trial trial = trial_of(solver, problem_of(shapes[i]));
        if (!open_if_taken(&trial))
            continue;
        fill_with(&trial.input, 100);
        fill_with(&trial.weights, 0.25);
        trial_run(&trial);
        assert_all(&trial, 100);
        trial_close(&trial);
    }
}

/* The most products that int8 input allows, with scales of 1. */
SOLVER_TEST(layers, integer_sums_are_exact) {
    Trial trial = trial_of(solver, problem_of((Shape){.size = {4, 5},
                                                      .taps = {4, 4},
                                                      .inputs = 4096,
                                                      .mode = OLACONV_VALID,
                                                      .dtype = OLACONV_I8,
                                                      .layer = {.zero_point = -128}}));
    trial.problem.input_scale = 1;
    if (!open_if_taken(&trial))
        return;
    TRIAL_ASSERT(&trial, solver->algorithm == OLACONV_ALGORITHM_DIRECT, "%s",
                 "an FFT cannot be exact");
    fill_with(&trial.scales, 1);
    fill_with(&trial.input, 127);
    fill_with(&trial.weights, -128);
    trial_run(&trial);
    assert_all(&trial, 65536.0 * 255 * -128);

    /* Partial sums pass 2^29 and then cancel, leaving what a float32 sum would have lost. */
    Random random = {1};
    for (int64_t i = 0; i < buffer_reals(&trial.input); i++)
        buffer_set(&trial.input, i, (double)random_between(&random, 120, 127));
    for (int64_t i = 0, count = buffer_reals(&trial.weights); i < count; i++)
        buffer_set(&trial.weights, i, i < count / 2 ? 127 : -127);
    trial_run(&trial);
    const olaconv_report report = trial_verify(&trial);
    TRIAL_ASSERT(&trial, report.relative_l2_error == 0, "%.9g should be %.9g", report.actual,
                 report.expected);
    trial_close(&trial);
}
