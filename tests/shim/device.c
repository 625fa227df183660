/* The device that the shim poses as, and the runtime's errors and streams. */
#include "tests/shim/machine.h"
#include "tests/shim/shim.h"

#include <cufft.h>
#include <stdlib.h>

/* Keeps the stand-in for cuFFT among the program's libraries, where dlopen finds it by soname. */
__attribute__((used)) static cufftResult (*const cufft_anchor)(cufftHandle *) = cufftCreate;

/* An H200, so that the planner makes the choices that it makes on one. */
const struct cudaDeviceProp shim_device = {
    .name = "CPU shim",
    .totalGlobalMem = (size_t)143156 << 20,
    .sharedMemPerBlock = 48 << 10,
    .sharedMemPerBlockOptin = 227 << 10,
    .sharedMemPerMultiprocessor = 228 << 10,
    .major = 9,
    .minor = 0,
    .multiProcessorCount = 132,
    .maxThreadsPerMultiProcessor = 2048,
    .maxThreadsPerBlock = MAX_BLOCK_THREADS,
    .maxThreadsDim = {1024, 1024, 64},
    .maxGridSize = {INT32_MAX, 65535, 65535},
    .memoryBusWidth = 6016,
    .l2CacheSize = 60 << 20,
};

static _Thread_local cudaError_t last_error;

cudaError_t shim_refuse(cudaError_t error) {
    last_error = error;
    return error;
}

cudaError_t cudaGetLastError(void) {
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorNoKernelImageForDevice:
        return "no kernel image is available for execution on the device";
    default:
        return "an error that the CPU shim never returns";
    }
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int ordinal) {
    if (ordinal >= shim_machine.gpus)
        return shim_refuse(cudaErrorInvalidDevice);
    *properties = shim_device;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int ordinal) {
    if (ordinal >= shim_machine.gpus)
        return shim_refuse(cudaErrorInvalidDevice);
    switch (attribute) {
    case cudaDevAttrClockRate:
        *value = 1980000;
        return cudaSuccess;
    case cudaDevAttrMemoryClockRate:
        *value = 3201000;
        return cudaSuccess;
    case cudaDevAttrSingleToDoublePrecisionPerfRatio:
        *value = 2;
        return cudaSuccess;
    case cudaDevAttrMultiProcessorCount:
        *value = shim_device.multiProcessorCount;
        return cudaSuccess;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
        *value = (int)shim_device.sharedMemPerBlockOptin;
        return cudaSuccess;
    }
    return shim_refuse(cudaErrorInvalidValue);
}

cudaError_t cudaDeviceSynchronize(void) {
    return cudaSuccess;
}

/* A stream or an event is only an allocation, so that the sanitizer sees one that leaks or is used
 * too late. */
struct CUstream_st {
    cudaError_t status;
};

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    if (flags > cudaStreamNonBlocking)
        return shim_refuse(cudaErrorInvalidValue);
    (void)shim_use_context();
    *stream = calloc(1, sizeof **stream);
    return *stream ? cudaSuccess : shim_refuse(cudaErrorMemoryAllocation);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = cudaStreamCaptureStatusNone;
    return cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return stream ? stream->status : cudaSuccess;
}

struct CUevent_st {
    cudaError_t status;
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    *event = calloc(1, sizeof **event);
    return *event ? cudaSuccess : shim_refuse(cudaErrorMemoryAllocation);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return event->status = cudaStreamSynchronize(stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return event->status;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    (void)flags;
    return event->status ? event->status : cudaStreamSynchronize(stream);
}
