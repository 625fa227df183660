// Takes a tile's sums from registers to the output.
//
// Aligned rows go straight out. Narrow stores from registers would write each sector several times,
// so other layouts can go through shared memory, from which threads write in the output's order.
#ifndef OLACONV_DIRECT_CUDA_TILED_STORE_CUH
#define OLACONV_DIRECT_CUDA_TILED_STORE_CUH

#include "direct/cuda/tiled/tables.cuh"

// The part of a worker's sums that lies inside the output. Like the tables, it seldom changes.
struct alignas(16) ThreadOutputs {
    int offset; // from the tile's origin
    // Counted from the thread's first output to the tensor's end. An idle thread has no rows.
    int rows, channels;
    int room; // outputs left along X in its last row, from its first
};

template <class T, class Tap>
static __device__ __forceinline__ ThreadOutputs thread_outputs(const TileArguments<T, Tap> &tile,
                                                               const TileRecord &record,
                                                               int worker) {
    const Tiling &tiling = tile.tiling;
    const TileView &view = tile.output_tile;
    bool present = worker < tiling.workers;
    ThreadOutputs owned = {0, 0, 1, 0};
    int room_x = 0, room_y = 0, first_row = 0;
    tile.threads.decode(worker, [&](int dimension, int distance) {
        const Extent &extent = view.extent[dimension];
        const auto room =
            static_cast<int>(smaller(extent.length - record.origin[dimension], INT32_MAX)) -
            distance;
        present = present && room > 0;
        owned.offset += static_cast<int>(distance * extent.stride);
        room_x = dimension == X ? room : room_x;
        room_y = dimension == Y ? room : room_y;
        first_row = dimension == Y ? distance : first_row;
        owned.channels = dimension == CHANNEL ? room : owned.channels;
    });
    const int room = tiling.folded ? room_x - first_row * view.fold_step : room_y;
    const int row_step = tiling.folded ? view.fold_step : tiling.axis[Y].output_period;
    owned.rows = present && room > 0 ? (room - 1) / row_step + 1 : 0;
    owned.room = tiling.folded ? room - (owned.rows - 1) * row_step : room_x;
    return owned;
}

// Stores a vector at `column` of one of a worker's rows, in packs of WIDTH. Rows end at a whole
// pack.
template <int WIDTH, class T, class Tap>
static __device__ __forceinline__ void store_vector(const TileArguments<T, Tap> &tile, T *first,
                                                    const ThreadOutputs &owned, int row, int column,
                                                    const Vector<T> &sums) {
    const int period = WIDTH == 1 ? tile.tiling.axis[X].output_period : 1;
    const int stride =
        WIDTH == 1 ? static_cast<int>(tile.output_tile.extent[X].stride) * period : 1;
#pragma unroll
    for (int i = 0; i < VECTOR_LENGTH<T>; i += WIDTH) {
        Pack<T, WIDTH> pack;
#pragma unroll
        for (int j = 0; j < WIDTH; j++)
            pack.at[j] = sums.at[i + j];
        if (column + i == 0 || (column + i) * period < owned.room ||
            (tile.tiling.folded && row + 1 < owned.rows))
            *reinterpret_cast<Pack<T, WIDTH> *>(first + (column + i) * stride) = pack;
    }
}

// Stores the sums of one pass.
template <int WIDTH, class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void store_directly(const TileArguments<T, Tap> &tile, T *origin,
                                                      const ThreadOutputs &owned, int first_row,
                                                      const Vector<T> (&sums)[ROWS][CHANNELS]) {
    const auto channel_stride = static_cast<int>(tile.output_tile.extent[CHANNEL].stride);
    origin = settled(origin + (owned.offset + first_row * tile.output_row_stride));
    const auto store_within = [&](int rows, int channels) {
#pragma unroll
        for (int row = 0; row < ROWS; row++)
#pragma unroll
            for (int channel = 0; channel < CHANNELS; channel++)
                if (row < rows && channel < channels)
                    store_vector<WIDTH>(
                        tile, origin + (row * tile.output_row_stride + channel * channel_stride),
                        owned, first_row + row, 0, sums[row][channel]);
    };
    // The usual case has constant bounds, so the compiler removes the tests.
    if (owned.rows - first_row >= ROWS && owned.channels >= CHANNELS)
        store_within(ROWS, CHANNELS);
    else
        store_within(owned.rows - first_row, owned.channels);
}

template <class T, class Tap>
static __device__ __forceinline__ void write_round(const TileArguments<T, Tap> &tile,
                                                   const TileRecord &record, T *origin,
                                                   int buffer_at, int round) {
    const TileView &view = tile.output_tile;
    const int rows_at = view.tables.rows_at + round * tile.round_rows.value * PLACE_BYTES;
    if (record.output_crosses_end) {
        for_each_at_signal_end(
            view, record, shared_at<Place>(rows_at), [&](const Place &place, int64_t x) {
                if (place.offset != Place::ABSENT && x < view.extent[X].length)
                    origin[place.offset] = *shared_at<T>(buffer_at + place.shared);
            });
        return;
    }
    for_each_unit(tile.output_work, [&](int index, int first_batch, int end_batch) {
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

// All threads must call this. It uses the buffer that has just been read.
template <class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void
store_through_shared(const TileArguments<T, Tap> &tile, const TileRecord &record, int buffer_at,
                     const ThreadOutputs &owned, const Vector<T> (&sums)[ROWS][CHANNELS]) {
    const Tiling &tiling = tile.tiling;
    const int row_bytes = tiling.axis[X].outputs * int{sizeof(T)};
    const int plane_bytes = tiling.output_plane * int{sizeof(T)};
    const int first_at = buffer_at + tile.threads.decode(thread_index(), [](int, int) {});
    int round = 0;
#pragma unroll 1
    for (int first = 0; first < CHANNELS; first += tiling.round_channels, round++) {
        __syncthreads();
#pragma unroll
        for (int channel = 0; channel < CHANNELS; channel++) {
            if (owned.rows == 0 || channel < first || channel >= first + tiling.round_channels)
                continue;
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                *shared_at<Vector<T>>(first_at + (channel - first) * plane_bytes +
                                      row * row_bytes) = sums[row][channel];
        }
        __syncthreads();
        write_round(tile, record, tile.output + record.output_offset, buffer_at, round);
    }
}

#endif
