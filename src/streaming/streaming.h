/* A live stream, as src/ sees it. */
#ifndef OLACONV_SRC_STREAMING_STREAMING_H
#define OLACONV_SRC_STREAMING_STREAMING_H

#include "fft/partitioned/schedule.h"
#include "olaconv/streaming.h"
#include "runtime/device.h"
#include "runtime/threads/workers.h"
#include "src/host/staging.h"
#include "src/problem/operands.h"
#include "src/streaming/transfer.h"

struct olaconv_streaming {
    olaconv_streaming_problem problem; /* with its defaults written out */
    int ordinal;
    Convolver convolver;
    Transfer transfer;     /* for host memory on a GPU */
    Staging staged_filter; /* likewise, and kept only if the filter may change */
    int64_t pending;       /* the zeros that a flush has yet to take */
    WorkSettings work;
    olaconv_status failure; /* of a call that stopped part of the way through */
};

static inline olaconv_status check_handle(const olaconv_streaming *streaming) {
    return streaming ? OLACONV_OK : FAIL(OLACONV_ERROR_INVALID, "streaming is NULL");
}

/* Of a call's pointers. On the CPU they are taken on trust, since the driver has locks. */
static inline Location streaming_location(const olaconv_streaming *streaming) {
    const int ordinal = streaming->ordinal;
    return (Location){(olaconv_memory)streaming->problem.memory, ordinal,
                      ordinal == NO_DEVICE ? NULL : driver_if_loaded(), NULL};
}

static inline olaconv_status check_can_run(const olaconv_streaming *streaming,
                                           struct CUstream_st *stream) {
    if (streaming->failure != OLACONV_OK)
        return FAIL(streaming->failure, "an earlier call stopped and left the stream's history "
                                        "incomplete; call olaconv_streaming_reset");
    return streaming->problem.memory == OLACONV_MEMORY_DEVICE
               ? streaming->convolver.engine->check_stream(stream)
               : OLACONV_OK;
}

/* A stream convolves, so a filter to correlate with is read from its end. */
static inline Response response_of(const olaconv_streaming_problem *problem,
                                   const olaconv_tensor *tensor, const void *values) {
    Response response = {.lines = lines_of(tensor, values),
                         .conjugate = problem->conjugate && is_complex(tensor->dtype)};
    if (problem->operation == OLACONV_CORRELATE) {
        response.lines = lines_from(response.lines, tensor->shape[2] - 1, tensor->dtype);
        response.lines.stride = -response.lines.stride;
    }
    return response;
}

#endif
