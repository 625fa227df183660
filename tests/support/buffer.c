#include "tests/support/buffer.h"

#include "src/host/move.h"
#include "tests/support/harness.h"

enum { POISON = 0xff };

static char *allocate(int device, int64_t bytes) {
    void *memory;
    ASSERT_OK(device_allocate(device, &memory, bytes, "a test"));
    return memory;
}

static void transfer(const Buffer *buffer, void *destination, const void *source) {
    if (buffer->device == NO_DEVICE) {
        memcpy(destination, source, (size_t)buffer->bytes);
        return;
    }
    ASSERT_OK(gpu_copy(destination, source, buffer->bytes, NULL));
    ASSERT_OK(gpu_wait(NULL));
}

Buffer buffer_create(const olaconv_tensor *tensor, int device, Margins margins) {
    const Span span = tensor_span(tensor);
    Buffer buffer = {
        .tensor = *tensor,
        .device = device,
        .bytes = larger(margins.before + span.bytes + margins.after, 1),
        .origin = margins.before - span.start,
    };
    buffer.image = allocate(NO_DEVICE, buffer.bytes);
    buffer.memory = allocate(device, buffer.bytes);
    buffer_poison(&buffer);
    return buffer;
}

void buffer_pin(Buffer *buffer) {
    device_release(NO_DEVICE, buffer->memory);
    ASSERT_OK(olaconv_pinned_allocate((void **)&buffer->memory, (size_t)buffer->bytes));
    buffer->is_pinned = true;
}

void buffer_destroy(Buffer *buffer) {
    device_release(NO_DEVICE, buffer->image);
    if (buffer->is_pinned)
        olaconv_pinned_free(buffer->memory);
    else
        device_release(buffer->device, buffer->memory);
    buffer->image = buffer->memory = NULL;
}

int buffer_parts(const Buffer *buffer) {
    return is_complex(buffer->tensor.dtype) ? 2 : 1;
}

int64_t buffer_reals(const Buffer *buffer) {
    return tensor_count(&buffer->tensor) * buffer_parts(buffer);
}

/* In reals, from element [0, 0, ...]. */
static int64_t offset_of(const Buffer *buffer, int64_t real) {
    const olaconv_tensor *tensor = &buffer->tensor;
    const int parts = buffer_parts(buffer);
    int64_t element = real / parts, offset = 0;
    for (int d = tensor->rank - 1; element > 0; d--) {
        offset += element % tensor->shape[d] * tensor->stride[d];
        element /= tensor->shape[d];
    }
    return offset * parts + real % parts;
}

double buffer_get(const Buffer *buffer, int64_t real) {
    const void *data = buffer->image + buffer->origin;
    const int64_t offset = offset_of(buffer, real);
    if (buffer->is_int32)
        return ((const int32_t *)data)[offset];
    return read_real(data, buffer->tensor.dtype, offset);
}

static int64_t clipped(double value, int64_t highest) {
    return llrint(fmax(fmin(value, (double)highest), (double)(-highest - 1)));
}

void buffer_set(Buffer *buffer, int64_t real, double value) {
    void *data = buffer->image + buffer->origin;
    uint8_t *bytes = data;
    const olaconv_dtype dtype = buffer->tensor.dtype;
    const int64_t offset = offset_of(buffer, real), shift = offset % 2 * 4;
    if (buffer->is_int32)
        ((int32_t *)data)[offset] = (int32_t)clipped(value, INT32_MAX);
    else if (dtype == OLACONV_E4M3)
        bytes[offset] = to_e4m3((float)value);
    else if (dtype == OLACONV_I4)
        bytes[offset / 2] =
            (uint8_t)((bytes[offset / 2] & 0xf0 >> shift) | (clipped(value, 7) & 15) << shift);
    else
        write_real(data, dtype, offset, value);
}

void buffer_set_real_parts(Buffer *buffer, const double *values) {
    const int parts = buffer_parts(buffer);
    for (int64_t real = 0, count = buffer_reals(buffer); real < count; real++)
        buffer_set(buffer, real, real % parts ? 0 : values[real / parts]);
}

void buffer_poison(Buffer *buffer) {
    memset(buffer->image, POISON, (size_t)buffer->bytes);
}

void buffer_upload(const Buffer *buffer) {
    transfer(buffer, buffer->memory, buffer->image);
}

void buffer_download(Buffer *buffer) {
    transfer(buffer, buffer->image, buffer->memory);
}

bool buffer_is_unchanged(const Buffer *buffer) {
    char *now = allocate(NO_DEVICE, buffer->bytes);
    transfer(buffer, now, buffer->memory);
    const bool same = memcmp(now, buffer->image, (size_t)buffer->bytes) == 0;
    device_release(NO_DEVICE, now);
    return same;
}

bool buffer_gaps_are_intact(const Buffer *buffer) {
    /* Copying the elements onto fresh poison must reproduce the image. */
    char *rebuilt = allocate(NO_DEVICE, buffer->bytes);
    memset(rebuilt, POISON, (size_t)buffer->bytes);
    move_on_host(move_between((View){buffer->tensor, rebuilt + buffer->origin},
                              (View){buffer->tensor, buffer->image + buffer->origin}),
                 NULL);
    const bool same = memcmp(rebuilt, buffer->image, (size_t)buffer->bytes) == 0;
    device_release(NO_DEVICE, rebuilt);
    return same;
}
