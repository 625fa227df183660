/* The bounds reject wrong results at every filter size, and admit the least accurate right ones. */
#include "tests/support/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* From 9 taps to 250,047, each with a few dozen outputs or more. */
static const Shape shapes[] = {
    {.size = {40, 40}, .taps = {3, 3}},
    {.size = {40, 40}, .taps = {7, 7}},
    {.size = {14, 14}, .taps = {7, 7}, .inputs = 16, .outputs = 2},
    {.size = {600}, .taps = {255}, .dtype = OLACONV_C64},
    {.size = {70, 70}, .taps = {63, 63}},
    {.size = {134, 134}, .taps = {127, 127}},
    {.size = {65, 65, 65}, .taps = {63, 63, 63}},
};

/* Keeps TF32's 10 stored bits of each real. */
static void reduce_to_tf32(Buffer *buffer, double (*to_whole)(double)) {
    for (int64_t i = 0; i < buffer_reals(buffer); i++) {
        int exponent;
        const double fraction = frexp(buffer_get(buffer, i), &exponent);
        buffer_set(buffer, i, ldexp(to_whole(ldexp(fraction, 11)), exponent - 11));
    }
}

/* Sets the output to the rounded reference for the images of the input and weights, and leaves the
 * library's copies of those as they were. */
static void write_reference(Trial *trial) {
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = trial->weights.image + trial->weights.origin;
    double *values = malloc((size_t)buffer_reals(&trial->output) * sizeof(double));
    TRIAL_OK(trial, olaconv_reference(&trial->problem, trial->input.image + trial->input.origin,
                                      &weights, values));
    for (int64_t i = 0; values && i < buffer_reals(&trial->output); i++)
        buffer_set(&trial->output, i, values[i]);
    free(values);
}

static void expect_rejected(Trial *trial, const char *fault) {
    const olaconv_options options = trial_options(trial);
    const olaconv_weights weights = trial_weights(trial);
    olaconv_report report = OLACONV_REPORT_INIT;
    buffer_upload(&trial->output);
    const olaconv_status status =
        olaconv_verify(&trial->problem, &options, buffer_data(&trial->input), &weights,
                       buffer_data(&trial->output), &report);
    cr_expect(status == OLACONV_ERROR_MISMATCH, "%s passed, with an L2 error of %g under %g\n%s",
              fault, report.relative_l2_error, report.relative_l2_bound, trial_text(trial));
}

static void expect_tf32_rejected(Trial *trial, double (*to_whole)(double), const char *fault) {
    reduce_to_tf32(&trial->input, to_whole);
    reduce_to_tf32(&trial->weights, to_whole);
    write_reference(trial);
    expect_rejected(trial, fault);
    buffer_download(&trial->input);
    buffer_download(&trial->weights);
}

static void fill_operands(Trial *trial, Pattern input, Pattern taps) {
    snprintf(trial->note, sizeof trial->note, "(%s input, %s taps)", pattern_name(input),
             pattern_name(taps));
    trial->seed++;
    pattern_fill(&trial->input, input, 1, 2 * trial->seed);
    pattern_fill(&trial->weights, taps, 1, 2 * trial->seed + 1);
    buffer_upload(&trial->input);
    buffer_upload(&trial->weights);
}

static void check_faults(Trial *trial, Pattern input, Pattern taps) {
    Buffer *output = &trial->output;
    const int parts = buffer_parts(output);
    fill_operands(trial, input, taps);
    write_reference(trial);
    buffer_upload(output);
    const olaconv_report report = trial_verify(trial);
    if (input == taps)
        TRIAL_ASSERT(trial, report.relative_l2_bound < 1e-5, "the L2 bound is %g",
                     report.relative_l2_bound);

    const double last = buffer_get(output, buffer_reals(output) - 1);
    buffer_set(output, buffer_reals(output) - 1, NAN);
    expect_rejected(trial, "a NaN");
    buffer_set(output, buffer_reals(output) - 1, last);
    for (int64_t i = 0; i + parts < buffer_reals(output); i++)
        buffer_set(output, i, buffer_get(output, i + parts));
    expect_rejected(trial, "a shift by one");
    pattern_fill(output, ZEROS, 1, 0);
    expect_rejected(trial, "zeros");

    /* Among very many positive products, errors of rounding to nearest cancel until the sum is as
     * good as one made in float32. See docs/accuracy.md. */
    if (input != POSITIVE || taps != POSITIVE || buffer_reals(&trial->weights) < 20000)
        expect_tf32_rejected(trial, rint, "rounding to TF32");
    expect_tf32_rejected(trial, trunc, "truncation to TF32");
}

static void check_faults_under(const char *solver) {
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        Shape shape = shapes[i];
        shape.mode = OLACONV_VALID;
        Trial trial = trial_of(solver_named(solver), problem_of(shape));
        trial.seed = (uint64_t)setting("OLACONV_TEST_SEED", 1);
        cr_assert(trial_open(&trial));
        check_faults(&trial, NOISE, NOISE);
        check_faults(&trial, POSITIVE, POSITIVE);
        check_faults(&trial, POSITIVE, NOISE);
        check_faults(&trial, NOISE, FLAT);
        trial_close(&trial);
    }
}

Test(bounds, for_direct_reject_wrong_results) {
    check_faults_under("cpu-generic");
}

Test(bounds, for_the_fft_reject_wrong_results) {
    check_faults_under("cpu-overlap-save");
}

Test(bounds, for_doubles_reject_single_precision) {
    static const char *const solvers[] = {"cpu-generic", "cpu-overlap-save"};
    for (int i = 0; i < LENGTH_OF(solvers); i++) {
        const Shape shape = {
            .size = {5000}, .taps = {4900}, .mode = OLACONV_VALID, .dtype = OLACONV_F64};
        Trial trial = trial_of(solver_named(solvers[i]), problem_of(shape));
        cr_assert(trial_open(&trial));
        trial_run(&trial);
        cr_expect(trial_verify(&trial).relative_l2_bound < 2e-14);
        buffer_set(&trial.output, 7, (float)buffer_get(&trial.output, 7));
        expect_rejected(&trial, "one output rounded to float32");
        trial_close(&trial);
    }
}

typedef enum Order { FORWARDS, BACKWARDS, BY_COLUMNS, EVEN_THEN_ODD, ORDER_COUNT } Order;

static int64_t tap_in_order(Order order, int64_t k, int64_t count, int64_t width) {
    const int64_t rows = count / width, evens = divide_up(count, 2);
    switch (order) {
    case BACKWARDS:
        return count - 1 - k;
    case BY_COLUMNS:
        return k % rows * width + k / rows;
    case EVEN_THEN_ODD:
        return k < evens ? 2 * k : 2 * (k - evens) + 1;
    default:
        return k;
    }
}

/* The least that a direct solver may do: plain sums within blocks, and a plain sum of those. */
static float plain_sum(const Trial *trial, Order order) {
    const float *x = buffer_data(&trial->input), *w = buffer_data(&trial->weights);
    const olaconv_tensor *filter = &trial->problem.filter;
    const int64_t count = tensor_count(filter);
    float total = 0;
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        float sum = 0;
        for (int64_t k = first; k < smaller(first + SUM_BLOCK, count); k++) {
            const int64_t tap = tap_in_order(order, k, count, filter->shape[filter->rank - 1]);
            sum = fmaf(x[tap], w[tap], sum);
        }
        total += sum;
    }
    return total;
}

/* A single output is the hardest case for an L2 bound, since nothing averages out. */
Test(bounds, admit_plain_sums_in_any_order_on_any_data) {
    static const int64_t sizes[][OLACONV_MAX_AXES] = {{1},      {2},      {3, 3},      {7, 7},
                                                      {16, 16}, {64, 64}, {63, 63, 63}};
    for (int i = 0; i < LENGTH_OF(sizes); i++) {
        Shape shape = {.mode = OLACONV_VALID};
        memcpy(shape.size, sizes[i], sizeof shape.size);
        memcpy(shape.taps, sizes[i], sizeof shape.taps);
        Trial trial = trial_of(solver_named("cpu-generic"), problem_of(shape));
        trial.seed = (uint64_t)setting("OLACONV_TEST_SEED", 1);
        cr_assert(trial_open(&trial));
        for (int pair = 0; pair < PATTERN_COUNT * PATTERN_COUNT; pair++) {
            fill_operands(&trial, (Pattern)(pair / PATTERN_COUNT), (Pattern)(pair % PATTERN_COUNT));
            for (int order = 0; order < ORDER_COUNT; order++) {
                buffer_set(&trial.output, 0, plain_sum(&trial, (Order)order));
                buffer_upload(&trial.output);
                trial_verify(&trial);
            }
        }
        trial_close(&trial);
    }
}
