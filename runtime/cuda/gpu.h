/* All that the library asks of the CUDA runtime, kernels aside. A build without CUDA has
 * gpu_absent.c behind it. */
#ifndef OLACONV_RUNTIME_CUDA_GPU_H
#define OLACONV_RUNTIME_CUDA_GPU_H

#include "internal/solver.h"
#include "runtime/cuda/state.h"
#include "runtime/error.h"

BEGIN_C_LINKAGE

/* OLACONV_ERROR_UNAVAILABLE if there is no such GPU. It makes no context. */
olaconv_status gpu_facts(int ordinal, DeviceFacts *facts);

/* What gpu_enter changed of the thread's state. */
typedef struct GpuScope {
    bool is_open, has_switched;
    struct CUctx_st *context; /* the thread's own, or NULL if it had none */
    int capture_mode;
} GpuScope;

/* Makes a GPU the thread's current one until gpu_leave. Meanwhile the thread's allocations and
 * waits do not invalidate a graph capture, its own or another thread's. gpu_leave also takes the
 * scope of a failed call. */
olaconv_status gpu_enter(int ordinal, GpuScope *scope);
void gpu_leave(const GpuScope *scope);

/* True if the build lists code that such a card and the driver should load. It makes no context. */
bool gpu_expects_kernels(const DeviceFacts *facts);

/* The rest act on the current GPU. */

/* Loads a kernel. OLACONV_ERROR_UNAVAILABLE, with the cause, if that cannot be done. */
olaconv_status gpu_check_kernels(const DeviceFacts *facts);

/* True while a stream that waits for the legacy default stream is capturing a graph. Work on the
 * default stream would then invalidate the capture. */
bool gpu_default_stream_is_barred(void);

olaconv_status gpu_allocate(void **memory, int64_t bytes);
void gpu_release(void *memory);

/* Host memory that every GPU can copy by itself, or address. device_allocate_pinned makes some. */
olaconv_status gpu_pin(void *memory, int64_t bytes);
void gpu_unpin(void *memory);

/* Enqueues a copy in either direction. */
olaconv_status gpu_copy(void *destination, const void *source, int64_t bytes,
                        struct CUstream_st *stream);

/* As device_copy_widened. */
olaconv_status gpu_copy_widened(void *destination, const void *source, olaconv_dtype dtype,
                                int64_t count, struct CUstream_st *stream);

olaconv_status gpu_fill(void *memory, int byte, int64_t bytes, struct CUstream_st *stream);

/* Rows that lie a pitch apart, which is no less than their length. All but `count` are in bytes. */
typedef struct Rows {
    int64_t count, length, destination_pitch, source_pitch;
} Rows;
olaconv_status gpu_copy_rows(void *destination, const void *source, const Rows *rows,
                             struct CUstream_st *stream);

olaconv_status gpu_wait(struct CUstream_st *stream);
olaconv_status gpu_wait_for_all(void);

/* These streams do not wait for the default one. Both destroy functions accept NULL. */
olaconv_status gpu_stream_create(struct CUstream_st **stream);
void gpu_stream_destroy(struct CUstream_st *stream);

struct CUevent_st;
olaconv_status gpu_event_create(struct CUevent_st **event);
void gpu_event_destroy(struct CUevent_st *event);
olaconv_status gpu_event_record(struct CUevent_st *event, struct CUstream_st *stream);

/* The thread waits, or the stream does, for the event's latest record, if it has one. */
olaconv_status gpu_event_wait(struct CUevent_st *event);
olaconv_status gpu_stream_wait(struct CUstream_st *stream, struct CUevent_st *event);

END_C_LINKAGE

#endif
