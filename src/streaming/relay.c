#include "src/streaming/relay.h"

#include "src/device.h"
#include "src/host/move.h"
#include "src/tensor.h"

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
    olaconv_tensor theirs, ours; /* with the axes in that order */
    int64_t offset, bytes;       /* of the first sample in the caller's memory, and of the copy */
    Lines on_device;
} Parcel;

static bool is_outside(const olaconv_tensor *tensor, int axis, int other) {
    const int64_t own = tensor->shape[axis] > 1 ? magnitude(tensor->stride[axis]) : INT64_MAX;
    const int64_t others = tensor->shape[other] > 1 ? magnitude(tensor->stride[other]) : INT64_MAX;
    return own > others || (own == others && axis < other);
}

static Parcel parcel_of(olaconv_tensor tensor, int64_t first, int64_t count, const Lane *lane) {
    tensor.shape[2] = count;
    Parcel parcel = {.theirs = tensor,
                     .offset = first * tensor.stride[2] * element_bytes(tensor.dtype),
                     .bytes = tensor_count(&tensor) * element_bytes(tensor.dtype)};
    int place[3];
    for (int axis = 0; axis < 3; axis++) {
        place[axis] = is_outside(&tensor, 0, axis) + is_outside(&tensor, 1, axis) +
                      is_outside(&tensor, 2, axis);
        parcel.theirs.shape[place[axis]] = tensor.shape[axis];
        parcel.theirs.stride[place[axis]] = tensor.stride[axis];
    }
    parcel.ours = olaconv_packed(tensor.dtype, 3, parcel.theirs.shape);
    for (int axis = 0; axis < 3; axis++)
        tensor.stride[axis] = parcel.ours.stride[place[axis]];
    parcel.on_device = lines_of(&tensor, lane->device);
    return parcel;
}

olaconv_status relay_advance(const Relay *relay, Convolver *convolver,
                             const olaconv_tensor *input_tensor, const void *input,
                             const olaconv_tensor *output_tensor, void *output) {
    struct CUstream_st *stream = relay->stream;
    const int64_t total = output_tensor->shape[2], most = convolver->partitioning.level[0].size;
    for (int64_t first = 0; first < total; first += most) {
        const int64_t count = smaller(most, total - first);
        Parcel in = {0};
        if (input) {
            in = parcel_of(*input_tensor, first, count, &relay->input);
            move_on_host(move_between((View){in.ours, relay->input.pinned},
                                      (View){in.theirs, (char *)input + in.offset}),
                         NULL);
            TRY(gpu_copy(relay->input.device, relay->input.pinned, in.bytes, stream));
        }
        const Parcel out = parcel_of(*output_tensor, first, count, &relay->output);
        TRY(convolver_advance(convolver, in.on_device, out.on_device, count, stream));
        TRY(gpu_copy(relay->output.pinned, relay->output.device, out.bytes, stream));
        TRY(gpu_event_record(relay->delivered, stream));
        TRY(convolver_catch_up(convolver, stream));
        TRY(gpu_event_wait(relay->delivered));
        move_on_host(move_between((View){out.theirs, (char *)output + out.offset},
                                  (View){out.ours, relay->output.pinned}),
                     NULL);
    }
    return OLACONV_OK;
}
