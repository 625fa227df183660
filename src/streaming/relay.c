#include "src/streaming/relay.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "src/host/move.h"
#include "src/problem/tensor.h"

static olaconv_status lane_create(Lane *lane, int ordinal, int64_t bytes) {
    TRY(device_allocate(ordinal, &lane->device, bytes, "a block of samples"));
    return device_allocate_pinned(&lane->pinned, bytes, "a block of samples");
}

static void lane_destroy(Lane *lane, int ordinal) {
    device_release(ordinal, lane->device);
    device_release_pinned(lane->pinned);
}

olaconv_status relay_create(Relay *relay, int ordinal, const Partitioning *partitioning) {
    const int64_t bytes = partitioning->level[0].size * element_bytes(partitioning->shape.dtype);
    TRY(gpu_stream_create(&relay->stream));
    TRY(gpu_event_create(&relay->delivered));
    TRY(lane_create(&relay->input, ordinal, partitioning->input_lines * bytes));
    return lane_create(&relay->output, ordinal, partitioning->output_lines * bytes);
}

void relay_destroy(Relay *relay, int ordinal) {
    if (!relay->stream)
        return;
    (void)gpu_wait(relay->stream);
    lane_destroy(&relay->input, ordinal);
    lane_destroy(&relay->output, ordinal);
    gpu_event_destroy(relay->delivered);
    gpu_stream_destroy(relay->stream);
}

/* Some samples of a caller's tensor, and their packed copy. That keeps the order of the caller's
 * strides, so that planar and interleaved samples both move in long runs. */
typedef struct Parcel {
    View theirs, ours;
    int64_t bytes;
    Lines on_device;
} Parcel;

static Parcel parcel_of(View whole, int64_t first, int64_t count, const Lane *lane) {
    const View theirs = view_part(whole, 2, first, count);
    olaconv_tensor packed = theirs.tensor;
    tensor_pack_like(&packed, &theirs.tensor);
    return (Parcel){theirs,
                    {packed, lane->pinned},
                    tensor_span(&packed).bytes,
                    lines_of(&packed, lane->device)};
}

olaconv_status relay_advance(const Relay *relay, Convolver *convolver,
                             const olaconv_tensor *input_tensor, const void *input,
                             const olaconv_tensor *output_tensor, void *output, Workers *workers) {
    struct CUstream_st *stream = relay->stream;
    const int64_t total = output_tensor->shape[2], most = convolver->partitioning.level[0].size;
    for (int64_t first = 0; first < total; first += most) {
        if (!workers_poll(workers, (double)first / (double)total))
            return OLACONV_ERROR_CANCELLED;
        const int64_t count = smaller(most, total - first);
        Parcel in = {0};
        if (input) {
            in = parcel_of((View){*input_tensor, (char *)input}, first, count, &relay->input);
            move_on_host(move_between(in.ours, in.theirs), NULL);
            TRY(gpu_copy(relay->input.device, relay->input.pinned, in.bytes, stream));
        }
        const Parcel out = parcel_of((View){*output_tensor, output}, first, count, &relay->output);
        TRY(convolver_advance(convolver, in.on_device, out.on_device, count, stream));
        TRY(gpu_copy(relay->output.pinned, relay->output.device, out.bytes, stream));
        TRY(gpu_event_record(relay->delivered, stream));
        TRY(convolver_catch_up(convolver, stream));
        TRY(gpu_event_wait(relay->delivered));
        move_on_host(move_between(out.theirs, out.ours), NULL);
    }
    return OLACONV_OK;
}
