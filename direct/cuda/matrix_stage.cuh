// Brings a tile's samples to shared memory, as [slab][item][row][pixel][channel].
//
// A thread moves a *quad*: four pixels of four rows, or of four channels. Strides and boundaries
// live in two tables, of the offsets of the tile's rows and of its pixels.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_STAGE_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_STAGE_CUH

#include "direct/cuda/matrix_tile.cuh"

template <class T>
class MatrixStager {
  public:
    // The tables are ready after a barrier.
    __device__ __forceinline__ explicit MatrixStager(const MatrixTile<T> &tile)
        : tile(tile), arguments(tile.arguments), matrix(tile.matrix),
          source(arguments.definition.source), pixels(shared_at<int>(matrix.tables_at)),
          rows(pixels + matrix.staged_pixels) {
        const int window = tile.geometry.epilogue.pooling ? 2 : 1;
#pragma unroll 1
        for (int i = thread_index(); i < matrix.staged_pixels + matrix.staged_rows;
             i += static_cast<int>(blockDim.x)) {
            const bool is_row = i >= matrix.staged_pixels;
            const Axis &along = tile.geometry.axis[is_row ? Y : X];
            const int place = is_row ? i - matrix.staged_pixels : i;
            const int lead = is_row ? 0 : matrix.weave.lead;
            const int first = window * (is_row ? tile.first[ROW] : tile.first[PIXEL]);
            const int outputs = window * (is_row ? tile.count(ROW) : tile.count(PIXEL));
            const int read = lead + (outputs - 1) * static_cast<int>(along.step) +
                             static_cast<int>(filter_extent(&along));
            const int64_t index = extended_index(first * along.step - along.pad - lead + place,
                                                 along.input, source.boundary);
            const bool is_needed = (is_row ? place : place / QUAD * QUAD) < read;
            pixels[i] =
                is_needed && index >= 0 ? static_cast<int>(index * along.input_stride) : ABSENT;
        }
    }

    // The samples are there after a barrier.
    __device__ __forceinline__ void load(int tap_z, int first_bundle) const {
        const Axis &depth = tile.geometry.axis[Z];
        const Weave &weave = matrix.weave;
        const int first_channel = first_bundle * weave.slabs * weave.pixel_channels;
        const int channels = static_cast<int>(tile.geometry.input_channels) - first_channel;
        const T *const plane = source.along(
            source.map(tile.first[ITEM], tile.group * tile.geometry.input_channels + first_channel),
            Z, tile.z * depth.step - depth.pad + tap_z * depth.dilation);
#pragma unroll 1
        for (int index = thread_index(); index < arguments.quad_count;
             index += static_cast<int>(blockDim.x)) {
            int slab = index;
            const int near_slab = arguments.near_slabs.take(slab),
                      quad = arguments.quads.take(slab);
            const int line = arguments.lines.take(slab), item = arguments.items.take(slab);
            slab += near_slab;
            const int channel = slab * weave.pixel_channels;
            const bool exists = plane && item < tile.count(ITEM) && channel < channels;
            const T *const map = settled(
                exists ? plane + (item * source.batch_stride + channel * source.channel_stride)
                       : source.data);
            char *const cells =
                shared_at<char>(slab * matrix.slab_bytes + item * matrix.item_bytes +
                                quad * QUAD * SIZE * weave.pixel_channels);
            Offsets across;
            load_vectors(across, pixels + quad * QUAD);
            if (weave.pixel_channels == 1)
                load_rows(cells + line * QUAD * matrix.row_bytes, map, exists, line, across);
            else
                load_pixels(cells + line * matrix.row_bytes, map, exists ? rows[line] : ABSENT,
                            channels - channel, across);
        }
        wait_for_copies();
    }

  private:
    static constexpr int SIZE = sizeof(T), ABSENT = INT32_MIN;
    using Offsets = int[QUAD];
    using Quad = unsigned[QUAD][SIZE]; // four lines of four samples

    const MatrixTile<T> &tile;
    const MatrixArguments<T> &arguments;
    const Matrix &matrix;
    const Source<T> &source;
    int *pixels, *rows;

    // How many of a line's samples move at once. Only at a boundary is it less than load_width.
    __device__ __forceinline__ int width_for(const Offsets &offsets) const {
        const auto follows = [&](int i, int distance) {
            return offsets[i + distance] == (offsets[i] == ABSENT ? ABSENT : offsets[i] + distance);
        };
        if (arguments.load_width == 1 || !follows(0, 1) || !follows(2, 1) ||
            (offsets[0] | offsets[2]) % 2 != 0)
            return 1;
        return arguments.load_width == QUAD && follows(0, 2) && offsets[0] % QUAD == 0 ? QUAD : 2;
    }

    // Calls `move` with a line, its first sample, and the source of WIDTH samples if they exist.
    template <int WIDTH, class Move>
    static __device__ __forceinline__ void for_each_piece(const T *map, const Offsets &lines,
                                                          const Offsets &offsets, Move move) {
#pragma unroll
        for (int line = 0; line < QUAD; line++)
#pragma unroll
            for (int i = 0; i < QUAD; i += WIDTH) {
                const bool exists = lines[line] != ABSENT && offsets[i] != ABSENT;
                move(line, i, exists, map + (exists ? lines[line] + offsets[i] : 0));
            }
    }

    __device__ __forceinline__ void load_quad(Quad &quad, const T *map, const Offsets &lines,
                                              const Offsets &offsets, int width) const {
        with_length<QUAD>(width, [&]<int WIDTH>() {
            constexpr int BYTES = WIDTH * SIZE, WORDS = (BYTES + 3) / 4;
            unsigned pieces[QUAD][QUAD][WORDS];
            for_each_piece<WIDTH>(map, lines, offsets,
                                  [&](int line, int i, bool exists, const T *samples) {
                                      for (unsigned &word : pieces[line][i])
                                          word = arguments.fill_word >> 8 * (4 * WORDS - BYTES);
                                      load_bytes_if<BYTES>(exists, pieces[line][i], samples);
                                  });
            for_each_piece<WIDTH>(map, lines, offsets, [&](int line, int i, bool, const T *) {
#pragma unroll
                for (int word = 0; word < WORDS; word++) {
                    unsigned &target = quad[line][i * SIZE / 4 + word];
                    const int shift = i * SIZE % 4 * 8;
                    target = (shift ? target : 0) + (pieces[line][i][word] << shift);
                }
            });
        });
    }

    __device__ __forceinline__ void load_rows(char *cells, const T *map, bool exists, int line,
                                              const Offsets &across) const {
        Offsets down = {ABSENT, ABSENT, ABSENT, ABSENT};
        if (exists)
            load_vectors(down, rows + line * QUAD);
        const int width = width_for(across);
        if (width * SIZE >= 4 && arguments.fill_word == 0) {
            with_length<QUAD>(width, [&]<int WIDTH>() {
                if constexpr (WIDTH * SIZE >= 4)
                    for_each_piece<WIDTH>(
                        map, down, across, [&](int row, int i, bool is_there, const T *samples) {
                            copy_or_zero_async<WIDTH * SIZE>(
                                cells + row * matrix.row_bytes + i * SIZE, samples, is_there);
                        });
            });
            return;
        }
        Quad quad;
        load_quad(quad, map, down, across, width);
#pragma unroll
        for (int row = 0; row < QUAD; row++) {
            Pack<unsigned, SIZE> words;
#pragma unroll
            for (int i = 0; i < SIZE; i++)
                words.at[i] = quad[row][i];
            *reinterpret_cast<Pack<unsigned, SIZE> *>(cells + row * matrix.row_bytes) = words;
        }
    }

    __device__ __forceinline__ void load_pixels(char *cells, const T *map, int row, int channels,
                                                const Offsets &across) const {
        Offsets lines, offsets;
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            const int channel = i < channels ? i * static_cast<int>(source.channel_stride) : ABSENT;
            const int line = arguments.loads_pixels ? across[i] : channel;
            lines[i] = row != ABSENT && line != ABSENT ? row + line : ABSENT;
            offsets[i] = arguments.loads_pixels ? channel : across[i];
        }
        Quad quad;
        load_quad(quad, map, lines, offsets, width_for(offsets));
        const auto store = [&](auto word_of) {
            unsigned words[QUAD * SIZE];
#pragma unroll
            for (int i = 0; i < QUAD * SIZE; i++)
                words[i] = word_of(i / SIZE, i % SIZE);
            store_vectors(reinterpret_cast<unsigned *>(cells), words);
        };
        if (arguments.loads_pixels)
            store([&](int pixel, int word) { return quad[pixel][word]; });
        else
            store([&](int pixel, int word) { return transposed(quad, pixel, word); });
    }

    // A word of a pixel's channels, from lines that are channels.
    static __device__ __forceinline__ unsigned transposed(const Quad &quad, int pixel, int word) {
        if constexpr (SIZE == 4)
            return quad[word][pixel];
        else if constexpr (SIZE == 2)
            return __byte_perm(quad[2 * word][pixel / 2], quad[2 * word + 1][pixel / 2],
                               pixel % 2 ? 0x7632 : 0x5410);
        const unsigned pairs = pixel / 2 ? 0x7362 : 0x5140;
        return __byte_perm(__byte_perm(quad[0][0], quad[1][0], pairs),
                           __byte_perm(quad[2][0], quad[3][0], pairs), pixel % 2 ? 0x7632 : 0x5410);
    }
};

#endif
