// The kernels of the shim's own tests, written as the library's are.
#include "tests/shim/planted.h"

#include "internal/cuda/intrinsics.cuh"

constexpr int BLOCKS = 2, THREADS = 64, COUNT = BLOCKS * THREADS;
constexpr unsigned WHOLE_WARP = ~0U;

struct alignas(8) Pair {
    float first, second;
};

// Each thread stages one pair. It then sums the pair at the mirrored place in the block, and adds
// its neighbour's sum.
static __global__ void __launch_bounds__(THREADS)
    mirror_sums(const float *input, float *output, Fault fault) {
    auto *staged = reinterpret_cast<Pair *>(dynamic_shared());
    const size_t thread = threadIdx.x, index = size_t{blockIdx.x} * THREADS + thread;
    const float *source = input + 2 * (index + (fault == COPY_OVERRUN));
    copy_async<sizeof(Pair)>(staged + thread, source + (fault == MISALIGNED_COPY));
    if (fault != MISSING_WAIT)
        wait_for_copies();
    if (fault == SPLIT_BARRIER && thread == 0)
        __syncthreads();
    if (fault != MISSING_BARRIER)
        __syncthreads();

    const float *mirrored = &staged[THREADS - 1 - thread + (fault == SHARED_OVERRUN)].first;
    const Pair pair =
        *reinterpret_cast<const Pair *>(mirrored + (fault == MISALIGNED_VECTOR && thread == 1));
    const float sum = pair.first + pair.second;
    if (fault == SPLIT_SHUFFLE && thread == 0)
        __syncthreads();
    const float total = sum + __shfl_xor_sync(WHOLE_WARP, sum, 1);
    if (fault != UNWRITTEN_OUTPUT || index > 0)
        output[index + (fault == GLOBAL_OVERRUN)] = total;
}

int count_wrong_outputs(Fault fault) {
    float input[2 * COUNT], output[COUNT];
    for (int i = 0; i < 2 * COUNT; i++)
        input[i] = static_cast<float>(i);

    void *device_input = nullptr, *device_output = nullptr;
    const cudaLaunchConfig_t config = {BLOCKS, THREADS, THREADS * sizeof(Pair), nullptr};
    const bool refused =
        cudaMalloc(&device_input, sizeof input) || cudaMalloc(&device_output, sizeof output) ||
        cudaMemcpy(device_input, input, sizeof input, cudaMemcpyHostToDevice) ||
        cudaLaunchKernelEx(&config, mirror_sums, static_cast<float *>(device_input),
                           static_cast<float *>(device_output), fault) ||
        cudaMemcpy(output, device_output, sizeof output, cudaMemcpyDeviceToHost);
    cudaFree(device_input);
    cudaFree(device_output);
    if (refused)
        return -1;

    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        const int first = (i ^ (THREADS - 1)) / 2 * 4; // of four consecutive inputs
        wrong += output[i] != static_cast<float>(4 * first + 6);
    }
    return wrong;
}

static __global__ void race(int *winner) {
    if (*winner < 0)
        *winner = static_cast<int>(threadIdx.x);
}

int first_thread_to_run(int threads) {
    int winner = -1;
    const cudaLaunchConfig_t config = {1, static_cast<unsigned>(threads), 0, nullptr};
    return cudaLaunchKernelEx(&config, race, &winner) == cudaSuccess ? winner : -1;
}

static __global__ void idle() {}

cudaError_t launch_idle(unsigned grid_y, unsigned threads, int shared_bytes, int allowed_bytes) {
    if (allowed_bytes > 0) {
        const cudaError_t error =
            cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, allowed_bytes);
        if (error != cudaSuccess)
            return error;
    }
    const cudaLaunchConfig_t config = {dim3(1, grid_y), threads, static_cast<size_t>(shared_bytes),
                                       nullptr};
    return cudaLaunchKernelEx(&config, idle);
}
