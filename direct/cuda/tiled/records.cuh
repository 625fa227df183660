// A block's records of the tiles that it takes. They are worked out once, at its start, so that the
// step from one tile to the next is a few loads.
#ifndef OLACONV_DIRECT_CUDA_TILED_RECORDS_CUH
#define OLACONV_DIRECT_CUDA_TILED_RECORDS_CUH

#include "direct/cuda/tiled/tile.cuh"

// The fields that every tile reads come first, so that two 16-byte loads fetch them.
struct alignas(16) TileRecord {
    int64_t input_offset;            // of the tile's first sample, which may lie outside the input
    uint16_t first_whole, end_whole; // staged columns that no boundary cuts through or reorders
    bool new_input_tables;           // the previous tile's do not serve
    bool input_crosses_end;          // the tile is folded, and passes an end of the signal
    bool is_last;
    alignas(16) int64_t output_offset;
    bool new_output_tables;
    bool output_crosses_end;
    uint8_t store_length; // 1 where the tile ends within a pack
    alignas(16) int64_t origin[DIMENSIONS];
    int64_t first_set; // of taps, as [group][set]
};
static_assert(sizeof(TileRecord) == TILE_RECORD_BYTES);

static __device__ __forceinline__ TileRecord *tile_records() {
    return shared_at<TileRecord>(0);
}

// Tables hold offsets from a tile's origin, so they last until a tile meets an edge differently.
static __device__ __forceinline__ bool edges_differ(const Extent &extent, int64_t origin,
                                                    int64_t previous) {
    return origin != previous && !(extent.holds_tile(origin) && extent.holds_tile(previous));
}

template <class T, class Tap>
static __device__ __forceinline__ void find_whole_columns(TileRecord &record,
                                                          const TileArguments<T, Tap> &tile) {
    const int partial = tile.load_length - 1; // a mask
    const Extent &x = tile.input_tile.extent[X];
    const int64_t start = x.start(record.origin[X]), columns = tile.tiling.input.columns;
    const bool uncut = tile.tiling.folded || partial == 0;
    const bool fills = tile.source.boundary == OLACONV_BOUNDARY_CONSTANT;
    const int64_t first = uncut || fills ? 0 : smaller(larger(-start, 0), columns);
    const int64_t end = uncut || (fills && (x.length & partial) == 0)
                            ? columns
                            : smaller(larger(x.length - start, first), columns);
    record.first_whole = static_cast<uint16_t>(first);
    record.end_whole = static_cast<uint16_t>(end & ~partial);
}

// The block's first warp describes all of its tiles at once, a lane for each.
template <class T, class Tap>
static __device__ __forceinline__ void describe_tiles(const TileArguments<T, Tap> &tile) {
    static_assert(MAX_BLOCK_TILES == int{WARP});
    const Tiling &tiling = tile.tiling;
    const int lane = thread_index(), blocks = tiling.choice.blocks;
    const int64_t index = blockIdx.x + int64_t{lane} * blocks;
    TileRecord &record = tile_records()[lane];
#pragma unroll
    for (int64_t &origin : record.origin)
        origin = 0;

    int64_t input_offset = tile.tile_base, output_offset = 0;
    bool new_input = lane == 0, new_output = lane == 0;
    // A folded signal's last tile crosses its end and is slow, so it runs first, where other tiles
    // hide its time.
    const int64_t turned = tiling.folded ? (index == 0 ? tiling.tiles : index) - 1 : index;
    tile.tiles.template decode<int64_t>(
        static_cast<int>(smaller(turned, tiling.tiles - 1)), [&](int dimension, int64_t origin) {
            const Extent &input = tile.input_tile.extent[dimension];
            const Extent &output = tile.output_tile.extent[dimension];
            const int64_t previous = __shfl_sync(~0U, origin, max(lane - 1, 0));
            record.origin[dimension] = origin;
            input_offset += origin * input.step * input.stride;
            output_offset += origin * output.stride;
            new_input |= edges_differ(input, origin, previous);
            new_output |= edges_differ(output, origin, previous);
        });

    const Extent &x = tile.output_tile.extent[X];
    const bool is_inside = x.holds_tile(record.origin[X]);
    record.input_offset = input_offset;
    record.output_offset = output_offset;
    record.new_input_tables = new_input;
    record.new_output_tables = new_output;
    record.input_crosses_end =
        tiling.folded && !tile.input_tile.extent[X].holds_tile(record.origin[X]);
    record.output_crosses_end = tiling.folded && !is_inside;
    record.store_length = static_cast<uint8_t>(
        is_inside || (x.length & (tile.store_length - 1)) == 0 ? tile.store_length : 1);
    record.is_last = index + blocks >= tiling.tiles;
    record.first_set = record.origin[GROUP] * tiling.sets +
                       static_cast<unsigned>(record.origin[CHANNEL]) / tiling.shape.channels;
    find_whole_columns(record, tile);
}

#endif
