/* The cost fitter, on times that are made from known constants. */
#include "bench/fit/fit.h"
#include "src/planner/ranking.h"
#include "tests/support/harness.h"
#include "tests/support/shape.h"

#include <math.h>

static const Shape shapes[] = {
    {.size = {1024, 1024}, .taps = {3, 3}},
    {.size = {2048, 2048}, .taps = {7, 7}},
    {.size = {2048, 512}, .taps = {13, 13}},
    {.size = {1024, 1024}, .taps = {31, 31}},
    {.size = {1024, 1024}, .taps = {301, 301}},
    {.size = {1 << 22}, .taps = {17}},
    {.size = {1 << 22}, .taps = {257}},
    {.size = {1 << 22}, .taps = {50000}},
    {.size = {64, 64, 64}, .taps = {5, 5, 5}},
    {.size = {1024, 1024}, .taps = {25, 25}, .dtype = OLACONV_F16},
    {.size = {1024, 1024}, .taps = {25, 25}, .dtype = OLACONV_F64},
    {.batch = 16, .inputs = 32, .outputs = 32, .size = {56, 56}, .taps = {7, 7}},
    {.batch = 16,
     .inputs = 64,
     .outputs = 64,
     .groups = 64,
     .size = {56, 56},
     .taps = {3, 3},
     .channels_last = true},
};
enum { COUNT = LENGTH_OF(shapes) };

static void sample_all(SampleSet sets[COUNT], olaconv_options options, const Constants *truth) {
    need_backend(OLACONV_BACKEND_CUDA);
    options.backend = OLACONV_BACKEND_CUDA;
    for (int index = 0; index < COUNT; index++) {
        const olaconv_problem problem = problem_of(shapes[index]);
        SampleSet *set = &sets[index];
        *set = sample_candidates(&problem, &options, 3);
        for (Sample *sample = set->samples; sample < set->samples + set->count; sample++)
            sample->seconds = sample_estimate(set, sample, truth);
    }
}

static void destroy_all(SampleSet sets[COUNT]) {
    for (int index = 0; index < COUNT; index++)
        sample_set_destroy(&sets[index]);
}

Test(cuda_fit, a_candidate_is_priced_again_as_it_was_proposed) {
    const Constants compiled = compiled_constants();
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.non_finite = OLACONV_NON_FINITE_CONTAIN;
    SampleSet sets[COUNT];
    sample_all(sets, options, &compiled);
    for (const SampleSet *set = sets; set < sets + COUNT; set++) {
        cr_expect_eq(sample_picked(set, &compiled), set->samples);
        for (const Sample *sample = set->samples; sample < set->samples + set->count; sample++) {
            cr_expect(sample->entry->solver->price || sample->entry->candidate.children.count > 0,
                      "%s has no price", sample->name);
            cr_expect_leq(fabs(sample->seconds / sample->entry->candidate.seconds - 1), 1e-9, "%s",
                          sample->name);
        }
    }
    destroy_all(sets);
}

Test(cuda_fit, a_filter_that_is_used_once_adds_its_preparation) {
    const Constants compiled = compiled_constants();
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.filter_use = OLACONV_FILTER_USE_ONCE;
    SampleSet sets[COUNT];
    sample_all(sets, options, &compiled);
    for (const SampleSet *set = sets; set < sets + COUNT; set++)
        cr_expect_gt(set->samples->seconds, set->samples->entry->candidate.seconds);
    destroy_all(sets);
}

Test(cuda_fit, finds_the_constants_of_a_slower_solver_and_leaves_the_rest) {
    const Constants compiled = compiled_constants();
    Constants truth = compiled;
    truth.named.fused.line_slots_per_bit *= 4;
    truth.named.fused.plane_slots_per_bit *= 4;
    SampleSet sets[COUNT];
    sample_all(sets, (olaconv_options)OLACONV_OPTIONS_INIT, &truth);
    bool is_free[CONSTANT_COUNT];
    for (int index = 0; index < CONSTANT_COUNT; index++)
        is_free[index] = strcmp(constant_row(index).model, "fused") == 0;

    const Constants fitted = fit_constants(sets, COUNT, &compiled, is_free);
    cr_expect_gt(regret_of(sets, COUNT, &compiled).worst, 1.2);
    cr_expect_lt(regret_of(sets, COUNT, &fitted).worst, 1.05);
    cr_expect_gt(typical_error(sets, COUNT, &compiled, "cuda-fused-plane"), 1.5);
    cr_expect_lt(typical_error(sets, COUNT, &fitted, "cuda-fused-plane"), 1.1);
    for (int index = 0; index < CONSTANT_COUNT; index++)
        cr_expect(is_free[index] || fitted.value[index] == compiled.value[index]);
    destroy_all(sets);
}

Test(planner, the_table_has_each_constant_with_its_unit) {
    const Constants compiled = compiled_constants();
    for (int index = 0; index < CONSTANT_COUNT; index++)
        cr_expect(compiled.value[index] > 0 && constant_row(index).unit[0], "%s",
                  constant_row(index).name);

    Constants changed = compiled;
    changed.named.pointwise.slots_per_result = 123;
    char *text = NULL;
    size_t bytes = 0;
    FILE *file = open_memstream(&text, &bytes);
    write_constants(file, &changed, "a card");
    fclose(file);
    cr_expect(strstr(text, ")\n\nMODEL(PointwiseConstants, pointwise,\n"
                           "  CONSTANT(slots_per_result, 123, \"slots\", "),
              "%s", text);
    free(text);
}
