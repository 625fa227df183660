/* The accuracy promise, on data that a bare FFT gets wrong. The verifier checks each output. */
#include "tests/support/generator.h"

#include <math.h>
#include <stdio.h>

typedef enum Data {
    STARS,
    MASK,
    BLACK,
    SPIKES,
    FILL_VALUES,
    DECADES,
    DECAY,
    HOLES,
    NEAR_OVERFLOW,
    NEAR_UNDERFLOW,
    DATA_KINDS
} Data;
typedef enum Taps { RANDOM_TAPS, LONG_TAILS, CANCELLING, WHOLE_TAPS, TAP_KINDS } Taps;

/* `along` runs from 0 to 1 through the tensor. */
static double sample_of(Data data, double along, bool is_wide, Random *random) {
    const double noise = 2 * random_fraction(random) - 1, wave = sin(11 * along);
    switch (data) {
    case STARS:
        return one_in(random, 700) ? pow(10, 3 * noise) : 0;
    case MASK:
        return wave > 0.8 && noise > -0.9;
    case BLACK:
        return wave > 0 ? 2 + noise : 0;
    case SPIKES:
        return one_in(random, 4000) ? pow(10, 20 + 10 * noise) : noise;
    case FILL_VALUES:
        return wave > 0.5 ? 1e20 : 100 + noise;
    case DECADES:
        return noise * pow(10, 30 * wave);
    case DECAY:
        return noise * exp(-60 * along);
    case HOLES:
        return one_in(random, 3000) ? (noise < -0.5  ? -INFINITY
                                       : noise > 0.5 ? INFINITY
                                                     : NAN)
                                    : noise;
    case NEAR_OVERFLOW:
        return (2 + noise) * (is_wide ? 1e304 : 1e34);
    default:
        return noise * (is_wide ? 1e-303 : 1e-33);
    }
}

static double tap_of(Taps taps, double along, Random *random) {
    const double noise = 2 * random_fraction(random) - 1, square = 60 * pow(along - 0.5, 2);
    return taps == RANDOM_TAPS  ? noise
           : taps == LONG_TAILS ? exp(-2 * square)
           : taps == CANCELLING ? (1 - 2 * square) * exp(-square)
                                : noise > -0.5;
}

static void fill(Trial *trial, Data data, Taps taps) {
    Random random = {trial->seed};
    const int64_t samples = buffer_reals(&trial->input), weights = buffer_reals(&trial->weights);
    const bool is_wide = is_double(trial->problem.input.dtype);
    for (int64_t i = 0; i < samples; i++)
        buffer_set(&trial->input, i,
                   sample_of(data, (double)i / (double)samples, is_wide, &random));
    for (int64_t i = 0; i < weights; i++)
        buffer_set(&trial->weights, i, tap_of(taps, (double)i / (double)weights, &random));
    snprintf(trial->note, sizeof trial->note, "(data %d, taps %d)", data, taps);
}

/* Narrower types would hold most of the samples as zeros or infinities. */
static bool holds_wide_range(const olaconv_problem *problem) {
    return problem->input.dtype != OLACONV_F16 && problem->input.dtype != OLACONV_I8;
}

/* The second run has another number of threads. */
static void check_twice(Trial *trial, Data data, Taps taps) {
    Trial other = *trial;
    other.threads = trial->threads == 1 ? 3 : 1;
    TRIAL_ASSERT(trial, trial_open(trial), "%s", "declined");
    fill(trial, data, taps);
    trial_run(trial);
    trial_verify(trial);
    if (strchr(other.name, ':') && !other.workspace_limit && trial_open(&other)) {
        fill(&other, data, taps);
        trial_run(&other);
        TRIAL_ASSERT(
            trial, memcmp(other.output.image, trial->output.image, (size_t)other.output.bytes) == 0,
            "%s", "other threads gave other bits");
        trial_close(&other);
    }
    trial_close(trial);
}

CPU_SOLVER_TEST(promise, holds_on_random_problems) {
    const int64_t first_seed = setting("OLACONV_TEST_SEED", 1);
    int64_t left = problem_limit(IS_BRIEF ? 10 : 120);
    for (int64_t seed = first_seed; left > 0; seed++) {
        Trial trial;
        if (!random_trial(&trial, solver, (uint64_t)seed) || !holds_wide_range(&trial.problem))
            continue;
        check_twice(&trial, (Data)(left % DATA_KINDS), (Taps)(seed % TAP_KINDS));
        left--;
    }
}

CPU_SOLVER_TEST(promise, the_verifiers_bounds_do_not_overflow_before_the_sums) {
    const Shape shape = {.size = {300}, .taps = {273}, .dtype = OLACONV_C128};
    Trial trial = trial_of(solver, problem_of(shape));
    check_twice(&trial, NEAR_OVERFLOW, LONG_TAILS);
}

/* Filters so large that further FFTs are quicker than direct sums. */
Test(cpu_promise, holds_under_large_filters) {
    static const Shape shapes[] = {
        {.size = {12000}, .taps = {1500}, .mode = OLACONV_FULL},
        {.size = {200, 140}, .taps = {25, 27}, .boundary = OLACONV_BOUNDARY_MIRROR},
        {.size = {20000}, .taps = {900}, .dtype = OLACONV_F64},
        {.size = {9000}, .taps = {700}, .dtype = OLACONV_C64, .boundary = OLACONV_BOUNDARY_WRAP},
        {.size = {150, 200},
         .taps = {15, 21},
         .step = {1, 2},
         .dilation = {2, 1},
         .inputs = 2,
         .channels_last = true},
        {.size = {9000}, .taps = {800}, .dtype = OLACONV_C128, .real_filter = true},
        {.size = {40, 30, 40}, .taps = {7, 7, 9}, .layer = {.has_bias = true, .rectifies = true}},
    };
    const int64_t first_seed = setting("OLACONV_TEST_SEED", 1);
    for (int64_t seed = first_seed; seed < first_seed + problem_limit(IS_BRIEF ? 5 : 30); seed++) {
        Trial trial = trial_of(solver_named("cpu-overlap-save"),
                               problem_of(shapes[seed % LENGTH_OF(shapes)]));
        Random random = {trial.seed = (uint64_t)seed};
        trial.problem.skip_zero_taps = one_in(&random, 3);
        cr_assert(trial_pick_variant(&trial, &random));
        check_twice(&trial, (Data)(seed % DATA_KINDS),
                    (Taps)random_between(&random, 0, TAP_KINDS - 1));
    }
}

Test(cpu_promise, a_bare_fft_breaks_it_and_the_verifier_says_so) {
    for (Data data = STARS; data <= NEAR_OVERFLOW; data++) {
        Trial trial = trial_of(solver_named("cpu-overlap-save"),
                               problem_of((Shape){.size = {8000}, .taps = {300}}));
        trial.non_finite = OLACONV_NON_FINITE_MAY_SPREAD;
        cr_assert(trial_open(&trial));
        fill(&trial, data, LONG_TAILS);
        if (data == NEAR_OVERFLOW)
            for (int64_t i = 0; i < buffer_reals(&trial.input); i++)
                buffer_set(&trial.input, i, 1e36);
        trial_run(&trial);
        trial.non_finite = OLACONV_NON_FINITE_DEFAULT;
        const olaconv_options options = trial_options(&trial);
        const olaconv_weights weights = trial_weights(&trial);
        TRIAL_ASSERT(&trial,
                     olaconv_verify(&trial.problem, &options, buffer_data(&trial.input), &weights,
                                    buffer_data(&trial.output), NULL) == OLACONV_ERROR_MISMATCH,
                     "%s", "it passed");
        trial_close(&trial);
    }
}

/* The larger samples put a float FFT's error above a half. */
Test(cpu_promise, sums_of_whole_numbers_are_exact) {
    enum { SAMPLES = 9000, TAPS = 1000 };
    static const int largest[] = {1, 255, 4000};
    static double totals[SAMPLES + 1];
    for (int kind = 0; kind < LENGTH_OF(largest); kind++) {
        Trial trial =
            trial_of(solver_named("cpu-overlap-save"),
                     problem_of((Shape){.size = {SAMPLES}, .taps = {TAPS}, .mode = OLACONV_VALID}));
        Random random = {1};
        cr_assert(trial_open(&trial));
        for (int i = 0; i < TAPS; i++)
            buffer_set(&trial.weights, i, 1);
        for (int i = 0; i < SAMPLES; i++) {
            buffer_set(&trial.input, i, (double)random_between(&random, 0, largest[kind]));
            totals[i + 1] = totals[i] + buffer_get(&trial.input, i);
        }
        trial_run(&trial);
        for (int i = 0; i + TAPS <= SAMPLES; i++)
            cr_assert_eq(buffer_get(&trial.output, i), totals[i + TAPS] - totals[i], "output %d",
                         i);
        trial_close(&trial);
    }
}
