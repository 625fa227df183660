// Fills a block's shared memory with samples and taps.
//
// All the index arithmetic that a plane needs is done once, by one thread, into a table. A thread
// then walks down a column, and pays one addition for each copy while it is inside the input.
#ifndef OLACONV_DIRECT_CUDA_TILE_LOAD_CUH
#define OLACONV_DIRECT_CUDA_TILE_LOAD_CUH

#include "direct/cuda/tile.cuh"

template <class T>
struct alignas(16) PlaneRecord {
    const T *origin;     // moved along every axis but the tile's; null for all fill
    int64_t column, row; // coordinates of the first staged sample, along X and the row axis
    int first_inside, end_inside; // the staged rows that need no boundary along the row axis
};
static_assert(sizeof(PlaneRecord<float>) == PLANE_RECORD_BYTES);

template <class T, class Tap>
static __device__ __forceinline__ PlaneRecord<T> *plane_table(const TileArguments<T, Tap> &tile) {
    return shared_at<PlaneRecord<T>>(tile.tiling.choice.items * ITEM_RECORD_BYTES);
}

// How many of `rows` rows, `spacing` apart, come before `distance`.
static __device__ __forceinline__ int rows_before(int64_t distance, int64_t spacing, int rows) {
    if (distance <= 0)
        return 0;
    if (distance > (rows - 1) * spacing)
        return rows;
    return static_cast<int>(spacing == 1 ? distance : divide_up(distance, spacing));
}

template <class T, class Tap>
static __device__ __forceinline__ PlaneRecord<T> describe_plane(const TileArguments<T, Tap> &tile,
                                                                const BlockPlace &block, int plane,
                                                                int64_t first_channel) {
    const Tiling &tiling = tile.tiling;
    const Radices &radices = tile.radices;
    const Source<T> &source = tile.source;
    int tap_phase[AXES];
#pragma unroll
    for (int axis = X; axis >= Z; axis--)
        tap_phase[axis] = radices.tap_phases[axis].take(plane);
    const int64_t channel = first_channel + radices.stage_channels.take(plane);
    const ItemPlace item(tiling, radices, block, radices.items.take(plane));

    int64_t start[AXES];
#pragma unroll
    for (int index = 0; index < AXES; index++) {
        const Axis &axis = tile.geometry.axis[index];
        start[index] =
            item.first_output[index] * axis.step + tap_phase[index] * axis.dilation - axis.pad;
    }

    PlaneRecord<T> record = {nullptr, start[X] - tiling.lead, start[Y], 0, 0};
    if (item.present && channel < tile.geometry.input_channels)
        record.origin = source.along(
            source.map(item.batch_item, item.group * tile.geometry.input_channels + channel), Z,
            start[Z] + plane * tiling.axis[Z].spacing);
    int64_t row_width = 0; // along the row axis
    if (tiling.folded) {
        record.origin = source.along(record.origin, Y, start[Y]);
        record.row = record.column;
        row_width = tile.row_spacing - tiling.axis[X].spacing;
    }
    record.first_inside = rows_before(-record.row, tile.row_spacing, tile.input.rows);
    record.end_inside = rows_before(source.length[tile.row_axis] - row_width - record.row,
                                    tile.row_spacing, tile.input.rows);
    return record;
}

template <class T, class Tap>
static __device__ __forceinline__ void describe_planes(const TileArguments<T, Tap> &tile,
                                                       int64_t first_channel) {
    const Tiling &tiling = tile.tiling;
    const int planes = tiling.axis[Z].staged * tiling.choice.items * tiling.choice.stage_channels *
                       tiling.tap_phases;
#pragma unroll 1
    for (int plane = static_cast<int>(threadIdx.x); plane < planes; plane += tiling.threads)
        plane_table(tile)[plane] =
            describe_plane(tile, BlockPlace(tile.radices), plane, first_channel);
}

template <int WIDTH, class T>
static __device__ __forceinline__ void fill_samples(T *staged, T fill) {
    Pack<T, WIDTH> pack;
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        pack.at[i] = fill;
    *reinterpret_cast<Pack<T, WIDTH> *>(staged) = pack;
}

// Stages a unit's rows of a column that is WIDTH samples wide and starts at staged column `column`.
template <int WIDTH, class T, class Tap>
static __device__ __forceinline__ void stage_column(const TileArguments<T, Tap> &tile,
                                                    const PlaneRecord<T> &plane,
                                                    const Walk::Unit &unit, int column) {
    const Source<T> &source = tile.source;
    const int pitch = tile.tiling.axis[X].staged;
    const int64_t shift = column * tile.tiling.axis[X].spacing;
    const bool folded = tile.tiling.folded;
    const T *origin = folded ? plane.origin : source.along(plane.origin, X, plane.column + shift);
    const int64_t top = plane.row + (folded ? shift : 0);
    T *const staged =
        shared_at<T>(tile.tiling.samples_at) + (unit.plane * tile.tiling.input_plane + column);

    int row = unit.first_row;
    if (!origin) {
#pragma unroll 1
        for (; row < unit.end_row; row++)
            fill_samples<WIDTH>(staged + row * pitch, source.fill);
        return;
    }
    const int end_inside = min(plane.end_inside, unit.end_row);
#pragma unroll 1
    while (row < unit.end_row) {
        if (row >= plane.first_inside && row < end_inside) {
            const int64_t stride = source.stride[tile.row_axis];
            int64_t offset = (top + row * tile.row_spacing) * stride;
#pragma unroll 4
            for (; row < end_inside; row++, offset += tile.row_spacing * stride)
                copy_async<WIDTH * sizeof(T)>(staged + row * pitch, origin + offset);
            continue;
        }
        if (const T *sample = source.along(origin, tile.row_axis, top + row * tile.row_spacing))
            copy_async<WIDTH * sizeof(T)>(staged + row * pitch, sample);
        else
            fill_samples<WIDTH>(staged + row * pitch, source.fill);
        row++;
    }
}

// True if no boundary cuts through or reorders the vectors of a unit.
template <class T, class Tap>
static __device__ __forceinline__ bool vectors_stay_whole(const TileArguments<T, Tap> &tile,
                                                          const PlaneRecord<T> &plane,
                                                          const Walk::Unit &unit, int column) {
    if (tile.tiling.folded)
        return unit.first_row >= plane.first_inside && unit.end_row <= plane.end_inside;
    const int64_t first = plane.column + column, last = first + VECTOR_LENGTH<T> - 1;
    return tile.source.holds(X, first, last) ||
           (tile.source.boundary == OLACONV_BOUNDARY_CONSTANT &&
            (last < 0 || first >= tile.source.length[X]));
}

template <class T, class Tap>
static __device__ __forceinline__ void stage_samples(const TileArguments<T, Tap> &tile) {
    const int width = tile.loads_vectors ? VECTOR_LENGTH<T> : 1;
#pragma unroll 1
    for (int index = static_cast<int>(threadIdx.x); index < tile.input.units;
         index += tile.tiling.threads) {
        const Walk::Unit unit = tile.input.unit(index);
        const PlaneRecord<T> plane = plane_table(tile)[unit.plane];
        const int column = unit.column * width;
        if (tile.loads_vectors && vectors_stay_whole(tile, plane, unit, column)) {
            stage_column<VECTOR_LENGTH<T>>(tile, plane, unit, column);
            continue;
        }
#pragma unroll 1
        for (int i = 0; i < width; i++)
            stage_column<1>(tile, plane, unit, column + i);
    }
}

// Staged taps are banks of [item][set], each holding the stage's channels as the filter has them.
// `group_of(item)` gives the group of one of the block's items.
template <class T, class Tap, class GroupOf>
static __device__ __forceinline__ void stage_taps(const TileArguments<T, Tap> &tile,
                                                  int64_t first_channel, GroupOf group_of) {
    const Tiling &tiling = tile.tiling;
    const Radices &radices = tile.radices;
    const int count = (tiling.samples_at - tiling.taps_at) / VECTOR_BYTES;
    const int64_t channels = tile.geometry.input_channels;
#pragma unroll 1
    for (int index = static_cast<int>(threadIdx.x); index < count; index += tiling.threads) {
        int item = index;
        const int tap = radices.bank_vectors.take(item) * VECTOR_LENGTH<Tap>;
        const int set = BlockPlace(radices).first_set + radices.sets.take(item);
        const int64_t offset = first_channel * tiling.channel_taps + tap;
        if (set < tiling.sets && offset < channels * tiling.channel_taps)
            copy_async<VECTOR_BYTES>(
                shared_at<Vector<Tap>>(tiling.taps_at) + index,
                tile.taps + ((group_of(item) * tiling.sets + set) * channels * tiling.channel_taps +
                             offset));
    }
}

#endif
