/* A live stream, as src/ sees it. */
#ifndef OLACONV_SRC_STREAMING_STREAMING_H
#define OLACONV_SRC_STREAMING_STREAMING_H

#include "fft/partitioned/schedule.h"
#include "olaconv/streaming.h"
#include "runtime/threads/workers.h"
#include "src/streaming/transfer.h"

struct olaconv_streaming {
    olaconv_streaming_problem problem; /* with its defaults written out */
    int ordinal;
    Convolver convolver;
    Transfer transfer; /* for host memory on a GPU */
    int64_t pending;   /* the samples that a flush has yet to give */
    WorkSettings work;
    olaconv_status failure; /* of a call that stopped part of the way through */
};

#endif
