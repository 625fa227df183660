/* The place where a plan runs, and its memory: one GPU, or the host. */
#ifndef OLACONV_SRC_DEVICE_H
#define OLACONV_SRC_DEVICE_H

#include "internal/solver.h"

enum { NO_DEVICE = -1 };

typedef struct Device {
    int ordinal; /* CUDA's, or NO_DEVICE for the CPU backend, which makes no CUDA call */
    DeviceFacts facts;
} Device;

/* The GPU that a validated problem and options call for, or else the CPU. */
olaconv_status device_select(Device *device, const olaconv_problem *problem,
                             const olaconv_options *options);

/* Makes a GPU the thread's current one until device_leave. Both do nothing for NO_DEVICE. */
olaconv_status device_enter(int ordinal, int *previous);
void device_leave(int ordinal, int previous);

/* Aligned to BUFFER_ALIGNMENT; NULL for 0 bytes. `purpose` is for the message. */
olaconv_status device_allocate(int ordinal, void **memory, int64_t bytes, const char *purpose);
void device_release(int ordinal, void *memory);

/* Host memory in whole pages, pinned for the GPUs; NULL for 0 bytes. Releasing accepts NULL. */
olaconv_status device_allocate_pinned(void **memory, int64_t bytes, const char *purpose);
void device_release_pinned(void *memory);

#endif
