// Takes a tile's sums from registers to the output.
//
// Aligned rows go straight out as vectors. Any other layout goes through shared memory, from which
// the threads write in the order of the output's addresses.
#ifndef OLACONV_DIRECT_CUDA_TILE_STORE_CUH
#define OLACONV_DIRECT_CUDA_TILE_STORE_CUH

#include "direct/cuda/tile_tables.cuh"

// The part of a thread's sums that lies inside the output. Like the tables, it seldom changes.
struct Share {
    int offset;         // from the tile's origin
    int shared;         // among the outputs in shared memory, in bytes
    int rows, channels; // no rows if the thread has nothing to do
};

template <int ROWS, class T, class Tap>
static __device__ __forceinline__ Share share_of(const TileArguments<T, Tap> &tile,
                                                 const TileRecord &record) {
    const Tiling &tiling = tile.tiling;
    const TileView &view = tile.output_tile;
    const TileChoice &choice = tiling.choice;
    bool present = thread_index() < choice.threads[Z] * choice.threads[Y] * choice.threads[X] *
                                        choice.sets * tiling.maps;
    Share share = {0, 0, 0, 1};
    int room_x = 0, room_y = 0, first_row = 0;
    share.shared = tile.threads.decode(thread_index(), [&](int dimension, int distance) {
        const Extent &extent = view.extent[dimension];
        const auto room =
            static_cast<int>(smaller(extent.length - record.origin[dimension], INT32_MAX)) -
            distance;
        present = present && room > 0;
        share.offset += static_cast<int>(distance * extent.stride);
        room_x = dimension == X ? room : room_x;
        room_y = dimension == Y ? room : room_y;
        first_row = dimension == Y ? distance : first_row;
        share.channels = dimension == CHANNEL ? room : share.channels;
    });
    const int room = tiling.folded ? room_x - first_row * view.fold_step : room_y;
    const int row_step = tiling.folded ? view.fold_step : tiling.axis[Y].output_period;
#pragma unroll
    for (int row = 0; row < ROWS; row++)
        share.rows += present && row * row_step < room;
    return share;
}

template <class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void store_vectors(const TileArguments<T, Tap> &tile, T *origin,
                                                     const Share &share,
                                                     const Vector<T> (&sums)[ROWS][CHANNELS]) {
    const Extent(&extent)[DIMENSIONS] = tile.output_tile.extent;
    const auto row_stride = static_cast<int>(extent[Y].stride * tile.tiling.axis[Y].output_period);
    const auto channel_stride = static_cast<int>(extent[CHANNEL].stride);
    T *const first = settled(origin + share.offset);
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (row < share.rows && (channel == 0 || channel < share.channels))
                *reinterpret_cast<Vector<T> *>(
                    first + (row * row_stride + channel * channel_stride)) = sums[row][channel];
}

template <class T, class Tap>
static __device__ __forceinline__ void write_round(const TileArguments<T, Tap> &tile,
                                                   const TileRecord &record, T *origin,
                                                   int buffer_at, int round) {
    const TileView &view = tile.output_tile;
    const int rows_at = view.tables.rows_at + round * tile.round_rows.value * PLACE_BYTES;
    if (record.ragged_output) {
        for_each_ragged(view, record, shared_at<Place>(rows_at),
                        [&](const Place &place, int64_t x) {
                            if (place.offset != Place::ABSENT && x < view.extent[X].length)
                                origin[place.offset] = *shared_at<T>(buffer_at + place.shared);
                        });
        return;
    }
    for_each_unit(tile.output_walk, [&](int index, int first_batch, int end_batch) {
        const Place column = shared_at<Place>(view.tables.columns_at)[index];
        if (column.offset == Place::ABSENT)
            return;
        T *const outputs = settled(origin + column.offset);
        const char *const staged = shared_at<char>(buffer_at + column.shared);
#pragma unroll 1
        for (int batch = first_batch; batch < end_batch; batch++) {
            const RowBatch rows = shared_at<RowBatch>(rows_at)[batch];
            T values[ROW_BATCH];
#pragma unroll
            for (int i = 0; i < ROW_BATCH; i++)
                values[i] = *reinterpret_cast<const T *>(staged + rows.at[i].shared);
#pragma unroll
            for (int i = 0; i < ROW_BATCH; i++)
                if (rows.at[i].offset != Place::ABSENT)
                    outputs[rows.at[i].offset] = values[i];
        }
    });
}

// All threads must call this. It uses the buffer that has just been swept.
template <class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void
store_through_shared(const TileArguments<T, Tap> &tile, const TileRecord &record, int buffer_at,
                     const Share &share, const Vector<T> (&sums)[ROWS][CHANNELS]) {
    const Tiling &tiling = tile.tiling;
    const int row_bytes = tiling.axis[X].outputs * int{sizeof(T)};
    const int plane_bytes = tiling.output_plane * int{sizeof(T)};
    int round = 0;
#pragma unroll 1
    for (int first = 0; first < CHANNELS; first += tiling.round_channels, round++) {
        __syncthreads();
#pragma unroll
        for (int channel = 0; channel < CHANNELS; channel++) {
            if (share.rows == 0 || channel < first || channel >= first + tiling.round_channels)
                continue;
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                *shared_at<Vector<T>>(buffer_at + share.shared + (channel - first) * plane_bytes +
                                      row * row_bytes) = sums[row][channel];
        }
        __syncthreads();
        write_round(tile, record, tile.output + record.output_offset, buffer_at, round);
    }
}

#endif
