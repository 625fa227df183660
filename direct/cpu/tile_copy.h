/* Copies a tile's samples from the caller's input, and waiting sums to the output. Strides,
 * boundaries and the interleaving of complex parts end here. */
#ifndef OLACONV_DIRECT_CPU_TILE_COPY_H
#define OLACONV_DIRECT_CPU_TILE_COPY_H

#include "direct/cpu/registers.h"
#include "direct/cpu/tile.h"
#include "internal/cpu/runs.h"

#ifdef __AVX512F__
#include <immintrin.h>
#endif

/* Rows are short, and a call of memcpy would cost as much as the copy. */
SPECIALISED void copy_reals(Real *restrict to, const Real *restrict from, int64_t count) {
    if (count >= LANES) {
        for (int64_t i = 0; i < count - LANES; i = opaque(i + LANES))
            store_vector(to + i, load_vector(from + i));
        store_vector(to + count - LANES, load_vector(from + count - LANES));
        return;
    }
#ifdef __AVX512F__
    const __mmask16 words = (__mmask16)((1U << count * (sizeof(Real) / 4)) - 1);
    _mm512_mask_storeu_epi32(to, words, _mm512_maskz_loadu_epi32(words, from));
#else
    for (int64_t i = 0; i < count; i = opaque(i + 1))
        to[i] = from[i];
#endif
}

SPECIALISED void gather_at(Real *restrict to, const Real *restrict from, int64_t count,
                           int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * stride];
}

/* A stride that the compiler knows becomes vector loads and shuffles. */
static void gather_reals(Real *restrict to, const Real *restrict from, int64_t count,
                         int64_t stride) {
    if (stride == 2)
        gather_at(to, from, count, 2);
    else if (stride == 3)
        gather_at(to, from, count, 3);
    else if (stride == 4)
        gather_at(to, from, count, 4);
    else
        gather_at(to, from, count, stride);
}

/* The samples of one phase along an axis. Those from `begin` up to `end` lie inside the input. */
typedef struct Run {
    int64_t start, count, begin, end;
} Run;

static inline Run run_along(const Axis *axis, const TileAxis *layout, int64_t first,
                            int64_t outputs, int64_t phase) {
    const int64_t start = first * axis->step + phase * axis->dilation - axis->pad;
    const int64_t count = larger(outputs, layout->least) + layout->halo;
    return (Run){start, count, count_below(start, axis->step, count, 0),
                 count_below(start, axis->step, count, axis->input)};
}

static inline void fill_reals(Real *to, int64_t count, Real fill) {
    for (int64_t i = 0; i < count; i++)
        to[i] = fill;
}

/* Stages rows that lie `stride` reals apart, or rows of the fill value if `from` is NULL. */
static void stage_rows(Real *restrict to, int64_t pitch, const Real *restrict from, int64_t stride,
                       int64_t rows, const Geometry *geometry, Run run, Real fill) {
    const Axis *axis = &geometry->axis[X];
    if (!from) {
        for (int64_t y = 0; y < rows; y++)
            fill_reals(to + y * pitch, run.count, fill);
        return;
    }
    const int64_t apart = axis->input_stride * part_count(geometry->dtype);
    const int64_t inside = run.end - run.begin;
    if (inside > 0) {
        const Real *first = from + (run.start + run.begin * axis->step) * apart;
        if (apart * axis->step == 1) {
            for (int64_t y = 0; y < rows; y++)
                copy_reals(to + y * pitch + run.begin, first + y * stride, inside);
        } else {
            for (int64_t y = 0; y < rows; y++)
                gather_reals(to + y * pitch + run.begin, first + y * stride, inside,
                             apart * axis->step);
        }
    }
    for (int64_t border = 0; border < run.count - inside; border++) {
        const int64_t x = border < run.begin ? border : border + inside;
        const int64_t index =
            extended_index(run.start + x * axis->step, axis->input, geometry->boundary);
        for (int64_t y = 0; y < rows; y++)
            to[y * pitch + x] = index < 0 ? fill : from[y * stride + index * apart];
    }
}

/* Stages one item's share of a box, from the map that starts at `map`. */
static void stage_map(Real *to, const Real *map, const Geometry *geometry, const Tiling *tiling,
                      const Run run[AXES], Real fill) {
    const Axis *axis = geometry->axis;
    const int64_t parts = part_count(geometry->dtype);
    for (int64_t z = 0; z < run[Z].count; z++) {
        const int64_t slice =
            extended_index(run[Z].start + z * axis[Z].step, axis[Z].input, geometry->boundary);
        for (int64_t y = 0, rows; y < run[Y].count; y += rows) {
            const int64_t line =
                extended_index(run[Y].start + y * axis[Y].step, axis[Y].input, geometry->boundary);
            const int64_t offset = slice * axis[Z].input_stride + line * axis[Y].input_stride;
            rows = y >= run[Y].begin && y < run[Y].end ? run[Y].end - y : 1;
            stage_rows(to + box_index(tiling, 0, z, y, 0), tiling->axis[X].run,
                       slice < 0 || line < 0 ? NULL : map + offset * parts,
                       rows > 1 ? axis[Y].step * axis[Y].input_stride * parts : 0, rows, geometry,
                       run[X], fill);
        }
    }
}

static void stage_tile(Real *staged, const Job *job, const Tiling *tiling, const Tile *tile) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->dtype), phases = phase_count(tiling);
    const int64_t inputs = geometry->input_channels;
    for (int64_t phase = 0; phase < phases; phase++) {
        Run run[AXES];
        for (int64_t along = X, rest = phase; along >= Z; rest /= tiling->axis[along--].phases)
            run[along] = run_along(&geometry->axis[along], &tiling->axis[along], tile->first[along],
                                   tile->outputs[along], rest % tiling->axis[along].phases);
        for (int64_t item = 0; item < tile->items; item++)
            for (int64_t input = 0; input < inputs; input++)
                for (int64_t part = 0; part < parts; part++) {
                    const int64_t box = (part * inputs + input) * phases + phase;
                    const int64_t offset =
                        (tile->first_item + item) * geometry->input_batch_stride +
                        (tile->group * inputs + input) * geometry->input_channel_stride;
                    stage_map(staged + box * tiling->box + box_index(tiling, item, 0, 0, 0),
                              (const Real *)job->input + offset * parts + part, geometry, tiling,
                              run, (Real)geometry->fill[part]);
                }
    }
}

/* The imaginary parts, if there are any, wait `to_imaginary` reals after the real ones. */
SPECIALISED void store_row(Real *restrict to, int64_t stride, const Real *restrict sums,
                           int64_t to_imaginary, int64_t count) {
    if (!to_imaginary && stride == 1) {
        copy_reals(to, sums, count);
    } else if (!to_imaginary) {
        for (int64_t x = 0; x < count; x++)
            to[x * stride] = sums[x];
    } else if (stride == 1) {
        for (int64_t x = 0; x < count; x++) {
            to[2 * x] = sums[x];
            to[2 * x + 1] = sums[x + to_imaginary];
        }
    } else {
        for (int64_t x = 0; x < count; x++) {
            to[2 * x * stride] = sums[x];
            to[2 * x * stride + 1] = sums[x + to_imaginary];
        }
    }
}

/* Stores one channel of a tile, whose sums are laid out as a box. */
static void store_channel(const Real *sums, const Job *job, const Tiling *tiling, const Tile *tile,
                          int64_t channel) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->dtype);
    const int64_t to_imaginary = (parts - 1) * stack_channels(tiling) * tiling->box;
    const int64_t row_stride = geometry->axis[Y].output_stride * parts;
    const int64_t stride = geometry->axis[X].output_stride, pitch = tiling->axis[X].run;
    const int64_t height = tile->outputs[Y], width = tile->outputs[X];
    for (int64_t item = 0; item < tile->items; item++) {
        for (int64_t z = 0; z < tile->outputs[Z]; z++) {
            const Real *from = sums + box_index(tiling, item, z, 0, 0);
            Real *to = (Real *)job->output +
                       parts * output_offset(geometry, tile->first_item + item, channel,
                                             tile->first[Z] + z, tile->first[Y], tile->first[X]);
            for (int64_t y = 0; y < height; y++)
                store_row(to + y * row_stride, stride, from + y * pitch, to_imaginary, width);
        }
    }
}

#endif
