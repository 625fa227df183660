/* The calls that a live stream takes between its creation and its end. */
#include "runtime/device.h"
#include "runtime/error.h"
#include "src/problem/operands.h"
#include "src/problem/tensor.h"
#include "src/streaming/checks.h"
#include "src/streaming/streaming.h"

#include <inttypes.h>

/* In pieces that end where a block of the shortest partition does, as convolver_advance would cut
 * them, so that the bits are the same. */
static olaconv_status advance_directly(Convolver *convolver, Lines input, Lines output,
                                       int64_t count, struct CUstream_st *stream,
                                       Workers *workers) {
    const olaconv_dtype dtype = convolver->partitioning.shape.dtype;
    const int64_t block = convolver->partitioning.level[0].size;
    for (int64_t done = 0, written = 0; done < count;) {
        if (!workers_poll(workers, (double)done / (double)count))
            return OLACONV_ERROR_CANCELLED;
        const int64_t piece = smaller(block - convolver->position % block, count - done);
        const int64_t outputs = convolver_outputs(convolver, piece);
        TRY(convolver_advance(convolver, lines_from(input, done, dtype),
                              lines_from(output, written, dtype), piece, stream));
        done += piece;
        written += outputs;
    }
    return convolver_catch_up(convolver, stream);
}

/* Takes checked tensors, on the stream's device. A NULL input is `count` zeros. */
static olaconv_status run_here(olaconv_streaming *streaming, const olaconv_tensor *input_tensor,
                               const void *input, const olaconv_tensor *output_tensor, void *output,
                               int64_t count, struct CUstream_st *stream) {
    TRY(check_can_run(streaming, stream));
    Convolver *convolver = &streaming->convolver;
    const bool is_on_device = streaming->problem.memory == OLACONV_MEMORY_DEVICE;
    Workers workers = workers_begin(is_on_device ? (WorkSettings){0} : streaming->work);
    const olaconv_status status =
        streaming->transfer.stream
            ? transfer_advance(&streaming->transfer, convolver, input_tensor, input, output_tensor,
                               output, count, &workers)
            : advance_directly(convolver, input ? lines_of(input_tensor, input) : (Lines){0},
                               lines_of(output_tensor, output), count, stream, &workers);
    streaming->failure = workers_end(&workers, status);
    return streaming->failure;
}

int64_t olaconv_streaming_output_length(const olaconv_streaming *streaming, int64_t count) {
    return streaming && count >= 0 && count <= MAX_SIZE
               ? convolver_outputs(&streaming->convolver, count)
               : 0;
}

static olaconv_status process_here(olaconv_streaming *streaming, const olaconv_tensor *input_tensor,
                                   const void *input, const olaconv_tensor *output_tensor,
                                   void *output, struct CUstream_st *stream) {
    const olaconv_streaming_problem *problem = &streaming->problem;
    const Location location = streaming_location(streaming);
    TRY(check_streaming_output(problem, &location, output_tensor, output));
    TRY(check_streaming_input(problem, &location, input_tensor, input, output_tensor, output));
    const int64_t count = input_tensor->shape[2];
    const int64_t outputs = convolver_outputs(&streaming->convolver, count);
    if (output_tensor->shape[2] != outputs)
        return FAIL(OLACONV_ERROR_INVALID,
                    "output_tensor.shape[2] is %" PRId64 ", but the next %" PRId64
                    " samples give %" PRId64,
                    output_tensor->shape[2], count, outputs);
    TRY(run_here(streaming, input_tensor, input, output_tensor, output, count, stream));
    if (count > 0)
        streaming->pending = problem->filter.shape[2] - 1;
    return OLACONV_OK;
}

olaconv_status olaconv_streaming_process(olaconv_streaming *streaming,
                                         const olaconv_tensor *input_tensor, const void *input,
                                         const olaconv_tensor *output_tensor, void *output,
                                         struct CUstream_st *stream) {
    TRY(check_handle(streaming));
    GpuScope scope;
    TRY(device_enter(streaming->ordinal, &scope));
    const olaconv_status status =
        process_here(streaming, input_tensor, input, output_tensor, output, stream);
    device_leave(&scope);
    return status;
}

static olaconv_status flush_here(olaconv_streaming *streaming, const olaconv_tensor *output_tensor,
                                 void *output, int64_t *written, struct CUstream_st *stream) {
    const Location location = streaming_location(streaming);
    TRY(check_streaming_output(&streaming->problem, &location, output_tensor, output));
    const int64_t left = convolver_outputs(&streaming->convolver, streaming->pending);
    olaconv_tensor filled = *output_tensor;
    filled.shape[2] = smaller(filled.shape[2], left);
    const int64_t zeros = smaller(filled.shape[2] * streaming->problem.step, streaming->pending);
    TRY(run_here(streaming, NULL, NULL, &filled, output, zeros, stream));
    if (written)
        *written = filled.shape[2];
    streaming->pending -= zeros;
    return filled.shape[2] < left ? OLACONV_OK : olaconv_streaming_reset(streaming);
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
        .pending = convolver_outputs(&streaming->convolver, streaming->pending),
        .shortest_partition = partitioning->level[0].size,
        .longest_partition = longest_level(partitioning)->size,
        .memory_size = (uint64_t)partitioning->bytes,
    };
    write_struct(&kind, info, &pinned);
    return OLACONV_OK;
}
