/* The stand-in on the GPU for weights in host memory. */
#ifndef OLACONV_SRC_HOST_STAGING_H
#define OLACONV_SRC_HOST_STAGING_H

#include "src/problem/tensor.h"

typedef struct Staging {
    olaconv_tensor host, device;
    void *memory; /* on the device */
    void *packed; /* on the host; CUDA cannot copy a caller's array that is only partly pinned */
} Staging;

/* A tensor without gaps keeps its layout and travels in one copy. One with gaps is packed, since
 * the gaps are not ours to read. */
olaconv_tensor staged_layout(const olaconv_tensor *host);

/* Whether or not this succeeds, call staging_destroy, which also takes a zeroed Staging. */
olaconv_status staging_create(Staging *staging, int ordinal, const olaconv_tensor *host,
                              const char *purpose);
void staging_destroy(Staging *staging, int ordinal);

/* The device pointer that goes with staging->device. */
void *staging_data(const Staging *staging);

/* Only enqueues: the stream must be waited for before the next upload. */
olaconv_status staging_upload(const Staging *staging, const void *data, struct CUstream_st *stream);

#endif
