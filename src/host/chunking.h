/* Cuts a problem in host memory into equal chunks for the GPU. Touches no device.
 *
 * A chunk is a box of results, in all the channels, with the *window* of extended input that they
 * read. Every chunk is the same problem, so one solver and one prepared filter serve them all; the
 * last along a dimension moves back to be as long as the others. With upsampling all must start at
 * one phase, so the last may also pass the output's end. */
#ifndef OLACONV_SRC_HOST_CHUNKING_H
#define OLACONV_SRC_HOST_CHUNKING_H

#include "src/problem/tensor.h"

/* At any time one chunk is being uploaded, one computed and one downloaded. A fourth slot keeps a
 * chunk whose halo the next one copies on the device. */
enum { MAX_SLOTS = 4 };

/* Along a dimension with a window, that of a chunk whose first result is r starts at the
 * coordinate r / period * advance - pad, and r is a multiple of the period. Along the others, a
 * chunk has the input as it is, with its pads. */
typedef struct Cut {
    int64_t count; /* of chunks */
    bool has_window;
    int64_t period, advance, pad;
} Cut;

typedef struct Chunking {
    olaconv_problem chunk; /* without gaps, and with its axes in the order of the caller's */
    Cut cut[OLACONV_MAX_RANK];
    int64_t count;
    /* Chunks follow each other along this dimension, so that its halos stay on the device. */
    int sliding;
} Chunking;

/* Chunks that each move about `bytes` in the busier direction, cut further until the slots fit in
 * `room`. If they cannot, the result is the smallest there is. */
Chunking cut_problem(const olaconv_problem *problem, int64_t bytes, int64_t room);

/* The samples that a window moves for this many results. */
static inline int64_t samples_passed(const Cut *cut, int64_t results) {
    return results / cut->period * cut->advance;
}

static inline int slot_count(const Chunking *chunking) {
    return (int)smaller(chunking->count, MAX_SLOTS);
}

/* The room for one of a chunk's tensors, and for both in all the slots. */
int64_t slot_bytes(const olaconv_tensor *tensor);
int64_t chunking_bytes(const Chunking *chunking);

/* The part of a window that the chunk before it does not have. */
double fresh_share(const Chunking *chunking, int dimension);

/* Where one chunk lies. */
typedef struct Place {
    int64_t first[OLACONV_MAX_RANK];    /* result */
    int64_t repeated[OLACONV_MAX_RANK]; /* results at its start that an earlier chunk gives */
    int64_t excess[OLACONV_MAX_RANK];   /* results at its end that are beyond the output */
    int64_t shared; /* samples along `sliding` that end the window before it and start its own */
} Place;

Place place_of(const Chunking *chunking, const olaconv_problem *problem, int64_t number);

#endif
