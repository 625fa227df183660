/* gpu.h for a build without CUDA. No plan gets past gpu_facts. */
#include "runtime/cuda/gpu.h"

static olaconv_status absent(void) {
    return FAIL(OLACONV_ERROR_UNAVAILABLE,
                "no CUDA device is available: this olaconv was built without CUDA");
}

olaconv_status gpu_facts(int ordinal, DeviceFacts *facts) {
    (void)ordinal, (void)facts;
    return absent();
}

olaconv_status gpu_enter(int ordinal, GpuScope *scope) {
    (void)ordinal, (void)scope;
    return absent();
}

void gpu_leave(const GpuScope *scope) {
    (void)scope;
}

bool gpu_expects_kernels(const DeviceFacts *facts) {
    (void)facts;
    return false;
}

olaconv_status gpu_check_kernels(const DeviceFacts *facts) {
    (void)facts;
    return absent();
}

bool gpu_default_stream_is_barred(void) {
    return false;
}

olaconv_status gpu_allocate(void **memory, int64_t bytes) {
    (void)memory, (void)bytes;
    return absent();
}

void gpu_release(void *memory) {
    (void)memory;
}

olaconv_status gpu_copy(void *destination, const void *source, int64_t bytes,
                        struct CUstream_st *stream) {
    (void)destination, (void)source, (void)bytes, (void)stream;
    return absent();
}

olaconv_status gpu_copy_widened(void *destination, const void *source, olaconv_dtype dtype,
                                int64_t count, struct CUstream_st *stream) {
    (void)destination, (void)source, (void)dtype, (void)count, (void)stream;
    return absent();
}

olaconv_status gpu_wait(struct CUstream_st *stream) {
    (void)stream;
    return absent();
}

olaconv_status gpu_wait_for_all(void) {
    return absent();
}

olaconv_status gpu_pin(void *memory, int64_t bytes) {
    (void)memory, (void)bytes;
    return absent();
}

void gpu_unpin(void *memory) {
    (void)memory;
}

olaconv_status gpu_fill(void *memory, int byte, int64_t bytes, struct CUstream_st *stream) {
    (void)memory, (void)byte, (void)bytes, (void)stream;
    return absent();
}

olaconv_status gpu_copy_rows(void *destination, const void *source, const Rows *rows,
                             struct CUstream_st *stream) {
    (void)destination, (void)source, (void)rows, (void)stream;
    return absent();
}

olaconv_status gpu_stream_create(struct CUstream_st **stream) {
    (void)stream;
    return absent();
}

void gpu_stream_destroy(struct CUstream_st *stream) {
    (void)stream;
}

olaconv_status gpu_event_create(struct CUevent_st **event) {
    (void)event;
    return absent();
}

void gpu_event_destroy(struct CUevent_st *event) {
    (void)event;
}

olaconv_status gpu_event_record(struct CUevent_st *event, struct CUstream_st *stream) {
    (void)event, (void)stream;
    return absent();
}

olaconv_status gpu_event_wait(struct CUevent_st *event) {
    (void)event;
    return absent();
}

olaconv_status gpu_stream_wait(struct CUstream_st *stream, struct CUevent_st *event) {
    (void)stream, (void)event;
    return absent();
}
