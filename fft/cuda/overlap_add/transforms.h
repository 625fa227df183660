/* A batch of in-place complex transforms on cuFFT.
 *
 * cuFFT is opened when the first batch is planned, not linked: a program linked to a missing
 * library would not start at all. */
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_TRANSFORMS_H
#define OLACONV_FFT_CUDA_OVERLAP_ADD_TRANSFORMS_H

#include "fft/cuda/overlap_add/blocking.h"

BEGIN_C_LINKAGE

typedef struct Transforms Transforms;

/* Plans `count` packed transforms of the blocking's size. OLACONV_ERROR_UNAVAILABLE
 * without cuFFT. */
olaconv_status transforms_create(Transforms **transforms, olaconv_dtype dtype,
                                 const Blocking *blocking, int64_t count);

/* Adds an owner. The batch lives until each has called transforms_destroy, which accepts NULL. */
Transforms *transforms_share(Transforms *transforms);
void transforms_destroy(Transforms *transforms);

int64_t transforms_scratch_bytes(const Transforms *transforms);

typedef enum Direction { FORWARD, INVERSE } Direction;

/* Unscaled. Threads may share a batch, each with scratch memory of its own. */
olaconv_status transforms_run(Transforms *transforms, Direction direction, void *data,
                              void *scratch, struct CUstream_st *stream);

END_C_LINKAGE

#endif
