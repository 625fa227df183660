/* The CPU shim runs the library's CUDA sources, unchanged, without a GPU and under the sanitizers.
 *
 * It is built to expose faults rather than to be like a GPU: memory starts as NaN and ends where it
 * was asked to, threads drift as far apart as their barriers allow, and asynchronous copies land as
 * late as they may. What CUDA refuses with an error code, the shim refuses too. What CUDA leaves
 * undefined stops the program, as a sanitizer's finding does. Streams and races between blocks are
 * not modelled: those need a GPU and compute-sanitizer.
 *
 * This header joins the shim's own files. */
#ifndef OLACONV_TESTS_SHIM_SHIM_H
#define OLACONV_TESTS_SHIM_SHIM_H

#include "shim/kernel.h"

/* A run of these bytes is a NaN as a float and as a double. */
enum { POISON = 0xff };

enum { MAX_BLOCK_THREADS = 1024 };

extern const struct cudaDeviceProp shim_device;

/* Keeps an error for this host thread's cudaGetLastError, and returns it. */
cudaError_t shim_refuse(cudaError_t error);

/* Both give the GPU of the thread's context, and make one if it has none. The second is for calls
 * that allocate or free. */
int shim_use_context(void);
int shim_change_memory(void);

/* The types have CUDA's numbers. */
typedef enum ShimMemoryType { SHIM_UNREGISTERED, SHIM_PINNED, SHIM_DEVICE } ShimMemoryType;

typedef struct ShimAllocation {
    ShimMemoryType type;
    int ordinal;
    uintptr_t start;
    size_t bytes;
} ShimAllocation;

ShimAllocation shim_allocation_of(uintptr_t address);

/* Reports a fault in the running thread of a kernel, and aborts. */
_Noreturn void shim_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs the block at blockIdx to its end, from its first thread or from its last. */
void shim_run_block(const ShimLaunch *launch, bool backwards);

/* The number within its block of the thread that is running. */
unsigned shim_running_thread(void);

/* Opened for each launch. */
void shared_memory_open(size_t bytes);
void shared_memory_close(void);
void shared_memory_start_block(void);

#endif
