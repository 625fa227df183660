/* Device memory: heap blocks of the exact size, full of NaN, and a list to tell them, and pinned
 * ranges, from other host memory. */
#include "tests/shim/shim.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_ALIGNMENT = 256 };

/* Poisoning touches every page, so the shim cannot lend all that the device claims to have. */
static const size_t CAPACITY = (size_t)4 << 30;

typedef struct Allocation {
    struct Allocation *next;
    uintptr_t inverted_address; /* so that LeakSanitizer does not take the list for an owner */
    size_t bytes;
    ShimMemoryType type;
    int ordinal;
} Allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Allocation *allocations;
static size_t bytes_in_use;

/* The link to the allocation that holds `address`, or the NULL that ends the list. Needs
 * the lock. */
static Allocation **find(uintptr_t address) {
    Allocation **link = &allocations;
    while (*link && address - ~(*link)->inverted_address >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

ShimAllocation shim_allocation_of(uintptr_t address) {
    pthread_mutex_lock(&lock);
    const Allocation *found = *find(address);
    const ShimAllocation allocation =
        found
            ? (ShimAllocation){found->type, found->ordinal, ~found->inverted_address, found->bytes}
            : (ShimAllocation){0};
    pthread_mutex_unlock(&lock);
    return allocation;
}

static bool is_on_device(const void *pointer) {
    return shim_allocation_of((uintptr_t)pointer).type == SHIM_DEVICE;
}

static bool allocate(void **memory, size_t bytes) {
    Allocation *allocation = bytes <= CAPACITY - bytes_in_use ? malloc(sizeof *allocation) : NULL;
    if (!allocation || posix_memalign(memory, DEVICE_ALIGNMENT, bytes) != 0) {
        free(allocation);
        return false;
    }
    memset(*memory, POISON, bytes);
    *allocation =
        (Allocation){allocations, ~(uintptr_t)*memory, bytes, SHIM_DEVICE, shim_change_memory()};
    allocations = allocation;
    bytes_in_use += bytes;
    return true;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    *memory = NULL;
    pthread_mutex_lock(&lock);
    const bool succeeded = bytes == 0 || allocate(memory, bytes);
    pthread_mutex_unlock(&lock);
    return succeeded ? cudaSuccess : shim_refuse(cudaErrorMemoryAllocation);
}

static cudaError_t release(void *memory, ShimMemoryType type) {
    (void)shim_change_memory();
    pthread_mutex_lock(&lock);
    Allocation **link = find((uintptr_t)memory), *allocation = *link;
    const bool is_start = allocation && allocation->type == type &&
                          ~allocation->inverted_address == (uintptr_t)memory;
    if (is_start) {
        *link = allocation->next;
        if (type == SHIM_DEVICE) {
            bytes_in_use -= allocation->bytes;
            free(memory);
        }
        free(allocation);
    }
    pthread_mutex_unlock(&lock);
    return is_start ? cudaSuccess : shim_refuse(cudaErrorInvalidValue);
}

cudaError_t cudaFree(void *memory) {
    return memory ? release(memory, SHIM_DEVICE) : cudaSuccess;
}

cudaError_t cudaHostRegister(void *memory, size_t bytes, unsigned flags) {
    (void)flags;
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return shim_refuse(cudaErrorMemoryAllocation);
    pthread_mutex_lock(&lock);
    *allocation =
        (Allocation){allocations, ~(uintptr_t)memory, bytes, SHIM_PINNED, shim_change_memory()};
    allocations = allocation;
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *memory) {
    return release(memory, SHIM_PINNED);
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    pthread_mutex_lock(&lock);
    *free_bytes = CAPACITY - bytes_in_use;
    pthread_mutex_unlock(&lock);
    *total_bytes = shim_device.totalGlobalMem;
    return cudaSuccess;
}

/* CUDA refuses a copy that starts in a range that it knows and runs past that range's end. */
static bool leaves_pinned_range(const void *start, size_t bytes) {
    const ShimAllocation allocation = shim_allocation_of((uintptr_t)start);
    return allocation.type == SHIM_PINNED &&
           (uintptr_t)start + bytes > allocation.start + allocation.bytes;
}

cudaError_t cudaMemcpy(void *destination, const void *source, size_t bytes,
                       enum cudaMemcpyKind kind) {
    if (bytes == 0)
        return cudaSuccess;
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    if (kind != cudaMemcpyDefault &&
        (is_on_device(destination) != to_device || is_on_device(source) != from_device))
        return shim_refuse(cudaErrorInvalidValue);
    if (leaves_pinned_range(destination, bytes) || leaves_pinned_range(source, bytes))
        return shim_refuse(cudaErrorInvalidValue);
    memcpy(destination, source, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t bytes,
                            enum cudaMemcpyKind kind, cudaStream_t stream) {
    (void)stream;
    return cudaMemcpy(destination, source, bytes, kind);
}

cudaError_t cudaMemcpy2DAsync(void *destination, size_t destination_pitch, const void *source,
                              size_t source_pitch, size_t width, size_t height,
                              enum cudaMemcpyKind kind, cudaStream_t stream) {
    if (width > destination_pitch || width > source_pitch || destination_pitch > INT32_MAX ||
        source_pitch > INT32_MAX)
        return shim_refuse(cudaErrorInvalidValue);
    cudaError_t error = cudaSuccess;
    for (size_t row = 0; row < height && error == cudaSuccess; row++)
        error = cudaMemcpyAsync((char *)destination + row * destination_pitch,
                                (const char *)source + row * source_pitch, width, kind, stream);
    return error;
}

cudaError_t cudaMemset(void *memory, int value, size_t bytes) {
    if (bytes == 0)
        return cudaSuccess;
    if (!is_on_device(memory))
        return shim_refuse(cudaErrorInvalidValue);
    memset(memory, value, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    (void)stream;
    return cudaMemset(memory, value, bytes);
}
