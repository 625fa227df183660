/* One tile of the tiled CPU solver, as the thread that works on it sees it. */
#ifndef OLACONV_DIRECT_CPU_TILED_TILE_H
#define OLACONV_DIRECT_CPU_TILED_TILE_H

#include "direct/cpu/tiled/tiling.h"
#include "internal/cpu/vector.h"

enum { STACKS = STACKS_AT_ONCE(sizeof(Vector)), TALLEST = TALLEST_COLUMN(sizeof(Vector)) };

/* The outputs of a tile. */
typedef struct Tile {
    int64_t group, groups;
    int64_t first_item, first_channel, first[AXES]; /* the channel counts through all groups */
    int64_t items, channels, outputs[AXES];
} Tile;

/* Neighbouring numbers share the most samples, or the most cache lines. */
static inline Tile tile_at(const Geometry *geometry, const Tiling *tiling, int64_t number) {
    Tile tile;
    const int64_t sets = divide_up(geometry->output_channels, tiling->channels);
    const int64_t channel = number % sets * tiling->channels;
    const int64_t group_tiles = divide_up(geometry->groups, tiling->groups);
    const int64_t inner_group_tiles = has_interleaved_channels(geometry) ? group_tiles : 1;
    const int64_t outer_group_tiles = group_tiles / inner_group_tiles;
    number /= sets;
    tile.group = number % inner_group_tiles;
    number /= inner_group_tiles;
    for (int along = X; along >= Z; along--) {
        const int64_t length = geometry->axis[along].output, size = tiling->axis[along].outputs;
        const int64_t count = divide_up(length, size);
        tile.first[along] = number % count * size;
        tile.outputs[along] = smaller(size, length - tile.first[along]);
        number /= count;
    }
    tile.group = (tile.group + number % outer_group_tiles) * tiling->groups;
    tile.groups = smaller(tiling->groups, geometry->groups - tile.group);
    tile.first_item = number / outer_group_tiles * tiling->items;
    tile.items = smaller(tiling->items, geometry->batch - tile.first_item);
    tile.first_channel = tile.group * geometry->output_channels + channel;
    tile.channels = tile.groups * smaller(tiling->channels, geometry->output_channels - channel);
    return tile;
}

/* The index of a place in a box. */
static inline int64_t box_index(const Tiling *tiling, int64_t item, int64_t z, int64_t y,
                                int64_t x) {
    const TileAxis *axis = tiling->axis;
    return ((item * axis[Z].run + z) * axis[Y].run + y) * axis[X].run + x;
}

/* Both offsets are in elements. input_offset gives the start of a map, whose item and input
 * channel count from the tile's first. */
static inline int64_t input_offset(const Geometry *geometry, const Tile *tile, int64_t item,
                                   int64_t input) {
    return (tile->first_item + item) * geometry->input_batch_stride +
           (tile->group * geometry->input_channels + input) * geometry->input_channel_stride;
}

static inline int64_t output_offset(const Geometry *geometry, int64_t item, int64_t channel,
                                    int64_t z, int64_t y, int64_t x) {
    const Axis *axis = geometry->axis;
    return item * geometry->output_batch_stride + channel * geometry->output_channel_stride +
           z * axis[Z].output_stride + y * axis[Y].output_stride + x * axis[X].output_stride;
}

#endif
