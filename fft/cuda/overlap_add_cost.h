/* The planner's side of overlap-add on cuFFT. */
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_COST_H
#define OLACONV_FFT_CUDA_OVERLAP_ADD_COST_H

#include "fft/blocking.h"

BEGIN_C_LINKAGE

/* A thread of the channel sum takes this many transforms by this many output channels. */
enum { PRODUCT_TILE = 4 };

const char *propose_cufft_blockings(const Request *request);

END_C_LINKAGE

#endif
