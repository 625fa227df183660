/* Gives a live stream another filter. */
#include "runtime/device.h"
#include "runtime/error.h"
#include "src/problem/tensor.h"
#include "src/streaming/checks.h"
#include "src/streaming/streaming.h"

#include <inttypes.h>

static olaconv_status check_change(const olaconv_streaming *streaming, int64_t fade) {
    if (!streaming->problem.changes_filter)
        return FAIL(OLACONV_ERROR_INVALID,
                    "the stream has no room for a second filter; create it with "
                    "problem.changes_filter");
    if (fade < 0 || fade > MAX_SIZE)
        return FAIL(OLACONV_ERROR_INVALID, "fade is %" PRId64 "; it must be from 0 to 2^56", fade);
    return OLACONV_OK;
}

static olaconv_status change_from_host(olaconv_streaming *streaming, const void *values,
                                       int64_t fade) {
    const Staging *copy = &streaming->staged_filter;
    struct CUstream_st *stream = streaming->transfer.stream;
    const Response response = response_of(&streaming->problem, &copy->device, staging_data(copy));
    TRY(staging_upload(copy, values, stream));
    TRY(convolver_change_filter(&streaming->convolver, &response, fade, stream));
    return gpu_wait(stream);
}

static olaconv_status update_here(olaconv_streaming *streaming, const void *values, int64_t fade,
                                  struct CUstream_st *stream) {
    const olaconv_streaming_problem *problem = &streaming->problem;
    const Location location = streaming_location(streaming);
    TRY(check_data(values, &problem->filter, "weights.values", &location));
    TRY(check_can_run(streaming, stream));
    const Response response = response_of(problem, &problem->filter, values);
    streaming->failure =
        streaming->transfer.stream
            ? change_from_host(streaming, values, fade)
            : convolver_change_filter(&streaming->convolver, &response, fade, stream);
    return streaming->failure;
}

olaconv_status olaconv_streaming_update(olaconv_streaming *streaming,
                                        const olaconv_weights *their_weights, int64_t fade,
                                        struct CUstream_st *stream) {
    olaconv_weights weights;
    TRY(check_handle(streaming));
    TRY(check_change(streaming, fade));
    TRY(read_streaming_weights(&weights, their_weights));
    GpuScope scope;
    TRY(device_enter(streaming->ordinal, &scope));
    const olaconv_status status = update_here(streaming, weights.values, fade, stream);
    device_leave(&scope);
    return status;
}
