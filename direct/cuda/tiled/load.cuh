// Starts the copies that fill one of a block's two buffers with a stage's samples and taps.
#ifndef OLACONV_DIRECT_CUDA_TILED_LOAD_CUH
#define OLACONV_DIRECT_CUDA_TILED_LOAD_CUH

#include "direct/cuda/tiled/tables.cuh"

// Stages some rows of a column that is WIDTH samples wide.
template <int WIDTH, class T, class Tap>
static __device__ __forceinline__ void stage_column(const TileArguments<T, Tap> &tile,
                                                    const T *origin, int buffer_at, int index,
                                                    int first_batch, int end_batch) {
    const TableShape &tables = tile.tiling.input;
    const Place column = shared_at<Place>(tables.columns_at)[index];
    const bool present = column.offset != Place::ABSENT;
    const T *const samples = settled(origin + (present ? column.offset : 0));
    char *const staged = shared_at<char>(buffer_at + column.shared);
    const RowBatch *const rows = shared_at<RowBatch>(tables.rows_at);

    int batch = first_batch;
    const int end_whole = tile.fills_zeros ? min(end_batch, tile.whole_batches) : 0;
#pragma unroll 1
    for (; batch < end_whole; batch++) {
        const RowBatch places = rows[batch];
#pragma unroll
        for (const Place &row : places.at)
            copy_or_zero_async<WIDTH * sizeof(T)>(staged + row.shared, samples + row.offset,
                                                  present && row.offset != Place::ABSENT);
    }
#pragma unroll 1
    for (int i = batch * ROW_BATCH; i < min(end_batch * ROW_BATCH, tables.rows); i++) {
        const Place row = shared_at<Place>(tables.rows_at)[i];
        T *const destination = reinterpret_cast<T *>(staged + row.shared);
        if (present && row.offset != Place::ABSENT)
            copy_async<WIDTH * sizeof(T)>(destination, samples + row.offset);
        else
            for (int j = 0; j < WIDTH; j++)
                destination[j] = tile.source.fill;
    }
}

template <int WIDTH, class T, class Tap>
static __device__ __forceinline__ void stage_packs(const TileArguments<T, Tap> &tile,
                                                   const TileRecord &record, const T *origin,
                                                   int buffer_at) {
    const int first = record.first_whole, end = record.end_whole;
    for_each_unit(tile.input_work, [&](int pack, int first_batch, int end_batch) {
        const int column = pack * WIDTH;
        if (WIDTH == 1 || (column >= first && column < end))
            stage_column<WIDTH>(tile, origin, buffer_at, column, first_batch, end_batch);
    });
}

// Stages, one element at a time, the columns at the two sides where a boundary breaks up packs.
template <class T, class Tap>
static __device__ __forceinline__ void stage_sides(const TileArguments<T, Tap> &tile,
                                                   const TileRecord &record, const T *origin,
                                                   int buffer_at) {
    constexpr int LANES = 8;
    const int first = record.first_whole, end = record.end_whole;
    const int left = first + tile.tiling.input.columns - end;
#pragma unroll 1
    for (int i = thread_index() % LANES; i < left; i += LANES)
#pragma unroll 1
        for (int batch = thread_index() / LANES; batch < tile.input_work.batches;
             batch += tile.tiling.threads / LANES)
            stage_column<1>(tile, origin, buffer_at, i < first ? i : i - first + end, batch,
                            batch + 1);
}

template <class T, class Tap>
static __device__ __forceinline__ void stage_at_signal_end(const TileArguments<T, Tap> &tile,
                                                           const TileRecord &record,
                                                           const T *origin, int buffer_at) {
    const Source<T> &source = tile.source;
    for_each_at_signal_end(tile.input_tile, record, shared_at<Place>(tile.tiling.input.rows_at),
                           [&](const Place &place, int64_t x) {
                               const T *line = place.offset == Place::ABSENT
                                                   ? nullptr
                                                   : origin + (place.offset - x * source.stride[X]);
                               T *const staged = shared_at<T>(buffer_at + place.shared);
                               if (const T *sample = source.along(line, X, x))
                                   copy_async<sizeof(T)>(staged, sample);
                               else
                                   *staged = source.fill;
                           });
}

template <class T, class Tap>
static __device__ __forceinline__ void
stage_taps(const TileArguments<T, Tap> &tile, const TileRecord &record, int stage, int buffer_at) {
    const Tiling &tiling = tile.tiling;
#pragma unroll 1
    for (int index = thread_index(); index < tiling.taps_bytes / VECTOR_BYTES;
         index += tiling.threads) {
        int group = index;
        const int vector = tile.set_vectors.take(group), set = tile.sets.take(group);
        // A set beyond its group's last copies taps that go unused, which is harmless. One beyond
        // the last group would read outside the filter.
        const int64_t global_set = record.first_set + group * tiling.sets + set;
        if (global_set < tile.input_tile.extent[GROUP].length * tiling.sets)
            copy_async<VECTOR_BYTES>(
                shared_at<Vector<Tap>>(buffer_at) + index,
                reinterpret_cast<const Vector<Tap> *>(tile.taps) +
                    ((global_set * tiling.stages + stage) * tile.set_vectors.value + vector));
    }
}

// All threads must call this, after a barrier that follows the last use of the buffer.
template <class T, class Tap>
static __device__ __forceinline__ void start_stage(const TileArguments<T, Tap> &tile, int which,
                                                   int stage, int buffer) {
    const Tiling &tiling = tile.tiling;
    const TileRecord &record = tile_records()[which];
    if (stage == 0 && record.new_input_tables) {
        build_tables(tile.input_tile, record, tile.source.boundary, 1, tile.input_rows);
        __syncthreads();
        if (which == 0)
            wait_for_previous_kernel();
    }

    const T *const origin =
        settled(tile.source.data + (record.input_offset + stage * tile.stage_stride));
    const int buffer_at = tiling.samples_at + buffer * tiling.samples_bytes;
    if (record.input_crosses_end) {
        stage_at_signal_end(tile, record, origin, buffer_at);
    } else {
        with_length<VECTOR_LENGTH<T>>(tile.load_length, [&]<int WIDTH>() {
            stage_packs<WIDTH>(tile, record, origin, buffer_at);
        });
        if (record.end_whole - record.first_whole < tiling.input.columns)
            stage_sides(tile, record, origin, buffer_at);
    }

    if (!tiling.fixed_taps || which == 0)
        stage_taps(tile, record, stage, tiling.taps_at + buffer * tiling.taps_bytes);
}

#endif
