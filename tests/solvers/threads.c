/* The CPU backend's threads: their number changes no bit, and a plan survives sharing and fork. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/cpu.h"
#include "tests/support/trial.h"
#include "tests/support/watch.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child that takes longer is hanging. */
enum { CHILD_SECONDS = 120 };

/* Each is just large enough for every solver to share it out. */
static const Shape shapes[] = {
    {.size = {600, 710}, .taps = {3, 3}, .boundary = OLACONV_BOUNDARY_MIRROR},
    {.size = {70001}, .taps = {21}, .dilation = {3}, .dtype = OLACONV_C128},
    {.size = {20, 21},
     .taps = {3, 3},
     .batch = 11,
     .inputs = 5,
     .outputs = 30,
     .channels_last = true,
     .dtype = OLACONV_F16,
     .layer = {.has_bias = true, .rectifies = true, IN_PAIRS(MAX)}},
    {.size = {30, 70, 90}, .taps = {2, 3, 4}, .step = {1, 1, 2}, .dtype = OLACONV_F64, .groups = 2},
    {.size = {9, 9}, .taps = {3, 3}, .inputs = 100, .outputs = 150},
};

/* As much work, in the rows that cpu-short takes. */
static Shape in_short_rows(Shape shape) {
    enum { WIDTH = 100 };
    const int last = shape_axes(&shape) - 1;
    shape.batch = larger(shape.batch, 1) * divide_up(shape.size[last], WIDTH);
    shape.size[last] = smaller(shape.size[last], WIDTH);
    shape.step[last] = shape.dilation[last] = 1;
    return shape;
}

/* `name` is the solver's, or that of one of its candidates. */
static Trial run_on_threads(const Solver *solver, const char *name, Shape shape, int threads) {
    const bool is_short = solver == solver_named("cpu-short");
    Trial trial = trial_of(solver, problem_of(is_short ? in_short_rows(shape) : shape));
    snprintf(trial.name, sizeof trial.name, "%s", name);
    trial.threads = threads;
    snprintf(trial.note, sizeof trial.note, "on %d threads", threads);
    TRIAL_ASSERT(&trial, trial_open(&trial), "declined: %s", olaconv_last_error());
    trial_run(&trial);
    return trial;
}

/* Executes into `output`, which is like the trial's, and compares it with the trial's
 * last result. */
static bool repeats_result(const Trial *trial, Buffer *output) {
    Trial again = *trial;
    again.output = *output;
    buffer_poison(output);
    buffer_upload(output);
    return trial_execute(&again, NULL) == OLACONV_OK &&
           memcmp(output->memory, trial->output.image, (size_t)output->bytes) == 0;
}

static Buffer another_output(const Trial *trial) {
    return buffer_create(&trial->problem.output, NO_DEVICE, GUARD_ZONES);
}

/* The planner may choose another FFT block for more threads, so there the block is forced. */
CPU_SOLVER_TEST(threads, give_the_same_bits) {
    static const int counts[] = {3, 2, 16};
    for (int i = 0; i < (IS_BRIEF ? 3 : LENGTH_OF(shapes)); i++) {
        Trial alone = run_on_threads(solver, solver->name, shapes[i], 1);
        if (!IS_BRIEF)
            trial_verify(&alone);
        olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
        ASSERT_OK(olaconv_plan_candidate(alone.plan, 0, &chosen));
        const char *name = solver->algorithm == OLACONV_ALGORITHM_FFT ? chosen.name : solver->name;
        for (int j = 0; j < (IS_BRIEF ? 1 : LENGTH_OF(counts)); j++) {
            Trial shared = run_on_threads(solver, name, shapes[i], counts[j]);
            TRIAL_ASSERT(
                &shared,
                memcmp(shared.output.image, alone.output.image, (size_t)alone.output.bytes) == 0,
                "%s", "one thread gave other bits");
            trial_close(&shared);
        }
        trial_close(&alone);
    }
}

static int helpers_started(const Solver *solver, Shape shape, int threads) {
    watch.threads = 0;
    Trial trial = run_on_threads(solver, solver->name, shape, threads);
    trial_close(&trial);
    return watch.threads;
}

CPU_SOLVER_TEST(threads, start_only_where_they_pay) {
    cr_expect_eq(helpers_started(solver, (Shape){.size = {30, 30}, .taps = {3, 3}}, 8), 0);
    cr_expect_eq(helpers_started(solver, shapes[1], 1), 0);
    cr_expect_eq(helpers_started(solver, shapes[1], 2), 1);
}

typedef struct Caller {
    const Trial *trial;
    Buffer output;
    pthread_t thread;
    atomic_bool stops;
    bool is_right;
} Caller;

static void *call_until_stopped(void *argument) {
    Caller *caller = argument;
    do
        caller->is_right = repeats_result(caller->trial, &caller->output);
    while (caller->is_right && !caller->stops);
    return NULL;
}

static void start_caller(Caller *caller, const Trial *trial) {
    *caller = (Caller){.trial = trial, .output = another_output(trial)};
    cr_assert(pthread_create(&caller->thread, NULL, call_until_stopped, caller) == 0);
}

static void stop_caller(Caller *caller) {
    caller->stops = true;
    cr_assert(pthread_join(caller->thread, NULL) == 0);
    TRIAL_ASSERT(caller->trial, caller->is_right, "%s", "a thread got another result");
    buffer_destroy(&caller->output);
}

CPU_SOLVER_TEST(threads, share_a_threaded_plan) {
    Trial trial = run_on_threads(solver, solver->name, shapes[1], 3);
    Caller callers[3];
    for (int i = 0; i < LENGTH_OF(callers); i++)
        start_caller(&callers[i], &trial);
    for (int i = 0; i < LENGTH_OF(callers); i++)
        stop_caller(&callers[i]);
    trial_close(&trial);
}

/* The child has none of Criterion's threads, so it answers by its exit status. */
static void check_in_child(const Trial *trial, Buffer *output, bool executes) {
    const pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) {
        alarm(CHILD_SECONDS);
        const bool is_right = !executes || repeats_result(trial, output);
        olaconv_filter_destroy(trial->filter);
        olaconv_plan_destroy(trial->plan);
        _exit(is_right ? 0 : 1);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child);
    TRIAL_ASSERT(trial, WIFEXITED(status) && WEXITSTATUS(status) == 0,
                 "the child ended with status %#x", status);
}

CPU_SOLVER_TEST(threads, survive_fork) {
    Trial trial = run_on_threads(solver, solver->name, shapes[1], 2);
    Buffer output = another_output(&trial);
    check_in_child(&trial, &output, true);
    check_in_child(&trial, &output, false);
    TRIAL_ASSERT(&trial, repeats_result(&trial, &output), "%s", "the parent got another result");

    /* The plan's locks are now likely to be held by a thread that the child lacks. A sanitizer's
     * own locks might be too. */
    if (!IS_BRIEF) {
        Caller caller;
        start_caller(&caller, &trial);
        for (int round = 0; round < 4; round++)
            check_in_child(&trial, &output, true);
        stop_caller(&caller);
    }
    buffer_destroy(&output);
    trial_close(&trial);
}

static int hold_the_list_of_libraries(struct dl_phdr_info *library, size_t size, void *step) {
    (void)library, (void)size;
    for (*(_Atomic int *)step = 1; *(_Atomic int *)step == 1;)
        sched_yield();
    return 1;
}

static void *list_libraries(void *step) {
    dl_iterate_phdr(hold_the_list_of_libraries, step);
    return NULL;
}

static bool can_plan(void) {
    const olaconv_problem problem = problem_of((Shape){.size = {9}, .taps = {3}});
    olaconv_plan *plan;
    const bool has_planned = olaconv_plan_create(&plan, &problem, NULL) == OLACONV_OK;
    olaconv_plan_destroy(plan);
    return has_planned;
}

/* Planning looks for CUDA's driver in that list, so another thread may be there at any fork. */
Test(cpu_threads, a_child_plans_though_its_parent_held_the_linkers_lock, .disabled = IS_BRIEF) {
    cr_assert(can_plan());
    _Atomic int step = 0;
    pthread_t lister;
    cr_assert(pthread_create(&lister, NULL, list_libraries, (void *)&step) == 0);
    while (step == 0)
        sched_yield();
    const pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        _exit(!can_plan());
    }
    step = 2;
    int status = 1;
    cr_assert(pthread_join(lister, NULL) == 0 && waitpid(child, &status, 0) == child);
    cr_expect_eq(status, 0);
}

static olaconv_status plan_with(int threads, int instructions) {
    const olaconv_problem problem = problem_of(shapes[0]);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CPU;
    options.threads = threads;
    options.instructions = instructions;
    olaconv_plan *plan;
    const olaconv_status status = olaconv_plan_create(&plan, &problem, &options);
    olaconv_plan_destroy(plan);
    return status;
}

Test(cpu_threads, bad_options_are_refused) {
    EXPECT_REFUSAL(plan_with(-1, 0), OLACONV_ERROR_INVALID, "options.threads is -1");
    EXPECT_REFUSAL(plan_with(MAX_THREADS + 1, 0), OLACONV_ERROR_INVALID, "options.threads is 1025");
    EXPECT_REFUSAL(plan_with(0, -1), OLACONV_ERROR_INVALID, "options.instructions is -1");
    EXPECT_REFUSAL(plan_with(0, 4), OLACONV_ERROR_INVALID, "options.instructions is 4");

    DeviceFacts widest;
    ASSERT_OK(cpu_facts(&(olaconv_options)OLACONV_OPTIONS_INIT, &widest));
    for (int asked = OLACONV_INSTRUCTIONS_AUTO; asked <= OLACONV_INSTRUCTIONS_AVX512; asked++) {
        if (asked <= (int)widest.instructions)
            ASSERT_OK(plan_with(MAX_THREADS, asked));
        else
            EXPECT_REFUSAL(plan_with(0, asked), OLACONV_ERROR_UNAVAILABLE, "this processor lacks");
    }
}
