// For kernels that stride over more elements than they have threads.
#ifndef OLACONV_INTERNAL_CUDA_GRID_CUH
#define OLACONV_INTERNAL_CUDA_GRID_CUH

#include <cuda_runtime.h>
#include <stdint.h>

static __device__ __forceinline__ int64_t first_in_grid() {
    return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

static __device__ __forceinline__ int64_t grid_stride() {
    return int64_t{gridDim.x} * blockDim.x;
}

#endif
