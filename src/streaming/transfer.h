/* Carries a live stream's host samples to a GPU and back, a block at a time. */
#ifndef OLACONV_SRC_STREAMING_TRANSFER_H
#define OLACONV_SRC_STREAMING_TRANSFER_H

#include "fft/partitioned/schedule.h"
#include "runtime/cuda/gpu.h"
#include "runtime/threads/workers.h"

/* Room for one block of the head. */
typedef struct StagingBuffer {
    void *pinned, *device;
} StagingBuffer;

typedef struct Transfer {
    struct CUstream_st *stream; /* the library's own, so that no other work holds a block up */
    struct CUevent_st *delivered;
    StagingBuffer input, output;
} Transfer;

/* Whether or not this succeeds, call transfer_destroy, which also takes a zeroed Transfer. */
olaconv_status transfer_create(Transfer *transfer, int ordinal, const Partitioning *partitioning);
void transfer_destroy(Transfer *transfer, int ordinal);

/* Returns when the output is complete; the GPU goes on with the work for later blocks. It takes
 * `total` samples, which are zeros if the input is NULL. */
olaconv_status transfer_advance(const Transfer *transfer, Convolver *convolver,
                                const olaconv_tensor *input_tensor, const void *input,
                                const olaconv_tensor *output_tensor, void *output, int64_t total,
                                Workers *workers);

#endif
