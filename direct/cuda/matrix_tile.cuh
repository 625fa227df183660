// The matrix kernels' arguments, and where a block's tile and a lane's sums lie.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_TILE_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_TILE_CUH

#include "direct/cuda/definition.cuh"
#include "direct/cuda/matrix.h"
#include "internal/cuda/block.cuh"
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

// Orders finite floats by size, and puts NaN and infinity before them all.
static __device__ __forceinline__ unsigned finite_size(float value) {
    return (__float_as_uint(value) << 1) + (1U << 24);
}

// Of the power of two that scaled values must be multiplied by, given the largest finite_size.
static __device__ __forceinline__ int exponent_for(unsigned size) {
    return max(static_cast<int>(size >> 24) - 128, -110) - SCALED_EXPONENT;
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
    Definition<T, float> definition; // for the input, and for results that come out as NaN
    ResultTile results;
    Activations activations;
    MatrixFilter filter;
    const char *prepared;
    char *output;
    int64_t part_stride; // in bytes

    unsigned fill_word;
    int load_width;    // samples that are aligned and side by side: of a row, or of a pixel
    bool loads_pixels; // the channels are interleaved
    bool stores_pairs; // neighbours along X are one aligned word of the result tile
    Divisor tiles[TILE_DIMENSIONS], planes, parts, plane_stages; // the digits of a block's number
    Divisor sets, columns, bands, pairs, phases; // of a thread's, and of the filter's rows
    Divisor near_slabs, quads, lines, items;     // of a staged quad's
    Divisor vectors, runs[TILE_DIMENSIONS];      // of a vector of results
    int quad_count, vector_count;

    // The job has the geometry that is stored.
    MatrixArguments(const Job &job, const Matrix &chosen)
        : matrix(chosen), definition(job, nullptr), results(result_tile(job.geometry, &matrix)),
          activations(job, !has_floats(matrix.format)),
          filter(matrix_filter(job.geometry, &matrix)),
          prepared(static_cast<const char *>(job.filter)), output(static_cast<char *>(job.output)),
          part_stride(output_count(job.geometry) * int64_t{sizeof(float)}),
          planes(job.geometry->axis[Z].output), parts(matrix.parts),
          plane_stages(matrix.plane_stages), sets(matrix.sets), columns(matrix.columns),
          bands(matrix.bands), pairs(larger(matrix.weave.positions / 2, 1)),
          phases(matrix.weave.phases) {
        definition.taps = reinterpret_cast<const float *>(prepared + filter.plain_at);
        for (int d = 0; d < TILE_DIMENSIONS; d++)
            tiles[d] = Divisor(matrix.tiles[d]);
        describe_loads(*job.geometry);
        describe_stores(*job.geometry);
    }

  private:
    void describe_loads(const Geometry &geometry) {
        const Source<T> &source = definition.source;
        T fills[sizeof fill_word / sizeof(T)];
        for (T &fill : fills)
            fill = source.fill;
        memcpy(&fill_word, fills, sizeof fill_word);

        const Weave &weave = matrix.weave;
        loads_pixels = weave.pixel_channels > 1 &&
                       channels_interleave(source.channel_stride, source.stride[X]);
        const int64_t across =
            loads_pixels ? source.stride[X] | (geometry.groups > 1) * geometry.input_channels
                         : source.channel_stride;
        const int64_t starts = across | source.stride[Y] | source.stride[Z] | source.batch_stride;
        const bool is_contiguous = (loads_pixels ? source.channel_stride : source.stride[X]) == 1;
        load_width = is_contiguous ? aligned_length(source.data, lowest_bit(starts | QUAD)) : 1;

        const int slabs = matrix.stage_bundles * weave.slabs;
        near_slabs = Divisor(loads_pixels ? slabs : 1);
        quads = Divisor(matrix.staged_pixels / QUAD);
        lines = Divisor(matrix.staged_rows * weave.pixel_channels / QUAD);
        items = Divisor(matrix.items);
        quad_count = slabs * items.value * lines.value * quads.value;
    }

    void describe_stores(const Geometry &geometry) {
        const int64_t element = element_bytes(geometry.output_dtype);
        auto starts = static_cast<int64_t>(reinterpret_cast<uintptr_t>(output)) |
                      geometry.axis[Z].output_stride * element | (matrix.parts > 1) * part_stride |
                      (geometry.groups > 1) * geometry.output_channels * results.stride[CHANNEL];
        int64_t pair_starts = starts;
        vector_count = 1;
        for (int d = 0; d < TILE_DIMENSIONS; d++) {
            starts |= results.stride[d] *
                      (results.in_run[d] ? (matrix.tiles[d] > 1) * results.extent[d] : 1);
            pair_starts |= d == PIXEL ? results.length[d] * element : results.stride[d];
            runs[d] = Divisor(results.in_run[d] ? 1 : results.extent[d]);
            vector_count *= runs[d].value;
        }
        stores_pairs = results.pitch[PIXEL] == element && pair_starts % (2 * element) == 0;
        vectors = Divisor(divide_up(
            results.run_bytes + VECTOR_BYTES - lowest_bit(starts | VECTOR_BYTES), VECTOR_BYTES));
        vector_count *= vectors.value;
    }

    static int lowest_bit(int64_t bits) { return static_cast<int>(bits & -bits); }
};

// The block's tile, in results, and the thread's place in it.
template <class T>
struct MatrixTile {
    const MatrixArguments<T> &arguments;
    const Matrix &matrix;
    const Geometry &geometry;
    int first[TILE_DIMENSIONS], z, part, group;
    int lane, set, column_warp;

    __device__ __forceinline__ explicit MatrixTile(const MatrixArguments<T> &arguments)
        : arguments(arguments), matrix(arguments.matrix), geometry(arguments.definition.geometry),
          group(static_cast<int>(blockIdx.x)), lane(thread_index() % WARP),
          column_warp(__shfl_sync(~0U, thread_index() / WARP, 0)) {
        const auto take = [&](int d) {
            first[d] = arguments.tiles[d].take(group) * arguments.results.extent[d];
        };
        take(CHANNEL); // blocks that read the same samples run together
        take(PIXEL);
        take(ROW);
        z = arguments.planes.take(group);
        take(ITEM);
        part = arguments.parts.take(group);
        set = arguments.sets.take(column_warp);
    }

    __device__ __forceinline__ int count(int d) const {
        return min(arguments.results.extent[d],
                   static_cast<int>(arguments.results.length[d]) - first[d]);
    }

    // Of the tile's channel, counted through all groups.
    __device__ __forceinline__ int output_channel(int channel) const {
        return group * static_cast<int>(geometry.output_channels) + first[CHANNEL] + channel;
    }

    // In the tile, for a row of the warp's matrices.
    __device__ __forceinline__ MatrixRow row_of(int half) const {
        MatrixRow row(arguments.pairs, matrix.weave.positions, lane / QUAD, half);
        row.channel += set * set_channels();
        return row;
    }

    __device__ __forceinline__ int set_channels() const {
        return matrix.weave.positions > 1 ? arguments.pairs.quotient(MATRIX_COLUMNS) : MATRIX_ROWS;
    }

    // What the prepared filter says of a channel of the tile, or of the last that there is.
    __device__ __forceinline__ int note_on(int channel) const {
        return reinterpret_cast<const int *>(
            arguments.prepared)[output_channel(min(channel, count(CHANNEL) - 1))];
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
