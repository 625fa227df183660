/* Host memory that a GPU copies by itself, at the full speed of its link. */
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/pages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Only whole pages can be pinned, so `bytes` is rounded up. */
static olaconv_status allocate_pages(void **memory, int64_t *bytes, const char *purpose) {
    const int64_t page = *bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : sysconf(_SC_PAGESIZE);
    *bytes = round_up(*bytes, page);
    *memory = allocate_host_memory(*bytes, page);
    if (!*memory)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY,
                    "cannot allocate %" PRId64 " bytes for %s: out of host memory", *bytes,
                    purpose);
    return OLACONV_OK;
}

olaconv_status device_allocate_pinned(void **memory, int64_t bytes, const char *purpose) {
    *memory = NULL;
    if (bytes == 0)
        return OLACONV_OK;
    TRY(allocate_pages(memory, &bytes, purpose));
    const olaconv_status status = gpu_pin(*memory, bytes);
    if (status == OLACONV_OK)
        return status;
    free(*memory);
    *memory = NULL;
    return FAIL(status, "cannot allocate %" PRId64 " bytes for %s: %s", bytes, purpose,
                olaconv_last_error());
}

void device_release_pinned(void *memory) {
    if (memory)
        gpu_unpin(memory);
    free(memory);
}

olaconv_status olaconv_pinned_allocate(void **memory, size_t bytes) {
    if (!memory)
        return FAIL(OLACONV_ERROR_INVALID,
                    "memory is NULL; it must point to a place for a pointer");
    *memory = NULL;
    int64_t size = bytes < SATURATED ? (int64_t)bytes : SATURATED;
    if (size == 0)
        return OLACONV_OK;
    if (olaconv_backend_check(OLACONV_BACKEND_CUDA) != OLACONV_OK)
        return allocate_pages(memory, &size, "the caller");
    GpuScope scope;
    TRY(device_enter((int)larger(gpu_in_use(), 0), &scope));
    const olaconv_status status = device_allocate_pinned(memory, size, "the caller");
    device_leave(&scope);
    return status;
}

void olaconv_pinned_free(void *memory) {
    const Allocation allocation = allocation_of(driver_if_loaded(), memory);
    GpuScope scope;
    if (allocation.kind == MEMORY_PINNED &&
        device_enter(allocation.ordinal, &scope) == OLACONV_OK) {
        gpu_unpin(memory);
        device_leave(&scope);
    }
    free(memory);
}
