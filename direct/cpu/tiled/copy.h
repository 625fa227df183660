/* Copies a tile's samples from the caller's input, and waiting sums to the output. Types,
 * strides, boundaries and the interleaving of complex parts end here. */
#ifndef OLACONV_DIRECT_CPU_TILED_COPY_H
#define OLACONV_DIRECT_CPU_TILED_COPY_H

#include "direct/cpu/tiled/rows.h"
#include "direct/cpu/tiled/tile.h"
#include "internal/cpu/convert.h"

/* How many of first, first + step, first + 2 * step ... are below `limit`; at most `count`. */
static inline int64_t count_below(int64_t first, int64_t step, int64_t count, int64_t limit) {
    if (first >= limit)
        return 0;
    return smaller(count, step == 1 ? limit - first : divide_up(limit - first, step));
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

/* What the maps of one phase of a tile have in common. */
typedef struct Staging {
    const Job *job;
    const Geometry *geometry;
    const Tiling *tiling;
    Run run[AXES];
    Planes planes; /* that are staged together */
    Real fill;
} Staging;

static inline void fill_rows(Real *to, const Staging *staging, int64_t rows) {
    for (int64_t plane = 0; plane < staging->planes.count; plane++)
        fill_reals(to + plane * staging->planes.pitch, rows * staging->tiling->axis[X].run,
                   staging->fill);
}

/* Stages rows that lie `stride` reals apart, from the input's real `from` on. */
static void stage_rows(Real *restrict to, int64_t from, int64_t stride, int64_t rows,
                       const Staging *staging) {
    const Geometry *geometry = staging->geometry;
    const Axis *axis = &geometry->axis[X];
    const Run run = staging->run[X];
    const Planes planes = staging->planes;
    const int64_t pitch = staging->tiling->axis[X].run, inside = run.end - run.begin;
    const int64_t apart = axis->input_stride * part_count(geometry->sum_dtype);
    const void *input = staging->job->input;
    const bool widens = geometry->input_dtype != geometry->sum_dtype;
    const int64_t start = inside > 0 ? from + (run.start + run.begin * axis->step) * apart : 0;
    if (inside > 0 && widens) {
        for (int64_t y = 0; y < rows; y++)
            for (int64_t plane = 0; plane < planes.count; plane++)
                widen_row(to + plane * planes.pitch + y * pitch + run.begin, staging->job,
                          start + y * stride + plane, apart * axis->step, inside);
    } else if (inside > 0) {
        const Real *first = (const Real *)input + start;
        if (apart * axis->step == 1 && planes.count == 1) {
            for (int64_t y = 0; y < rows; y++)
                copy_reals(to + y * pitch + run.begin, first + y * stride, inside);
        } else {
            for (int64_t y = 0; y < rows; y++)
                separate(to + y * pitch + run.begin, planes, first + y * stride, apart * axis->step,
                         inside);
        }
    }
    for (int64_t border = 0; border < run.count - inside; border++) {
        const int64_t x = border < run.begin ? border : border + inside;
        const int64_t index =
            extended_index(run.start + x * axis->step, axis->input, geometry->boundary);
        for (int64_t plane = 0; plane < planes.count; plane++)
            for (int64_t y = 0; y < rows; y++) {
                const int64_t at = from + plane + y * stride + index * apart;
                to[plane * planes.pitch + y * pitch + x] =
                    index < 0 ? staging->fill
                    : widens  ? (Real)read_real(input, geometry->input_dtype, at)
                              : ((const Real *)input)[at];
            }
    }
}

/* Stages one item's share of a box for each plane, from the maps that start at the real `map`. */
static void stage_maps(Real *to, int64_t map, const Staging *staging) {
    const Geometry *geometry = staging->geometry;
    const Axis *axis = geometry->axis;
    const Run *run = staging->run;
    const int64_t parts = part_count(geometry->sum_dtype);
    for (int64_t z = 0; z < run[Z].count; z++) {
        const int64_t input_z =
            extended_index(run[Z].start + z * axis[Z].step, axis[Z].input, geometry->boundary);
        for (int64_t y = 0, rows; y < run[Y].count; y += rows) {
            const int64_t line =
                extended_index(run[Y].start + y * axis[Y].step, axis[Y].input, geometry->boundary);
            const int64_t offset = input_z * axis[Z].input_stride + line * axis[Y].input_stride;
            Real *row = to + box_index(staging->tiling, 0, z, y, 0);
            rows = y >= run[Y].begin && y < run[Y].end ? run[Y].end - y : 1;
            if (input_z < 0 || line < 0)
                fill_rows(row, staging, rows);
            else
                stage_rows(row, map + offset * parts,
                           rows > 1 ? axis[Y].step * axis[Y].input_stride * parts : 0, rows,
                           staging);
        }
    }
}

static void stage_phase(Real *staged, const Job *job, const Tile *tile, Staging *staging) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->sum_dtype),
                  inputs = tile->groups * geometry->input_channels;
    for (int64_t item = 0; item < tile->items; item++) {
        for (int64_t input = 0; input < inputs; input += staging->planes.count) {
            const int64_t offset = input_offset(geometry, tile, item, input);
            for (int64_t part = 0; part < parts; part++) {
                staging->fill = (Real)geometry->fill[part];
                stage_maps(staged + (part * inputs + input) * staging->planes.pitch +
                               box_index(staging->tiling, item, 0, 0, 0),
                           offset * parts + part, staging);
            }
        }
    }
}

static void stage_tile(Real *staged, const Job *job, const Tiling *tiling, const Tile *tile) {
    const Geometry *geometry = job->geometry;
    const int64_t phases = phase_count(tiling), inputs = tile->groups * geometry->input_channels;
    Staging staging = {.job = job,
                       .geometry = geometry,
                       .tiling = tiling,
                       .planes = {inputs_adjoin(geometry) ? inputs : 1, phases * tiling->box}};
    for (int64_t phase = 0; phase < phases; phase++) {
        for (int64_t along = X, rest = phase; along >= Z; rest /= tiling->axis[along--].phases)
            staging.run[along] =
                run_along(&geometry->axis[along], &tiling->axis[along], tile->first[along],
                          tile->outputs[along], rest % tiling->axis[along].phases);
        stage_phase(staged + phase * tiling->box, job, tile, &staging);
    }
}

/* `first` and `stride` count the output's reals. */
SPECIALISED void store_row(const Job *job, int64_t first, int64_t stride, const Real *from,
                           Planes planes, int64_t width) {
    if (job->geometry->output_dtype != job->geometry->sum_dtype) {
        for (int64_t plane = 0; plane < planes.count; plane++)
            narrow_row(job, first + plane, stride, from + plane * planes.pitch, width);
    } else if (stride == 1 && planes.count == 1) {
        copy_reals((Real *)job->output + first, from, width);
    } else {
        interleave((Real *)job->output + first, stride, from, planes, width);
    }
}

/* Stores a tile's sums of these planes, each laid out as a box. The first is of `channel`. */
static void store_planes(const Real *sums, Planes planes, const Job *job, const Tiling *tiling,
                         const Tile *tile, int64_t channel) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->sum_dtype);
    const int64_t row_stride = geometry->axis[Y].output_stride * parts;
    const int64_t stride = geometry->axis[X].output_stride * parts, pitch = tiling->axis[X].run;
    const int64_t height = tile->outputs[Y], width = tile->outputs[X];
    for (int64_t item = 0; item < tile->items; item++) {
        for (int64_t z = 0; z < tile->outputs[Z]; z++) {
            const Real *from = sums + box_index(tiling, item, z, 0, 0);
            const int64_t first =
                parts * output_offset(geometry, tile->first_item + item, channel,
                                      tile->first[Z] + z, tile->first[Y], tile->first[X]);
            for (int64_t y = 0; y < height; y++)
                store_row(job, first + y * row_stride, stride, from + y * pitch, planes, width);
        }
    }
}

static void store_channels(const Real *sums, const Job *job, const Tiling *tiling, const Tile *tile,
                           int64_t first, int64_t count) {
    if (outputs_adjoin(job->geometry)) {
        store_planes(sums, (Planes){count, tiling->box}, job, tiling, tile, first);
        return;
    }
    const Planes parts = {part_count(job->geometry->sum_dtype),
                          tiling->held_channels * tiling->box};
    for (int64_t channel = 0; channel < count; channel++)
        store_planes(sums + channel * tiling->box, parts, job, tiling, tile, first + channel);
}

#endif
