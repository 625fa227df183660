#include "runtime/device.h"

#include "runtime/cpu.h"
#include "runtime/error.h"
#include "runtime/pages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A thread without a context follows the rest of the program, and takes GPU 0 only as a last
 * resort. */
static olaconv_status select_gpu(Device *device, int option) {
    device->ordinal = option ? option - OLACONV_DEVICE(0) : (int)larger(gpu_in_use(), 0);
    return gpu_facts(device->ordinal, &device->facts);
}

olaconv_status device_select(Device *device, olaconv_memory memory,
                             const olaconv_options *options) {
    const char *needs_gpu = memory == OLACONV_MEMORY_DEVICE
                                ? "problem.memory is OLACONV_MEMORY_DEVICE"
                            : options->device ? "options.device names a GPU"
                                              : NULL;
    if (options->backend == OLACONV_BACKEND_CPU && needs_gpu)
        return FAIL(OLACONV_ERROR_INVALID, "%s, but options.%s asks for the CPU backend", needs_gpu,
                    options->solver ? "solver" : "backend");

    if (options->backend == OLACONV_BACKEND_CUDA || needs_gpu)
        return select_gpu(device, options->device);
    device->ordinal = NO_DEVICE;
    return cpu_facts(options, &device->facts);
}

bool may_take_gpu(const olaconv_options *options) {
    return options->cuda_start == OLACONV_CUDA_START_IF_FASTER || gpu_in_use() != NO_DEVICE;
}

olaconv_status device_start(const Device *device) {
    if (device->ordinal == NO_DEVICE)
        return OLACONV_OK;
    GpuScope scope;
    TRY(device_enter(device->ordinal, &scope));
    const olaconv_status status = gpu_check_kernels(&device->facts);
    device_leave(&scope);
    return status;
}

/* A context takes hundreds of megabytes, so none is made only to confirm what is expected. */
olaconv_status olaconv_backend_check(olaconv_backend backend) {
    if (backend == OLACONV_BACKEND_AUTO || backend == OLACONV_BACKEND_CPU)
        return OLACONV_OK;
    if (backend != OLACONV_BACKEND_CUDA)
        return FAIL(OLACONV_ERROR_INVALID,
                    "backend is %d; it must be OLACONV_BACKEND_AUTO, _CPU or _CUDA", (int)backend);
    Device device;
    TRY(select_gpu(&device, 0));
    return gpu_in_use() == NO_DEVICE && gpu_expects_kernels(&device.facts) ? OLACONV_OK
                                                                           : device_start(&device);
}

olaconv_status device_enter(int ordinal, GpuScope *scope) {
    *scope = (GpuScope){0};
    const olaconv_status status = ordinal == NO_DEVICE ? OLACONV_OK : gpu_enter(ordinal, scope);
    if (status != OLACONV_OK) {
        gpu_leave(scope);
        *scope = (GpuScope){0};
    }
    return status;
}

void device_leave(const GpuScope *scope) {
    if (scope->is_open)
        gpu_leave(scope);
}

olaconv_status device_allocate(int ordinal, void **memory, int64_t bytes, const char *purpose) {
    *memory = NULL;
    if (bytes == 0)
        return OLACONV_OK;
    if (ordinal != NO_DEVICE) {
        const olaconv_status status = gpu_allocate(memory, bytes);
        return status ? FAIL(status, "cannot allocate %" PRId64 " bytes for %s: %s", bytes, purpose,
                             olaconv_last_error())
                      : OLACONV_OK;
    }
    *memory = allocate_host_memory(bytes, BUFFER_ALIGNMENT);
    if (!*memory)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY,
                    "cannot allocate %" PRId64 " bytes for %s: out of host memory", bytes, purpose);
    return OLACONV_OK;
}

void device_release(int ordinal, void *memory) {
    if (ordinal == NO_DEVICE)
        free(memory);
    else if (memory)
        gpu_release(memory);
}

olaconv_status device_copy_widened(int ordinal, void *destination, const void *source,
                                   olaconv_dtype dtype, int64_t count, struct CUstream_st *stream) {
    if (count == 0)
        return OLACONV_OK;
    if (ordinal != NO_DEVICE)
        return gpu_copy_widened(destination, source, dtype, count, stream);
    if (is_half(dtype))
        for (int64_t index = 0; index < count; index++)
            ((float *)destination)[index] = read_float(source, dtype, index);
    else
        memcpy(destination, source, (size_t)(count * element_bytes(dtype)));
    return OLACONV_OK;
}
