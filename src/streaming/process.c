/* The calls that a live stream takes between its creation and its end. */
#include "runtime/device.h"
#include "runtime/error.h"
#include "src/problem/operands.h"
#include "src/streaming/checks.h"
#include "src/streaming/streaming.h"

/* In pieces that end where a block of the shortest partition does, as convolver_advance would cut
 * them, so that the bits are the same. */
static olaconv_status advance_directly(Convolver *convolver, Lines input, Lines output,
                                       int64_t count, struct CUstream_st *stream,
                                       Workers *workers) {
    const olaconv_dtype dtype = convolver->partitioning.shape.dtype;
    const int64_t block = convolver->partitioning.level[0].size;
    for (int64_t done = 0; done < count;) {
        if (!workers_poll(workers, (double)done / (double)count))
            return OLACONV_ERROR_CANCELLED;
        const int64_t piece = smaller(block - convolver->position % block, count - done);
        TRY(convolver_advance(convolver, lines_from(input, done, dtype),
                              lines_from(output, done, dtype), piece, stream));
        done += piece;
    }
    return convolver_catch_up(convolver, stream);
}

/* Takes checked tensors, on the stream's device. A NULL input is zeros. */
static olaconv_status run_here(olaconv_streaming *streaming, const olaconv_tensor *input_tensor,
                               const void *input, const olaconv_tensor *output_tensor, void *output,
                               struct CUstream_st *stream) {
    if (streaming->failure != OLACONV_OK)
        return FAIL(streaming->failure, "an earlier call stopped and left the stream's history "
                                        "incomplete; call olaconv_streaming_reset");
    Convolver *convolver = &streaming->convolver;
    const bool is_on_device = streaming->problem.memory == OLACONV_MEMORY_DEVICE;
    if (is_on_device)
        TRY(convolver->engine->check_stream(stream));
    Workers workers = workers_begin(is_on_device ? (WorkSettings){0} : streaming->work);
    const olaconv_status status =
        streaming->transfer.stream
            ? transfer_advance(&streaming->transfer, convolver, input_tensor, input, output_tensor,
                               output, &workers)
            : advance_directly(convolver, input ? lines_of(input_tensor, input) : (Lines){0},
                               lines_of(output_tensor, output), output_tensor->shape[2], stream,
                               &workers);
    streaming->failure = workers_end(&workers, status);
    return streaming->failure;
}

/* On the CPU, pointers are taken on trust, since the driver has locks. */
static Location location_of(const olaconv_streaming *streaming) {
    const int ordinal = streaming->ordinal;
    return (Location){(olaconv_memory)streaming->problem.memory, ordinal,
                      ordinal == NO_DEVICE ? NULL : driver_if_loaded(), NULL};
}

static olaconv_status check_handle(const olaconv_streaming *streaming) {
    return streaming ? OLACONV_OK : FAIL(OLACONV_ERROR_INVALID, "streaming is NULL");
}

olaconv_status olaconv_streaming_process(olaconv_streaming *streaming,
                                         const olaconv_tensor *input_tensor, const void *input,
                                         const olaconv_tensor *output_tensor, void *output,
                                         struct CUstream_st *stream) {
    TRY(check_handle(streaming));
    const olaconv_streaming_problem *problem = &streaming->problem;
    const Location location = location_of(streaming);
    GpuScope scope;
    TRY(device_enter(streaming->ordinal, &scope));
    olaconv_status status = check_streaming_output(problem, &location, output_tensor, output);
    if (status == OLACONV_OK)
        status =
            check_streaming_input(problem, &location, input_tensor, input, output_tensor, output);
    if (status == OLACONV_OK)
        status = run_here(streaming, input_tensor, input, output_tensor, output, stream);
    device_leave(&scope);

    if (status == OLACONV_OK && input_tensor->shape[2] > 0)
        streaming->pending = problem->filter.shape[2] - 1;
    return status;
}

static olaconv_status flush_here(olaconv_streaming *streaming, const olaconv_tensor *output_tensor,
                                 void *output, int64_t *written, struct CUstream_st *stream) {
    const Location location = location_of(streaming);
    TRY(check_streaming_output(&streaming->problem, &location, output_tensor, output));
    olaconv_tensor filled = *output_tensor;
    filled.shape[2] = smaller(filled.shape[2], streaming->pending);
    TRY(run_here(streaming, NULL, NULL, &filled, output, stream));
    if (written)
        *written = filled.shape[2];
    streaming->pending -= filled.shape[2];
    return streaming->pending > 0 ? OLACONV_OK : olaconv_streaming_reset(streaming);
}

olaconv_status olaconv_streaming_flush(olaconv_streaming *streaming,
                                       const olaconv_tensor *output_tensor, void *output,
                                       int64_t *written, struct CUstream_st *stream) {
    TRY(check_handle(streaming));
    GpuScope scope;
    TRY(device_enter(streaming->ordinal, &scope));
    const olaconv_status status = flush_here(streaming, output_tensor, output, written, stream);
    device_leave(&scope);
    return status;
}

olaconv_status olaconv_streaming_reset(olaconv_streaming *streaming) {
    TRY(check_handle(streaming));
    convolver_reset(&streaming->convolver);
    streaming->pending = 0;
    streaming->failure = OLACONV_OK;
    return OLACONV_OK;
}

olaconv_status olaconv_streaming_query(const olaconv_streaming *streaming,
                                       olaconv_streaming_info *info) {
    static const StructKind kind = {"info", "OLACONV_STREAMING_INFO_INIT",
                                    END_OF_FIELD(olaconv_streaming_info, memory_size),
                                    sizeof *info};
    TRY(check_handle(streaming));
    TRY(check_struct(&kind, info));
    const Partitioning *partitioning = &streaming->convolver.partitioning;
    const bool is_on_cpu = streaming->ordinal == NO_DEVICE;
    const olaconv_streaming_info pinned = {
        .backend = is_on_cpu ? OLACONV_BACKEND_CPU : OLACONV_BACKEND_CUDA,
        .device = is_on_cpu ? 0 : OLACONV_DEVICE(streaming->ordinal),
        .pending = streaming->pending,
        .shortest_partition = partitioning->level[0].size,
        .longest_partition = longest_level(partitioning)->size,
        .memory_size = (uint64_t)partitioning->bytes,
    };
    write_struct(&kind, info, &pinned);
    return OLACONV_OK;
}
