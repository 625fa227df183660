/* Eight threads on eight streams of a real GPU, each with data and a filter of its own. */
#include "tests/support/trial.h"

#include <cuda_runtime_api.h>
#include <pthread.h>

enum { THREADS = 8, ROUNDS = 20 };

typedef struct Lane {
    Trial trial;
    const olaconv_plan *plan; /* its trial's, or another's */
    bool replays_a_graph, has_failed;
} Lane;

static olaconv_status execute(const Lane *lane, cudaStream_t stream) {
    Trial trial = lane->trial;
    trial.plan = (olaconv_plan *)lane->plan;
    return trial_execute(&trial, stream);
}

static bool replay(const Lane *lane, cudaStream_t stream) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    bool failed = cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) ||
                  execute(lane, stream) || cudaStreamEndCapture(stream, &graph) ||
                  cudaGraphInstantiate(&executable, graph, 0);
    for (int round = 0; round < ROUNDS && !failed; round++)
        failed = cudaGraphLaunch(executable, stream);
    return !failed && !cudaStreamSynchronize(stream) && !cudaGraphExecDestroy(executable) &&
           !cudaGraphDestroy(graph);
}

/* Criterion asserts only on the test's own thread. */
static void *drive(void *argument) {
    Lane *lane = argument;
    cudaStream_t stream = NULL;
    bool failed = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    if (lane->replays_a_graph)
        failed = failed || !replay(lane, stream);
    for (int round = 0; round < ROUNDS && !failed && !lane->replays_a_graph; round++)
        failed = execute(lane, stream);
    lane->has_failed = failed || cudaStreamSynchronize(stream) || cudaStreamDestroy(stream);
    return NULL;
}

/* Each trial's image holds the output that it gave alone, and the library's copy starts
 * as poison. */
static void run_together(Lane lanes[THREADS], bool share_a_plan) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        const Buffer *output = &lanes[i].trial.output;
        cr_assert(cudaMemset(output->memory, 0xff, (size_t)output->bytes) == cudaSuccess);
        lanes[i].plan = lanes[share_a_plan ? 0 : i].trial.plan;
        lanes[i].replays_a_graph = i % 4 == 3;
    }
    cr_assert(cudaDeviceSynchronize() == cudaSuccess);
    for (int i = 0; i < THREADS; i++)
        cr_assert(pthread_create(&threads[i], NULL, drive, &lanes[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        cr_assert(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        TRIAL_ASSERT(&lanes[i].trial,
                     !lanes[i].has_failed && buffer_is_unchanged(&lanes[i].trial.output),
                     "thread %d %s, with %s", i, lanes[i].has_failed ? "failed" : "gave other bits",
                     share_a_plan ? "one plan" : "its own plan");
}

CUDA_SOLVER_TEST(concurrency, gives_the_bits_of_a_run_alone) {
    static const Shape shapes[] = {
        {.size = {200, 300}, .taps = {5, 5}},
        {.size = {60000}, .taps = {17}},
        {.size = {80, 90}, .taps = {5, 5}, .inputs = 2, .outputs = 4},
    };
    static Lane lanes[THREADS];
    for (int shape = 0; shape < LENGTH_OF(shapes); shape++) {
        int opened = 0;
        for (; opened < THREADS; opened++) {
            Trial *trial = &lanes[opened].trial;
            *trial = trial_of(solver, problem_of(shapes[shape]));
            trial->seed = (uint64_t)opened;
            if (!trial_open(trial))
                break;
            trial_run(trial);
            trial_verify(trial);
        }
        if (opened < THREADS)
            continue;
        run_together(lanes, false);
        run_together(lanes, true);
        for (int i = 0; i < THREADS; i++)
            trial_close(&lanes[i].trial);
        return;
    }
    cr_assert_fail("%s declined every shape", solver->name);
}
