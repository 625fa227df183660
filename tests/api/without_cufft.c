/* A machine with a GPU but no cuFFT. The shim's test program is linked with dlopen wrapped. */
#include "olaconv/verify.h"
#include "tests/support/shape.h"

#include <criterion/criterion.h>
#include <string.h>

static bool cufft_is_missing;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names */
void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);

void *__wrap_dlopen(const char *name, int flags) {
    return __real_dlopen(cufft_is_missing ? "libcufft-absent.so" : name, flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */

enum { SAMPLES = 60000, TAPS = 59900, INPUTS = 2 };

/* It sums channels in double precision, so every FFT on a GPU needs cuFFT. */
static olaconv_problem long_filter(void) {
    return problem_of((Shape){.inputs = INPUTS,
                              .size = {SAMPLES},
                              .taps = {TAPS},
                              .mode = OLACONV_VALID,
                              .dtype = OLACONV_F64});
}

Test(without_cufft, the_planner_and_the_verifier_both_turn_to_direct) {
    static double input[INPUTS * SAMPLES], taps[INPUTS * TAPS], output[SAMPLES - TAPS + 1];
    const olaconv_problem problem = long_filter();
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CUDA;
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    olaconv_report report = OLACONV_REPORT_INIT;
    cr_assert(olaconv_verify(&problem, &options, input, &weights, output, &report) == OLACONV_OK);
    cr_assert(report.algorithm == OLACONV_ALGORITHM_FFT);

    cufft_is_missing = true;
    cr_assert(olaconv_verify(&problem, &options, input, &weights, output, &report) == OLACONV_OK);
    cr_expect(report.algorithm == OLACONV_ALGORITHM_DIRECT);

    olaconv_plan *plan;
    char text[2048];
    cr_assert(olaconv_plan_create(&plan, &problem, &options) == OLACONV_OK);
    olaconv_plan_describe(plan, text, sizeof text);
    cr_expect(strstr(text, "(direct)") && strstr(text, "cuFFT is not available"), "%s", text);
    olaconv_plan_destroy(plan);
}

Test(without_cufft, a_forced_solver_fails_and_says_why) {
    cufft_is_missing = true;
    const olaconv_problem problem = long_filter();
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.solver = "cuda-overlap-add";
    olaconv_plan *plan;
    cr_assert(olaconv_plan_create(&plan, &problem, &options) == OLACONV_ERROR_UNAVAILABLE);
    cr_expect(strstr(olaconv_last_error(), "cuFFT is not available"), "%s", olaconv_last_error());
}
