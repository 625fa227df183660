/* The planner's side of overlap-add on cuFFT. */
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_COST_H
#define OLACONV_FFT_CUDA_OVERLAP_ADD_COST_H

#include "fft/cuda/overlap_add/blocking.h"

BEGIN_C_LINKAGE

/* A thread of the channel sum takes this many transforms by this many output channels. */
enum { PRODUCT_TILE = 4 };

/* cuFFT says what it needs only once it has planned. It is at most a second copy of the data. */
int64_t estimated_scratch_bytes(const Geometry *geometry, const Blocking *blocking);

END_C_LINKAGE

#endif
