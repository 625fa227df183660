/* The library starts CUDA only when it may, and takes the program's host memory as it finds it. */
#include "olaconv/streaming.h"
#include "tests/support/trial.h"

#include <stdlib.h>

static olaconv_options without_starting_cuda(void) {
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.cuda_start = OLACONV_CUDA_START_NEVER;
    options.threads = 2;
    return options;
}

static int backend_of_a_large_plan(void) {
    const olaconv_problem problem = problem_of((Shape){.size = {4096, 4096}, .taps = {63, 63}});
    const olaconv_options options = without_starting_cuda();
    olaconv_plan *plan;
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    ASSERT_OK(olaconv_plan_candidate(plan, 0, &chosen));
    olaconv_plan_destroy(plan);
    return chosen.backend;
}

static int backend_of_a_large_stream(void) {
    static const float taps[2048];
    olaconv_streaming_problem problem = OLACONV_STREAMING_PROBLEM_INIT;
    problem.operation = OLACONV_CONVOLVE;
    problem.filter = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, LENGTH_OF(taps)});
    problem.batch = 1024;
    const olaconv_options options = without_starting_cuda();
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    olaconv_streaming *streaming;
    olaconv_streaming_info info = OLACONV_STREAMING_INFO_INIT;
    ASSERT_OK(olaconv_streaming_create(&streaming, &problem, &options, &weights, NULL));
    ASSERT_OK(olaconv_streaming_query(streaming, &info));
    olaconv_streaming_destroy(streaming);
    return info.backend;
}

Test(cuda_contexts, host_arrays_can_wait_for_the_program_to_start_cuda) {
    cr_expect_eq(backend_of_a_large_plan(), OLACONV_BACKEND_CPU);
    cr_expect_eq(backend_of_a_large_stream(), OLACONV_BACKEND_CPU);
    cr_expect(driver_if_loaded() == NULL, "the driver is loaded");

    need_backend(OLACONV_BACKEND_CUDA);
    cr_expect_eq(gpu_in_use(), NO_DEVICE, "checking the backend made a context");
    cr_expect_eq(backend_of_a_large_plan(), OLACONV_BACKEND_CPU);

    void *memory;
    ASSERT_OK(gpu_allocate(&memory, 1));
    cr_expect_eq(backend_of_a_large_plan(), OLACONV_BACKEND_CUDA);
    cr_expect_eq(backend_of_a_large_stream(), OLACONV_BACKEND_CUDA);
    gpu_release(memory);
}

Test(cuda_contexts, a_thread_that_had_none_is_left_with_none) {
    need_backend(OLACONV_BACKEND_CUDA);
    Trial trial =
        trial_of(solver_named("cuda-generic"), problem_of((Shape){.size = {100}, .taps = {3}}));
    trial.problem.memory = OLACONV_MEMORY_HOST;
    cr_assert(trial_open(&trial));
    trial_run(&trial);
    trial_verify(&trial);
    trial_close(&trial);
    cr_expect(gpu_in_use() == 0 && current_gpu() == NO_DEVICE);
}

/* Each array is three equal parts, of which those in `mask` are pinned, each by a call of its own.
 */
static void check_partly_pinned(int64_t part, int mask) {
    enum { INPUT, OUTPUT, TAPS, ARRAYS, PARTS = 3 };
    const int64_t length = PARTS * part / (int64_t)sizeof(float);
    olaconv_problem problem = problem_of((Shape){.size = {length}, .taps = {3}});
    char *arrays[ARRAYS];
    for (int array = 0; array < ARRAYS; array++) {
        cr_assert(posix_memalign((void **)&arrays[array], (size_t)part, PARTS * (size_t)part) == 0);
        for (int64_t i = 0; i < length; i++)
            ((float *)arrays[array])[i] = (float)(i % 7);
        for (int i = 0; i < PARTS; i++)
            if (mask >> i & 1)
                ASSERT_OK(gpu_pin(arrays[array] + i * part, part));
    }
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.solver = "cuda-generic";
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = arrays[TAPS] + part - sizeof(float); /* across two parts */
    ASSERT_OK(olaconv_convolve(&problem, &options, arrays[INPUT], &weights, arrays[OUTPUT]));
    ASSERT_OK(olaconv_verify(&problem, &options, arrays[INPUT], &weights, arrays[OUTPUT], NULL));
    for (int array = 0; array < ARRAYS; array++) {
        for (int i = 0; i < PARTS; i++)
            if (mask >> i & 1)
                gpu_unpin(arrays[array] + i * part);
        free(arrays[array]);
    }
}

Test(cuda_contexts, arrays_may_be_pinned_in_parts) {
    need_backend(OLACONV_BACKEND_CUDA);
    for (int mask = 1; mask < 8; mask++) {
        check_partly_pinned(1 << 16, mask);
        if (!IS_BRIEF)
            check_partly_pinned(1 << 21, mask);
    }
}
