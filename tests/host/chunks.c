/* Host arrays that pass through the GPU in chunks. */
#include "src/api/choice.h"
#include "src/problem/problem.h"
#include "tests/support/generator.h"

#include <inttypes.h>
#include <math.h>

static int64_t bytes_of(const olaconv_tensor *tensor) {
    return tensor_count(tensor) * element_bytes(tensor->dtype);
}

static void assert_within_limit(const Trial *trial) {
    const Candidate *choice = &plan_choice(trial->plan)->candidate;
    const int64_t bytes =
        chunking_bytes(&trial->plan->chunking) + choice->workspace_bytes + choice->filter_bytes;
    TRIAL_ASSERT(trial, bytes <= trial->device_memory_limit, "the plan takes %" PRId64 " bytes",
                 bytes);
}

/* False unless the problem was cut, into few enough chunks to run in a moment. */
static bool check_in_chunks(Trial *trial, int64_t most_chunks) {
    trial->problem.memory = OLACONV_MEMORY_HOST;
    if (!trial_open(trial))
        return false;
    assert_within_limit(trial);
    const int64_t count = trial->plan->chunking.count;
    const bool runs = count > 1 && count <= most_chunks;
    if (runs) {
        trial_run(trial);
        trial_verify(trial);
    }
    trial_close(trial);
    return runs;
}

static void check_random_chunks(const Solver *solver, int64_t wanted) {
    int64_t accepted = 0;
    for (uint64_t seed = 1000; accepted < wanted; seed++) {
        cr_assert(seed < 200000, "%s took only %" PRId64 " problems", solver->name, accepted);
        Trial trial;
        if (!random_trial(&trial, solver, seed))
            continue;
        Random random = {seed};
        const olaconv_problem *problem = &trial.problem;
        trial.name[strcspn(trial.name, ":")] = '\0'; /* a chunk has variants of its own */
        trial.is_pinned = one_in(&random, 2);
        trial.device_memory_limit = 4096 + 4 * bytes_of(&problem->filter) +
                                    (bytes_of(&problem->input) + bytes_of(&problem->output)) *
                                        random_between(&random, 2, 15) / 8;
        accepted += check_in_chunks(&trial, IS_BRIEF ? 40 : 400);
    }
}

CUDA_SOLVER_TEST(host, random_problems_in_chunks) {
    const int share = solver == solver_named("cuda-generic") ? 20 : 1;
    check_random_chunks(solver, problem_limit(share * (IS_BRIEF ? 2 : 20)));
}

Test(cuda_host, a_tenth_of_the_input_is_enough) {
    static const Shape shapes[] = {
        {.size = {60000}, .taps = {9}, .boundary = OLACONV_BOUNDARY_WRAP},
        {.size = {500, 131}, .taps = {3, 3}, .boundary = OLACONV_BOUNDARY_SYMMETRIC},
        {.size = {40, 41, 42}, .taps = {3, 1, 2}, .boundary = OLACONV_BOUNDARY_MIRROR},
        {.size = {12, 12}, .taps = {3, 3}, .batch = 401, .layer = {IN_PAIRS(MAX)}},
    };
    need_backend(OLACONV_BACKEND_CUDA);
    for (int i = 0; i < LENGTH_OF(shapes); i++) {
        Trial trial = trial_of(solver_named("cuda-generic"), problem_of(shapes[i]));
        trial.device_memory_limit = bytes_of(&trial.problem.input) / 10;
        trial.is_pinned = i % 2;
        TRIAL_ASSERT(&trial, check_in_chunks(&trial, 1000), "%s", olaconv_last_error());
    }
}

/* Rows are long enough for the copy engine, and the pads go round the input more than once. */
Test(cuda_host, every_boundary_reaches_pinned_chunks) {
    need_backend(OLACONV_BACKEND_CUDA);
    for (int boundary = 0; boundary <= OLACONV_BOUNDARY_WRAP; boundary++) {
        Trial trial = trial_of(solver_named("cuda-generic"),
                               problem_of((Shape){.size = {7, 130},
                                                  .taps = {3, 2},
                                                  .groups = 2,
                                                  .boundary = (olaconv_boundary)boundary}));
        trial.problem.pad_before[0] = 17;
        trial.problem.pad_after[0] = 22;
        trial.problem.fill = boundary == OLACONV_BOUNDARY_CONSTANT ? 0.7 : 0;
        ASSERT_OK(olaconv_set_output(&trial.problem));
        trial.device_memory_limit = 100000;
        trial.is_pinned = true;
        cr_assert(check_in_chunks(&trial, 44), "%s", olaconv_last_error());
    }
}

Test(cuda_host, a_limit_below_the_smallest_chunks_is_refused) {
    need_backend(OLACONV_BACKEND_CUDA);
    Trial trial = trial_of(solver_named("cuda-generic"),
                           problem_of((Shape){.size = {200, 200}, .taps = {31, 31}}));
    trial.problem.memory = OLACONV_MEMORY_HOST;
    trial.device_memory_limit = 10000;
    const olaconv_options options = trial_options(&trial);
    EXPECT_REFUSAL(olaconv_plan_create(&trial.plan, &trial.problem, &options),
                   OLACONV_ERROR_UNSUPPORTED, "options.device_memory_limit is 10000");
}

Test(cuda_host, chunks_grow_until_the_halo_is_small_beside_them) {
    need_backend(OLACONV_BACKEND_CUDA);
    const olaconv_problem problem =
        problem_of((Shape){.size = {256, 512, 512}, .taps = {63, 63, 63}});
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CUDA;
    olaconv_plan plan = {0};
    ASSERT_OK(read_problem(&plan.problem, &problem));
    ASSERT_OK(plan_choose(&plan, &options));
    cr_expect(plan.chunking.count > 1 && plan.chunking.chunk.output.shape[2] >= 16);
    plan_release_choice(&plan);
}

/* The shim runs each copy at once, so only a GPU shows a chunk that is used too soon. The second
 * execution has other data, so a stale slot cannot pass. */
static void check_against_one_piece(Shape shape, bool is_pinned) {
    Trial whole = trial_of(solver_named("cuda-tiled"), problem_of(shape)), cut = whole;
    cut.problem.memory = OLACONV_MEMORY_HOST;
    cut.is_pinned = is_pinned;
    cr_assert(trial_open(&whole) && trial_open(&cut), "%s", olaconv_last_error());
    cr_assert(cut.plan->chunking.count > MAX_SLOTS);
    trial_run(&cut);
    pattern_fill(&whole.input, NOISE, 1, 5);
    pattern_fill(&cut.input, NOISE, 1, 5);
    trial_run(&whole);
    trial_run(&cut);
    const float *expected = (const float *)(whole.output.image + whole.output.origin),
                *actual = (const float *)(cut.output.image + cut.output.origin);
    for (int64_t i = 0, count = buffer_reals(&cut.output); i < count; i++)
        TRIAL_ASSERT(&cut, fabsf(actual[i] - expected[i]) < 1e-4F,
                     "output %" PRId64 " is %g, not %g", i, actual[i], expected[i]);
    trial_close(&whole);
    trial_close(&cut);
}

Test(cuda_host, overlapped_chunks_give_the_whole_result, .disabled = IS_BRIEF) {
    static const Shape shapes[] = {
        {.size = {3001, 2003}, .taps = {9, 7}, .boundary = OLACONV_BOUNDARY_MIRROR},
        {.size = {3000001}, .taps = {5}, .groups = 2, .boundary = OLACONV_BOUNDARY_WRAP},
        {.size = {40, 40}, .taps = {5, 5}, .batch = 1003, .outputs = 4},
        {.size = {9, 1100, 1000}, .taps = {3, 3, 3}},
    };
    need_backend(OLACONV_BACKEND_CUDA);
    for (int i = 0; i < 2 * LENGTH_OF(shapes); i++)
        check_against_one_piece(shapes[i / 2], i % 2);
}
