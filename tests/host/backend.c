/* Where the automatic backend runs a problem in host memory, and pinned memory. */
#include "runtime/cuda/driver.h"
#include "runtime/cuda/gpu.h"
#include "tests/support/trial.h"
#include "tests/support/watch.h"

#include <sys/wait.h>
#include <unistd.h>

static const Shape small = {.size = {100, 100}, .taps = {5, 5}},
                   large = {.size = {4096, 4096}, .taps = {63, 63}};

/* 0 if there is no plan. */
static int backend_for(Shape shape, int64_t device_memory_limit) {
    const olaconv_problem problem = problem_of(shape);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.threads = 2;
    options.device_memory_limit = device_memory_limit;
    olaconv_plan *plan;
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    if (olaconv_plan_create(&plan, &problem, &options) == OLACONV_OK)
        ASSERT_OK(olaconv_plan_candidate(plan, 0, &chosen));
    olaconv_plan_destroy(plan);
    return chosen.backend;
}

Test(cuda_backend, small_problems_do_not_start_cuda) {
    static float input[100 * 100], output[100 * 100], taps[5 * 5];
    const olaconv_problem problem = problem_of(small);
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    ASSERT_OK(olaconv_convolve(&problem, NULL, input, &weights, output));
    ASSERT_OK(olaconv_verify(&problem, NULL, input, &weights, output, NULL));
    cr_expect(backend_for(small, 0) == OLACONV_BACKEND_CPU);
    cr_expect(driver_if_loaded() == NULL, "the driver is loaded");
    need_backend(OLACONV_BACKEND_CUDA); /* without one, all that proves nothing */
    cr_expect(IS_BRIEF || driver_if_loaded() != NULL, "the test would not have noticed the driver");
}

Test(interface, large_problems_go_to_a_gpu_that_can_take_them) {
    const bool has_gpu = olaconv_backend_check(OLACONV_BACKEND_CUDA) == OLACONV_OK;
    cr_expect(backend_for(large, 0) == (has_gpu ? OLACONV_BACKEND_CUDA : OLACONV_BACKEND_CPU));
    cr_expect(backend_for(large, 1000) == OLACONV_BACKEND_CPU);
}

/* CUDA does not survive a fork. */
Test(cuda_backend, a_forked_child_takes_the_cpu, .disabled = IS_BRIEF) {
    need_backend(OLACONV_BACKEND_CUDA);
    cr_assert(backend_for(large, 0) == OLACONV_BACKEND_CUDA);
    const pid_t child = fork();
    if (child == 0)
        _exit(backend_for(large, 0));
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child);
    cr_expect(WIFEXITED(status) && WEXITSTATUS(status) == OLACONV_BACKEND_CPU, "status %d", status);
}

Test(cuda_backend, device_pointers_do_not_reach_the_cpu, .disabled = IS_BRIEF) {
    static float on_host[100 * 100], output[100 * 100];
    need_backend(OLACONV_BACKEND_CUDA);
    void *on_device;
    ASSERT_OK(gpu_allocate(&on_device, sizeof on_host));
    const olaconv_problem problem = problem_of(small);
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = on_device;
    EXPECT_REFUSAL(olaconv_convolve(&problem, NULL, on_host, &weights, output),
                   OLACONV_ERROR_INVALID, "is device memory");
    weights.values = on_host;
    EXPECT_REFUSAL(olaconv_convolve(&problem, NULL, on_device, &weights, output),
                   OLACONV_ERROR_INVALID, "is device memory");
    EXPECT_REFUSAL(olaconv_convolve(&problem, NULL, on_host, &weights, on_device),
                   OLACONV_ERROR_INVALID, "is device memory");
    EXPECT_REFUSAL(olaconv_verify(&problem, NULL, on_host, &weights, on_device, NULL),
                   OLACONV_ERROR_INVALID, "is device memory");
    ASSERT_OK(olaconv_convolve(&problem, NULL, on_host, &weights, output));
    gpu_release(on_device);
}

Test(interface, pinned_memory_is_pinned_where_there_is_a_gpu) {
    const bool has_gpu = olaconv_backend_check(OLACONV_BACKEND_CUDA) == OLACONV_OK;
    void *memory;
    for (size_t bytes = 1; bytes < 1 << 23; bytes *= 2000) {
        ASSERT_OK(olaconv_pinned_allocate(&memory, bytes));
        memset(memory, 1, bytes);
        cr_expect(is_pinned_range(memory, (int64_t)bytes) == has_gpu);
        olaconv_pinned_free(memory);
    }
    ASSERT_OK(olaconv_pinned_allocate(&memory, 0));
    cr_expect(memory == NULL);
    olaconv_pinned_free(NULL);
    EXPECT_REFUSAL(olaconv_pinned_allocate(NULL, 1), OLACONV_ERROR_INVALID, "memory is NULL");
}

Test(interface, a_gpu_that_is_full_or_would_be_slower_is_passed_over) {
    cr_expect(backend_for((Shape){.size = {4096, 4096}, .taps = {255, 255}}, 2 << 20) ==
              OLACONV_BACKEND_CPU);
    watch.gpu_is_full = true;
    cr_expect(backend_for(large, 0) == OLACONV_BACKEND_CPU);
}
