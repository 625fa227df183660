/* Carries a live stream's host samples to a GPU and back, a block at a time. */
#ifndef OLACONV_SRC_STREAMING_RELAY_H
#define OLACONV_SRC_STREAMING_RELAY_H

#include "fft/partitioned/schedule.h"
#include "runtime/cuda/gpu.h"
#include "runtime/threads/workers.h"

/* Room for one block of the head. */
typedef struct Lane {
    void *pinned, *device;
} Lane;

typedef struct Relay {
    struct CUstream_st *stream; /* the library's own, so that no other work holds a block up */
    struct CUevent_st *delivered;
    Lane input, output;
} Relay;

/* Whether or not this succeeds, call relay_destroy, which also takes a zeroed Relay. */
olaconv_status relay_create(Relay *relay, int ordinal, const Partitioning *partitioning);
void relay_destroy(Relay *relay, int ordinal);

/* Returns when the output is complete; the GPU goes on with the work for later blocks. A NULL input
 * is zeros. */
olaconv_status relay_advance(const Relay *relay, Convolver *convolver,
                             const olaconv_tensor *input_tensor, const void *input,
                             const olaconv_tensor *output_tensor, void *output, Workers *workers);

#endif
