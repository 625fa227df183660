/* Containment of NaN and infinity. The verifier wants each exactly where the reference has it. */
#include "tests/support/generator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static Trial contained_trial(const Solver *solver, Shape shape, bool skips_zero_taps) {
    Trial trial = trial_of(solver, problem_of(shape));
    trial.problem.skip_zero_taps = skips_zero_taps;
    trial.non_finite = skips_zero_taps ? OLACONV_NON_FINITE_MAY_SPREAD : OLACONV_NON_FINITE_DEFAULT;
    return trial;
}

/* Six samples and three taps, correlated. */
typedef struct Answer {
    const char *name;
    double x[6], w[3], y[6], fill;
    bool skips_zero_taps, rectifies, skips_padding;
} Answer;

#define INF INFINITY
static const Answer answers[] = {
    {"a NaN", {1, 2, NAN, 4, 5, 6}, {1, 1, 1}, .y = {3, NAN, NAN, NAN, 15, 11}},
    {"an infinity", {1, 2, INF, 4, 5, 6}, {1, 2, -1}, .y = {0, -INF, INF, INF, 8, 17}},
    {"two infinities", {1, INF, -INF, 4, 5, 6}, {1, 1, 1}, .y = {INF, NAN, NAN, -INF, 15, 11}},
    {"a zero tap", {1, 2, INF, 4, 5, 6}, {1, 0, 1}, .y = {2, INF, NAN, INF, 10, 5}},
    {"a skipped tap",
     {1, 2, NAN, 4, 5, 6},
     {1, 0, 1},
     {2, NAN, 6, NAN, 10, 5},
     .skips_zero_taps = true},
    {"only skipped taps", {NAN, 2, INF, 4, 5, 6}, {0, -0.0, 0}, {0}, .skips_zero_taps = true},
    {"the fill", {1, 2, 3, 4, 5, 6}, {1, 1, -1}, {INF, 0, 1, 2, 3, -INF}, .fill = INF},
    {"a skipped fill",
     {1, 2, 3, 4, 5, 6},
     {0, 1, 1},
     {3, 5, 7, 9, 11, NAN},
     NAN,
     .skips_zero_taps = true},
    {"an infinite tap", {1, -2, 0, 4, 5, 6}, {INF, 1, 1}, .y = {NAN, INF, -INF, NAN, INF, INF}},
    {"skipped padding",
     {1, -2, 0, 4, 5, 6},
     {INF, 1, 1},
     {-1, INF, -INF, NAN, INF, INF},
     .skips_padding = true},
    {"a NaN over skipped padding",
     {1, 2, 3, 4, 5, 6},
     {1, 1, NAN},
     {NAN, NAN, NAN, NAN, NAN, 11},
     .skips_padding = true},
    {"ReLU", {1, 2, -INF, 4, 5, 6}, {1, 1, 1}, {3, 0, 0, 0, 15, 11}, .rectifies = true},
};

static bool check_answer(const Solver *solver, const Answer *answer, Shape shape) {
    shape.layer.rectifies = answer->rectifies;
    Trial trial = contained_trial(solver, shape, answer->skips_zero_taps);
    trial.problem.fill = answer->fill;
    trial.problem.skip_padding = answer->skips_padding;
    snprintf(trial.note, sizeof trial.note, "(%s)", answer->name);
    if (!trial_open(&trial))
        return false;
    buffer_set_real_parts(&trial.input, answer->x);
    buffer_set_real_parts(&trial.weights, answer->w);
    trial_run(&trial);
    for (int i = 0; i < LENGTH_OF(answer->y); i++) {
        const double actual = buffer_get(&trial.output, i), right = answer->y[i];
        TRIAL_ASSERT(&trial,
                     isnan(right) ? isnan(actual) : actual == right || fabs(actual - right) < 1e-5,
                     "output %d is %.9g, not %.9g", i, actual, right);
    }
    trial_verify(&trial);
    trial_close(&trial);
    return true;
}

SOLVER_TEST(non_finite, worked_cases) {
    static const Shape shapes[] = {
        {.size = {6}, .taps = {3}},
        {.size = {6, 1}, .taps = {3, 1}, .dtype = OLACONV_F64},
        {.size = {1, 6}, .taps = {1, 3}, .dtype = OLACONV_F16},
    };
    for (int i = 0; i < LENGTH_OF(answers); i++)
        for (int shape = 0; shape < LENGTH_OF(shapes); shape++)
            if ((!IS_BRIEF || shape == i % LENGTH_OF(shapes)) &&
                !check_answer(solver, &answers[i], shapes[shape]))
                cr_assert(!strstr(solver->name, "generic"), "%s declined", solver->name);
}

static int64_t some_real(const Buffer *buffer, Random *random) {
    return (int64_t)(random_bits(random) % (uint64_t)buffer_reals(buffer));
}

static double some_non_finite(Random *random) {
    static const double values[] = {NAN, INFINITY, -INFINITY};
    return values[random_bits(random) % 3];
}

static void plant(Buffer *buffer, int count, Random *random) {
    for (int i = 0; i < count && buffer_reals(buffer) > 0 && !holds_codes(buffer->tensor.dtype);
         i++)
        buffer_set(buffer, some_real(buffer, random), some_non_finite(random));
}

/* Of a complex tap, sometimes both parts and sometimes one. */
static void clear_some_taps(Buffer *weights, Random *random) {
    for (int64_t real = 0; real < buffer_reals(weights); real++)
        if (random_fraction(random) < 0.5)
            buffer_set(weights, real, 0);
}

static bool check_random_problem(const Solver *solver, uint64_t seed) {
    Random random = {~seed};
    Trial trial;
    if (!random_trial(&trial, solver, seed))
        return false;
    olaconv_problem *problem = &trial.problem;
    trial.non_finite = OLACONV_NON_FINITE_CONTAIN;
    problem->skip_zero_taps = random_fraction(&random) < 0.5;
    if (problem->boundary == OLACONV_BOUNDARY_CONSTANT && problem->input.dtype != OLACONV_I8 &&
        random_fraction(&random) < 0.15)
        problem->fill = some_non_finite(&random);
    problem->skip_padding =
        problem->boundary == OLACONV_BOUNDARY_CONSTANT && problem->fill == 0 &&
        problem->fill_imaginary == 0 && seed % 2 == 1 &&
        (problem->memory == OLACONV_MEMORY_DEVICE || solver->backend == OLACONV_BACKEND_CPU);
    if (!trial_open(&trial))
        return false;
    if (random_fraction(&random) < 0.7)
        clear_some_taps(&trial.weights, &random);
    plant(&trial.input, 1 + (int)(random_bits(&random) % 4), &random);
    plant(&trial.weights, random_fraction(&random) < (problem->skip_padding ? 0.8 : 0.2), &random);
    trial_run(&trial);
    trial_verify(&trial);
    TRIAL_OK(&trial, trial_execute(&trial, NULL));
    TRIAL_ASSERT(&trial, buffer_is_unchanged(&trial.output), "%s", "a second run gave other bits");
    trial_close(&trial);
    return true;
}

SOLVER_TEST(non_finite, random_problems) {
    const int64_t wanted = problem_limit(IS_BRIEF ? 4 : 80);
    const int64_t first_seed = setting("OLACONV_TEST_SEED", 1);
    int64_t accepted = 0;
    for (int64_t seed = first_seed; accepted < wanted; seed++) {
        cr_assert(seed - first_seed < 1000 * wanted, "%s took only %" PRId64 " problems",
                  solver->name, accepted);
        accepted += check_random_problem(solver, (uint64_t)seed);
    }
}

/* False if the solver declines. */
static bool check_spoilt_blocks(Trial *trial, const Candidate *variant, uint64_t seed) {
    Random random = {trial->seed = seed};
    trial_force_variant(trial, variant);
    if (!trial_open(trial))
        return false;
    clear_some_taps(&trial->weights, &random);
    plant(&trial->input, 3, &random);
    trial_run(trial);
    trial_verify(trial);
    trial_close(trial);
    return true;
}

/* Where blocks are many and few are spoilt, a probe that missed one would show. */
SOLVER_TEST(non_finite, every_spoilt_block_is_found) {
    static const Shape shapes[] = {
        {.size = {90, IS_BRIEF ? 20 : 130}, .taps = {3, 5}},
        {.size = {IS_BRIEF ? 1500 : 9000}, .taps = {9}, .inputs = 2, .outputs = 2},
        {.size = {20, IS_BRIEF ? 4 : 30}, .taps = {3, 3}, .groups = 32, .channels_last = true},
        {.size = {40000}, .taps = {20}, .step = {3}},
        {.size = {300, 140}, .taps = {5, 3}, .step = {2, 1}, .dtype = OLACONV_F16},
        {.size = {150, 150}, .taps = {3, 3}, .dilation = {2, 3}, .dtype = OLACONV_C64},
        {.size = {70, 20, 40}, .taps = {3, 2, 3}, .boundary = OLACONV_BOUNDARY_WRAP},
        {.size = {140, 90},
         .taps = {4, 4},
         .inputs = 2,
         .layer = {.rectifies = true, IN_PAIRS(MAX)}},
    };
    static Variants variants;
    const int64_t limit = problem_limit(IS_BRIEF ? 1 : 4);
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(shapes) && !(IS_BRIEF && checked > 0); i++) {
        Trial trial = contained_trial(solver, shapes[i], true);
        trial_list_variants(&trial, &variants);
        for (int64_t variant = 0; variant < smaller(variants.count, limit); variant++)
            checked += check_spoilt_blocks(&trial, &variants.entry[variant],
                                           (uint64_t)(variant * LENGTH_OF(shapes) + i));
    }
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}

/* Equal products all round one way, which an FFT's bounds do not allow for. */
SOLVER_TEST(non_finite, repaired_sums_do_not_drift) {
    const Shape shape = {.size = {1200}, .taps = {IS_BRIEF ? 100 : 1000}, .mode = OLACONV_VALID};
    if (solver->algorithm != OLACONV_ALGORITHM_FFT)
        cr_skip_test("%s is direct, so it has nothing to repair", solver->name);
    for (int tenths = 1; tenths < 10; tenths += IS_BRIEF ? 9 : 2) {
        Trial trial = contained_trial(solver, shape, false);
        if (!trial_open(&trial))
            continue;
        for (int64_t k = 0; k < buffer_reals(&trial.input); k++)
            buffer_set(&trial.input, k, k == 0 ? NAN : tenths / 10.0);
        for (int64_t k = 0; k < buffer_reals(&trial.weights); k++)
            buffer_set(&trial.weights, k, 0.7);
        trial_run(&trial);
        trial_verify(&trial);
        trial_close(&trial);
    }
}

static const Shape small_image = {.size = {12, 20}, .taps = {3, 3}};

Test(refusals, a_filter_without_containment) {
    const Solver *solver = solver_named("cpu-overlap-save");
    Trial plain = trial_of(solver, problem_of(small_image));
    plain.non_finite = OLACONV_NON_FINITE_MAY_SPREAD;
    Trial contained = contained_trial(solver, small_image, false);
    cr_assert(trial_open(&plain) && trial_open(&contained));
    trial_upload(&plain);
    EXPECT_REFUSAL(olaconv_execute(contained.plan, plain.filter, buffer_data(&plain.input),
                                   buffer_data(&plain.output), NULL, 0, NULL),
                   OLACONV_ERROR_INVALID, "containment");
    trial_close(&plain);
    trial_close(&contained);
}

Test(refusals, settings_for_non_finite_values) {
    olaconv_problem problem = problem_of(small_image);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    olaconv_plan *plan;
    options.non_finite = 3;
    EXPECT_REFUSAL(olaconv_plan_create(&plan, &problem, &options), OLACONV_ERROR_INVALID,
                   "options.non_finite is 3");
    problem.skip_zero_taps = -1;
    EXPECT_REFUSAL(olaconv_plan_create(&plan, &problem, NULL), OLACONV_ERROR_INVALID,
                   "problem.skip_zero_taps is -1");
}

Test(reports, a_spread_nan_is_a_mismatch) {
    Trial trial = trial_of(solver_named("cpu-overlap-save"), problem_of(small_image));
    trial.non_finite = OLACONV_NON_FINITE_MAY_SPREAD;
    cr_assert(trial_open(&trial));
    buffer_set(&trial.input, 0, NAN);
    trial_run(&trial);
    trial.non_finite = OLACONV_NON_FINITE_CONTAIN;
    const olaconv_options options = trial_options(&trial);
    const olaconv_weights weights = trial_weights(&trial);
    EXPECT_REFUSAL(olaconv_verify(&trial.problem, &options, buffer_data(&trial.input), &weights,
                                  buffer_data(&trial.output), NULL),
                   OLACONV_ERROR_MISMATCH, "nan");
    trial_close(&trial);
}
