// Launches a kernel for each of a live stream's tasks.
#include "fft/partitioned/blend.h"
#include "fft/partitioned/cuda/stages.cuh"
#include "runtime/cuda/gpu.h"
#include "runtime/error.h"

static int64_t window_bytes(int64_t points, olaconv_dtype dtype) {
    return padded_point(static_cast<int>(points)) * 2 * real_bytes(dtype);
}

// With longer windows only one block fits on a multiprocessor, so no other block's arithmetic hides
// its loads.
static int64_t most_points(const DeviceFacts *facts, olaconv_dtype dtype) {
    int64_t points = 8192;
    while (window_bytes(points, dtype) > facts->shared_bytes_per_block)
        points /= 2;
    return points;
}

template <class Real>
static LevelState<Real> state_of(const Convolver *convolver, int level) {
    return {convolver->partitioning, convolver->partitioning.level[level],
            static_cast<char *>(convolver->state)};
}

template <class Real>
static Grid window_grid(const LevelState<Real> &at, int64_t windows) {
    return {windows, static_cast<int>(smaller(larger(at.level.size / 2, 32), MAX_WINDOW_THREADS)),
            static_cast<int>(window_bytes(at.level.points, at.partitioning.shape.dtype))};
}

template <class Real>
static auto kernel_of(Stage stage) {
    return stage == STAGE_FORWARD ? run_forward<Real>
           : stage == STAGE_SUM   ? run_sum<Real>
                                  : run_inverse<Real>;
}

static __global__ void blend_reals(const __grid_constant__ Blend blend, bool are_doubles) {
    const int64_t reals = blend.count * blend.parts;
    for (int64_t index = first_in_grid(); index < blend.lines * reals; index += grid_stride())
        blend_real(&blend, are_doubles, blend_plane(&blend, index / reals, index % blend.parts),
                   index % reals / blend.parts);
}

static olaconv_status blend_lines(const Convolver *convolver, const Blend *blend,
                                  cudaStream_t stream) {
    return launch(blend_reals, strided_grid(blend->lines * blend->count * blend->parts), stream,
                  *blend, is_double(convolver->partitioning.shape.dtype));
}

// CUDA loads a kernel when it is first used, which would stall a call.
template <class Kernel>
static olaconv_status load(Kernel kernel) {
    cudaFuncAttributes built = {};
    return cuda_status(cudaFuncGetAttributes(&built, kernel), "load a kernel");
}

template <class Real>
static olaconv_status create_in(const Convolver *convolver, cudaStream_t stream) {
    for (int stage = 0; stage < STAGES; stage++)
        TRY(load(kernel_of<Real>(static_cast<Stage>(stage))));
    TRY(load(blend_reals));
    const LevelState<Real> longest = state_of<Real>(convolver, convolver->partitioning.levels - 1);
    return launch(write_roots<Real>, strided_grid(2 * longest.level.size), stream, longest);
}

// A fade that is cut short blends whole banks, the parts that no task has written included.
static olaconv_status create(Convolver *convolver, const DeviceFacts *, cudaStream_t stream,
                             Workers *) {
    const Partitioning &partitioning = convolver->partitioning;
    if (partitioning.shape.changes_filter)
        TRY(gpu_fill(convolver->state, 0, 2 * partitioning.bank_bytes, stream));
    return is_double(partitioning.shape.dtype) ? create_in<double>(convolver, stream)
                                               : create_in<float>(convolver, stream);
}

template <class Real>
static olaconv_status prepare_in(const Convolver *convolver, const Response &response,
                                 cudaStream_t stream) {
    const StreamShape &shape = convolver->partitioning.shape;
    const int levels = convolver->partitioning.levels;
    for (int level = 0; level < levels; level++) {
        const LevelState<Real> at = state_of<Real>(convolver, level);
        const int64_t windows = shape.groups * shape.outputs * shape.inputs * at.level.count;
        TRY(launch(transform_partitions<Real>, window_grid(at, windows), stream, at, response));
    }
    constexpr int THREADS = 256;
    const Grid channels = {shape.groups * shape.inputs, THREADS, THREADS * sizeof(double)};
    return launch(prepare_guard<Real>, channels, stream, state_of<Real>(convolver, 0), response);
}

static olaconv_status prepare(const Convolver *convolver, const Response *response,
                              cudaStream_t stream, Workers *) {
    return is_double(convolver->partitioning.shape.dtype)
               ? prepare_in<double>(convolver, *response, stream)
               : prepare_in<float>(convolver, *response, stream);
}

// Graph capture is refused: the stream's position is a kernel argument, so a replay would process
// the same block again.
static olaconv_status check_stream(cudaStream_t stream) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    TRY(cuda_status(cudaStreamIsCapturing(stream, &capture), "look up a stream"));
    return capture == cudaStreamCaptureStatusNone
               ? OLACONV_OK
               : FAIL(OLACONV_ERROR_UNSUPPORTED,
                      "stream is capturing a CUDA graph; a live stream's work differs from call to "
                      "call, so it cannot be replayed");
}

template <class Real>
static olaconv_status run_in(const Convolver *convolver, const StageTask &task,
                             cudaStream_t stream) {
    const LevelState<Real> at = state_of<Real>(convolver, task.level);
    const int64_t count = task.end - task.first;
    return launch(kernel_of<Real>(task.stage),
                  task.stage == STAGE_SUM ? strided_grid(count) : window_grid(at, count), stream,
                  at, task);
}

static olaconv_status run(const Convolver *convolver, const StageTask *task, cudaStream_t stream) {
    return is_double(convolver->partitioning.shape.dtype) ? run_in<double>(convolver, *task, stream)
                                                          : run_in<float>(convolver, *task, stream);
}

extern "C" const Engine cuda_partitioned_engine = {
    .most_points = most_points,
    .create = create,
    .destroy = nullptr,
    .check_stream = check_stream,
    .prepare = prepare,
    .run = run,
    .blend = blend_lines,
};
