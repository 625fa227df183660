/* The CPU shim's share of cuFFT's interface, with cuFFT's names and numbers. */
#ifndef OLACONV_SHIM_CUFFT_H
#define OLACONV_SHIM_CUFFT_H

#include <cuda_runtime_api.h>

/* No real cuFFT has this soname, so the library's dlopen finds the stand-in and nothing else. */
#define CUFFT_VER_MAJOR 0

#define CUFFT_FORWARD (-1)
#define CUFFT_INVERSE 1

#ifdef __cplusplus
extern "C" {
#endif

typedef enum cufftResult_t {
    CUFFT_SUCCESS = 0,
    CUFFT_INVALID_PLAN = 1,
    CUFFT_ALLOC_FAILED = 2,
    CUFFT_INVALID_TYPE = 3,
    CUFFT_INVALID_VALUE = 4,
    CUFFT_INTERNAL_ERROR = 5,
    CUFFT_EXEC_FAILED = 6,
    CUFFT_SETUP_FAILED = 7,
    CUFFT_INVALID_SIZE = 8,
    CUFFT_NO_WORKSPACE = 13,
    CUFFT_NOT_SUPPORTED = 16,
} cufftResult;

typedef enum cufftType_t { CUFFT_C2C = 0x29, CUFFT_Z2Z = 0x69 } cufftType;

typedef int cufftHandle;

typedef struct cufftComplex {
    float x, y;
} cufftComplex;

typedef struct cufftDoubleComplex {
    double x, y;
} cufftDoubleComplex;

#pragma GCC visibility push(default)
cufftResult cufftCreate(cufftHandle *handle);
cufftResult cufftDestroy(cufftHandle handle);
cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates);
cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long *sizes,
                                long long *input_embedding, long long input_stride,
                                long long input_distance, long long *output_embedding,
                                long long output_stride, long long output_distance, cufftType type,
                                long long batch, size_t *work_bytes);
cufftResult cufftSetWorkArea(cufftHandle handle, void *work_area);
cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream);
cufftResult cufftExecC2C(cufftHandle handle, cufftComplex *input, cufftComplex *output,
                         int direction);
cufftResult cufftExecZ2Z(cufftHandle handle, cufftDoubleComplex *input, cufftDoubleComplex *output,
                         int direction);
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
