/* Cuts, convolves and gathers one chunk, in one precision. chunk.h gives the layout. */
#ifndef OLACONV_FFT_CPU_CHUNK_TEMPLATE_H
#define OLACONV_FFT_CPU_CHUNK_TEMPLATE_H

#include "fft/cpu/chunk.h"
#include "internal/cpu/runs.h"

/* Points or outputs that are summed together, on the stack. */
enum { RUN = 256 };

/* Channels in one running sum. The sums go to compensated totals, so the error does not grow with
 * the channel count. */
enum { CHANNEL_BLOCK = 32 };

typedef struct Work {
    const Job *job;
    const BlockAxis *axis;
    const Chunk *chunk;
    int64_t blocks[AXES]; /* that hold samples */
    int64_t points, parts;
    int64_t planes, transforms; /* for each channel */
} Work;

/* Counted in reals from the start of a channel's tiles. */
static inline int64_t plane_start(const Work *work, int64_t item, int64_t block_z, int64_t block_y,
                                  int64_t block_x, int64_t part) {
    const int64_t *blocks = work->blocks;
    const int64_t tile = ((item * blocks[Z] + block_z) * blocks[Y] + block_y) * blocks[X] + block_x;
    return (tile * work->parts + part) * work->points;
}

static inline int64_t channel_reals(const Work *work) {
    return work->transforms * 2 * work->points;
}

/* ---- Cut ---- */

static inline void cut_block(const Work *work, Real *tile, const Plane *plane,
                             const int64_t block[AXES]) {
    int64_t start[AXES], count[AXES];
    for (int along = 0; along < AXES; along++) {
        const ChunkAxis *axis = &work->chunk->axis[along];
        const int64_t hop = work->axis[along].hop;
        start[along] = axis->first_input + block[along] * hop;
        count[along] = smaller(hop, axis->inputs - block[along] * hop);
    }
    memset(tile, 0, (size_t)work->points * sizeof(Real));
    for (int64_t z = 0; z < count[Z]; z++)
        for (int64_t y = 0; y < count[Y]; y++)
            load_run(tile + (z * work->axis[Y].size + y) * work->axis[X].size, count[X], work->job,
                     plane, start[Z] + z, start[Y] + y, start[X], 1);
}

static inline void cut_channel(const Work *work, Real *tiles, int64_t channel) {
    for (int64_t item = 0; item < work->chunk->items; item++)
        for (int64_t z = 0; z < work->blocks[Z]; z++)
            for (int64_t y = 0; y < work->blocks[Y]; y++)
                for (int64_t x = 0; x < work->blocks[X]; x++)
                    for (int64_t part = 0; part < work->parts; part++)
                        cut_block(work, tiles + plane_start(work, item, z, y, x, part),
                                  &(Plane){work->chunk->first_item + item, channel, part},
                                  (const int64_t[AXES]){z, y, x});
    if (work->planes % 2 != 0) /* the last real tile has no partner */
        memset(tiles + work->planes * work->points, 0, (size_t)work->points * sizeof(Real));
}

/* ---- Multiply ---- */

/* The inner kernel: sums `count` <= RUN points over `channels` channels. `spectra` and `filter`
 * point into the real planes of the first. */
static inline void sum_channels(Real sums[restrict 2][RUN], const Work *work, const Real *spectra,
                                const Real *filter, int64_t channels, int64_t count) {
    const int64_t points = work->points;
    for (int64_t i = 0; i < count; i++) {
        sums[0][i] = spectra[i] * filter[i] - spectra[points + i] * filter[points + i];
        sums[1][i] = spectra[i] * filter[points + i] + spectra[points + i] * filter[i];
    }
    for (int64_t channel = 1; channel < channels; channel++) {
        spectra += channel_reals(work);
        filter += 2 * points;
        for (int64_t i = 0; i < count; i++) {
            sums[0][i] += spectra[i] * filter[i] - spectra[points + i] * filter[points + i];
            sums[1][i] += spectra[i] * filter[points + i] + spectra[points + i] * filter[i];
        }
    }
}

/* Kahan's summation: `excess` is what rounding added to a total, and the next block repays it. */
static inline void sum_channel_blocks(Real sums[2][RUN], const Work *work, const Real *spectra,
                                      const Real *filter, int64_t channels, int64_t count) {
    Real block[2][RUN], excess[2][RUN] = {{0}};
    memset(sums, 0, sizeof block);
    for (int64_t first = 0; first < channels; first += CHANNEL_BLOCK) {
        sum_channels(block, work, spectra + first * channel_reals(work),
                     filter + first * 2 * work->points, smaller(CHANNEL_BLOCK, channels - first),
                     count);
        for (int part = 0; part < 2; part++) {
            for (int64_t i = 0; i < count; i++) {
                const Real addend = block[part][i] - excess[part][i];
                const Real total = sums[part][i] + addend;
                excess[part][i] = (total - sums[part][i]) - addend;
                sums[part][i] = total;
            }
        }
    }
}

/* Points are outermost, so that a run of the spectra stays cached for all output channels and a run
 * of the filter for all transforms. With one channel, `products` may be `spectra`. */
static inline void multiply_group(const Work *work, Real *products, const Real *spectra,
                                  const Real *filter) {
    const int64_t channels = work->job->geometry->input_channels;
    const int64_t points = work->points;
    Real sums[2][RUN];
    for (int64_t first = 0; first < points; first += RUN) {
        const int64_t count = smaller(RUN, points - first);
        for (int64_t output = 0; output < work->job->geometry->output_channels; output++) {
            const Real *taps = filter + output * channels * 2 * points + first;
            for (int64_t transform = 0; transform < work->transforms; transform++) {
                const int64_t start = transform * 2 * points + first;
                if (channels <= CHANNEL_BLOCK)
                    sum_channels(sums, work, spectra + start, taps, channels, count);
                else
                    sum_channel_blocks(sums, work, spectra + start, taps, channels, count);
                Real *product = products + output * channel_reals(work) + start;
                for (int part = 0; part < 2; part++)
                    memcpy(product + part * points, sums[part], (size_t)count * sizeof(Real));
            }
        }
    }
}

/* ---- Gather ---- */

/* Outputs along one axis, and the blocks that reach any of them. */
typedef struct Reach {
    int64_t position; /* of the first output, from the start of block 0 */
    int64_t first_block, end_block;
} Reach;

static inline Reach reach_of(const Work *work, int along, int64_t output, int64_t count) {
    const BlockAxis *axis = &work->axis[along];
    const int64_t step = work->job->geometry->axis[along].step;
    const int64_t first = work->chunk->axis[along].lead + output * step;
    const int64_t last = first + (count - 1) * step;
    /* Block b covers the positions from b * hop to b * hop + size - 1. */
    return (Reach){first, count_below(axis->size, axis->hop, work->blocks[along], first + 1),
                   count_below(0, axis->hop, work->blocks[along], last + 1)};
}

/* Adds to `count` outputs the same row of each block along X. `row` is that of block 0. */
static inline void add_rows(Real *restrict sums, int64_t count, const Work *work, const Real *row,
                            const Reach *reach) {
    const int64_t step = work->job->geometry->axis[X].step;
    for (int64_t block = reach->first_block; block < reach->end_block; block++) {
        const Real *values = row + block * work->parts * work->points;
        const int64_t first = reach->position - block * work->axis[X].hop;
        const int64_t begin = count_below(first, step, count, 0);
        const int64_t end = count_below(first, step, count, work->axis[X].size);
        if (step == 1) { /* apart, so that it is vectorised */
            for (int64_t i = begin; i < end; i++)
                sums[i] += values[first + i];
        } else {
            for (int64_t i = begin; i < end; i++)
                sums[i] += values[first + i * step];
        }
    }
}

static inline void gather_row(const Work *work, const Real *tiles, const Plane *plane, int64_t z,
                              int64_t y) {
    const BlockAxis *axis = work->axis;
    const ChunkAxis *box = work->chunk->axis;
    const int64_t item = plane->item - work->chunk->first_item;
    const Reach deep = reach_of(work, Z, z, 1), down = reach_of(work, Y, y, 1);
    Real sums[RUN];
    for (int64_t x = 0; x < box[X].outputs; x += RUN) {
        const int64_t count = smaller(RUN, box[X].outputs - x);
        const Reach across = reach_of(work, X, x, count);
        memset(sums, 0, (size_t)count * sizeof(Real));
        for (int64_t block_z = deep.first_block; block_z < deep.end_block; block_z++) {
            for (int64_t block_y = down.first_block; block_y < down.end_block; block_y++) {
                const int64_t row = (deep.position - block_z * axis[Z].hop) * axis[Y].size +
                                    (down.position - block_y * axis[Y].hop);
                const int64_t start = plane_start(work, item, block_z, block_y, 0, plane->part);
                add_rows(sums, count, work, tiles + start + row * axis[X].size, &across);
            }
        }
        store_run(sums, count, work->job, plane, box[Z].first_output + z, box[Y].first_output + y,
                  box[X].first_output + x);
    }
}

static inline void gather_channel(const Work *work, const Real *tiles, int64_t channel) {
    const Chunk *chunk = work->chunk;
    for (int64_t item = 0; item < chunk->items; item++)
        for (int64_t z = 0; z < chunk->axis[Z].outputs; z++)
            for (int64_t y = 0; y < chunk->axis[Y].outputs; y++)
                for (int64_t part = 0; part < work->parts; part++)
                    gather_row(work, tiles, &(Plane){chunk->first_item + item, channel, part}, z,
                               y);
}

/* ---- The whole ---- */

static inline void run_chunk(const Job *job, const Transform *transform, const Blocking *blocking,
                             const Chunk *chunk) {
    const Geometry *geometry = job->geometry;
    const ChunkSizes sizes = chunk_sizes(geometry, blocking);
    Work work = {.job = job,
                 .axis = blocking->axis,
                 .chunk = chunk,
                 .points = sizes.points,
                 .parts = part_count(geometry->dtype)};
    work.planes = chunk->items * work.parts;
    for (int along = 0; along < AXES; along++) {
        work.blocks[along] = used_blocks(blocking, chunk, along);
        work.planes *= work.blocks[along];
    }
    work.transforms = divide_up(work.planes, 2);

    /* Groups are independent, so each takes the first one's place and finds it cached. */
    char *workspace = job->workspace;
    Real *spectra = job->workspace;
    Real *products = sizes.output_bytes > 0 ? (Real *)(workspace + sizes.input_bytes) : spectra;
    void *scratch = workspace + sizes.input_bytes + sizes.output_bytes;
    const int64_t inputs = geometry->input_channels, outputs = geometry->output_channels;
    for (int64_t group = chunk->first_group; group < chunk->first_group + chunk->groups; group++) {
        for (int64_t input = 0; input < inputs; input++) {
            Real *tiles = spectra + input * channel_reals(&work);
            cut_channel(&work, tiles, group * inputs + input);
            transform_run(transform, TRANSFORM_FORWARD, tiles, work.transforms, scratch);
        }
        multiply_group(&work, products, spectra,
                       (const Real *)job->filter + group * outputs * inputs * 2 * work.points);
        for (int64_t output = 0; output < outputs; output++) {
            Real *tiles = products + output * channel_reals(&work);
            transform_run(transform, TRANSFORM_INVERSE, tiles, work.transforms, scratch);
            gather_channel(&work, tiles, group * outputs + output);
        }
    }
}

#endif
