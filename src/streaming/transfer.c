#include "src/streaming/transfer.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "src/host/move.h"
#include "src/problem/tensor.h"

static olaconv_status buffer_create(StagingBuffer *buffer, int ordinal, int64_t bytes) {
    TRY(device_allocate(ordinal, &buffer->device, bytes, "a block of samples"));
    return device_allocate_pinned(&buffer->pinned, bytes, "a block of samples");
}

static void buffer_destroy(StagingBuffer *buffer, int ordinal) {
    device_release(ordinal, buffer->device);
    device_release_pinned(buffer->pinned);
}

olaconv_status transfer_create(Transfer *transfer, int ordinal, const Partitioning *partitioning) {
    const int64_t bytes = partitioning->level[0].size * element_bytes(partitioning->shape.dtype);
    TRY(gpu_stream_create(&transfer->stream));
    TRY(gpu_event_create(&transfer->delivered));
    TRY(buffer_create(&transfer->input, ordinal, partitioning->input_lines * bytes));
    return buffer_create(&transfer->output, ordinal, partitioning->output_lines * bytes);
}

void transfer_destroy(Transfer *transfer, int ordinal) {
    if (!transfer->stream)
        return;
    (void)gpu_wait(transfer->stream);
    buffer_destroy(&transfer->input, ordinal);
    buffer_destroy(&transfer->output, ordinal);
    gpu_event_destroy(transfer->delivered);
    gpu_stream_destroy(transfer->stream);
}

/* Some samples of a caller's tensor, and their packed copy. That keeps the order of the caller's
 * strides, so that planar and interleaved samples both move in long runs. */
typedef struct PackedSamples {
    View caller, pinned;
    int64_t bytes;
    Lines on_device;
} PackedSamples;

static PackedSamples packed_samples(View whole, int64_t first, int64_t count,
                                    const StagingBuffer *buffer) {
    const View caller = view_part(whole, 2, first, count);
    olaconv_tensor packed = caller.tensor;
    tensor_pack_like(&packed, &caller.tensor);
    return (PackedSamples){caller,
                           {packed, buffer->pinned},
                           tensor_span(&packed).bytes,
                           lines_of(&packed, buffer->device)};
}

olaconv_status transfer_advance(const Transfer *transfer, Convolver *convolver,
                                const olaconv_tensor *input_tensor, const void *input,
                                const olaconv_tensor *output_tensor, void *output, int64_t total,
                                Workers *workers) {
    struct CUstream_st *stream = transfer->stream;
    const int64_t most = convolver->partitioning.level[0].size;
    for (int64_t first = 0, written = 0; first < total; first += most) {
        if (!workers_poll(workers, (double)first / (double)total))
            return OLACONV_ERROR_CANCELLED;
        const int64_t count = smaller(most, total - first);
        PackedSamples in = {0};
        if (input) {
            in = packed_samples((View){*input_tensor, (char *)input}, first, count,
                                &transfer->input);
            move_on_host(move_between(in.pinned, in.caller), NULL);
            TRY(gpu_copy(transfer->input.device, transfer->input.pinned, in.bytes, stream));
        }
        const int64_t outputs = convolver_outputs(convolver, count);
        PackedSamples out = {0};
        if (outputs > 0)
            out =
                packed_samples((View){*output_tensor, output}, written, outputs, &transfer->output);
        TRY(convolver_advance(convolver, in.on_device, out.on_device, count, stream));
        if (outputs > 0)
            TRY(gpu_copy(transfer->output.pinned, transfer->output.device, out.bytes, stream));
        TRY(gpu_event_record(transfer->delivered, stream));
        TRY(convolver_catch_up(convolver, stream));
        TRY(gpu_event_wait(transfer->delivered));
        if (outputs > 0)
            move_on_host(move_between(out.caller, out.pinned), NULL);
        written += outputs;
    }
    return OLACONV_OK;
}
