#include "src/host/staging.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "src/host/move.h"

#include <string.h>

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
    return device_allocate(NO_DEVICE, &staging->packed, bytes, purpose);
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
    if (span.bytes == 0)
        return OLACONV_OK;
    if (has_gaps(&staging->host))
        move_on_host(move_between((View){staging->device, staging->packed},
                                  (View){staging->host, (char *)data}),
                     NULL);
    else
        memcpy(staging->packed, (const char *)data + span.start, (size_t)span.bytes);
    return gpu_copy(staging->memory, staging->packed, span.bytes, stream);
}
