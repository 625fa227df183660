#include "src/device.h"

#include "internal/pages.h"
#include "src/cpu.h"
#include "src/gpu.h"
#include "src/solvers.h"

#include <inttypes.h>
#include <stdlib.h>

static olaconv_status select_gpu(Device *device, int option) {
    device->ordinal = option - OLACONV_DEVICE(0);
    if (option == 0)
        TRY(gpu_current(&device->ordinal));
    return gpu_facts(device->ordinal, &device->facts);
}

olaconv_status device_select(Device *device, const olaconv_problem *problem,
                             const olaconv_options *options) {
    const olaconv_backend backend = options->solver ? solver_named(options->solver)->backend
                                                    : (olaconv_backend)options->backend;
    const char *needs_gpu = problem->memory == OLACONV_MEMORY_DEVICE
                                ? "problem.memory is OLACONV_MEMORY_DEVICE"
                            : options->device ? "options.device names a GPU"
                                              : NULL;
    if (backend == OLACONV_BACKEND_CPU && needs_gpu)
        return FAIL(OLACONV_ERROR_INVALID, "%s, but options.%s asks for the CPU backend", needs_gpu,
                    options->solver ? "solver" : "backend");

    if (backend == OLACONV_BACKEND_CUDA || needs_gpu)
        return select_gpu(device, options->device);
    device->ordinal = NO_DEVICE;
    return cpu_facts(options, &device->facts);
}

olaconv_status olaconv_backend_check(olaconv_backend backend) {
    if (backend == OLACONV_BACKEND_AUTO || backend == OLACONV_BACKEND_CPU)
        return OLACONV_OK;
    if (backend != OLACONV_BACKEND_CUDA)
        return FAIL(OLACONV_ERROR_INVALID,
                    "backend is %d; it must be OLACONV_BACKEND_AUTO, _CPU or _CUDA", (int)backend);
    Device device;
    return select_gpu(&device, 0);
}

olaconv_status device_enter(int ordinal, int *previous) {
    *previous = ordinal;
    if (ordinal == NO_DEVICE)
        return OLACONV_OK;
    TRY(gpu_current(previous));
    return *previous == ordinal ? OLACONV_OK : gpu_make_current(ordinal);
}

void device_leave(int ordinal, int previous) {
    if (previous != ordinal)
        (void)gpu_make_current(previous); /* it was current a moment ago */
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
