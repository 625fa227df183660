// The matrix kernels' arguments, and where a block's tile and a lane's sums lie.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_TILE_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_TILE_CUH

#include "direct/cuda/matrix/matrix.h"
#include "internal/cuda/block.cuh"
#include "internal/cuda/direct_sum.cuh"
#include "internal/cuda/divisor.cuh"

template <Format FORMAT>
static constexpr auto sample_of_format() {
    if constexpr (has_floats(FORMAT))
        return float{};
    else if constexpr (FORMAT == BYTES)
        return int8_t{};
    else
        return Half{};
}

template <Format FORMAT>
using SampleOf = decltype(sample_of_format<FORMAT>());

// Floats are scaled so that their largest has this exponent, the highest that is safe in an f16.
// The low part of a split is scaled once more, so that it does not underflow.
constexpr int SCALED_EXPONENT = 14, LOW_PART_EXPONENT = 11;

static __device__ __forceinline__ float power_of_two(int exponent) {
    return __uint_as_float(static_cast<unsigned>(exponent + 127) << 23);
}

// A key that orders finite floats by magnitude. NaN and infinity wrap round to below them all.
static __device__ __forceinline__ unsigned finite_size(float value) {
    return (__float_as_uint(value) << 1) + (1U << 24);
}

constexpr int EXPONENT_OF_ZEROS = -125;

// Given the largest finite_size, returns e such that the values divided by 2^e fit in a half.
static __device__ __forceinline__ int exponent_for(unsigned size) {
    return size <= finite_size(0)
               ? EXPONENT_OF_ZEROS
               : max(static_cast<int>(size >> 24) - 128 - SCALED_EXPONENT, EXPONENT_OF_ZEROS + 1);
}

// Where row g + 8 * half of a matrix belongs in its set. With several positions, a lane's two rows
// are neighbours along X.
struct MatrixRow {
    int channel, position;

    __device__ __forceinline__ MatrixRow(const Divisor &pairs, int positions, int g, int half) {
        channel = g;
        position = 2 * pairs.take(channel) + (positions > 1 ? half : 0);
        channel += positions > 1 ? 0 : MATRIX_COLUMNS * half;
    }
};

template <class T>
struct MatrixArguments {
    Matrix matrix;
    DirectSum<T, float> direct_sum; // for the input, and for results that come out as NaN
    ResultTile results;
    Activations activations;
    MatrixFilter filter;
    const char *prepared;
    char *output;
    int64_t part_stride, output_step; // in bytes
    int64_t input_step;               // from one iteration to the next
    int whole_tiles;                  // along the batch
    // Each block takes least_iterations tiles, and the first longer_blocks take one more.
    int least_iterations, longer_blocks;

    unsigned fill_word;
    int load_width;            // samples in one aligned access, along a row or a pixel's channels
    bool has_whole_load_tiles; // no boundary cuts through such an access
    bool stores_pairs;         // neighbours along X are one aligned word of the result tile
    bool is_scaled;            // sums need a factor or a bias
    Divisor tiles[TILE_DIMENSIONS], planes, parts; // the digits of a block's number
    Divisor sets, columns, bands, pairs;           // the digits of a thread's number
    Divisor plane_stages, phases;
    Divisor line_rows, line_items; // the digits of a line's number
    Divisor slices, load_tiles;    // the digits of a load tile's number
    // Load tiles that are moved at once, and the lines from one of a thread's load tiles to its
    // next.
    int loaders, line_step;
    int line_bytes, channel_lines;
    Divisor slice_vectors;                        // the vectors in a slice
    Divisor vectors, ends, runs[TILE_DIMENSIONS]; // the digits of a move's number
    int vector_moves, end_moves;

    // The job has the geometry that is stored.
    MatrixArguments(const Job &job, const Matrix &chosen)
        : matrix(chosen), direct_sum(job, nullptr), results(result_tile(job.geometry, &matrix)),
          activations(job, !has_floats(matrix.format)),
          filter(matrix_filter(job.geometry, &matrix)),
          prepared(static_cast<const char *>(job.filter)), output(static_cast<char *>(job.output)),
          part_stride(output_count(job.geometry) * int64_t{sizeof(float)}),
          output_step(results.stride[ITEM] * matrix.batch_blocks * matrix.items),
          input_step(job.geometry->input_batch_stride * matrix.batch_blocks * matrix.items),
          whole_tiles(static_cast<int>(results.length[ITEM] / matrix.items)),
          least_iterations(whole_tiles / matrix.batch_blocks),
          longer_blocks(whole_tiles % matrix.batch_blocks), planes(job.geometry->axis[Z].output),
          parts(matrix.parts), sets(matrix.sets), columns(matrix.columns), bands(matrix.bands),
          pairs(larger(matrix.toeplitz.positions / 2, 1)), plane_stages(matrix.plane_stages),
          phases(matrix.toeplitz.phases) {
        direct_sum.taps = reinterpret_cast<const float *>(prepared + filter.plain_at);
        if (matrix.parts > 1)
            activations.scales = nullptr;
        is_scaled = activations.bias || activations.scales ||
                    (matrix.format == HALVES && job.geometry->weight_dtype == OLACONV_F32);
        for (int d = 0; d < TILE_DIMENSIONS; d++)
            tiles[d] = Divisor(matrix.tiles[d]);
        describe_loads(*job.geometry);
        describe_stores(*job.geometry);
    }

  private:
    void describe_loads(const Geometry &geometry) {
        const Source<T> &source = direct_sum.source;
        T fills[sizeof fill_word / sizeof(T)];
        for (T &fill : fills)
            fill = source.fill;
        memcpy(&fill_word, fills, sizeof fill_word);

        const bool loads_pixels = matrix.loads_pixels;
        const int64_t across =
            loads_pixels ? source.stride[X] | (geometry.groups > 1) * geometry.input_channels
                         : source.channel_stride;
        const int64_t starts = across | source.stride[Y] | source.stride[Z] | source.batch_stride;
        const bool is_contiguous = (loads_pixels ? source.channel_stride : source.stride[X]) == 1;
        load_width =
            is_contiguous ? aligned_length(source.data, lowest_bit(starts | LOAD_TILE_SIDE)) : 1;

        const Axis &x = geometry.axis[X];
        const int64_t cuts = loads_pixels ? geometry.input_channels
                                          : x.input | (x.pad + matrix.toeplitz.lead) |
                                                (matrix.tiles[PIXEL] > 1) * matrix.columns *
                                                    matrix.toeplitz.positions * x.step;
        has_whole_load_tiles = cuts % load_width == 0 &&
                               (loads_pixels || geometry.boundary == OLACONV_BOUNDARY_CONSTANT);

        line_rows = Divisor(matrix.staged_rows);
        line_items = Divisor(matrix.items);
        slices = Divisor(matrix.stage_k_blocks * matrix.toeplitz.slices);
        load_tiles = Divisor(loads_pixels ? slices.value * matrix.staged_pixels
                                          : matrix.staged_pixels / LOAD_TILE_SIDE);
        line_step = LOAD_TILE_SIDE *
                    static_cast<int>(larger(matrix_threads(&matrix) / load_tiles.value, 1));
        loaders = load_tiles.value * line_step / LOAD_TILE_SIDE;
        line_bytes = matrix.transposes ? matrix.row_bytes / SLICE_CHANNELS : matrix.row_bytes;
        channel_lines = matrix.items * matrix.staged_rows;
        slice_vectors = Divisor(divide_up(matrix.items * matrix.item_bytes, VECTOR_BYTES));
    }

    void describe_stores(const Geometry &geometry) {
        const int64_t element = element_bytes(geometry.output_dtype);
        const auto starts =
            static_cast<int64_t>(reinterpret_cast<uintptr_t>(output)) |
            geometry.axis[Z].output_stride * element | (matrix.parts > 1) * part_stride |
            (geometry.groups > 1) * geometry.output_channels * results.stride[CHANNEL];
        int64_t pair_starts = starts;
        for (int d = 0; d < TILE_DIMENSIONS; d++) {
            pair_starts |= d == PIXEL ? results.length[d] * element : results.stride[d];
            runs[d] = Divisor(results.in_run[d] ? 1 : results.extent[d]);
        }
        stores_pairs = results.pitch[PIXEL] == element && pair_starts % (2 * element) == 0;
        const bool is_unaligned = has_unaligned_runs(&results) || starts % VECTOR_BYTES != 0;
        vector_moves = results.runs * (results.run_bytes / VECTOR_BYTES);
        end_moves = is_unaligned ? results.runs * results.run_ends : 0;
        ends = Divisor(results.run_ends);
        vectors = Divisor(larger(results.run_bytes / VECTOR_BYTES, 1));
    }
};

// Stands in a table for an offset where there is no sample, or no result.
constexpr int ABSENT = INT32_MIN;

// The epilogue's constants for one output channel.
struct alignas(VECTOR_BYTES) ChannelConstants : ChannelFacts {
    float scale, bias;
};

// What a block seldom needs waits in shared memory, since the sums leave few registers.
struct BlockState {
    const char *first_taps[int{MATRIX_THREADS} / WARP]; // of each warp
    unsigned largest[int{MATRIX_THREADS} / WARP];       // finite_size that each has seen
    char *origin;                                       // the first tile's address in the output
    unsigned nan_tiles;   // bit i % 32 is set if the tile of iteration i may have a NaN
    int highest_exponent; // of the tile's stages so far
};
static_assert(sizeof(BlockState) <= BLOCK_STATE_BYTES);

// The block's first tile, in results, and the thread's place in it.
template <class T>
struct MatrixTile {
    const MatrixArguments<T> &arguments;
    const Matrix &matrix;
    const Geometry &geometry;
    int first[TILE_DIMENSIONS], z, part, group;
    int iterations; // the tiles that the block takes
    int lane, set, column_warp;

    __device__ __forceinline__ MatrixTile(const MatrixArguments<T> &arguments, int block)
        : arguments(arguments), matrix(arguments.matrix), geometry(arguments.direct_sum.geometry),
          group(block), lane(static_cast<int>(threadIdx.x % WARP)),
          column_warp(__shfl_sync(~0U, static_cast<int>(threadIdx.x / WARP), 0)) {
        const auto take = [&](int d) {
            first[d] = arguments.tiles[d].take(group) * arguments.results.extent[d];
        };
        take(CHANNEL); // blocks that read the same samples run together
        take(PIXEL);
        take(ROW);
        z = arguments.planes.take(group);
        const int batch_block = arguments.tiles[ITEM].take(group);
        const int start = batch_block < matrix.batch_blocks ? batch_block : arguments.whole_tiles;
        first[ITEM] = start * matrix.items;
        iterations = start < arguments.whole_tiles
                         ? arguments.least_iterations + (start < arguments.longer_blocks)
                         : 1;
        part = arguments.parts.take(group);
        set = arguments.sets.take(column_warp);
    }

    __device__ __forceinline__ int count(int d) const {
        return min(arguments.results.extent[d],
                   static_cast<int>(arguments.results.length[d]) - first[d]);
    }

    // Turns a channel of the tile into an index among the output channels of all groups.
    __device__ __forceinline__ int output_channel(int channel) const {
        return group * static_cast<int>(geometry.output_channels) + first[CHANNEL] + channel;
    }

    // The channel and position in the tile of one of the two rows of the lane's fragment.
    __device__ __forceinline__ MatrixRow row_of(int half) const {
        const int positions = matrix.toeplitz.positions;
        MatrixRow row(arguments.pairs, positions, lane / COLUMN_CELLS, half);
        row.channel +=
            set * (positions > 1 ? arguments.pairs.quotient(MATRIX_COLUMNS) : MATRIX_ROWS);
        return row;
    }

    // The four lanes of an mma thread group hold the same two rows, so they share these.
    __device__ __forceinline__ ChannelConstants &constants_of(int half) const {
        return shared_at<ChannelConstants>(
            matrix.at.channel_constants)[(unhoisted(thread_index()) >> 2) * 2 + half];
    }

    __device__ __forceinline__ BlockState &block_state() const {
        return *shared_at<BlockState>(matrix.at.block_state);
    }

    struct Column {
        int item, band, index; // the item is beyond the tile's for a warp's spare columns
    };

    __device__ __forceinline__ Column column_at(int number) const {
        const int index = arguments.columns.take(number), band = arguments.bands.take(number);
        return {number, band, index};
    }
};

#endif
