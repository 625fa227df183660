/* Fetches the next tile's samples, and the places of its outputs, a few cache lines before each
 * register tile. Memory then works while the sums do, and staging finds its data in the cache. */
#ifndef OLACONV_DIRECT_CPU_TILE_PREFETCH_H
#define OLACONV_DIRECT_CPU_TILE_PREFETCH_H

#include "direct/cpu/tile.h"

enum { ROW_LEVELS = 4 }; /* Y, Z, channel and item */

/* A walk along the rows of part of a tensor. Addresses are integers, since none is dereferenced. */
typedef struct Prefetch {
    uintptr_t row, next;
    int64_t row_bytes, lines_at_once; /* the latter is 0 once the walk is over */
    int64_t index[ROW_LEVELS], count[ROW_LEVELS], stride[ROW_LEVELS];
} Prefetch;

/* Joins rows that follow one another, and shares the lines among `turns`. */
static inline void start_walk(Prefetch *walk, int64_t turns) {
    int64_t rows = 1;
    for (int level = 0; level < ROW_LEVELS; level++) {
        if (rows == 1 && walk->stride[level] == walk->row_bytes) {
            walk->row_bytes *= walk->count[level];
            walk->count[level] = 1;
        }
        rows *= walk->count[level];
    }
    const int64_t lines = rows * (walk->row_bytes / CACHE_LINE_BYTES + 1);
    walk->next = walk->row & -(uintptr_t)CACHE_LINE_BYTES;
    if (walk->row_bytes > 0 && lines <= PRIVATE_CACHE_BYTES / CACHE_LINE_BYTES)
        walk->lines_at_once = divide_up(lines, turns);
}

static inline Prefetch walk_samples(const Job *job, const Tile *tile, int64_t turns) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const int64_t bytes = element_bytes(geometry->dtype);
    int64_t count[AXES];
    int64_t offset = tile->first_item * geometry->input_batch_stride +
                     tile->group * geometry->input_channels * geometry->input_channel_stride;
    for (int along = 0; along < AXES; along++) {
        const Axis *own = &axis[along];
        const int64_t start = tile->first[along] * own->step - own->pad;
        const int64_t end = start + (tile->outputs[along] - 1) * own->step + filter_extent(own);
        count[along] = smaller(end, own->input) - larger(start, 0);
        if (count[along] <= 0)
            return (Prefetch){0};
        offset += larger(start, 0) * own->input_stride;
    }
    Prefetch walk = {.row = (uintptr_t)job->input + (uintptr_t)(offset * bytes),
                     .row_bytes = count[X] * axis[X].input_stride * bytes,
                     .count = {count[Y], count[Z], geometry->input_channels, tile->items},
                     .stride = {axis[Y].input_stride * bytes, axis[Z].input_stride * bytes,
                                geometry->input_channel_stride * bytes,
                                geometry->input_batch_stride * bytes}};
    start_walk(&walk, turns);
    return walk;
}

static inline Prefetch walk_outputs(const Job *job, const Tile *tile, int64_t turns) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const int64_t bytes = element_bytes(geometry->dtype);
    const int64_t offset = output_offset(geometry, tile->first_item, tile->first_channel,
                                         tile->first[Z], tile->first[Y], tile->first[X]);
    Prefetch walk = {.row = (uintptr_t)job->output + (uintptr_t)(offset * bytes),
                     .row_bytes = tile->outputs[X] * axis[X].output_stride * bytes,
                     .count = {tile->outputs[Y], tile->outputs[Z], tile->channels, tile->items},
                     .stride = {axis[Y].output_stride * bytes, axis[Z].output_stride * bytes,
                                geometry->output_channel_stride * bytes,
                                geometry->output_batch_stride * bytes}};
    start_walk(&walk, turns);
    return walk;
}

static inline bool move_to_next_row(Prefetch *walk) {
    for (int level = 0; level < ROW_LEVELS; level++) {
        walk->row += (uintptr_t)walk->stride[level];
        if (++walk->index[level] < walk->count[level])
            return true;
        walk->row -= (uintptr_t)(walk->count[level] * walk->stride[level]);
        walk->index[level] = 0;
    }
    return false;
}

static inline void prefetch_some(Prefetch *walk) {
    uintptr_t next = walk->next;
    for (int64_t lines = walk->lines_at_once; lines > 0;) {
        const uintptr_t end = walk->row + (uintptr_t)walk->row_bytes;
        for (; lines > 0 && next < end; lines--, next += CACHE_LINE_BYTES)
            __builtin_prefetch((const void *)next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
        if (next < end)
            break;
        if (!move_to_next_row(walk))
            lines = walk->lines_at_once = 0;
        next = walk->row & -(uintptr_t)CACHE_LINE_BYTES;
    }
    walk->next = next;
}

#endif
