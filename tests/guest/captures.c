/* A real GPU in a program that captures graphs and keeps the default stream busy. */
#include "olaconv/streaming.h"
#include "tests/support/cuda.h"
#include "tests/support/trial.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum { PATIENCE_MILLISECONDS = 10000 };

static const Shape image = {.size = {700, 600}, .taps = {9, 9}, .layer = {.has_bias = true}};

static bool comes_true(const atomic_bool *flag) {
    for (int wait = 0; wait < PATIENCE_MILLISECONDS && !*flag; wait++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return *flag;
}

static Trial host_trial(const char *solver) {
    Trial trial = trial_of(solver_named(solver), problem_of(image));
    trial.problem.memory = OLACONV_MEMORY_HOST;
    cr_assert(trial_open(&trial));
    trial_upload(&trial);
    return trial;
}

/* Plans, measures, allocates, pins, waits and frees. */
static void *convolve_and_stream(void *context) {
    const Trial *trial = context;
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CUDA;
    options.effort = OLACONV_EFFORT_MEASURE;
    olaconv_weights weights = trial_weights(trial);
    ASSERT_OK(olaconv_convolve(&trial->problem, &options, buffer_data(&trial->input), &weights,
                               buffer_data(&trial->output)));

    olaconv_streaming_problem live = OLACONV_STREAMING_PROBLEM_INIT;
    live.operation = OLACONV_CONVOLVE;
    live.filter = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, 81});
    weights.bias = NULL;
    olaconv_streaming *streaming;
    ASSERT_OK(olaconv_streaming_create(&streaming, &live, &options, &weights, NULL));
    olaconv_streaming_destroy(streaming);

    void *pinned;
    ASSERT_OK(olaconv_pinned_allocate(&pinned, 100));
    olaconv_pinned_free(pinned);
    return NULL;
}

Test(cuda_captures, survive_another_threads_calls) {
    need_backend(OLACONV_BACKEND_CUDA);
    Trial trial = host_trial("cuda-overlap-add");
    for (unsigned flags = cudaStreamDefault; flags <= cudaStreamNonBlocking; flags++) {
        cudaStream_t stream;
        cudaGraph_t graph;
        pthread_t other;
        ASSERT_CUDA(cudaStreamCreateWithFlags(&stream, flags));
        ASSERT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        cr_assert(pthread_create(&other, NULL, convolve_and_stream, &trial) == 0);
        cr_assert(pthread_join(other, NULL) == 0);
        ASSERT_CUDA(cudaStreamEndCapture(stream, &graph));
        trial_verify(&trial);
        ASSERT_CUDA(cudaGraphDestroy(graph));
        ASSERT_CUDA(cudaStreamDestroy(stream));
    }
    trial_close(&trial);
}

static void set_flag(void *flag) {
    *(atomic_bool *)flag = true;
}

/* The filter is made during the capture, and the workspace and the sums are the graph's own. */
Test(cuda_captures, take_new_filters_and_stream_ordered_memory) {
    need_backend(OLACONV_BACKEND_CUDA);
    static atomic_bool is_released;
    Trial trial = trial_of(solver_named("cuda-overlap-add"), problem_of(image));
    cr_assert(trial_open(&trial));
    trial_upload(&trial);
    const olaconv_weights weights = trial_weights(&trial);
    const size_t size = olaconv_plan_workspace_size(trial.plan);
    const size_t bytes = olaconv_tensor_bytes(&trial.problem.output);
    cudaStream_t stream;
    ASSERT_CUDA(cudaStreamCreate(&stream));
    cr_expect_eq(olaconv_capture_id(stream), 0);
    EXPECT_REFUSAL(olaconv_on_graph_release(stream, set_flag, (void *)&is_released),
                   OLACONV_ERROR_INVALID, "is not capturing");

    void *workspace, *sums;
    olaconv_filter *filter;
    cudaGraph_t graph;
    ASSERT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    cr_expect_neq(olaconv_capture_id(stream), 0);
    ASSERT_OK(olaconv_on_graph_release(stream, set_flag, (void *)&is_released));
    ASSERT_OK(olaconv_filter_create(&filter, trial.plan, &weights, stream));
    ASSERT_CUDA(cudaMallocAsync(&workspace, size, stream));
    ASSERT_CUDA(cudaMallocAsync(&sums, bytes, stream));
    ASSERT_OK(olaconv_execute(trial.plan, filter, buffer_data(&trial.input), sums, workspace, size,
                              stream));
    ASSERT_CUDA(
        cudaMemcpyAsync(buffer_data(&trial.output), sums, bytes, cudaMemcpyDefault, stream));
    ASSERT_CUDA(cudaFreeAsync(sums, stream));
    ASSERT_CUDA(cudaFreeAsync(workspace, stream));
    ASSERT_CUDA(cudaStreamEndCapture(stream, &graph));

    cudaGraphExec_t executable;
    ASSERT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    ASSERT_CUDA(cudaGraphDestroy(graph));
    ASSERT_CUDA(cudaGraphLaunch(executable, stream));
    trial_download(&trial);
    trial_verify(&trial);
    cr_expect(!is_released, "it was released while the executable lived");
    ASSERT_CUDA(cudaGraphExecDestroy(executable));
    cr_expect(comes_true(&is_released));
    olaconv_filter_destroy(filter);
    ASSERT_CUDA(cudaStreamDestroy(stream));
    trial_close(&trial);
}

typedef struct Gate {
    atomic_bool is_open, has_given_up;
} Gate;

static void wait_at_gate(void *context) {
    Gate *gate = context;
    gate->has_given_up = !comes_true(&gate->is_open);
}

Test(cuda_captures, host_arrays_do_not_wait_for_the_default_stream) {
    need_backend(OLACONV_BACKEND_CUDA);
    static Gate gate;
    Trial trial = host_trial("cuda-fused-plane");
    trial_run(&trial); /* CUDA may wait for every stream when it first loads a kernel */
    const olaconv_weights weights = trial_weights(&trial);
    olaconv_filter *filter;
    ASSERT_CUDA(cudaLaunchHostFunc(NULL, wait_at_gate, &gate));
    ASSERT_OK(olaconv_filter_create(&filter, trial.plan, &weights, NULL));
    trial_fill_weights(&trial, 5);
    trial_run(&trial);
    gate.is_open = true;
    ASSERT_CUDA(cudaDeviceSynchronize());
    cr_expect(!gate.has_given_up, "a call waited for the default stream");
    trial_verify(&trial);
    olaconv_filter_destroy(filter);
    trial_close(&trial);
}
