/* Contexts and capture modes, and the stand-in for runtime/cuda/driver.c. As in CUDA, a thread
 * without a context makes one on GPU 0 as soon as it needs one. */
#include "runtime/cuda/driver.h"
#include "tests/shim/machine.h"
#include "tests/shim/shim.h"

ShimMachine shim_machine = {.gpus = 1};

struct CUctx_st {
    int ordinal;
};

static struct CUctx_st contexts[SHIM_MOST_GPUS] = {{0}, {1}};
static _Thread_local struct CUctx_st *current;
static _Thread_local enum cudaStreamCaptureMode capture_mode;
static _Atomic bool is_loaded;

cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    is_loaded = true;
    *count = shim_machine.gpus;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *ordinal) {
    *ordinal = current ? current->ordinal : 0;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
    is_loaded = true;
    if (ordinal < 0 || ordinal >= shim_machine.gpus)
        return shim_refuse(cudaErrorInvalidDevice);
    shim_machine.has_context[ordinal] = true;
    current = &contexts[ordinal];
    return cudaSuccess;
}

int shim_use_context(void) {
    if (!current)
        (void)cudaSetDevice(0);
    return current ? current->ordinal : 0;
}

int shim_change_memory(void) {
    if (capture_mode != cudaStreamCaptureModeRelaxed)
        __atomic_fetch_add(&shim_machine.unrelaxed_calls, 1, __ATOMIC_RELAXED);
    return shim_use_context();
}

cudaError_t shim_load_kernel(void) {
    (void)shim_use_context();
    return shim_machine.lacks_kernel_image ? shim_refuse(cudaErrorNoKernelImageForDevice)
                                           : cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    const enum cudaStreamCaptureMode previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return cudaSuccess;
}

/* The library asks for the type, whether it is managed, the device, the start and the size. */
static int pointer_attributes(unsigned count, const int *attributes, void **values,
                              unsigned long long pointer) {
    (void)count, (void)attributes;
    const ShimAllocation allocation = shim_allocation_of(pointer);
    *(unsigned *)values[0] = allocation.type;
    *(unsigned *)values[1] = false;
    *(int *)values[2] = allocation.ordinal;
    *(uint64_t *)values[3] = allocation.start;
    *(size_t *)values[4] = allocation.bytes;
    return 0;
}

static int current_context(struct CUctx_st **context) {
    *context = current;
    return 0;
}

static int set_context(struct CUctx_st *context) {
    current = context;
    return 0;
}

static int context_device(int *ordinal) {
    return cudaGetDevice(ordinal);
}

static int context_id(struct CUctx_st *context, unsigned long long *id) {
    *id = (unsigned long long)context->ordinal;
    return 0;
}

static int device_count(int *count) {
    *count = shim_machine.gpus;
    return 0;
}

static int primary_context_state(int ordinal, unsigned *flags, int *is_active) {
    *flags = 0;
    *is_active = shim_machine.has_context[ordinal];
    return 0;
}

static int capture_info(struct CUstream_st *stream, int *status, uint64_t *id,
                        struct CUgraph_st **graph, void *dependencies, size_t *dependency_count) {
    (void)stream, (void)graph, (void)dependencies;
    *status = cudaStreamCaptureStatusNone;
    *id = 0;
    if (dependency_count)
        *dependency_count = 0;
    return 0;
}

const Driver *driver_if_loaded(void) {
    static const Driver driver = {.pointer_attributes = pointer_attributes,
                                  .current_context = current_context,
                                  .set_context = set_context,
                                  .context_device = context_device,
                                  .device_count = device_count,
                                  .primary_context_state = primary_context_state,
                                  .capture_info = capture_info,
                                  .context_id = context_id};
    return is_loaded ? &driver : NULL;
}
