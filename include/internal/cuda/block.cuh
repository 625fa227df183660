// A thread's view of its block.
#ifndef OLACONV_INTERNAL_CUDA_BLOCK_CUH
#define OLACONV_INTERNAL_CUDA_BLOCK_CUH

#include "internal/cuda/intrinsics.cuh"

template <class T>
static __device__ __forceinline__ T *shared_at(int byte_offset) {
    return reinterpret_cast<T *>(dynamic_shared() + byte_offset);
}

static __device__ __forceinline__ int thread_index() {
    return static_cast<int>(threadIdx.x);
}

// Shares the numbers below `count` among the block's threads.
template <class Visit>
static __device__ __forceinline__ void for_each_in_block(int count, Visit visit) {
#pragma unroll 1
    for (int index = unhoisted(thread_index()); index < count;
         index += static_cast<int>(blockDim.x))
        visit(index);
}

#endif
