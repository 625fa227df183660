/* What verification reports, and which outputs it looks at. */
#include "src/verify/sample.h"
#include "tests/support/trial.h"

#include <math.h>

static Trial run_on(const char *solver, Shape shape) {
    Trial trial = trial_of(solver_named(solver), problem_of(shape));
    cr_assert(trial_open(&trial));
    trial_run(&trial);
    return trial;
}

static olaconv_status verify_image(const Trial *trial, olaconv_report *report) {
    const olaconv_options options = trial_options(trial);
    const olaconv_weights weights = trial_weights(trial);
    buffer_upload(&trial->output);
    return olaconv_verify(&trial->problem, &options, buffer_data(&trial->input), &weights,
                          buffer_data(&trial->output), report);
}

static void check_report(const char *solver) {
    Trial trial = run_on(solver, (Shape){.size = {6, 7},
                                         .taps = {3, 3},
                                         .batch = 2,
                                         .outputs = 3,
                                         .dtype = OLACONV_C64,
                                         .channels_last = true});
    olaconv_report report = trial_verify(&trial);
    cr_expect(report.checked == 252 && report.total == 252 && report.mismatched == 0);
    cr_expect(report.algorithm == trial.solver->algorithm);
    cr_expect(report.worst_error > 0 && report.worst_error <= report.worst_bound);
    cr_expect(report.relative_l2_error > 0 && report.relative_l2_error < 5e-7);

    const int64_t imaginary_part = 2 * (((1 * 3 + 2) * 6 + 4) * 7 + 5) + 1;
    const double right = buffer_get(&trial.output, imaginary_part);
    buffer_set(&trial.output, imaginary_part, right + 0.25);
    EXPECT_REFUSAL(verify_image(&trial, NULL), OLACONV_ERROR_MISMATCH, "output[1, 2, 4, 5]");
    EXPECT_REFUSAL(verify_image(&trial, &report), OLACONV_ERROR_MISMATCH, "the error is 0.25");
    cr_expect(memcmp(report.worst_index, (int64_t[]){1, 2, 4, 5, 0}, sizeof report.worst_index) ==
              0);
    cr_expect(report.mismatched == 1 && fabs(report.worst_error - 0.25) < 1e-5);
    cr_expect(fabs(report.expected_imaginary - right) < 1e-5);
    cr_expect(report.actual_imaginary == buffer_get(&trial.output, imaginary_part));
    cr_expect(fabs(report.actual - report.expected) < 1e-5);

    report.struct_size = 0;
    EXPECT_REFUSAL(verify_image(&trial, &report), OLACONV_ERROR_INVALID, "OLACONV_REPORT_INIT");
    trial_close(&trial);
}

Test(reports, say_where_and_by_how_much) {
    check_report("cpu-generic");
    check_report("cpu-overlap-save");
}

Test(reports, catch_an_error_that_is_small_in_every_element) {
    Trial trial = run_on("cpu-generic", (Shape){.size = {30}, .taps = {1}});
    const double l2_bound = trial_verify(&trial).relative_l2_bound;
    for (int64_t i = 0; i < buffer_reals(&trial.output); i++)
        buffer_set(&trial.output, i, buffer_get(&trial.output, i) * (1 + 1.5 * l2_bound));
    EXPECT_REFUSAL(verify_image(&trial, NULL), OLACONV_ERROR_MISMATCH, "relative L2 error");
    trial_close(&trial);
}

Test(reports, want_a_nan_exactly_where_the_reference_has_one) {
    Trial trial = run_on("cpu-generic", (Shape){.size = {30}, .taps = {3}});
    buffer_set(&trial.input, 10, NAN);
    trial_run(&trial);
    cr_expect(isfinite(trial_verify(&trial).relative_l2_bound));
    buffer_set(&trial.output, 11, 0);
    EXPECT_REFUSAL(verify_image(&trial, NULL), OLACONV_ERROR_MISMATCH, "output[0, 0, 11]");
    buffer_set(&trial.output, 11, INFINITY);
    EXPECT_REFUSAL(verify_image(&trial, NULL), OLACONV_ERROR_MISMATCH, "output[0, 0, 11]");
    trial_close(&trial);
}

Test(reports, pass_an_empty_output) {
    olaconv_problem problem = problem_of((Shape){.size = {30}, .taps = {1}});
    problem.input.shape[0] = problem.output.shape[0] = 0;
    const float tap = 1;
    const olaconv_options options = {.struct_size = sizeof options, .backend = OLACONV_BACKEND_CPU};
    const olaconv_weights weights = {.struct_size = sizeof weights, .values = &tap};
    olaconv_report report = {.struct_size = sizeof report, .total = -1};
    ASSERT_OK(olaconv_verify(&problem, &options, NULL, &weights, NULL, &report));
    ASSERT_OK(olaconv_reference(&problem, NULL, &weights, NULL));
    cr_expect(report.total == 0 && report.checked == 0);
}

/* A plain sum in double would give 0 for both. */
Test(reports, rest_on_a_reference_finer_than_double) {
    const olaconv_problem problem = problem_of((Shape){
        .size = {3}, .taps = {3}, .groups = 2, .mode = OLACONV_VALID, .dtype = OLACONV_F64});
    const double x[] = {1e20, 1, -1e20, 1 + 0x1p-30, -1, 0}, w[] = {1, 1, 1, 1 - 0x1p-30, 1, 0};
    const olaconv_weights weights = {.struct_size = sizeof weights, .values = w};
    double y[2];
    ASSERT_OK(olaconv_reference(&problem, x, &weights, y));
    cr_expect(y[0] == 1 && y[1] == -0x1p-60);
}

/* The answer is 1 + 2^-53 + 2^-113. The reference rounds the product, meets a tie, and gives 1. */
Test(reports, allow_for_the_references_own_rounding_of_a_bias) {
    olaconv_problem problem = problem_of((Shape){.size = {1}, .taps = {1}, .dtype = OLACONV_F64});
    problem.has_bias = 1;
    const double x = 0x1p-53 * (1 + 0x1p-20), w = 1 - 0x1p-20 + 0x1p-40, bias = 1;
    const double nearest = 1 + 0x1p-52, beyond = 1 + 0x1p-51;
    const olaconv_options options = {.struct_size = sizeof options, .backend = OLACONV_BACKEND_CPU};
    const olaconv_weights weights = {.struct_size = sizeof weights, .values = &w, .bias = &bias};
    ASSERT_OK(olaconv_verify(&problem, &options, &x, &weights, &nearest, NULL));
    EXPECT_REFUSAL(olaconv_verify(&problem, &options, &x, &weights, &beyond, NULL),
                   OLACONV_ERROR_MISMATCH, "output[0, 0, 0]");
}

static bool has_coordinate(const Array *output, const int64_t *places, int64_t count, int dimension,
                           int64_t coordinate) {
    for (int64_t k = 0; k < count; k++)
        if (array_index(output, 0, places[k]).at[dimension] == coordinate)
            return true;
    return false;
}

Test(reports, sample_the_corners_and_both_sides_of_seams) {
    const olaconv_tensor tensor =
        olaconv_packed(OLACONV_F32, 4, (int64_t[]){9, 1000, 100000, 100000});
    const Array output = array_of(&tensor, NULL);
    Sample sample = sample_plan(&output, 250000);
    sample.cuts[SPACE + 1] = (Cuts){.seams = {.period = 70001}, .step = 2};
    sample.cuts[SPACE + 2] =
        (Cuts){.seams = {.chunk = 60000, .first = 100, .period = 50000}, .step = 1};
    cr_assert(!sample.every_place && sample.places <= 128);
    cr_expect(sample_channel(&sample, 0) == 0);
    cr_expect(sample_channel(&sample, sample.channels - 1) == 999);

    int64_t places[128];
    const int64_t count = sample_places(&sample, 0, places);
    for (int corner = 0; corner < 8; corner++) {
        const Index index = {
            {corner & 1 ? 8 : 0, 0, 0, corner & 2 ? 99999 : 0, corner & 4 ? 99999 : 0}};
        bool found = false;
        for (int64_t k = 0; k < count; k++)
            found |= places[k] == array_place(&output, &index);
        cr_expect(found, "corner %d", corner);
    }
    static const int64_t after_seams[][2] = {{SPACE + 1, 35001}, {SPACE + 1, 70001},
                                             {SPACE + 2, 100},   {SPACE + 2, 50100},
                                             {SPACE + 2, 60000}, {SPACE + 2, 60100}};
    for (int i = 0; i < LENGTH_OF(after_seams); i++)
        for (int side = -1; side <= 0; side++)
            cr_expect(has_coordinate(&output, places, count, (int)after_seams[i][0],
                                     after_seams[i][1] + side),
                      "seam %d, side %d", i, side);
}

/* In the bounds suite, which is too long a sum to run under the sanitizers as well. */
Test(bounds, reach_a_nan_outside_the_sample) {
    Trial trial = run_on("cpu-overlap-save", (Shape){.size = {200000}, .taps = {2001}});
    olaconv_report report = trial_verify(&trial);
    cr_expect(report.total == 200000 && report.checked > 10000 && report.checked < 50000);

    const double last = buffer_get(&trial.output, 199999);
    buffer_set(&trial.output, 199999, last + 1);
    EXPECT_REFUSAL(verify_image(&trial, NULL), OLACONV_ERROR_MISMATCH, "output[0, 0, 199999]");
    buffer_set(&trial.output, 199999, last);

    const int64_t sampled = report.checked;
    buffer_set(&trial.output, 123456, NAN);
    EXPECT_REFUSAL(verify_image(&trial, &report), OLACONV_ERROR_MISMATCH, "output[0, 0, 123456]");
    cr_expect(report.checked == sampled + 1, "the NaN was in the sample, so this shows nothing");
    trial_close(&trial);
}
