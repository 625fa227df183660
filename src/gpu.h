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

/* Host memory that every GPU can copy by itself, or address. device_allocate_pinned makes some. */
olaconv_status gpu_pin(void *memory, int64_t bytes);
void gpu_unpin(void *memory); /* accepts memory that is not pinned */
bool gpu_is_pinned(const void *pointer);

/* Enqueues a copy in either direction. */
olaconv_status gpu_copy(void *destination, const void *source, int64_t bytes,
                        struct CUstream_st *stream);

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

#endif
