/* When each task of a live stream runs, on either backend. */
#ifndef OLACONV_FFT_PARTITIONED_SCHEDULE_H
#define OLACONV_FFT_PARTITIONED_SCHEDULE_H

#include "fft/partitioned/engine.h"

/* Turns `count` samples of input into as many of output, which may take their place. It leaves
 * undone what the last of them does not need. */
olaconv_status convolver_advance(Convolver *convolver, Lines input, Lines output, int64_t count,
                                 struct CUstream_st *stream);

/* Does that work, so that the next call need not. */
olaconv_status convolver_catch_up(Convolver *convolver, struct CUstream_st *stream);

static inline void convolver_reset(Convolver *convolver) {
    convolver->position = 0;
    convolver->is_behind = false;
}

#endif
