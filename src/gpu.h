/* All that src/ asks of the CUDA runtime. A build without CUDA has gpu_absent.c behind it. */
#ifndef OLACONV_SRC_GPU_H
#define OLACONV_SRC_GPU_H

#include "internal/solver.h"

/* Both give OLACONV_ERROR_UNAVAILABLE if there is no such GPU to be had. */
olaconv_status gpu_current(int *ordinal);
olaconv_status gpu_facts(int ordinal, DeviceFacts *facts);

olaconv_status gpu_make_current(int ordinal);

/* The GPU that owns a pointer, or one of these. */
enum { OWNER_HOST = -1, OWNER_MANAGED = -2 };
olaconv_status gpu_owner_of(const void *pointer, int *owner);

/* The rest act on the current GPU. */
olaconv_status gpu_allocate(void **memory, int64_t bytes);
void gpu_release(void *memory);

/* Enqueues a copy in either direction. */
olaconv_status gpu_copy(void *destination, const void *source, int64_t bytes,
                        struct CUstream_st *stream);
olaconv_status gpu_wait(struct CUstream_st *stream);
olaconv_status gpu_wait_for_all(void);

#endif
