/* Machines that only the shim can pose as: two GPUs, and one that cannot run the build's kernels.
 */
#include "olaconv/streaming.h"
#include "runtime/cuda/probe.h"
#include "tests/shim/machine.h"
#include "tests/support/trial.h"

#include <pthread.h>

/* Every kind of call that allocates on a GPU, from host memory. */
static void *use_a_gpu(void *device) {
    static double input[300], taps[5], output[300];
    const olaconv_problem problem =
        problem_of((Shape){.size = {300}, .taps = {5}, .dtype = OLACONV_F64});
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CUDA;
    options.device = *(int *)device;
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;

    olaconv_streaming_problem live = OLACONV_STREAMING_PROBLEM_INIT;
    live.operation = OLACONV_CONVOLVE;
    live.filter = problem.filter;
    olaconv_streaming *streaming;
    ASSERT_OK(olaconv_streaming_create(&streaming, &live, &options, &weights, NULL));
    olaconv_streaming_destroy(streaming);

    options.solver = "cuda-overlap-add";
    ASSERT_OK(olaconv_convolve(&problem, &options, input, &weights, output));
    ASSERT_OK(olaconv_verify(&problem, &options, input, &weights, output, NULL));
    ASSERT_OK(olaconv_backend_check(OLACONV_BACKEND_CUDA));
    void *pinned;
    ASSERT_OK(olaconv_pinned_allocate(&pinned, 100));
    olaconv_pinned_free(pinned);
    return NULL;
}

Test(cuda_machines, gpu_0_gets_no_context_in_a_program_that_uses_gpu_1) {
    shim_machine.gpus = 2;
    use_a_gpu(&(int){OLACONV_DEVICE(1)});
    cr_expect_eq(current_gpu(), NO_DEVICE);

    cr_assert(cudaSetDevice(1) == cudaSuccess);
    int unnamed = 0;
    pthread_t other;
    cr_assert(pthread_create(&other, NULL, use_a_gpu, &unnamed) == 0);
    cr_assert(pthread_join(other, NULL) == 0);
    cr_expect(shim_machine.has_context[1] && !shim_machine.has_context[0]);
}

Test(cuda_machines, a_threads_own_gpu_and_capture_mode_are_restored) {
    shim_machine.gpus = 2;
    cr_assert(cudaSetDevice(1) == cudaSuccess);
    use_a_gpu(&(int){OLACONV_DEVICE(0)});
    cr_expect_eq(current_gpu(), 1);
    cr_expect_eq(shim_machine.unrelaxed_calls, 0);
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    cr_assert(cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess);
    cr_expect_eq(mode, cudaStreamCaptureModeGlobal);
}

Test(cuda_machines, a_card_that_cannot_load_the_kernels_is_passed_over_or_named) {
    shim_machine.lacks_kernel_image = true;
    olaconv_problem problem = problem_of((Shape){.size = {4096, 4096}, .taps = {63, 63}});
    olaconv_plan *plan;
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.threads = 2;
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    ASSERT_OK(olaconv_plan_candidate(plan, 0, &chosen));
    cr_expect(chosen.backend == OLACONV_BACKEND_CPU && shim_machine.has_context[0]);
    olaconv_plan_destroy(plan);

    problem.memory = OLACONV_MEMORY_DEVICE;
    EXPECT_REFUSAL(olaconv_plan_create(&plan, &problem, NULL), OLACONV_ERROR_UNAVAILABLE,
                   "no kernel image is available");
    EXPECT_REFUSAL(olaconv_backend_check(OLACONV_BACKEND_CUDA), OLACONV_ERROR_UNAVAILABLE,
                   "this build is for sm_90");
}

Test(cuda_machines, the_list_of_architectures_says_which_cards_have_code) {
    cr_expect(has_code_for("sm_80", 86, false) && !has_code_for("sm_86", 80, true));
    cr_expect(!has_code_for("sm_80", 90, true) && has_code_for("sm_80 compute_80", 90, true));
    cr_expect(!has_code_for("sm_90 compute_75", 80, false));
    cr_expect(has_code_for("sm_90a", 90, false) && !has_code_for("compute_90a", 100, true));
}
