// Copies a stage's samples to shared memory without transposing them: as
// [channel][item][row][pixel], or as [slice][item][row][pixel][channel] if the input's channels are
// interleaved.
//
// A thread moves one load tile at a time, always at the same four samples across its lines. Strides
// and boundaries are resolved once, into one table of line offsets and one of pixel offsets.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_STAGE_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_STAGE_CUH

#include "direct/cuda/matrix/tile.cuh"

template <class T>
class MatrixStager {
  public:
    struct alignas(VECTOR_BYTES) Stage {
        const T *samples;
        int channels, k_blocks; // no channels in a plane of fill values
    };

    // The tables are ready after a barrier.
    __device__ __forceinline__ explicit MatrixStager(const MatrixTile<T> &tile)
        : tile(tile), arguments(tile.arguments), matrix(tile.matrix),
          source(arguments.direct_sum.source) {
        for_each_in_block(matrix.staged_pixels, [&](int pixel) {
            pixels()[pixel] =
                offset_along(X, PIXEL, pixel - matrix.toeplitz.lead, pixel % LOAD_TILE_SIDE);
        });
        for_each_in_block(matrix.lines, [&](int line) { lines()[line] = line_offset(line); });
        for_each_in_block(matrix.part_stages,
                          [&](int stage) { stage_at(stage) = describe_stage(stage); });
    }

    __device__ __forceinline__ Stage &stage_at(int stage) const {
        return shared_at<Stage>(matrix.at.stages)[stage];
    }

    // The samples are in the buffer after wait_for_copies and a barrier.
    __device__ __forceinline__ void start_load(int iteration, int number, int buffer) const {
        const Stage stage = stage_at(number);
        const T *const samples =
            stage.samples + static_cast<unsigned>(iteration) * arguments.input_step;
        for_each_in_block(arguments.loaders, [&](int index) {
            const LoadTile load_tile =
                load_tile_at(arguments.load_tiles.take(index), stage.channels);
            with_length<LOAD_TILE_SIDE>(
                arguments.has_whole_load_tiles ? arguments.load_width
                                               : width_for(load_tile.offsets),
                [&]<int WIDTH>() {
                    move_lines<WIDTH>(buffer + load_tile.at, samples, load_tile.offsets,
                                      index * LOAD_TILE_SIDE,
                                      stage.channels * arguments.channel_lines);
                });
        });
    }

  private:
    static constexpr int SIZE = sizeof(T);
    using Offsets = int[LOAD_TILE_SIDE];

    struct LoadTile {
        Offsets offsets;
        int at;
    };

    const MatrixTile<T> &tile;
    const MatrixArguments<T> &arguments;
    const Matrix &matrix;
    const Source<T> &source;

    __device__ __forceinline__ int *pixels() const { return shared_at<int>(matrix.at.pixels); }
    __device__ __forceinline__ int *lines() const { return shared_at<int>(matrix.at.lines); }

    __device__ __forceinline__ int first_signal() const {
        return matrix.has_signals ? tile.first[ROW] : 0;
    }

    // Returns the input offset of a staged row or pixel. It is ABSENT where the fill value stands,
    // and from `spare` places after the last sample that the tile's outputs read.
    __device__ __forceinline__ int offset_along(int axis, int d, int place, int spare) const {
        const Axis &along = tile.geometry.axis[axis];
        const int window = tile.geometry.epilogue.pooling ? 2 : 1;
        const int read = (window * tile.count(d) - 1) * static_cast<int>(along.step) +
                         static_cast<int>(filter_extent(&along));
        const int64_t index = extended_index(
            window * along.step * tile.first[d] - along.pad + place, along.input, source.boundary);
        return place < read + spare && index >= 0
                   ? static_cast<int>((index - (axis == Y ? first_signal() : 0)) *
                                      along.input_stride)
                   : ABSENT;
    }

    __device__ __forceinline__ int line_offset(int channel) const {
        const int row = offset_along(Y, ROW, arguments.line_rows.take(channel), 0);
        const int item = arguments.line_items.take(channel);
        return row != ABSENT && item < tile.count(ITEM)
                   ? static_cast<int>(row + item * source.batch_stride +
                                      channel * source.channel_stride)
                   : ABSENT;
    }

    __device__ __forceinline__ Stage describe_stage(int stage) const {
        const Axis &depth = tile.geometry.axis[Z];
        const int64_t inputs = tile.geometry.input_channels;
        const int k_block = matrix.toeplitz.slices * matrix.toeplitz.pixel_channels;
        int tap_z = tile.part * matrix.part_stages + stage;
        const int first_k_block = arguments.plane_stages.take(tap_z) * matrix.stage_k_blocks;
        if (tap_z >= depth.taps) // the last part may be short
            return {source.data, 0, 0};
        const int k_blocks = min(matrix.stage_k_blocks, matrix.toeplitz.k_blocks - first_k_block);
        const int channel = first_k_block * k_block;
        const T *const map = source.map(tile.first[ITEM], tile.group * inputs + channel) +
                             first_signal() * source.stride[Y];
        const T *const plane =
            source.along(map, Z, tile.z * depth.step - depth.pad + tap_z * depth.dilation);
        return {plane ? plane : map,
                plane ? min(static_cast<int>(inputs) - channel, k_blocks * k_block) : 0, k_blocks};
    }

    __device__ __forceinline__ LoadTile load_tile_at(int number, int channels) const {
        LoadTile load_tile;
        if (!matrix.loads_pixels) {
            load_vectors(load_tile.offsets, pixels() + number * LOAD_TILE_SIDE);
            load_tile.at = number * LOAD_TILE_SIDE * SIZE;
            return load_tile;
        }
        const int slice = arguments.slices.take(number), pixel = pixels()[number];
#pragma unroll
        for (int i = 0; i < LOAD_TILE_SIDE; i++)
            load_tile.offsets[i] =
                pixel != ABSENT && slice * SLICE_CHANNELS + i < channels
                    ? pixel + (slice * SLICE_CHANNELS + i) * static_cast<int>(source.channel_stride)
                    : ABSENT;
        load_tile.at = slice * matrix.slice_bytes + number * SLICE_CHANNELS * SIZE;
        return load_tile;
    }

    // How many samples of a load tile's line move in one access. Only a boundary makes it less than
    // load_width.
    __device__ __forceinline__ int width_for(const Offsets &offsets) const {
        const auto follows = [&](int i, int distance) {
            return offsets[i + distance] == (offsets[i] == ABSENT ? ABSENT : offsets[i] + distance);
        };
        if (arguments.load_width == 1 || !follows(0, 1) || !follows(2, 1) ||
            (offsets[0] | offsets[2]) % 2 != 0)
            return 1;
        return arguments.load_width == LOAD_TILE_SIDE && follows(0, 2) &&
                       offsets[0] % LOAD_TILE_SIDE == 0
                   ? LOAD_TILE_SIDE
                   : 2;
    }

    template <int WIDTH>
    __device__ __forceinline__ void move_lines(int at, const T *samples, const Offsets &across,
                                               int first, int present_lines) const {
        const int pitch = arguments.line_bytes;
        const T *starts[LOAD_TILE_SIDE];
#pragma unroll
        for (int i = 0; i < LOAD_TILE_SIDE; i += WIDTH)
            starts[i] = settled(displaced(samples, across[i]));
        Offsets down, next;
        load_vectors(next, lines() + min(first, matrix.lines - LOAD_TILE_SIDE));
#pragma unroll 1
        for (int line = first; line < matrix.lines; line += arguments.line_step) {
            memcpy(down, next, sizeof down);
            load_vectors(next,
                         lines() + min(line + arguments.line_step, matrix.lines - LOAD_TILE_SIDE));
            // Calls `move` with a line, its first sample, whether that exists, and its source.
            const auto for_each_piece = [&](auto move) {
#pragma unroll
                for (int row = 0; row < LOAD_TILE_SIDE; row++)
#pragma unroll
                    for (int i = 0; i < LOAD_TILE_SIDE; i += WIDTH)
                        move(row, i,
                             (down[row] != ABSENT) & (across[i] != ABSENT) &
                                 (row < present_lines - line),
                             displaced(starts[i], down[row]));
            };
            char *const cells = shared_at<char>(at + line * pitch);
            if constexpr (WIDTH * SIZE >= 4)
                start_copies<WIDTH>(cells, pitch, for_each_piece);
            else
                move_through_registers<WIDTH>(cells, pitch, for_each_piece);
        }
    }

    template <int WIDTH, class Pieces>
    __device__ __forceinline__ void start_copies(char *cells, int pitch,
                                                 Pieces for_each_piece) const {
        constexpr int BYTES = WIDTH * SIZE;
        if (arguments.fill_word == 0) {
            for_each_piece([&](int row, int i, bool exists, const T *from) {
                copy_or_zero_async<BYTES>(cells + row * pitch + i * SIZE, from, exists);
            });
            return;
        }
        Pack<unsigned, BYTES / 4> fill;
        for (unsigned &part : fill.at)
            part = arguments.fill_word;
        for_each_piece([&](int row, int i, bool exists, const T *) {
            if (!exists)
                *reinterpret_cast<Pack<unsigned, BYTES / 4> *>(cells + row * pitch + i * SIZE) =
                    fill;
        });
        for_each_piece([&](int row, int i, bool exists, const T *from) {
            if (exists)
                copy_async<BYTES>(cells + row * pitch + i * SIZE, from);
        });
    }

    // cp.async moves at least 4 bytes, so smaller pieces go through registers. All loads come
    // before any store, so that their latencies overlap.
    template <int WIDTH, class Pieces>
    __device__ __forceinline__ void move_through_registers(char *cells, int pitch,
                                                           Pieces for_each_piece) const {
        unsigned pieces[LOAD_TILE_SIDE][LOAD_TILE_SIDE];
        for_each_piece([&](int row, int i, bool exists, const T *from) {
            pieces[row][i] = arguments.fill_word >> 8 * (4 - WIDTH * SIZE);
            load_bytes_if<WIDTH * SIZE>(exists, pieces[row][i], from);
        });
#pragma unroll
        for (int row = 0; row < LOAD_TILE_SIDE; row++) {
            Pack<unsigned, SIZE> words = {};
#pragma unroll
            for (int i = 0; i < LOAD_TILE_SIDE; i += WIDTH)
                words.at[i * SIZE / 4] += pieces[row][i] << i * SIZE % 4 * 8;
            *reinterpret_cast<Pack<unsigned, SIZE> *>(cells + row * pitch) = words;
        }
    }
};

#endif
