/* The CPU's copies: rows that are converted and interleaved, colours, and panels. */
#include "tests/support/trial.h"

#include <math.h>

/* ---- Rows ---- */

static Trial copy_through(const char *solver, olaconv_problem problem) {
    /* An odd count, so that each meets every lane and every channel. */
    static const double values[] = {
        0,     -0.0,          0.5,           1.5,          2.5,         -0.5,
        -1.5,  0.99,          -0.99,         127.5,        -128.5,      254.999,
        255.5, 256,           32767.5,       65535.5,      -32768.5,    70000.25,
        1e7,   -3e9,          1e20,          INFINITY,     -INFINITY,   NAN,
        6e-8,  255 - 0x1p-16, 255 - 0x1p-36, -7 + 0x1p-40, 1 + 0x1p-11,
    };
    Trial trial = trial_of(solver_named(solver), problem);
    cr_assert(trial_open(&trial));
    for (int64_t i = 0; i < buffer_reals(&trial.input) && !is_integer(problem.input.dtype); i++)
        buffer_set(&trial.input, i, values[i % LENGTH_OF(values)]);
    for (int64_t i = 0; i < buffer_reals(&trial.weights); i++)
        buffer_set(&trial.weights, i, 1);
    trial_run(&trial);
    return trial;
}

static void expect_same_copies(olaconv_problem problem) {
    Trial vectors = copy_through("cpu-tiled", problem),
          plain = copy_through("cpu-generic", problem);
    for (int64_t i = 0; i < buffer_reals(&plain.output); i++) {
        const double actual = buffer_get(&vectors.output, i),
                     expected = buffer_get(&plain.output, i);
        TRIAL_ASSERT(&vectors, actual == expected || (isnan(actual) && isnan(expected)),
                     "%.17g became %.9g and not %.9g", buffer_get(&plain.input, i), actual,
                     expected);
    }
    trial_close(&vectors);
    trial_close(&plain);
}

/* A filter of one tap of 1 leaves only the conversions. */
Test(cpu_answers, vectors_convert_as_the_definition_does) {
    static const olaconv_dtype types[] = {OLACONV_U8,  OLACONV_I8,   OLACONV_U16, OLACONV_I16,
                                          OLACONV_F16, OLACONV_BF16, OLACONV_F32, OLACONV_F64};
    static const int64_t channels[] = {1, 2, 3, 4, 5, 8, 19, 1, 40};
    int64_t turn = 0;
    for (int pair = 0; pair < LENGTH_OF(types) * LENGTH_OF(types); pair++) {
        const olaconv_dtype input = types[pair / LENGTH_OF(types)],
                            output = types[pair % LENGTH_OF(types)];
        for (int in_double = is_double(input) || is_double(output); in_double < 2; in_double++) {
            for (int truncates = 0; truncates <= is_integer(output); truncates++) {
                olaconv_problem problem = problem_of(
                    (Shape){.dtype = input,
                            .size = {83},
                            .groups = channels[turn++ % LENGTH_OF(channels)],
                            .channels_last = true,
                            .layer = {.filter_dtype = in_double ? OLACONV_F64 : OLACONV_F32,
                                      .output_dtype = output}});
                problem.rounding = truncates ? OLACONV_ROUNDING_TRUNCATE : OLACONV_ROUNDING_NEAREST;
                expect_same_copies(problem);
            }
        }
    }
}

/* ---- Wrappers ---- */

/* Forces the solver's cheapest variant that has all of `ending`. */
static Trial trial_ending(const char *solver, olaconv_problem problem, const char *ending) {
    static Variants variants;
    Trial trial = trial_of(solver_named(solver), problem);
    trial_list_variants(&trial, &variants);
    int index = 0;
    while (index < variants.count && !strstr(variants.entry[index].variant, ending))
        index++;
    TRIAL_ASSERT(&trial, index < variants.count, "no variant has %s", ending);
    trial_force_variant(&trial, &variants.entry[index]);
    return trial;
}

#define BYTES                                                                                      \
    .dtype = OLACONV_U8, .layer = {.filter_dtype = OLACONV_F64, .output_dtype = OLACONV_U8}

Test(cpu_answers, colours_may_be_an_axis_or_a_batch) {
    static const char *const solvers[] = {"cpu-tiled", "cpu-overlap-save"};
    static const Shape along_x[] = {
        {.size = {20, 45, 3}, .taps = {3, 4, 1}, .batch = 2, .boundary = OLACONV_BOUNDARY_MIRROR},
        {.size = {20, 45, 4}, .taps = {5, 4, 1}, .is_separable = true, BYTES},
        {.size = {300, 2},
         .taps = {21, 1},
         .step = {2, 1},
         .upsampling = {3, 1},
         .operation = OLACONV_CONVOLVE},
    };
    olaconv_problem items = problem_of((Shape){.size = {9, 50}, .taps = {3, 5}, .batch = 3});
    for (int d = 2; d < items.input.rank; d++)
        items.output.stride[d] = items.input.stride[d] *= 3;
    items.output.stride[0] = items.input.stride[0] = 1;
    for (int solver = 0; solver < LENGTH_OF(solvers); solver++) {
        for (int i = 0; i <= LENGTH_OF(along_x); i++) {
            Trial trial =
                trial_ending(solvers[solver],
                             i < LENGTH_OF(along_x) ? problem_of(along_x[i]) : items, "+colours");
            cr_assert(trial_check(&trial));
        }
    }
}

/* Every variant, since each stacks the dilated taps in its own way. */
Test(cpu_answers, colours_in_a_flat_row_meet_the_boundary_as_pixels) {
    static const int64_t counts[] = {2, 3, 4, 7, 24};
    static Variants variants;
    for (int i = 0; i < 2 * LENGTH_OF(counts); i++) {
        Trial trial =
            trial_of(solver_named("cpu-tiled"),
                     problem_of((Shape){
                         .size = {7, i % 3 ? 75 : 4, counts[i / 2]},
                         .taps = {3, 11, 1},
                         .step = {1 + i % 3},
                         .dilation = {1, 1 + (i < 2)},
                         .is_separable = i % 2,
                         .boundary = (olaconv_boundary)((i + 1) % (OLACONV_BOUNDARY_WRAP + 1)),
                         .layer = {.filter_dtype = i % 4 < 2 ? OLACONV_F32 : OLACONV_F64,
                                   .output_dtype = OLACONV_F32}}));
        trial_list_variants(&trial, &variants);
        int checked = 0;
        for (const Candidate *variant = variants.entry; variant < variants.entry + variants.count;
             variant++) {
            Trial forced = trial;
            trial_force_variant(&forced, variant);
            checked += !has_passes(variant) && trial_check(&forced);
        }
        TRIAL_ASSERT(&trial, checked > 0, "%s", "every variant had a wrapper");
    }
}

Test(cpu_answers, interleaved_groups_keep_their_own_taps_and_bias_in_a_flat_row) {
    static const Shape shapes[] = {
        {.size = {301},
         .taps = {15},
         .groups = 21,
         .batch = 2,
         .boundary = OLACONV_BOUNDARY_NEAREST},
        {.size = {9, 2}, .taps = {3, 2}, .groups = 2, .mode = OLACONV_FULL},
        {.size = {11, 3001},
         .taps = {5, 3},
         .groups = 3,
         .boundary = OLACONV_BOUNDARY_MIRROR,
         BYTES},
        {.size = {13, 14},
         .taps = {8, 4},
         .groups = 37,
         .batch = 3,
         .step = {2, 1},
         .dilation = {3, 2},
         .layer = {.has_bias = true, .rectifies = true}},
        {.size = {4, 5, 30},
         .taps = {2, 3, 3},
         .groups = 48,
         .boundary = OLACONV_BOUNDARY_WRAP,
         .layer = {.filter_dtype = OLACONV_F64, .output_dtype = OLACONV_F32, .has_bias = true}},
    };
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        Shape shape = shapes[i];
        shape.channels_last = true;
        Trial trial = trial_ending("cpu-tiled", problem_of(shape), "lanes");
        cr_assert(trial_check(&trial));
    }
}

typedef struct PanelCase {
    const char *solver;
    Shape shape;
    double fill;
    bool has_missing;
} PanelCase;

/* Each is a few panels, of which the last moves back. */
static const PanelCase panel_cases[] = {
    {"cpu-overlap-save",
     .shape = {.size = {500, 701}, .taps = {9, 12}, BYTES, .boundary = OLACONV_BOUNDARY_SYMMETRIC}},
    {"cpu-tiled", .shape = {.size = {301, 620}, .taps = {3, 4}}, .fill = 0.7, .has_missing = true},
    {"cpu-overlap-save",
     .shape = {.size = {310, 400},
               .taps = {7, 7},
               .groups = 3,
               .channels_last = true,
               .layer = {.has_bias = true, .rectifies = true}},
     .fill = -2},
    {"cpu-tiled", .shape = {.size = {203, 610},
                            .taps = {7, 5},
                            .step = {2, 1},
                            .upsampling = {3, 2},
                            .mode = OLACONV_FULL}},
    {"cpu-overlap-save",
     .shape = {.size = {400001},
               .taps = {40},
               .step = {3},
               .dilation = {2},
               .dtype = OLACONV_C64,
               .layer = {.filter_dtype = OLACONV_C128, .output_dtype = OLACONV_C64},
               .boundary = OLACONV_BOUNDARY_WRAP}},
    {"cpu-overlap-save",
     .shape = {.size = {30, 40}, .taps = {5, 5}, .batch = 331, .dtype = OLACONV_F16}},
    {"cpu-overlap-save", .shape = {.size = {50, 60, 70}, .taps = {3, 4, 5}}, .fill = NAN,
     .has_missing = true},
};

static Trial run_panels(Trial trial, int threads) {
    trial.threads = threads;
    cr_assert(trial_open(&trial));
    if (trial.problem.missing)
        pattern_fill(&trial.weights, POSITIVE, 1, trial.seed);
    for (int64_t i = 5; i < buffer_reals(&trial.input) && !is_integer(trial.problem.input.dtype);
         i += 9973)
        buffer_set(&trial.input, i, NAN);
    trial_run(&trial);
    return trial;
}

Test(cpu_panels, match_the_reference_with_the_same_bits_on_any_threads) {
    for (int i = 0; i < (IS_BRIEF ? 2 : LENGTH_OF(panel_cases)); i++) {
        olaconv_problem problem = problem_of(panel_cases[i].shape);
        problem.fill = panel_cases[i].fill;
        problem.missing = panel_cases[i].has_missing ? OLACONV_MISSING_NAN : 0;
        const Trial trial = trial_ending(panel_cases[i].solver, problem, "+panels");
        Trial alone = run_panels(trial, 1), shared = run_panels(trial, 3);
        trial_verify(&alone);
        TRIAL_ASSERT(&shared,
                     memcmp(shared.output.image, alone.output.image, (size_t)alone.output.bytes) ==
                         0,
                     "%s", "one thread gave other bits");
        trial_close(&alone);
        trial_close(&shared);
    }
}

static int cancel_at_once(void *context, double fraction) {
    (void)context, (void)fraction;
    return 1;
}

Test(cpu_panels, stop_when_the_call_is_cancelled, .disabled = IS_BRIEF) {
    olaconv_problem problem = problem_of((Shape){.size = {1500, 2000}, .taps = {201, 201}});
    problem.missing = OLACONV_MISSING_NAN;
    for (int threads = 1; threads <= 2; threads++) {
        Trial trial = trial_ending("cpu-tiled", problem, "+panels");
        trial.threads = threads;
        trial.progress = cancel_at_once;
        cr_assert(trial_open(&trial));
        trial_upload(&trial);
        EXPECT_REFUSAL(trial_execute(&trial, NULL), OLACONV_ERROR_CANCELLED, "options.progress");
        trial_close(&trial);
    }
}

/* Each is planned at two sizes, and none is run. */
Test(cpu_panels, keep_memory_to_a_quarter_of_the_tensors_and_64_mb) {
    static const Shape shapes[] = {
        {.size = {4096, 4096}, .taps = {31, 31}, BYTES},
        {.size = {4096, 4096, 3}, .taps = {41, 41, 1}, BYTES},
        {.size = {128, 512, 512}, .taps = {15, 15, 15}, BYTES},
        {.size = {128, 512, 512}, .taps = {17, 17, 17}, .is_separable = true, BYTES},
        {.size = {4096, 4096}, .taps = {301, 301}, .is_separable = true, BYTES},
        {.size = {4096, 4096}, .taps = {301, 301}},
        {.size = {4096, 4096}, .taps = {8, 8}, .upsampling = {2, 2}},
        {.size = {1 << 25}, .taps = {3201}, .upsampling = {160}, .step = {147}},
    };
    for (int turn = 0; turn < 8 * LENGTH_OF(shapes); turn++) {
        Shape shape = shapes[turn / 8];
        shape.size[0] *= turn & 1 ? 10 : 1;
        olaconv_problem problem = problem_of(shape);
        problem.missing = turn & 2 ? OLACONV_MISSING_VALUE : 0;
        olaconv_options options = OLACONV_OPTIONS_INIT;
        options.backend = OLACONV_BACKEND_CPU;
        options.threads = turn & 4 ? 16 : 1;
        olaconv_plan *plan;
        olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
        ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
        ASSERT_OK(olaconv_plan_candidate(plan, 0, &chosen));
        const int64_t bytes = (tensor_count(&problem.input) + tensor_count(&problem.output)) *
                              element_bytes(problem.input.dtype);
        const int64_t taken = (int64_t)(chosen.workspace_size + chosen.filter_size);
        cr_expect(taken <= bytes / 4 + 64000000, "%s takes %.0f MB on %d threads for %s",
                  chosen.name, (double)taken / 1e6, options.threads, problem_text(&problem));
        olaconv_plan_destroy(plan);
    }
}
