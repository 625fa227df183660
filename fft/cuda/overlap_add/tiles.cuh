// The first and last steps of overlap-add: cutting the input into tiles, and gathering the output
// from them. fft/cuda/overlap_add/blocking.h has the index mathematics.
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_TILES_CUH
#define OLACONV_FFT_CUDA_OVERLAP_ADD_TILES_CUH

#include "fft/cuda/overlap_add/blocking.h"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/launch.cuh"

// Shares out the elements of many equal lines. A thread takes several from one line, so that it
// finds the line once and has several loads in flight.
struct Lines {
    static constexpr int THREADS = 256, PER_THREAD = 8;
    int count, length;
    Divisor lanes, segments; // threads side by side on a line; such runs along it

    Lines(int64_t line_count, int64_t line_length)
        : count(static_cast<int>(line_count)), length(static_cast<int>(line_length)) {
        int width = 1;
        while (width < THREADS && width < length && (width < 16 || width * PER_THREAD < length))
            width *= 2;
        lanes = Divisor(width);
        segments = Divisor(divide_up(length, int64_t{width} * PER_THREAD));
    }

    Grid grid() const {
        return {divide_up(count, THREADS / lanes.value) * segments.value, THREADS};
    }

    // The thread's elements are first + i * lanes, for i below PER_THREAD.
    __device__ __forceinline__ bool find(int &line, int &first) const {
        int line_in_block = static_cast<int>(threadIdx.x), block = static_cast<int>(blockIdx.x);
        first = lanes.take(line_in_block) + segments.take(block) * lanes.value * PER_THREAD;
        line = block * lanes.quotient(THREADS) + line_in_block;
        return line < count && first < length;
    }
};

// A chunk's tiles, for its input channels or its output channels.
struct ChunkTiles {
    Chunk chunk;
    Divisor size[AXES], hop[AXES], blocks[AXES];
    Divisor transforms, items, channels; // for each item, for each channel, and in a group
    int points;

    ChunkTiles(const Geometry &geometry, const Blocking &blocking, const Chunk &which,
               int64_t channel_count)
        : chunk(which), items(blocking.items), channels(channel_count) {
        const ChunkSizes sizes = chunk_sizes(&geometry, &blocking);
        transforms = Divisor(sizes.transforms / blocking.items);
        points = static_cast<int>(sizes.points);
        for (int axis = 0; axis < AXES; axis++) {
            size[axis] = Divisor(blocking.axis[axis].size);
            hop[axis] = Divisor(blocking.axis[axis].hop);
            blocks[axis] = Divisor(blocking.axis[axis].blocks);
        }
    }
};

// The tiles that one complex transform carries.
template <class T>
constexpr int TILES_PER_TRANSFORM = Traits<T>::COMPLEX ? 1 : 2;

// Reads a thread's elements of line (z, y) of one tile; what lies outside the block is zero.
template <class T>
static __device__ __forceinline__ void
read_tile_line(T (&values)[Lines::PER_THREAD], const Source<T> &source, const ChunkTiles &tiles,
               int item, int64_t channel, int tile, const int (&at)[AXES], int lanes) {
    const Chunk &chunk = tiles.chunk;
    int start[AXES], room[AXES];
#pragma unroll
    for (int axis = X; axis >= Z; axis--) {
        start[axis] = tiles.blocks[axis].take(tile) * tiles.hop[axis].value + at[axis];
        room[axis] = min(tiles.hop[axis].value - at[axis],
                         static_cast<int>(chunk.axis[axis].inputs) - start[axis]);
    }
    if (tile > 0 || room[Z] <= 0 || room[Y] <= 0 || room[X] <= 0)
        return;

    const T *line = source.map(chunk.first_item + item, channel);
    line = source.along(line, Z, chunk.axis[Z].first_input + start[Z]);
    line = source.along(line, Y, chunk.axis[Y].first_input + start[Y]);
    const int64_t x = chunk.axis[X].first_input + start[X];
    if (line && source.holds(X, x, x + min(room[X] - 1, (Lines::PER_THREAD - 1) * lanes))) {
        line += x * source.stride[X];
#pragma unroll
        for (int i = 0; i < Lines::PER_THREAD; i++)
            if (i * lanes < room[X])
                values[i] = line[i * lanes * source.stride[X]];
        return;
    }
#pragma unroll
    for (int i = 0; i < Lines::PER_THREAD; i++)
        if (i * lanes < room[X])
            values[i] = source.read(source.along(line, X, x + i * int64_t{lanes}));
}

// Fills every transform of the chunk, so that those without a tile hold zeros.
template <class T>
static __global__ void __launch_bounds__(Lines::THREADS)
    cut_tiles(const __grid_constant__ Source<T> source, const __grid_constant__ ChunkTiles tiles,
              Lines lines, Complex<RealOf<T>> *points) {
    int line, at[AXES];
    if (!lines.find(line, at[X]))
        return;
    points += int64_t{line} * lines.length + at[X];
    at[Y] = tiles.size[Y].take(line);
    at[Z] = tiles.size[Z].take(line);
    const int transform = tiles.transforms.take(line), item = tiles.items.take(line),
              channel = line;

    T parts[TILES_PER_TRANSFORM<T>][Lines::PER_THREAD] = {};
    if (item < tiles.chunk.items && channel < tiles.chunk.groups * tiles.channels.value) {
#pragma unroll
        for (int part = 0; part < TILES_PER_TRANSFORM<T>; part++)
            read_tile_line(parts[part], source, tiles, item,
                           tiles.chunk.first_group * tiles.channels.value + channel,
                           transform * TILES_PER_TRANSFORM<T> + part, at, lines.lanes.value);
    }
#pragma unroll
    for (int i = 0; i < Lines::PER_THREAD; i++) {
        const int x = i * lines.lanes.value;
        if (at[X] + x >= lines.length)
            return;
        if constexpr (Traits<T>::COMPLEX)
            points[x] = parts[0][i];
        else
            points[x] = {parts[0][i], parts[1][i]};
    }
}

// Where one output stands along one axis: at `index` of `block`, and a hop further into the one
// before, if that block's tail reaches it.
struct Overlap {
    int block, index;
    bool in_block, in_previous;

    __device__ __forceinline__ Overlap(const ChunkTiles &tiles, int axis, int position) {
        const int hop = tiles.hop[axis].value, size = tiles.size[axis].value;
        block = min(tiles.hop[axis].quotient(max(position, 0)), tiles.blocks[axis].value - 1);
        index = position - block * hop;
        in_block = position >= 0 && index < size;
        in_previous = block > 0 && index < size - hop;
    }
};

// The outputs of a chunk, as positions in its full convolution.
struct ChunkOutputs {
    Divisor count[AXES], items;
    int lead[AXES], step[AXES];

    ChunkOutputs(const Geometry &geometry, const Chunk &chunk)
        : items(chunk.items), lead(), step() {
        for (int axis = 0; axis < AXES; axis++) {
            count[axis] = Divisor(chunk.axis[axis].outputs);
            lead[axis] = static_cast<int>(chunk.axis[axis].lead);
            step[axis] = count[axis].value > 1 ? static_cast<int>(geometry.axis[axis].step) : 0;
        }
    }

    __device__ __forceinline__ int position(int axis, int output) const {
        return lead[axis] + output * step[axis];
    }
};

// `points` holds one map's transforms.
template <class T>
static __device__ __forceinline__ T tile_value(const Complex<RealOf<T>> *points,
                                               const ChunkTiles &tiles, int tile, int point) {
    constexpr unsigned PARTS = TILES_PER_TRANSFORM<T>;
    const auto index = static_cast<unsigned>(tile);
    return reinterpret_cast<const T *>(
        points)[(index / PARTS * tiles.points + point) * PARTS + index % PARTS];
}

template <class T>
static __global__ void __launch_bounds__(Lines::THREADS)
    gather_tiles(const Complex<RealOf<T>> *points, const __grid_constant__ ChunkTiles tiles,
                 const __grid_constant__ ChunkOutputs outputs, Lines lines, Sink<T> sink) {
    int line, first;
    if (!lines.find(line, first))
        return;
    const int y = outputs.count[Y].take(line), z = outputs.count[Z].take(line);
    const int item = outputs.items.take(line), channel = line;
    const Overlap along_z(tiles, Z, outputs.position(Z, z)),
        along_y(tiles, Y, outputs.position(Y, y));
    points += (int64_t{channel} * tiles.items.value + item) * tiles.transforms.value * tiles.points;

    T sums[Lines::PER_THREAD] = {};
#pragma unroll 1
    for (int back_z = 0; back_z < along_z.in_block + along_z.in_previous; back_z++)
#pragma unroll 1
        for (int back_y = 0; back_y < along_y.in_block + along_y.in_previous; back_y++) {
            const int tile =
                ((along_z.block - back_z) * tiles.blocks[Y].value + along_y.block - back_y) *
                tiles.blocks[X].value;
            const int point = ((along_z.index + back_z * tiles.hop[Z].value) * tiles.size[Y].value +
                               along_y.index + back_y * tiles.hop[Y].value) *
                              tiles.size[X].value;
#pragma unroll
            for (int i = 0; i < Lines::PER_THREAD; i++) {
                const int x = min(first + i * lines.lanes.value, lines.length - 1);
                const Overlap along_x(tiles, X, outputs.position(X, x));
                T own = {}, tail = {};
                if (along_x.in_block)
                    own = tile_value<T>(points, tiles, tile + along_x.block, point + along_x.index);
                if (along_x.in_previous)
                    tail = tile_value<T>(points, tiles, tile + along_x.block - 1,
                                         point + along_x.index + tiles.hop[X].value);
                sums[i] = sums[i] + (own + tail);
            }
        }

    const Chunk &chunk = tiles.chunk;
    T *const output =
        sink.at(chunk.first_item + item, chunk.first_group * tiles.channels.value + channel,
                chunk.axis[Z].first_output + z, chunk.axis[Y].first_output + y,
                chunk.axis[X].first_output + first);
#pragma unroll
    for (int i = 0; i < Lines::PER_THREAD; i++)
        if (first + i * lines.lanes.value < lines.length)
            output[i * lines.lanes.value * sink.stride[X]] = sums[i];
}

#endif
