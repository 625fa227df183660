/* What the program has done with CUDA: its contexts, its memory and its graph captures. Nothing
 * here starts CUDA or makes a context, and all of it works in a build without CUDA. */
#ifndef OLACONV_RUNTIME_CUDA_STATE_H
#define OLACONV_RUNTIME_CUDA_STATE_H

#include "runtime/cuda/driver.h"

BEGIN_C_LINKAGE

enum { NO_DEVICE = -1 };

/* The GPU of this thread's context, or NO_DEVICE if it has none. */
int current_gpu(void);

/* That, or else the first GPU on which any thread has a context. */
int gpu_in_use(void);

typedef enum MemoryKind {
    MEMORY_UNKNOWN, /* ordinary host memory, or an allocation in a graph that has yet to run */
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_MANAGED,
} MemoryKind;

typedef struct Allocation {
    MemoryKind kind;
    int ordinal;
    uintptr_t end;
} Allocation;

/* The one that holds `pointer`. It is unknown if `driver` is NULL. */
Allocation allocation_of(const Driver *driver, const void *pointer);

/* True if the bytes lie in one pinned range. CUDA refuses a copy that starts in a pinned range and
 * leaves it, even for another. */
bool is_pinned_range(const void *start, int64_t bytes);

END_C_LINKAGE

#endif
