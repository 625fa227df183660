/* When each task of a live stream runs, on either backend. */
#ifndef OLACONV_FFT_PARTITIONED_SCHEDULE_H
#define OLACONV_FFT_PARTITIONED_SCHEDULE_H

#include "fft/partitioned/engine.h"

/* The outputs that are kept of the next `count` samples. */
static inline int64_t convolver_outputs(const Convolver *convolver, int64_t count) {
    const int64_t step = convolver->partitioning.shape.step;
    return divide_up(convolver->position + count, step) - divide_up(convolver->position, step);
}

/* Turns `count` samples of input into their outputs, which may take their place. It leaves undone
 * what the last of them does not need. */
olaconv_status convolver_advance(Convolver *convolver, Lines input, Lines output, int64_t count,
                                 struct CUstream_st *stream);

/* Does that work, so that the next call need not. */
olaconv_status convolver_catch_up(Convolver *convolver, struct CUstream_st *stream);

/* Starts a fade of `fade` samples to another filter. */
olaconv_status convolver_change_filter(Convolver *convolver, const Response *response, int64_t fade,
                                       struct CUstream_st *stream);

static inline void convolver_reset(Convolver *convolver) {
    convolver->position = convolver->fade_start = convolver->fade_end = 0;
    convolver->is_behind = false;
}

/* ---- For schedule.c and change.c ---- */

static inline bool is_fading(const Convolver *convolver) {
    return convolver->position < convolver->fade_end;
}

/* The newer filter's share of an output during a fade. */
static inline double fade_share(const Convolver *convolver, int64_t position) {
    return (double)(position - convolver->fade_start + 1) /
           (double)(convolver->fade_end - convolver->fade_start + 1);
}

/* The same stream, with the other filter alone. */
static inline Convolver on_other_bank(const Convolver *convolver) {
    Convolver other = *convolver;
    switch_bank(&other.partitioning);
    other.fade_end = 0;
    return other;
}

/* For all its lines or bins. */
olaconv_status run_whole_stage(const Convolver *convolver, StageTask task,
                               struct CUstream_st *stream);

#endif
