// Finishes a warp's sums in registers, and takes them through shared memory to the output.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_STORE_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_STORE_CUH

#include "direct/cuda/matrix_sums.cuh"

template <Format FORMAT, int ROWS>
class MatrixWriter {
  public:
    using Sums = MatrixSums<FORMAT, ROWS>;
    using T = typename Sums::T;

    __device__ __forceinline__ explicit MatrixWriter(const MatrixTile<T> &tile)
        : tile(tile), arguments(tile.arguments), results(arguments.results),
          dtype(tile.geometry.output_dtype),
          origin(arguments.output + tile.part * arguments.part_stride +
                 tile.z * tile.geometry.axis[Z].output_stride * element_bytes(dtype) +
                 tile.first[PIXEL] * results.stride[PIXEL] + tile.first[ROW] * results.stride[ROW] +
                 tile.output_channel(0) * results.stride[CHANNEL] +
                 tile.first[ITEM] * results.stride[ITEM]),
          origin_at(static_cast<int>(reinterpret_cast<uintptr_t>(origin) % VECTOR_BYTES)) {}

    // Fills the result tile. Returns false if a result may be NaN.
    __device__ __forceinline__ bool keep(const Sums &sums) const {
        float probe = 0;
#pragma unroll
        for (int pair = 0; pair < 2; pair++) {
            const MatrixRow row = tile.row_of(has_positions() ? 0 : pair);
            const Finish finish = finish_for(row.channel);
#pragma unroll
            for (int i = 0; i < Sums::TILES; i++) {
                Pairs pairs;
#pragma unroll
                for (int y = 0; y < ROWS; y++) {
                    const auto &sum = sums.sums[y][i];
                    pairs[y][0] = finish(has_positions() ? sum[pair] : sum[2 * pair]);
                    pairs[y][1] = finish(has_positions() ? sum[2 + pair] : sum[2 * pair + 1]);
                    if constexpr (FORMAT != BYTES)
                        probe = fmaf(pairs[y][0], pairs[y][1], probe);
                }
                keep_pairs(pairs, row,
                           (tile.column_warp * Sums::TILES + i) * MATRIX_COLUMNS +
                               tile.lane % QUAD * 2 + (has_positions() ? pair : 0));
            }
        }
        return probe == probe;
    }

    // After a barrier, copies the result tile out.
    __device__ __forceinline__ void write() const {
        int run_bytes = static_cast<int>(element_bytes(dtype));
#pragma unroll
        for (int d = 0; d < TILE_DIMENSIONS; d++)
            run_bytes *= results.in_run[d] ? tile.count(d) : 1;
        char *const output = settled(origin);
#pragma unroll 1
        for (int index = thread_index(); index < arguments.vector_count;
             index += static_cast<int>(blockDim.x)) {
            int rest = index, at = origin_at, offset = 0;
            const int vector = arguments.vectors.take(rest);
            bool exists = true;
#pragma unroll
            for (int d = 0; d < TILE_DIMENSIONS; d++) {
                const int place = d == ITEM ? rest : arguments.runs[d].take(rest);
                exists = exists && place < tile.count(d);
                at += place * results.pitch[d];
                offset += place * static_cast<int>(results.stride[d]);
            }
            const int first = vector * VECTOR_BYTES - (at & (VECTOR_BYTES - 1));
            if (!exists || first >= run_bytes)
                continue;
            const char *const from = shared_at<char>(at + first);
            if (first >= 0 && first + VECTOR_BYTES <= run_bytes)
                copy_part<Vector<unsigned>>(output, offset + first, from, 0, VECTOR_BYTES);
            else if (is_half(dtype))
                copy_part<uint16_t>(output, offset + first, from, -first, run_bytes - first);
            else
                copy_part<unsigned>(output, offset + first, from, -first, run_bytes - first);
        }
    }

    // A zero tap beside the filter turns a NaN or an infinity into a NaN that does not belong.
    // After another barrier, this replaces each NaN by what the definition gives.
    __device__ __forceinline__ void repair() const {
        const int count =
            tile.count(PIXEL) * tile.count(ROW) * tile.count(CHANNEL) * tile.count(ITEM);
#pragma unroll 1
        for (int index = thread_index(); index < count; index += static_cast<int>(blockDim.x)) {
            int rest = index, place[TILE_DIMENSIONS];
#pragma unroll
            for (int d = 0; d < TILE_DIMENSIONS; rest /= tile.count(d++))
                place[d] = rest % tile.count(d);
            const Spot spot = {
                tile.first[ITEM] + place[ITEM],
                tile.output_channel(place[CHANNEL]),
                {tile.z, tile.first[ROW] + place[ROW], tile.first[PIXEL] + place[PIXEL]}};
            if (isnan(arguments.definition.finisher.read_back(spot)))
                arguments.definition.write_result(spot);
        }
    }

  private:
    using Pairs = float[ROWS][2]; // neighbours along X

    const MatrixTile<T> &tile;
    const MatrixArguments<T> &arguments;
    const ResultTile &results;
    olaconv_dtype dtype;
    char *origin;
    int origin_at;

    __device__ __forceinline__ bool has_positions() const {
        return tile.matrix.weave.positions > 1;
    }

    // A part's integers are passed on as bits.
    struct Finish {
        Activation activation;
        int correction;
        bool is_part;

        __device__ __forceinline__ float operator()(float sum) const { return activation(sum); }
        __device__ __forceinline__ float operator()(int sum) const {
            return is_part ? __uint_as_float(static_cast<unsigned>(sum))
                           : activation(static_cast<float>(sum + correction));
        }
    };

    __device__ __forceinline__ Finish finish_for(int channel) const {
        const int note = has_floats(FORMAT) ? 0 : tile.note_on(channel);
        Activation activation =
            arguments.activations.of(tile.output_channel(min(channel, tile.count(CHANNEL) - 1)));
        if constexpr (FORMAT == HALVES)
            activation.scale *= power_of_two(note);
        return {activation, note, tile.matrix.parts > 1};
    }

    __device__ __forceinline__ void keep_pairs(Pairs &pairs, MatrixRow row, int number) const {
        const olaconv_pooling pooling = tile.geometry.epilogue.pooling;
        const int halvings = ROWS % 2 == 0 && pooling ? 1 : 0;
        const auto column = tile.column_at(number);
        const int x = (column.index * tile.matrix.weave.positions + row.position) >> halvings;
        const int y = column.band * ROWS >> halvings;
        const bool exists = x < tile.count(PIXEL) && row.channel < tile.count(CHANNEL) &&
                            column.item < tile.count(ITEM);
        const int rows = exists ? tile.count(ROW) - y : 0;
        char *const first = shared_at<char>(
            origin_at + x * results.pitch[PIXEL] + y * results.pitch[ROW] +
            row.channel * results.pitch[CHANNEL] + column.item * results.pitch[ITEM]);
        with_output_type([&]<olaconv_dtype DTYPE>() {
            if (halvings) {
#pragma unroll
                for (int i = 0; i < ROWS / 2; i++)
                    put<DTYPE, 1>(i < rows, first + i * results.pitch[ROW],
                                  pool_four(pooling == OLACONV_POOLING_AVERAGE, pairs[2 * i][0],
                                            pairs[2 * i][1], pairs[2 * i + 1][0],
                                            pairs[2 * i + 1][1]));
            } else if (arguments.stores_pairs) {
#pragma unroll
                for (int i = 0; i < ROWS; i++)
                    put<DTYPE, 2>(i < rows, first + i * results.pitch[ROW], pairs[i][0],
                                  pairs[i][1]);
            } else {
#pragma unroll
                for (int i = 0; i < 2 * ROWS; i++)
                    put<DTYPE, 1>(i / 2 < rows && x + i % 2 < tile.count(PIXEL),
                                  first + i / 2 * results.pitch[ROW] + i % 2 * results.pitch[PIXEL],
                                  pairs[i / 2][i % 2]);
            }
        });
    }

    template <class Action>
    __device__ __forceinline__ void with_output_type(Action action) const {
        if (has_floats(FORMAT) || dtype == OLACONV_F32)
            action.template operator()<OLACONV_F32>();
        else if (FORMAT == HALVES || (FORMAT == BYTES && dtype == OLACONV_F16))
            action.template operator()<OLACONV_F16>();
        else
            action.template operator()<OLACONV_BF16>();
    }

    template <olaconv_dtype DTYPE, int COUNT>
    static __device__ __forceinline__ void put(bool exists, char *cell, float first,
                                               float second = 0) {
        const unsigned halves = pack_halves < DTYPE == OLACONV_BF16 > (first, second);
        if (!exists)
            return;
        if constexpr (DTYPE == OLACONV_F32 && COUNT == 2)
            *reinterpret_cast<Pack<float, 2> *>(cell) = {first, second};
        else if constexpr (DTYPE == OLACONV_F32)
            *reinterpret_cast<float *>(cell) = first;
        else if constexpr (COUNT == 2)
            *reinterpret_cast<unsigned *>(cell) = halves;
        else
            *reinterpret_cast<uint16_t *>(cell) = static_cast<uint16_t>(halves);
    }

    // The bytes of a vector from `begin` to `end`, which may lie beyond it.
    template <class Unit>
    static __device__ __forceinline__ void copy_part(char *output, int offset, const char *from,
                                                     int begin, int end) {
#pragma unroll
        for (int i = 0; i < VECTOR_BYTES; i += sizeof(Unit))
            if (i >= begin && i < end)
                *reinterpret_cast<Unit *>(output + offset + i) =
                    *reinterpret_cast<const Unit *>(from + i);
    }
};

#endif
