/* Turns the CUDA runtime's errors into the library's. */
#ifndef OLACONV_RUNTIME_CUDA_STATUS_H
#define OLACONV_RUNTIME_CUDA_STATUS_H

#include "runtime/error.h"

#include <cuda_runtime_api.h>

/* `action` completes "CUDA could not ...". */
static inline olaconv_status cuda_status(cudaError_t error, const char *action) {
    if (error == cudaSuccess)
        return OLACONV_OK;
    (void)cudaGetLastError(); /* reported here, so not left for a later call to trip over */
    return FAIL(error == cudaErrorMemoryAllocation ? OLACONV_ERROR_OUT_OF_MEMORY
                                                   : OLACONV_ERROR_DEVICE,
                "CUDA could not %s: %s", action, cudaGetErrorString(error));
}

#endif
