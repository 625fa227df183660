/* Runs a test once for each listed solver, and skips what needs a GPU when there is none. */
#ifndef OLACONV_TESTS_HARNESS_H
#define OLACONV_TESTS_HARNESS_H

#include "src/planner/solvers.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <string.h>

/* Ends the test as skipped, or as failed under -Drequire_gpu=true, unless the backend can run. */
void need_backend(olaconv_backend backend);

/* A whole number from the environment. */
int64_t setting(const char *name, int64_t fallback);

/* How many of a test's problems to run: OLACONV_TEST_PROBLEMS if that is set. */
static inline int64_t problem_limit(int64_t fallback) {
    return setting("OLACONV_TEST_PROBLEMS", fallback);
}

/* The shim is slow, so there a test meets each feature once and not in every combination. */
#ifdef OLACONV_SHIM
enum { IS_BRIEF = true };
#else
enum { IS_BRIEF = false };
#endif

/* Of the first GPU, or of the card that OLACONV_TEST_CARD names. There must be a GPU. */
DeviceFacts gpu_at_hand(void);

/* The products in one problem that a solver and the reference get through in a moment. */
int64_t work_limit(void);

struct criterion_test_params solvers_of(olaconv_backend backend, bool of_filter_gradients);

/* A solver may decline every problem of a test, which must not then pass. Trials report here what
 * they did, and run_on_solver ends a test that checked no result as skipped. It fails the test
 * instead if a generic solver declined, since those are to take every problem. */
void note_checked_result(void);
void note_declined_problem(void);
void run_on_solver(void (*body)(const Solver *solver), int index, olaconv_backend backend);

#define SOLVER_TEST_ON(backend, of_filter_gradients, suite, name, body)                            \
    ParameterizedTestParameters(suite, name) {                                                     \
        return solvers_of(backend, of_filter_gradients);                                           \
    }                                                                                              \
    ParameterizedTest(const int *index, suite, name) {                                             \
        run_on_solver(body, *index, backend);                                                      \
    }

/* Defines cuda_SUITE/NAME, whose body sees each of that backend's solvers as `solver`. */
#define CUDA_SOLVER_TEST(suite, name)                                                              \
    static void suite##_##name(const Solver *solver);                                              \
    SOLVER_TEST_ON(OLACONV_BACKEND_CUDA, false, cuda_##suite, name, suite##_##name)                \
    static void suite##_##name(const Solver *solver)

/* The same for cpu_SUITE/NAME. */
#define CPU_SOLVER_TEST(suite, name)                                                               \
    static void suite##_##name(const Solver *solver);                                              \
    SOLVER_TEST_ON(OLACONV_BACKEND_CPU, false, cpu_##suite, name, suite##_##name)                  \
    static void suite##_##name(const Solver *solver)

/* Defines both. Each solver has a process of its own, and CUDA is slow to start,
 * so one test should loop over many problems. */
#define SOLVER_TEST(suite, name)                                                                   \
    static void suite##_##name(const Solver *solver);                                              \
    SOLVER_TEST_ON(OLACONV_BACKEND_CPU, false, cpu_##suite, name, suite##_##name)                  \
    SOLVER_TEST_ON(OLACONV_BACKEND_CUDA, false, cuda_##suite, name, suite##_##name)                \
    static void suite##_##name(const Solver *solver)

/* Defines cpu_gradients/NAME and cuda_gradients/NAME, for each solver of filter gradients. */
#define GRADIENT_TEST(name)                                                                        \
    static void gradients_##name(const Solver *solver);                                            \
    SOLVER_TEST_ON(OLACONV_BACKEND_CPU, true, cpu_gradients, name, gradients_##name)               \
    SOLVER_TEST_ON(OLACONV_BACKEND_CUDA, true, cuda_gradients, name, gradients_##name)             \
    static void gradients_##name(const Solver *solver)

#define ASSERT_OK(call) cr_assert((call) == OLACONV_OK, "%s: %s", #call, olaconv_last_error())

/* The call must fail with this status, and its message must contain `cause`. */
#define EXPECT_REFUSAL(call, status, cause)                                                        \
    expect_refusal((call), (status), (cause), #call, __FILE__, __LINE__)
void expect_refusal(olaconv_status actual, olaconv_status expected, const char *cause,
                    const char *call, const char *file, int line);

#endif
