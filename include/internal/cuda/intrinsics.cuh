// Everything that only nvcc can compile. The CPU shim in tests/shim has a twin of this file.
#ifndef OLACONV_INTERNAL_CUDA_INTRINSICS_CUH
#define OLACONV_INTERNAL_CUDA_INTRINSICS_CUH

#include <cuda_runtime.h>

// The block's dynamic shared memory, aligned to 16 bytes.
static __device__ __forceinline__ char *dynamic_shared() {
    extern __shared__ __align__(16) char shared_bytes[];
    return shared_bytes;
}

template <int BYTES>
struct alignas(BYTES) Word {
    unsigned parts[BYTES / 4];
};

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
    *static_cast<Word<BYTES> *>(shared) = *static_cast<const Word<BYTES> *>(global);
#endif
}

// As copy_async, but writes zeros and leaves `global` unread unless `present`. It has no branch.
template <int BYTES>
static __device__ __forceinline__ void copy_or_zero_async(void *shared, const void *global,
                                                          bool present) {
#if __CUDA_ARCH__ >= 800
    const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
#define COPY_OR_ZERO(cache)                                                                        \
    asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %3, 0;"                                 \
                 "cp.async." cache ".shared.global [%0], [%1], %2, absent; }" ::"r"(address),      \
                 "l"(global), "n"(BYTES), "r"(static_cast<unsigned>(present)))
    if constexpr (BYTES == 16)
        COPY_OR_ZERO("cg");
    else
        COPY_OR_ZERO("ca");
#undef COPY_OR_ZERO
#else
    *static_cast<Word<BYTES> *>(shared) =
        present ? *static_cast<const Word<BYTES> *>(global) : Word<BYTES>{};
#endif
}

// Hides how a pointer to global memory was computed. The compiler then adds a 32-bit index to it in
// one instruction, where it would have rebuilt the whole sum in four.
template <class T>
static __device__ __forceinline__ T *settled(T *global) {
    asm("" : "+l"(global));
    __builtin_assume(__isGlobal(global));
    return global;
}

// Waits for this thread's copies. Other threads see them after a barrier.
static __device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#endif
