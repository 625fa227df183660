// Everything that only nvcc can compile. The CPU shim in tests/shim has a twin of this file.
#ifndef OLACONV_INTERNAL_CUDA_INTRINSICS_CUH
#define OLACONV_INTERNAL_CUDA_INTRINSICS_CUH

#include <cuda_runtime.h>

// The block's dynamic shared memory, aligned to 16 bytes.
static __device__ __forceinline__ char *dynamic_shared() {
    extern __shared__ __align__(16) char shared_bytes[];
    return shared_bytes;
}

// Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory, past the registers.
template <int BYTES>
static __device__ __forceinline__ void copy_async(void *shared, const void *global) {
#if __CUDA_ARCH__ >= 800
    const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global));
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(global),
                     "n"(BYTES));
#else
    struct alignas(BYTES) Word {
        unsigned parts[BYTES / 4];
    };
    *static_cast<Word *>(shared) = *static_cast<const Word *>(global);
#endif
}

// Waits for this thread's copies. Other threads see them after a barrier.
static __device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#endif
