// The one way in which kernels are launched.
#ifndef OLACONV_RUNTIME_CUDA_LAUNCH_CUH
#define OLACONV_RUNTIME_CUDA_LAUNCH_CUH

#include "internal/cuda/grid.cuh"
#include "internal/solver.h"
#include "runtime/cuda/kernel_notes.h"
#include "runtime/cuda/status.h"

#include <cuda_runtime.h>
#include <string.h>

// The struct that a solver left in its candidate.
template <class Parameters>
static Parameters parameters_of(const Candidate *candidate) {
    static_assert(sizeof(Parameters) <= sizeof candidate->parameters);
    Parameters parameters;
    memcpy(&parameters, candidate->parameters, sizeof parameters);
    return parameters;
}

// Grids are one-dimensional, since only that dimension goes beyond 65,535.
struct Grid {
    int64_t blocks;
    int threads;
    int shared_bytes = 0;
    // Programmatic dependent launch, which hides the launch and the kernel's set-up behind the
    // previous kernel's tail. The kernel must call wait_for_previous_kernel.
    bool starts_early = false;
};

// For a kernel that strides over `count` elements.
static inline Grid strided_grid(int64_t count) {
    constexpr int THREADS = 256, MAX_BLOCKS = 1 << 20;
    return {smaller(divide_up(count, THREADS), MAX_BLOCKS), THREADS};
}

static inline Grid starting_early(Grid grid) {
    grid.starts_early = true;
    return grid;
}

// The limit on dynamic shared memory belongs to the kernel, which other host threads launch too. So
// every caller sets the same value, the maximum.
template <class Kernel>
static olaconv_status allow_all_shared_memory(Kernel kernel) {
    const char *const action = "grant a kernel its shared memory";
    int device = 0, bytes = 0;
    TRY(cuda_status(cudaGetDevice(&device), action));
    TRY(cuda_status(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
                    action));
    return cuda_status(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes), action);
}

// A GPU that has a `feature` of sm_80 may still be running code that was compiled for an older one.
template <class Kernel>
static olaconv_status require_compute_80(Kernel kernel, const char *feature,
                                         olaconv_status otherwise) {
    cudaFuncAttributes built = {};
    TRY(cuda_status(cudaFuncGetAttributes(&built, kernel), "load a kernel"));
    return built.ptxVersion >= 80
               ? OLACONV_OK
               : FAIL(otherwise,
                      "this build has code for compute_%d on this GPU, which lacks %s; set "
                      "gpu_architectures",
                      built.ptxVersion, feature);
}

template <class... Parameters, class... Arguments>
static olaconv_status launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
                             const Arguments &...arguments) {
    constexpr int DEFAULT_SHARED_BYTES = 48 * 1024;
    KernelNote *const note = kernel_note(reinterpret_cast<uintptr_t>(kernel));
    if (grid.shared_bytes > DEFAULT_SHARED_BYTES && !note->has_all_shared_memory) {
        TRY(allow_all_shared_memory(kernel));
        note->has_all_shared_memory = true;
    }
    if (grid.starts_early && note->ptx_version == 0) {
        cudaFuncAttributes built = {};
        TRY(cuda_status(cudaFuncGetAttributes(&built, kernel), "load a kernel"));
        note->ptx_version = built.ptxVersion;
    }
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
    config.blockDim = dim3(static_cast<unsigned>(grid.threads));
    config.dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes);
    config.stream = stream;

    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    config.attrs = &early;
    config.numAttrs = grid.starts_early && note->ptx_version >= 90; // older code has no wait in it
    return cuda_status(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

#endif
