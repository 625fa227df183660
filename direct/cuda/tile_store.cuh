// Takes a block's sums from registers to the output.
//
// Aligned rows go straight out as vectors. Any other layout goes through shared memory, from which
// the threads write in the order of the output's addresses.
#ifndef OLACONV_DIRECT_CUDA_TILE_STORE_CUH
#define OLACONV_DIRECT_CUDA_TILE_STORE_CUH

#include "direct/cuda/tile.cuh"

// The part of the tile that an item really has.
template <class T>
struct alignas(16) ItemRecord {
    T *origin;
    int outputs[AXES]; // along X, a folded tile counts all its rows
    int channels;
    int group;
};
static_assert(sizeof(ItemRecord<float>) == ITEM_RECORD_BYTES);

template <class T>
static __device__ __forceinline__ ItemRecord<T> *item_table() {
    return shared_at<ItemRecord<T>>(0);
}

template <class T, class Tap>
static __device__ __forceinline__ void describe_items(const TileArguments<T, Tap> &tile) {
    const Tiling &tiling = tile.tiling;
    // From the last thread down, since the first ones describe the planes.
    const int index = tiling.threads - 1 - static_cast<int>(threadIdx.x);
    if (index >= tiling.choice.items)
        return;
    const BlockPlace block(tile.radices);
    const ItemPlace item(tiling, tile.radices, block, index);
    const int64_t first_channel = int64_t{block.first_set} * tiling.shape.channels;

    ItemRecord<T> record = {};
    record.group = item.group;
    bool any = item.present;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        const TileAxis &along = tiling.axis[axis];
        const int64_t left = tile.sink.length[axis] - item.first_output[axis];
        any &= left > 0;
        record.outputs[axis] = left >= along.reach * along.output_period
                                   ? static_cast<int>(along.reach)
                                   : tile.radices.output_period[axis].quotient(
                                         static_cast<int>(left) + along.output_period - 1);
    }
    if (any) {
        record.channels = static_cast<int>(smaller(tile.geometry.output_channels - first_channel,
                                                   tile.radices.block_channels.value));
        record.origin = tile.sink.at(
            item.batch_item, item.group * tile.geometry.output_channels + first_channel,
            item.first_output[Z], item.first_output[Y], item.first_output[X]);
    }
    item_table<T>()[index] = record;
}

// The distance in the output between neighbours in a tile.
template <class T, class Tap>
static __device__ __forceinline__ int64_t tile_stride(const TileArguments<T, Tap> &tile, int axis) {
    const Tiling &tiling = tile.tiling;
    if (axis == Y && tiling.folded)
        return tile.sink.stride[X] * tiling.axis[X].output_period * tiling.axis[X].outputs;
    return tile.sink.stride[axis] * tiling.axis[axis].output_period;
}

// The rows in which a column of the tile holds real outputs.
template <class T>
static __device__ __forceinline__ bool is_output(const Tiling &tiling, const ItemRecord<T> &item,
                                                 int row, int column) {
    return tiling.folded ? row * tiling.axis[X].outputs + column < item.outputs[X]
                         : row < item.outputs[Y] && column < item.outputs[X];
}

// A thread's sums, and their place in the shared copy of the output tile.
template <class T, int ROWS, int CHANNELS>
struct Sums {
    static constexpr int WIDTH = VECTOR_LENGTH<T>;
    Vector<T> at[ROWS][CHANNELS];

    // Calls action(sum, its place in shared memory) for each vector.
    template <class Action>
    __device__ __forceinline__ void with_shared(const Tiling &tiling, const ThreadPlace &thread,
                                                Action action) {
        const TileChoice &choice = tiling.choice;
        const int pitch = tiling.axis[X].outputs;
        const int plane = ((thread.at[Z] * choice.items + thread.item) * choice.sets + thread.set);
        T *const first =
            shared_at<T>(tiling.outputs_at) + (plane * CHANNELS * tiling.output_plane +
                                               thread.at[Y] * ROWS * pitch + thread.at[X] * WIDTH);
#pragma unroll
        for (int channel = 0; channel < CHANNELS; channel++)
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                action(at[row][channel],
                       *reinterpret_cast<Vector<T> *>(
                           first + (channel * tiling.output_plane + row * pitch)));
    }
};

// True if all of a block's rows end at a whole vector.
template <class T>
static __device__ __forceinline__ bool ends_at_vector(const ItemRecord<T> &item) {
    return item.outputs[X] % VECTOR_LENGTH<T> == 0;
}

template <class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void store_vectors(const TileArguments<T, Tap> &tile,
                                                     const ThreadPlace &thread,
                                                     const Sums<T, ROWS, CHANNELS> &sums) {
    const ItemRecord<T> item = item_table<T>()[thread.item];
    const int first_row = thread.at[Y] * ROWS, column = thread.at[X] * VECTOR_LENGTH<T>;
    const int first_channel = thread.set * CHANNELS, channels = item.channels - first_channel;
    const int64_t row_stride = tile_stride(tile, Y), channel_stride = tile.sink.channel_stride;
    int64_t offset = first_channel * channel_stride + thread.at[Z] * tile_stride(tile, Z) +
                     first_row * row_stride + column;
#pragma unroll
    for (int row = 0; row < ROWS; row++, offset += row_stride) {
        if (!is_output(tile.tiling, item, first_row + row, column))
            return;
#pragma unroll
        for (int channel = 0; channel < CHANNELS; channel++)
            if (channel < channels)
                *reinterpret_cast<Vector<T> *>(item.origin + (offset + channel * channel_stride)) =
                    sums.at[row][channel];
    }
}

template <class T, class Tap>
static __device__ __forceinline__ void store_from_shared(const TileArguments<T, Tap> &tile) {
    const Tiling &tiling = tile.tiling;
    const int pitch = tiling.axis[X].outputs;
    const int64_t row_stride = tile_stride(tile, Y);
#pragma unroll 1
    for (int index = static_cast<int>(threadIdx.x); index < tile.output.units;
         index += tiling.threads) {
        const Walk::Unit unit = tile.output.unit(index);
        int z = unit.plane;
        const int channel = tile.radices.block_channels.take(z);
        const ItemRecord<T> item = item_table<T>()[tile.radices.items.take(z)];
        if (channel >= item.channels || z >= item.outputs[Z] || unit.column >= item.outputs[X])
            continue;
        const int rows =
            tiling.folded ? tile.output.columns.quotient(item.outputs[X] - unit.column + pitch - 1)
                          : item.outputs[Y];
        const int end_row = min(unit.end_row, rows);
        const T *const staged =
            shared_at<T>(tiling.outputs_at) + (unit.plane * tiling.output_plane + unit.column);
        int64_t offset = channel * tile.sink.channel_stride + z * tile_stride(tile, Z) +
                         unit.first_row * row_stride + unit.column * tile_stride(tile, X);
#pragma unroll 4
        for (int row = unit.first_row; row < end_row; row++, offset += row_stride)
            item.origin[offset] = staged[row * pitch];
    }
}

#endif
