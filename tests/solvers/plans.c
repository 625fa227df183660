/* The life of plans and filters, on every solver. */
#include "tests/support/generator.h"

#include <pthread.h>
#include <stdio.h>

static const Shape shapes[] = {
    {.size = {30, 44}, .taps = {5, 5}, .batch = 3, .groups = 2},
    {.size = {700}, .taps = {40}, .batch = 3, .outputs = 2, .dtype = OLACONV_C64},
    {.size = {300}, .taps = {9}, .batch = 3, .groups = 2, .step = {2}},
    {.size = {12, 17}, .taps = {3, 4}, .batch = 3, .groups = 3, .inputs = 2, .outputs = 3},
};

/* Applies a check to each shape that the solver takes, in its own memory and in host memory. */
static void for_each_shape(const Solver *solver, void (*check)(Trial *trial)) {
    const int memories = solver->backend == OLACONV_BACKEND_CUDA ? 2 : 1;
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(shapes) * memories; i++) {
        Trial trial = trial_of(solver, problem_of(shapes[i / memories]));
        if (i % memories == 1)
            trial.problem.memory = OLACONV_MEMORY_HOST;
        if (!trial_open(&trial))
            continue;
        check(&trial);
        trial_close(&trial);
        checked++;
    }
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}

/* The second run finds the first one's leavings in the workspace, and a filter it has read. */
static void check_same_bits_twice(Trial *trial) {
    trial_run(trial);
    trial_verify(trial);
    Buffer second = buffer_create(&trial->problem.output, trial->output.device, GUARD_ZONES);
    buffer_upload(&second);
    Trial again = *trial;
    again.output = second;
    TRIAL_OK(trial, trial_execute(&again, NULL));
    trial_download(&again);
    TRIAL_ASSERT(trial, memcmp(second.image, trial->output.image, (size_t)second.bytes) == 0, "%s",
                 "the second run gave other bits");
    buffer_destroy(&second);
}

static void check_filter_update(Trial *trial) {
    trial_run(trial);
    pattern_fill(&trial->weights, POSITIVE, 1, 5);
    trial_run(trial);
    trial_verify(trial);
}

/* The filter must depend neither on the plan that made it nor on the caller's weights. */
static void check_filter_serves_another_batch(Trial *trial) {
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    TRIAL_OK(trial, olaconv_plan_candidate(trial->plan, 0, &chosen));
    Trial other = trial_of(trial->solver, trial->problem);
    other.problem.memory = trial->problem.memory;
    other.problem.input.shape[0] = other.problem.output.shape[0] = 7;
    snprintf(other.name, sizeof other.name, "%s", chosen.name);
    TRIAL_ASSERT(&other, trial_open(&other), "no such variant: %s", olaconv_last_error());

    trial_upload(trial);
    trial_upload(&other);
    olaconv_filter_destroy(other.filter);
    other.filter = trial->filter;
    trial->filter = NULL;
    trial_close(trial);

    TRIAL_OK(&other, trial_execute(&other, NULL));
    trial_download(&other);
    trial_verify(&other);
    check_filter_update(&other);
    trial_close(&other);
}

static void check_filter_serves_an_empty_batch(Trial *trial) {
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    TRIAL_OK(trial, olaconv_plan_candidate(trial->plan, 0, &chosen));
    olaconv_problem problem = trial->problem;
    problem.input.shape[0] = problem.output.shape[0] = 0;
    olaconv_options options = trial_options(trial);
    options.solver = chosen.name;
    olaconv_plan *empty = NULL;
    trial_upload(trial);
    TRIAL_OK(trial, olaconv_plan_create(&empty, &problem, &options));
    TRIAL_OK(trial, olaconv_execute(empty, trial->filter, NULL, NULL, NULL, 0, NULL));
    olaconv_plan_destroy(empty);
}

static void check_one_call(Trial *trial) {
    const olaconv_options options = trial_options(trial);
    const olaconv_weights weights = trial_weights(trial);
    trial_upload(trial);
    TRIAL_OK(trial, olaconv_convolve(&trial->problem, &options, buffer_data(&trial->input),
                                     &weights, buffer_data(&trial->output)));
    trial_download(trial);
    trial_verify(trial);
}

static void check_empty_batch(Trial *trial) {
    olaconv_problem empty = trial->problem;
    empty.input.shape[0] = empty.output.shape[0] = 0;
    const olaconv_options options = trial_options(trial);
    const olaconv_weights weights = trial_weights(trial);
    trial_upload(trial);
    TRIAL_OK(trial, olaconv_convolve(&empty, &options, buffer_data(&trial->input), &weights,
                                     buffer_data(&trial->output)));
    TRIAL_ASSERT(trial, buffer_is_unchanged(&trial->output), "%s", "an empty batch wrote");
}

/* Each thread has its own filter, data and workspace; only the plan is shared. */
typedef struct Worker {
    Trial trial;
    olaconv_status status;
} Worker;

static void *execute_repeatedly(void *argument) {
    Worker *worker = argument;
    for (int round = 0; round < 4 && worker->status == OLACONV_OK; round++)
        worker->status = trial_execute(&worker->trial, NULL);
    return NULL;
}

static void check_threads_share_a_plan(Trial *trial) {
    enum { THREADS = 3 };
    Worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (Worker){trial_of(trial->solver, trial->problem), OLACONV_OK};
        Trial *own = &workers[i].trial;
        own->problem.memory = trial->problem.memory;
        own->seed = 100 + (uint64_t)i;
        cr_assert(trial_open(own));
        olaconv_plan_destroy(own->plan);
        own->plan = trial->plan;
        trial_upload(own);
    }
    for (int i = 0; i < THREADS; i++)
        cr_assert(pthread_create(&threads[i], NULL, execute_repeatedly, &workers[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        cr_assert(pthread_join(threads[i], NULL) == 0);

    for (int i = 0; i < THREADS; i++) {
        Trial *own = &workers[i].trial;
        TRIAL_ASSERT(own, workers[i].status == OLACONV_OK, "a thread got status %d",
                     (int)workers[i].status);
        trial_download(own);
        trial_verify(own);
        own->plan = NULL;
        trial_close(own);
    }
}

/* On the CUDA backend the result comes back through staging, which must step over the gaps. */
static void check_strided_host_memory(Trial *trial) {
    for (uint64_t seed = 1; seed <= 3; seed++) {
        Random random = {seed};
        Trial strided = trial_of(trial->solver, trial->problem);
        strided.problem.memory = OLACONV_MEMORY_HOST;
        strided.seed = seed;
        scramble_layout(&strided.problem.input, &random, true);
        scramble_layout(&strided.problem.output, &random, false);
        for (int d = 0; d < strided.problem.output.rank; d++)
            strided.problem.output.stride[d] *= 2;
        if (trial->problem.memory == OLACONV_MEMORY_HOST)
            trial_check(&strided);
    }
}

SOLVER_TEST(plans, are_reusable) {
    for_each_shape(solver, check_same_bits_twice);
    for_each_shape(solver, check_filter_update);
    for_each_shape(solver, check_filter_serves_another_batch);
    for_each_shape(solver, check_filter_serves_an_empty_batch);
    for_each_shape(solver, check_one_call);
    for_each_shape(solver, check_empty_batch);
    for_each_shape(solver, check_threads_share_a_plan);
}

SOLVER_TEST(plans, step_over_gaps_in_host_memory) {
    for_each_shape(solver, check_strided_host_memory);
}

/* The workspace of the candidate that a limit leads to, or -1 if there is none. */
static int64_t check_with_limit(const Solver *solver, Shape shape, int64_t limit) {
    Trial trial = trial_of(solver, problem_of(shape));
    trial.workspace_limit = limit;
    if (!trial_open(&trial))
        return -1;
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    TRIAL_OK(&trial, olaconv_plan_candidate(trial.plan, 0, &chosen));
    TRIAL_ASSERT(&trial, olaconv_plan_filter_size(trial.plan) == chosen.filter_size, "%s",
                 "the plan and its candidate disagree on the filter's size");
    trial_run(&trial);
    trial_verify(&trial);
    trial_close(&trial);
    return (int64_t)chosen.workspace_size;
}

/* Each limit is below what the last one led to, so chunks shrink along groups, batch and space
 * until not even one block fits. */
SOLVER_TEST(plans, keep_within_any_workspace_limit) {
    static const Shape chunked[] = {
        {.size = {300}, .taps = {24}, .batch = 3, .groups = 3, .mode = OLACONV_FULL},
        {.size = {19, 22},
         .taps = {5, 6},
         .step = {1, 2},
         .batch = 3,
         .groups = 2,
         .inputs = 2,
         .outputs = 3,
         .boundary = OLACONV_BOUNDARY_MIRROR},
        {.size = {6, 7, 8}, .taps = {3, 2, 3}, .dilation = {1, 2, 1}, .dtype = OLACONV_C128},
        {.size = {21, 23}, .taps = {3, 4}, .batch = 2},
        {.size = {70, 300}, .taps = {9, 7}, .groups = 2, .boundary = OLACONV_BOUNDARY_WRAP},
        {.size = {9, 20, 40}, .taps = {4, 3, 5}, .step = {1, 2, 3}, .mode = OLACONV_FULL},
        {.size = {15, 40},
         .taps = {3, 3},
         .batch = 3,
         .groups = 2,
         .inputs = 2,
         .channels_last = true},
    };
    int checked = 0;
    for (int i = 0; i < LENGTH_OF(chunked); i++) {
        int64_t bytes = check_with_limit(solver, chunked[i], 0);
        if (bytes < 0)
            continue;
        checked++;
        while (bytes > 0)
            bytes = check_with_limit(solver, chunked[i], bytes / 2);
        if (bytes < 0)
            cr_expect(strstr(olaconv_last_error(), "workspace"), "%s", olaconv_last_error());
        cr_expect(check_with_limit(solver, chunked[i], OLACONV_WORKSPACE_NONE) == bytes,
                  "%s on shape %d without a workspace", solver->name, i);
    }
    cr_assert(checked > 0, "%s declined every shape", solver->name);
}
