#include "tests/support/harness.h"

#include "runtime/cpu.h"
#include "runtime/cuda/gpu.h"

#include <criterion/hooks.h>
#include <criterion/stats.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { NO_SOLVER = -1, EXIT_SKIPPED = 77 };

static size_t tests_passed;

ReportHook(POST_ALL)(struct criterion_global_stats *stats) {
    tests_passed = stats->tests_passed;
}

/* Criterion's own main reports a run that skipped everything as a success. */
int main(int argc, char *argv[]) {
    struct criterion_test_set *tests = criterion_initialize();
    int status = EXIT_SUCCESS;
    if (criterion_handle_args(argc, argv, true)) {
        if (!criterion_run_all_tests(tests))
            status = EXIT_FAILURE;
        else if (tests_passed == 0)
            status = OLACONV_REQUIRE_GPU ? EXIT_FAILURE : EXIT_SKIPPED;
    }
    criterion_finalize(tests);
    return status;
}

void need_backend(olaconv_backend backend) {
    if (olaconv_backend_check(backend) == OLACONV_OK)
        return;
    cr_assert(!OLACONV_REQUIRE_GPU, "a GPU is required: %s", olaconv_last_error());
    cr_skip_test("%s", olaconv_last_error());
}

int64_t setting(const char *name, int64_t fallback) {
    const char *text = getenv(name);
    if (!text)
        return fallback;
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    cr_assert(end != text && !*end && value >= 0, "%s is \"%s\", not a whole number", name, text);
    return value;
}

int64_t work_limit(void) {
    return setting("OLACONV_TEST_WORK", IS_BRIEF ? 1000000 : 4000000);
}

struct criterion_test_params solvers_of(olaconv_backend backend, bool of_filter_gradients) {
    static int indices[MAX_SOLVERS];
    const char *only = getenv("OLACONV_TEST_SOLVER");
    size_t count = 0;
    const SolverRange range = solvers_of_kind(of_filter_gradients);
    for (int index = range.first; index < range.end; index++)
        if (solver_at(index)->backend == backend &&
            (!only || strcmp(only, solver_at(index)->name) == 0))
            indices[count++] = index;
    if (count == 0) /* so that the test is still there to be skipped */
        indices[count++] = NO_SOLVER;
    return cr_make_param_array(int, indices, count);
}

static void need_instructions(void) {
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.instructions = (int32_t)setting("OLACONV_TEST_INSTRUCTIONS", 0);
    cr_assert(options.instructions <= OLACONV_INSTRUCTIONS_AVX512,
              "OLACONV_TEST_INSTRUCTIONS is not an olaconv_instructions");
    DeviceFacts facts;
    if (cpu_facts(&options, &facts) != OLACONV_OK)
        cr_skip_test("%s", olaconv_last_error());
}

/* Each test has a process of its own, so these start as false. */
static atomic_bool has_checked, has_declined;

void note_checked_result(void) {
    has_checked = true;
}

void note_declined_problem(void) {
    has_declined = true;
}

DeviceFacts gpu_at_hand(void) {
    DeviceFacts facts;
    ASSERT_OK(gpu_facts(0, &facts));
    return facts;
}

void run_on_solver(void (*body)(const Solver *solver), int index, olaconv_backend backend) {
    need_backend(backend);
    need_instructions();
    if (index == NO_SOLVER)
        cr_skip_test("OLACONV_TEST_SOLVER names no solver of this backend");
    const Solver *solver = solver_at(index);
    if (strcmp(solver->name, "cuda-warpgroup") == 0 && gpu_at_hand().compute_capability != 90)
        cr_skip_test("%s needs a Hopper GPU", solver->name);
    body(solver);
    if (has_checked)
        return;
    cr_assert(!has_declined || !strstr(solver->name, "generic"), "%s declined every problem: %s",
              solver->name, olaconv_last_error());
    cr_skip_test("%s ran none of this test's problems", solver->name);
}

void expect_refusal(olaconv_status actual, olaconv_status expected, const char *cause,
                    const char *call, const char *file, int line) {
    const char *message = actual == OLACONV_OK ? "" : olaconv_last_error();
    cr_expect(actual == expected && strstr(message, cause),
              "%s:%d: %s gave status %d and \"%s\"; expected status %d and \"%s\"", file, line,
              call, (int)actual, message, (int)expected, cause);
}
