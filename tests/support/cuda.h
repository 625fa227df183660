/* For tests that call the CUDA runtime themselves, as a program would. */
#ifndef OLACONV_TESTS_SUPPORT_CUDA_H
#define OLACONV_TESTS_SUPPORT_CUDA_H

#include <criterion/criterion.h>
#include <cuda_runtime_api.h>

#define ASSERT_CUDA(call)                                                                          \
    do {                                                                                           \
        const cudaError_t error = (call);                                                          \
        cr_assert(error == cudaSuccess, "%s: %s", #call, cudaGetErrorString(error));               \
    } while (0)

/* It does not wait for the default stream. */
static inline cudaStream_t create_stream(void) {
    cudaStream_t stream = NULL;
    ASSERT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

#endif
