/* Moves runs along X between the caller's tensors and packed reals. Strides, boundaries and the
 * interleaving of complex parts end here, so that the CPU's inner loops meet none of them. */
#ifndef OLACONV_INTERNAL_CPU_RUNS_H
#define OLACONV_INTERNAL_CPU_RUNS_H

#include "internal/cpu/vector.h"
#include "internal/solver.h"

/* One part of one channel of one batch item. The channel counts through all groups. */
typedef struct Plane {
    int64_t item, channel, part;
} Plane;

/* How many of first, first + step, first + 2 * step ... are below `limit`; at most `count`. */
static inline int64_t count_below(int64_t first, int64_t step, int64_t count, int64_t limit) {
    if (first >= limit)
        return 0;
    return smaller(count, step == 1 ? limit - first : divide_up(limit - first, step));
}

/* run[i] = extended(x)[z][y][x + i * step] for i < count. */
static inline void load_run(Real *restrict run, int64_t count, const Job *job, const Plane *plane,
                            int64_t z, int64_t y, int64_t x, int64_t step) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const Real fill = (Real)geometry->fill[plane->part];
    const int64_t slice = extended_index(z, axis[Z].input, geometry->boundary);
    const int64_t line = extended_index(y, axis[Y].input, geometry->boundary);
    if (slice < 0 || line < 0) {
        for (int64_t i = 0; i < count; i++)
            run[i] = fill;
        return;
    }

    const int64_t parts = part_count(geometry->dtype);
    const int64_t stride = axis[X].input_stride * parts;
    const int64_t offset = plane->item * geometry->input_batch_stride +
                           plane->channel * geometry->input_channel_stride +
                           slice * axis[Z].input_stride + line * axis[Y].input_stride;
    const Real *row = (const Real *)job->input + (offset * parts + plane->part);

    const int64_t begin = count_below(x, step, count, 0);
    const int64_t end = count_below(x, step, count, axis[X].input);
    if (stride == 1 && step == 1 && begin < end) {
        memcpy(run + begin, row + (x + begin), (size_t)(end - begin) * sizeof(Real));
    } else {
        for (int64_t i = begin; i < end; i++)
            run[i] = row[(x + i * step) * stride];
    }

    const int64_t borders[2][2] = {{0, begin}, {end, count}};
    for (int side = 0; side < 2; side++) {
        for (int64_t i = borders[side][0]; i < borders[side][1]; i++) {
            const int64_t index = extended_index(x + i * step, axis[X].input, geometry->boundary);
            run[i] = index < 0 ? fill : row[index * stride];
        }
    }
}

/* output[z][y][x + i] = run[i] for i < count. */
static inline void store_run(const Real *restrict run, int64_t count, const Job *job,
                             const Plane *plane, int64_t z, int64_t y, int64_t x) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const int64_t parts = part_count(geometry->dtype);
    const int64_t stride = axis[X].output_stride * parts;
    const int64_t offset = plane->item * geometry->output_batch_stride +
                           plane->channel * geometry->output_channel_stride +
                           z * axis[Z].output_stride + y * axis[Y].output_stride +
                           x * axis[X].output_stride;
    Real *row = (Real *)job->output + (offset * parts + plane->part);

    if (stride == 1) {
        memcpy(row, run, (size_t)count * sizeof(Real));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        row[i * stride] = run[i];
}

#endif
