/* How the interleaved kernel cuts a problem: a lane for each channel, column and band of
 * an item. */
#ifndef OLACONV_DIRECT_CUDA_INTERLEAVED_INTERLEAVED_H
#define OLACONV_DIRECT_CUDA_INTERLEAVED_INTERLEAVED_H

#include "direct/cuda/rolling/rolling.h"

BEGIN_C_LINKAGE

/* The kernels that are built: the filter's width, which is also its greatest height, and the
 * threads that a multiprocessor should hold. */
#define INTERLEAVED_KERNELS(EACH)                                                                  \
    EACH(2, 1024) EACH(3, 896) EACH(4, 768) EACH(5, 640) EACH(6, 512) EACH(7, 384) EACH(8, 384)

enum { INTERLEAVED_THREADS = 128 };

typedef struct Interleaving {
    int kernel;
    int columns; /* in a row */
    int band, bands;
    int lanes; /* in the whole problem */
} Interleaving;

void price_interleaving(const Request *request, Candidate *candidate);
const char *propose_interleavings(const Request *request);

END_C_LINKAGE

#endif
