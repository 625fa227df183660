#include "runtime/cuda/probe.h"

#include <cuda_runtime.h>

static __global__ void probe() {}

cudaError_t load_probe_kernel() {
    cudaFuncAttributes attributes = {};
    return cudaFuncGetAttributes(&attributes, probe);
}
