/* The place where a plan runs, and its memory: one GPU, or the host. */
#ifndef OLACONV_RUNTIME_DEVICE_H
#define OLACONV_RUNTIME_DEVICE_H

#include "runtime/cuda/gpu.h"

typedef struct Device {
    int ordinal; /* CUDA's, or NO_DEVICE for the CPU backend, which makes no CUDA call */
    DeviceFacts facts;
} Device;

/* For validated options, whose backend agrees with any solver that they name. It is the GPU that
 * the options or the memory call for, or else the CPU. It makes no context. */
olaconv_status device_select(Device *device, olaconv_memory memory, const olaconv_options *options);

/* True if the options let the automatic backend take a GPU now. */
bool may_take_gpu(const olaconv_options *options);

/* Makes the context if there is none, and checks that the library's kernels load in it. */
olaconv_status device_start(const Device *device);

/* gpu_enter and gpu_leave. Both do nothing for NO_DEVICE. */
olaconv_status device_enter(int ordinal, GpuScope *scope);
void device_leave(const GpuScope *scope);

/* Aligned to BUFFER_ALIGNMENT; NULL for 0 bytes. `purpose` is for the message. */
olaconv_status device_allocate(int ordinal, void **memory, int64_t bytes, const char *purpose);
void device_release(int ordinal, void *memory);

/* Copies `count` floating-point elements within the host or one GPU. Halves become floats. */
olaconv_status device_copy_widened(int ordinal, void *destination, const void *source,
                                   olaconv_dtype dtype, int64_t count, struct CUstream_st *stream);

/* Host memory in whole pages, pinned for the GPUs; NULL for 0 bytes. Releasing accepts NULL. */
olaconv_status device_allocate_pinned(void **memory, int64_t bytes, const char *purpose);
void device_release_pinned(void *memory);

#endif
