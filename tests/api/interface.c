/* The public structs, the helpers that fill them, and what a plan tells about itself. */
#include "tests/support/trial.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const Shape image = {.size = {64, 64}, .taps = {5, 5}};

static olaconv_plan *cpu_plan(Shape shape, olaconv_algorithm algorithm, const char *solver) {
    const olaconv_problem problem = problem_of(shape);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CPU;
    options.algorithm = (int32_t)algorithm;
    options.solver = solver;
    olaconv_plan *plan;
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    return plan;
}

static olaconv_candidate candidate_at(const olaconv_plan *plan, int index) {
    olaconv_candidate candidate = OLACONV_CANDIDATE_INIT;
    ASSERT_OK(olaconv_plan_candidate(plan, index, &candidate));
    return candidate;
}

Test(interface, one_call_with_default_options) {
    const float x[] = {1, 2, 3}, w[] = {1, 10};
    float y[4];
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CONVOLVE;
    problem.input = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, 3});
    problem.filter = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, 2});
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = w;
    ASSERT_OK(olaconv_set_mode(&problem, OLACONV_FULL));
    ASSERT_OK(olaconv_convolve(&problem, NULL, x, &weights, y));
    ASSERT_OK(olaconv_verify(&problem, NULL, x, &weights, y, NULL));
    cr_expect(y[0] == 1 && y[1] == 12 && y[2] == 23 && y[3] == 30);
}

Test(interface, modes_pad_for_the_dilated_filter) {
    static const struct {
        olaconv_mode mode;
        int64_t before, after, outputs;
    } modes[] = {{OLACONV_FULL, 9, 9, 15},
                 {OLACONV_VALID, 0, 0, 6},
                 {OLACONV_SAME, 5, 4, 10},
                 {OLACONV_CAUSAL, 9, 0, 10}};
    olaconv_problem problem =
        problem_of((Shape){.size = {20}, .taps = {4}, .step = {2}, .dilation = {3}});
    for (int i = 0; i < LENGTH_OF(modes); i++) {
        ASSERT_OK(olaconv_set_mode(&problem, modes[i].mode));
        cr_expect(problem.pad_before[0] == modes[i].before &&
                      problem.pad_after[0] == modes[i].after &&
                      problem.output.shape[2] == modes[i].outputs,
                  "%s", problem_text(&problem));
    }

    problem.input.shape[2] = 9;
    EXPECT_REFUSAL(olaconv_set_mode(&problem, OLACONV_VALID), OLACONV_ERROR_INVALID,
                   "longer than the input");
    cr_expect(problem.pad_before[0] == 9, "a refused mode changed the problem");
}

Test(interface, tensor_bytes_follow_the_strides) {
    olaconv_tensor tensor = olaconv_packed(OLACONV_C64, 3, (int64_t[]){2, 3, 5});
    cr_expect(tensor.stride[0] == 15 && tensor.stride[1] == 5 && tensor.stride[2] == 1);
    cr_expect(olaconv_tensor_bytes(&tensor) == 240);
    tensor.stride[0] = -20;
    tensor.stride[1] = 0;
    cr_expect(olaconv_tensor_bytes(&tensor) == 200);
    tensor.shape[0] = 0;
    cr_expect(olaconv_tensor_bytes(&tensor) == 0);
    cr_expect(olaconv_tensor_bytes(NULL) == 0);
}

/* A change here breaks programs that are already built. */
Test(interface, released_fields_stay_where_they_are) {
    cr_expect(sizeof(olaconv_tensor) == 88);
    cr_expect(offsetof(olaconv_problem, memory) == 400);
    cr_expect(offsetof(olaconv_weights, values) == 8);
    cr_expect(offsetof(olaconv_options, solver) == 24);
    cr_expect(offsetof(olaconv_candidate, filter_size) == 48);
    cr_expect(offsetof(olaconv_solver_info, algorithm) == 28);
    cr_expect(offsetof(olaconv_report, algorithm) == 136);
}

Test(interface, a_newer_callers_fields_must_be_zero) {
    const olaconv_problem problem = problem_of(image);
    struct {
        olaconv_options known;
        int64_t newer;
    } options = {{.struct_size = sizeof options, .backend = OLACONV_BACKEND_CPU}, 0};
    olaconv_plan *plan;
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options.known));

    struct {
        olaconv_candidate known;
        int64_t newer;
    } candidate = {{.struct_size = sizeof candidate}, -1};
    ASSERT_OK(olaconv_plan_candidate(plan, 0, &candidate.known));
    cr_expect(candidate.known.struct_size == sizeof candidate && candidate.newer == 0);
    candidate.known.struct_size = 0;
    EXPECT_REFUSAL(olaconv_plan_candidate(plan, 0, &candidate.known), OLACONV_ERROR_INVALID,
                   "OLACONV_CANDIDATE_INIT");
    olaconv_plan_destroy(plan);

    options.newer = 1;
    EXPECT_REFUSAL(olaconv_plan_create(&plan, &problem, &options.known), OLACONV_ERROR_UNSUPPORTED,
                   "newer");
}

Test(interface, pooling_and_int8_input_shape_the_output) {
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CORRELATE;
    problem.input = olaconv_packed(OLACONV_I8, 4, (int64_t[]){2, 1, 13, 14});
    problem.filter = olaconv_packed(OLACONV_I4, 4, (int64_t[]){3, 1, 3, 3});
    problem.has_bias = 1;
    problem.activation = OLACONV_ACTIVATION_RELU;
    problem.pooling = OLACONV_POOLING_MAX;
    problem.pool_window[0] = 2;
    problem.pool_window[1] = 3;
    problem.pool_step[1] = 2;
    ASSERT_OK(olaconv_set_mode(&problem, OLACONV_VALID));
    cr_expect(problem.output.dtype == OLACONV_F32 && problem.output.shape[2] == 5 &&
              problem.output.shape[3] == 5);
    cr_expect(olaconv_tensor_bytes(&problem.filter) == 14);
    problem.output.dtype = OLACONV_BF16;
    ASSERT_OK(olaconv_set_output(&problem));
    cr_expect(problem.output.dtype == OLACONV_BF16);

    const olaconv_options options = {.struct_size = sizeof options, .backend = OLACONV_BACKEND_CPU};
    olaconv_plan *plan;
    char text[200];
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    olaconv_plan_describe(plan, text, sizeof text);
    cr_expect(strstr(text, "i4 3x1x3x3, bias, ReLU, max pooling 2x3 step 2x2, to bf16"), "%s",
              text);
    olaconv_plan_destroy(plan);

    problem.input.shape[2] = 0;
    ASSERT_OK(olaconv_set_output(&problem));
    cr_expect(problem.output.shape[2] == 0);
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    olaconv_plan_destroy(plan);
}

Test(interface, candidates_are_sorted_and_can_be_forced) {
    olaconv_plan *plan = cpu_plan(image, OLACONV_ALGORITHM_AUTO, NULL);
    const int count = olaconv_plan_candidate_count(plan);
    cr_assert(count >= 3);
    double seconds = 0;
    for (int i = 0; i < count; i++) {
        const olaconv_candidate candidate = candidate_at(plan, i);
        cr_expect(candidate.estimated_seconds > 0 && candidate.estimated_seconds >= seconds);
        seconds = candidate.estimated_seconds;

        olaconv_plan *forced = cpu_plan(image, OLACONV_ALGORITHM_AUTO, candidate.name);
        cr_expect_str_eq(candidate_at(forced, 0).name, candidate.name);
        cr_expect(olaconv_plan_candidate_count(forced) == 1, "%s is not unique", candidate.name);
        cr_expect(olaconv_plan_workspace_size(forced) == 0, "host memory needs no workspace");
        olaconv_plan_destroy(forced);
    }
    olaconv_candidate beyond = OLACONV_CANDIDATE_INIT;
    EXPECT_REFUSAL(olaconv_plan_candidate(plan, count, &beyond), OLACONV_ERROR_INVALID, "index");
    EXPECT_REFUSAL(olaconv_plan_candidate(plan, -1, &beyond), OLACONV_ERROR_INVALID, "index");
    olaconv_plan_destroy(plan);
}

Test(interface, a_forced_algorithm_leaves_no_other_candidate) {
    for (int algorithm = OLACONV_ALGORITHM_DIRECT; algorithm <= OLACONV_ALGORITHM_FFT;
         algorithm++) {
        olaconv_plan *plan = cpu_plan(image, (olaconv_algorithm)algorithm, NULL);
        for (int i = 0; i < olaconv_plan_candidate_count(plan); i++)
            cr_expect(candidate_at(plan, i).algorithm == algorithm);
        char text[2000];
        olaconv_plan_describe(plan, text, sizeof text);
        cr_expect(strstr(text, "options.algorithm"), "%s", text);
        olaconv_plan_destroy(plan);
    }
}

Test(interface, a_description_accounts_for_every_solver_and_fits_any_buffer) {
    olaconv_plan *plan = cpu_plan(image, OLACONV_ALGORITHM_AUTO, NULL);
    char text[2000], brief[12];
    const size_t length = olaconv_plan_describe(plan, text, sizeof text);
    cr_expect(length == strlen(text) && strstr(text, candidate_at(plan, 0).name), "%s", text);
    for (int i = 0; i < olaconv_solver_count(); i++)
        if (solver_at(i)->backend == OLACONV_BACKEND_CPU)
            cr_expect(strstr(text, solver_at(i)->name), "%s", text);

    cr_expect(olaconv_plan_describe(plan, NULL, 0) == length);
    memset(brief, '#', sizeof brief);
    cr_expect(olaconv_plan_describe(plan, brief, 10) == length);
    cr_expect(strncmp(brief, text, 9) == 0 && brief[9] == 0 && brief[10] == '#');
    olaconv_plan_destroy(plan);
}

Test(interface, solvers_have_distinct_names_and_summaries) {
    olaconv_solver_info info = OLACONV_SOLVER_INFO_INIT;
    for (int i = 0; i < olaconv_solver_count(); i++) {
        ASSERT_OK(olaconv_solver_at(i, &info));
        cr_expect(solver_named(info.name) == solver_at(i) && info.summary[0], "%s", info.name);
    }
    EXPECT_REFUSAL(olaconv_solver_at(olaconv_solver_count(), &info), OLACONV_ERROR_INVALID,
                   "index");
}

Test(interface, the_version_matches_the_header) {
    char expected[40];
    snprintf(expected, sizeof expected, "%d.%d.%d", OLACONV_VERSION_MAJOR, OLACONV_VERSION_MINOR,
             OLACONV_VERSION_PATCH);
    cr_expect_str_eq(olaconv_version(), expected);
}

static void *fail_in_another_way(void *status) {
    *(olaconv_status *)status = olaconv_solver_at(0, NULL);
    return NULL;
}

Test(interface, each_thread_has_its_own_message) {
    cr_assert(olaconv_set_output(NULL) == OLACONV_ERROR_INVALID);
    olaconv_status status = OLACONV_OK;
    pthread_t thread;
    cr_assert(pthread_create(&thread, NULL, fail_in_another_way, &status) == 0);
    cr_assert(pthread_join(thread, NULL) == 0);
    cr_expect(status == OLACONV_ERROR_INVALID);
    cr_expect_str_eq(olaconv_last_error(), "problem is NULL");
}

Test(interface, the_cpu_backend_works_in_a_forked_child) {
    Trial trial = trial_of(solver_named("cpu-tiled"), problem_of(image));
    cr_assert(trial_open(&trial));
    trial_run(&trial);
    const pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) {
        alarm(60); /* a hang becomes a failure */
        memset(trial.output.memory, 0xff, (size_t)trial.output.bytes);
        const bool same =
            trial_execute(&trial, NULL) == OLACONV_OK &&
            memcmp(trial.output.memory, trial.output.image, (size_t)trial.output.bytes) == 0;
        _exit(!same);
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child);
    cr_expect(status == 0);
    trial_close(&trial);
}

/* Weights that a solver can read where they lie are not copied, unless they are in harm's way. */
Test(interface, one_call_may_write_its_output_over_its_weights) {
    enum { SAMPLES = 300 };
    float ramp[SAMPLES], taps[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        ramp[i] = (float)i;
        taps[i] = 1;
    }
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CORRELATE;
    problem.input = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, SAMPLES});
    problem.filter = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, 2});
    ASSERT_OK(olaconv_set_mode(&problem, OLACONV_VALID));
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.solver = "cpu-generic";
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    ASSERT_OK(olaconv_convolve(&problem, &options, ramp, &weights, taps));
    for (int i = 0; i < SAMPLES - 1; i++)
        cr_assert_eq(taps[i], (float)(2 * i + 1));
}
