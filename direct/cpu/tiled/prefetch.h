/* Fetches the next tile's samples, and the places of its outputs, while this tile is summed. The
 * lines are listed first and then asked for a few at each column, because a core stalls on a burst
 * of more than it can have in flight. */
#ifndef OLACONV_DIRECT_CPU_TILED_PREFETCH_H
#define OLACONV_DIRECT_CPU_TILED_PREFETCH_H

#include "direct/cpu/tiled/tile.h"

/* Addresses of cache lines. They are integers, since none is dereferenced. */
typedef struct Prefetch {
    uintptr_t *next, *end;
    int64_t at_once;
} Prefetch;

SPECIALISED void prefetch_some(Prefetch *prefetch) {
    uintptr_t *line = prefetch->next;
    if (line == prefetch->end)
        return;
    prefetch->next += smaller(prefetch->at_once, prefetch->end - line);
    for (const uintptr_t *stop = prefetch->next; line < stop; line++)
        __builtin_prefetch((const void *)*line, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

typedef struct Level {
    int64_t count, stride;
} Level;

/* Part of a tensor, in elements. The levels are items, channels, Z, Y and X. */
enum { LEVELS = 2 + AXES };
typedef struct Region {
    int64_t offset;
    Level level[LEVELS];
} Region;

/* Takes out the levels that together make one contiguous row, and returns its length. */
static inline int64_t take_row(Region *region) {
    int64_t length = 1;
    for (int i = LEVELS - 1; i >= 0; i--) {
        Level *level = &region->level[i];
        if (level->stride == length && level->count > 1) {
            length *= level->count;
            level->count = 1;
            i = LEVELS;
        }
    }
    return length;
}

/* Adds to the list, as far as it has room. Rows shorter than a line are left to the hardware. */
static inline void list_lines(Prefetch *prefetch, const uintptr_t *limit, const void *tensor,
                              int64_t bytes, Region region) {
    const int64_t row_bytes = take_row(&region) * bytes;
    if (row_bytes < CACHE_LINE_BYTES)
        return;
    uintptr_t row = (uintptr_t)tensor + (uintptr_t)(region.offset * bytes), *end = prefetch->end;
    int64_t index[LEVELS] = {0};
    for (int carry = 0; carry >= 0 && end < limit;) {
        const int64_t span = (int64_t)(row % CACHE_LINE_BYTES) + row_bytes;
        const int64_t lines = smaller(divide_up(span, CACHE_LINE_BYTES), limit - end);
        for (int64_t line = 0; line < lines; line++)
            *end++ = row + (uintptr_t)line * CACHE_LINE_BYTES;
        for (carry = LEVELS - 1; carry >= 0; carry--) {
            const Level level = region.level[carry];
            row += (uintptr_t)(level.stride * bytes);
            if (++index[carry] < level.count)
                break;
            row -= (uintptr_t)(level.count * level.stride * bytes);
            index[carry] = 0;
        }
    }
    prefetch->end = end;
}

static inline Region sample_region(const Geometry *geometry, const Tile *tile) {
    Region region = {input_offset(geometry, tile, 0, 0),
                     {{tile->items, geometry->input_batch_stride},
                      {tile->groups * geometry->input_channels, geometry->input_channel_stride}}};
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const int64_t start = tile->first[along] * axis->step - axis->pad;
        const int64_t end = start + (tile->outputs[along] - 1) * axis->step + filter_extent(axis);
        const int64_t count = smaller(end, axis->input) - larger(start, 0);
        if (count <= 0)
            return (Region){0};
        region.offset += larger(start, 0) * axis->input_stride;
        region.level[2 + along] = (Level){count, axis->input_stride};
    }
    return region;
}

static inline Region output_region(const Geometry *geometry, const Tile *tile) {
    Region region = {output_offset(geometry, tile->first_item, tile->first_channel, tile->first[Z],
                                   tile->first[Y], tile->first[X]),
                     {{tile->items, geometry->output_batch_stride},
                      {tile->channels, geometry->output_channel_stride}}};
    for (int along = 0; along < AXES; along++)
        region.level[2 + along] =
            (Level){tile->outputs[along], geometry->axis[along].output_stride};
    return region;
}

/* `columns` counts the calls of prefetch_some that will follow. */
static inline Prefetch plan_prefetch(uintptr_t *lines, int64_t most_lines, const Job *job,
                                     const Tile *tile, int64_t columns) {
    const Geometry *geometry = job->geometry;
    const uintptr_t *limit = lines + most_lines;
    Prefetch prefetch = {lines, lines, 0};
    list_lines(&prefetch, limit, job->input, element_bytes(geometry->input_dtype),
               sample_region(geometry, tile));
    list_lines(&prefetch, limit, job->output, element_bytes(geometry->output_dtype),
               output_region(geometry, tile));
    prefetch.at_once = divide_up(prefetch.end - lines, columns);
    return prefetch;
}

#endif
