#include "src/staging.h"

#include "src/device.h"
#include "src/gpu.h"

static bool has_gaps(const olaconv_tensor *tensor) {
    return tensor_span(tensor).bytes > tensor_count(tensor) * element_bytes(tensor->dtype);
}

olaconv_tensor staged_layout(const olaconv_tensor *host) {
    return has_gaps(host) ? olaconv_packed(host->dtype, host->rank, host->shape) : *host;
}

olaconv_status staging_create(Staging *staging, int ordinal, const olaconv_tensor *host,
                              const char *purpose) {
    *staging = (Staging){.host = *host, .device = staged_layout(host)};
    const int64_t bytes = tensor_span(&staging->device).bytes;
    TRY(device_allocate(ordinal, &staging->memory, bytes, purpose));
    return device_allocate(NO_DEVICE, &staging->packed, has_gaps(host) ? bytes : 0, purpose);
}

void staging_destroy(Staging *staging, int ordinal) {
    device_release(ordinal, staging->memory);
    device_release(NO_DEVICE, staging->packed);
}

void *staging_data(const Staging *staging) {
    return (char *)staging->memory - tensor_span(&staging->device).start;
}

olaconv_status staging_upload(const Staging *staging, const void *data,
                              struct CUstream_st *stream) {
    const Span span = tensor_span(&staging->device);
    if (staging->packed) {
        tensor_copy(&staging->device, staging->packed, &staging->host, data);
        data = staging->packed;
    }
    return gpu_copy(staging->memory, (const char *)data + span.start, span.bytes, stream);
}

olaconv_status staging_download(const Staging *staging, void *data, struct CUstream_st *stream) {
    const Span span = tensor_span(&staging->device);
    char *destination = staging->packed ? staging->packed : data;
    TRY(gpu_copy(destination + span.start, staging->memory, span.bytes, stream));
    TRY(gpu_wait(stream));
    if (staging->packed)
        tensor_copy(&staging->host, data, &staging->device, staging->packed);
    return OLACONV_OK;
}
