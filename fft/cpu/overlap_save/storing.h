/* Moves the results that a tile keeps from its block to the caller's output. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_STORING_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_STORING_H

#include "fft/cpu/overlap_save/tiles.h"

typedef struct Destination {
    Real *first;
    int64_t count[AXES], stride[AXES]; /* in reals */
} Destination;

/* `channel` counts through all groups. */
static inline Destination destination_of(const Work *work, void *data, const Tile *tile,
                                         int64_t channel) {
    const Geometry *geometry = work->geometry;
    const int64_t parts = part_count(geometry->sum_dtype);
    int64_t offset =
        tile->item * geometry->output_batch_stride + channel * geometry->output_channel_stride;
    Destination destination;
    for (int axis = 0; axis < AXES; axis++) {
        if (tile->count[axis] == 0)
            return (Destination){0};
        const int64_t stride = geometry->axis[axis].output_stride;
        offset += tile->first[axis] * stride;
        destination.count[axis] = tile->count[axis];
        destination.stride[axis] =
            (tile->count[axis] > 1 ? work->phases[axis].output_step * stride : 1) * parts;
    }
    destination.first = (Real *)data + offset * parts;
    return destination;
}

static inline Region destination_region(const Work *work, const Destination *destination) {
    const int64_t *reals = destination->stride, bytes = sizeof(Real);
    return region_of(destination->first, destination->count,
                     (const int64_t[]){reals[Z] * bytes, reals[Y] * bytes, reals[X] * bytes},
                     element_bytes(work->geometry->output_dtype));
}

SPECIALISED void store_vectors(Real *results, const int stride, const Vector *slot, int64_t pitch,
                               int64_t vectors) {
    for (int64_t i = 0; i < vectors; i++)
        store_spaced(results + i * LANES * stride, slot[i * pitch], stride);
}

/* `slot` is one part of the row's first vector. */
static inline void store_part(Real *results, int64_t stride, const Vector *slot, int64_t pitch,
                              int64_t count) {
    if (stride == 1) {
        for (; count >= LANES; count -= LANES, results += LANES, slot += pitch)
            store_vector(results, *slot);
        if (count > 0)
            store_lanes(results, *slot, (int)count);
        return;
    }
    const int64_t vectors = stride >= 2 && stride <= FEW_INTERLEAVED ? count / LANES : 0;
    if (stride == 2)
        store_vectors(results, 2, slot, pitch, vectors);
    else if (stride == 3)
        store_vectors(results, 3, slot, pitch, vectors);
    else
        store_vectors(results, FEW_INTERLEAVED, slot, pitch, vectors);
    slot += vectors * pitch;
    for (int64_t first = vectors * LANES; first < count; first += LANES, slot += pitch)
        for (int64_t lane = 0; lane < smaller(LANES, count - first); lane++)
            results[(first + lane) * stride] = ((const Real *)slot)[lane];
}

static inline void store_both_parts(Real *results, int64_t stride, const Complex *slot,
                                    int64_t pitch, int64_t count) {
    for (; stride == 2 && count >= LANES; count -= LANES, results += 2 * LANES, slot += pitch)
        store_interleaved(results, *slot);
    for (int part = 0; part < 2 && count > 0; part++)
        store_part(results + part, stride, (const Vector *)slot + part, 2 * pitch, count);
}

static void store_patch(const Work *work, const void *tensor, const Patch *patch) {
    const Destination to = *(const Destination *)tensor;
    const Scheme *scheme = work->scheme;
    const bool has_parts = is_complex(work->geometry->sum_dtype), is_folded = scheme->is_folded;
    const int64_t rows = scheme->rows, pitch = scheme->strip_pitch;
    const int64_t first = patch->first_strip * LANES, most = patch->strips * LANES;
    const int64_t skip = is_folded ? scheme->columns : 0;
    const int64_t height = is_folded ? divide_up(to.count[X] - first, skip) : to.count[Y];
    const int64_t row_stride = is_folded ? skip * to.stride[X] : to.stride[Y];
    Real *start = to.first + patch->plane * to.stride[Z] + first * to.stride[X];
    const Complex *data = patch->data;
    for (int64_t y = 0; y < height; y++) {
        const int64_t count = smaller(most, to.count[X] - first - y * skip);
        if (to.stride[X] <= (has_parts || !scheme->fetches_tiles ? 2 : 1))
            fetch_run(rows_below(start + y * row_stride, row_stride), count * to.stride[X]);
        if (has_parts)
            store_both_parts(start + y * row_stride, to.stride[X], data + y, pitch, count);
        else
            store_part(start + y * row_stride, to.stride[X],
                       y < rows ? &data[y].real : &data[y - rows].imaginary, 2 * pitch, count);
    }
}

static inline Block output_block(const Work *work, Complex *data, const Destination *destination,
                                 Lookahead *ahead, Peak *peak) {
    return (Block){work,
                   data,
                   destination->count[Z],
                   strips_under(work->scheme, destination->count[X]),
                   store_patch,
                   destination,
                   ahead,
                   .peak = peak};
}

#endif
