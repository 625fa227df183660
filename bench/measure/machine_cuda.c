/* The current GPU's memory, and CUDA events on the default stream. */
#include "bench/measure/machine.h"

#include <cuda_runtime_api.h>
#include <stdio.h>

static cudaEvent_t timestamps[MACHINE_TIMESTAMPS];
static void (*on_error)(const char *reason);

/* A kernel's fault is a sticky error: every later call in the context fails too. */
static void check(cudaError_t error) {
    if (error != cudaSuccess)
        on_error(cudaGetErrorString(error));
}

static void *allocate(size_t bytes) {
    void *buffer = NULL;
    cudaError_t error = cudaMalloc(&buffer, bytes);
    if (error == cudaErrorMemoryAllocation)
        return NULL;
    check(error);
    return buffer;
}

static void release(void *buffer) {
    check(cudaFree(buffer));
}

static void copy(void *to, const void *from, size_t bytes) {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

static void copy_both_ways(void *const to[2], const void *const from[2], const size_t bytes[2]) {
    static cudaStream_t streams[2];
    for (int index = 0; index < 2; index++) {
        if (!streams[index])
            check(cudaStreamCreate(&streams[index]));
        check(cudaMemcpyAsync(to[index], from[index], bytes[index], cudaMemcpyDefault,
                              streams[index]));
    }
    check(cudaDeviceSynchronize());
}

static void poison(void *buffer, size_t bytes) {
    check(cudaMemset(buffer, 0xff, bytes));
}

static void record_time(int index) {
    check(cudaEventRecord(timestamps[index], NULL));
}

static double seconds_between(int first, int second) {
    float milliseconds = 0;
    check(cudaEventSynchronize(timestamps[second]));
    check(cudaEventElapsedTime(&milliseconds, timestamps[first], timestamps[second]));
    return 1e-3 * milliseconds;
}

int machine_cuda_version(void) {
    return CUDART_VERSION;
}

Machine machine_cuda(void (*fail)(const char *reason)) {
    on_error = fail;
    int device = 0;
    struct cudaDeviceProp properties;
    check(cudaGetDevice(&device));
    check(cudaGetDeviceProperties(&properties, device));
    for (int index = 0; index < MACHINE_TIMESTAMPS; index++)
        check(cudaEventCreate(&timestamps[index]));

    Machine machine = {
        .backend = OLACONV_BACKEND_CUDA,
        .memory = OLACONV_MEMORY_DEVICE,
        .memory_bytes = properties.totalGlobalMem,
        .cache_bytes = (size_t)properties.l2CacheSize,
        .timing_seconds = 0.02,
        .allocate = allocate,
        .release = release,
        .copy = copy,
        .poison = poison,
        .copy_both_ways = copy_both_ways,
        .record_time = record_time,
        .seconds_between = seconds_between,
    };
    snprintf(machine.name, sizeof machine.name, "%s", properties.name);
    return machine;
}
