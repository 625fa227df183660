/* Which outputs a tile has and which taps an input has, and what loading and storing share. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_TILES_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_TILES_H

#include "fft/cpu/overlap_save/block.h"

/* Along each axis, the outputs first, first + output_step and so on. There may be none. */
typedef struct Tile {
    int64_t item;
    int64_t first[AXES], count[AXES];
} Tile;

/* Phases change first, since they share the input's cache lines. */
static inline Tile tile_at(const Work *work, int64_t index) {
    Tile tile;
    for (int axis = X; axis >= Z; axis--) {
        const Phases *phases = &work->phases[axis];
        const int64_t hop = work->scheme->hop[axis];
        const int64_t along = phases->outputs * work->scheme->blocks[axis], place = index % along;
        index /= along;
        tile.first[axis] =
            place / phases->outputs * hop * phases->output_step + place % phases->outputs;
        const int64_t left = larger(work->geometry->axis[axis].output - tile.first[axis], 0);
        tile.count[axis] = smaller(hop, divide_up(left, phases->output_step));
    }
    tile.item = index;
    return tile;
}

/* One input of a group: a channel, and along each axis the taps first, first + tap_step... */
typedef struct Input {
    int64_t channel;
    int64_t first[AXES], taps[AXES];
} Input;

static inline Input input_at(const Work *work, int64_t index) {
    Input input;
    for (int axis = X; axis >= Z; axis--) {
        const Phases *phases = &work->phases[axis];
        input.first[axis] = 0;
        input.taps[axis] = phases->taps;
        if (phases->inputs == 1)
            continue;
        input.first[axis] = index % phases->inputs;
        input.taps[axis] =
            divide_up(work->geometry->axis[axis].taps - input.first[axis], phases->tap_step);
        index /= phases->inputs;
    }
    input.channel = index;
    return input;
}

/* The address to prefetch while a row is loaded or stored. */
static inline uintptr_t rows_below(const Real *place, int64_t row_stride) {
    const uintptr_t rows_ahead = 6;
    return (uintptr_t)place + rows_ahead * (uintptr_t)row_stride * sizeof(Real);
}

static inline void fetch_run(uintptr_t start, int64_t reals) {
    for (int64_t byte = 0; byte < reals * (int64_t)sizeof(Real) + FETCH_BYTES; byte += FETCH_BYTES)
        fetch_line(start + (uintptr_t)byte);
}

/* Only rows that fill much of their cache lines are worth fetching ahead. Strides are in bytes. */
static inline Region region_of(const void *start, const int64_t count[AXES],
                               const int64_t stride[AXES], int64_t element_bytes) {
    const bool is_dense = stride[X] > 0 && stride[X] <= FEW_INTERLEAVED * element_bytes;
    return (Region){(uintptr_t)start, is_dense ? count[X] * stride[X] : 0,
                    count[Y],         count[Z],
                    stride[Y],        stride[Z]};
}

/* Part `number` of so many, cut across the rows. */
static inline Region part_of(Region region, int64_t number, int64_t parts) {
    const int64_t bytes = divide_up(region.row_bytes, parts);
    region.start += (uintptr_t)(number * bytes);
    region.row_bytes = bytes;
    return region;
}

#endif
