// Copies the result tile to the output, by a table of moves: whole vectors, then the runs' ends.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_STORE_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_STORE_CUH

#include "direct/cuda/matrix/tile.cuh"

template <class T>
class MatrixWriter {
  public:
    // The table is ready after a barrier.
    __device__ __forceinline__ explicit MatrixWriter(const MatrixTile<T> &tile)
        : tile(tile), arguments(tile.arguments), results(arguments.results),
          origin(arguments.output + tile.part * arguments.part_stride +
                 tile.z * tile.geometry.axis[Z].output_stride *
                     element_bytes(tile.geometry.output_dtype) +
                 tile.first[PIXEL] * results.stride[PIXEL] + tile.first[ROW] * results.stride[ROW] +
                 tile.output_channel(0) * results.stride[CHANNEL] +
                 tile.first[ITEM] * results.stride[ITEM]) {
        for_each_in_block(arguments.vector_moves + arguments.end_moves,
                          [&](int number) { moves()[number] = describe_move(number); });
        if (thread_index() == 0)
            tile.block_state().origin = origin;
    }

    // Where the tile's first result waits in a buffer.
    __device__ __forceinline__ int origin_at() const {
        return static_cast<int>(reinterpret_cast<uintptr_t>(origin) % VECTOR_BYTES);
    }

    __device__ __forceinline__ void write(int iteration, int buffer) const {
        char *const output = settled(tile.block_state().origin + iteration * arguments.output_step);
        write_vectors(output, buffer);
        if (is_half(tile.geometry.output_dtype))
            write_ends<uint16_t>(output, buffer);
        else
            write_ends<unsigned>(output, buffer);
    }

  private:
    static constexpr int BYTES_SHIFT = 24;

    struct alignas(2 * sizeof(int)) Move {
        int offset; // in the output
        int at;     // in a buffer, or ABSENT; an end has its bytes above BYTES_SHIFT
    };

    const MatrixTile<T> &tile;
    const MatrixArguments<T> &arguments;
    const ResultTile &results;
    char *origin;

    __device__ __forceinline__ Move *moves() const { return shared_at<Move>(tile.matrix.at.moves); }

    __device__ __forceinline__ Move describe_move(int number) const {
        const bool is_end = number >= arguments.vector_moves;
        number -= is_end ? arguments.vector_moves : 0;
        const int piece = (is_end ? arguments.ends : arguments.vectors).take(number);
        Move run = {0, origin_at()};
        auto run_bytes = static_cast<int>(element_bytes(tile.geometry.output_dtype));
#pragma unroll
        for (int d = 0; d < TILE_DIMENSIONS; d++) {
            const int place = arguments.runs[d].take(number);
            run_bytes *= results.in_run[d] ? tile.count(d) : place < tile.count(d);
            run.at += place * results.pitch[d];
            run.offset += place * static_cast<int>(results.stride[d]);
        }
        const int head =
            results.run_ends > 1 ? min(-run.at & (VECTOR_BYTES - 1), run_bytes) : run_bytes;
        const int tail = (run_bytes - head) & (VECTOR_BYTES - 1);
        const int first = !is_end ? head + piece * VECTOR_BYTES : piece ? run_bytes - tail : 0;
        if (is_end)
            return {run.offset + first, run.at + first + ((piece ? tail : head) << BYTES_SHIFT)};
        return {run.offset + first, first + VECTOR_BYTES <= run_bytes ? run.at + first : ABSENT};
    }

    // A thread reads several vectors before it writes any, to hide the latency of shared memory.
    __device__ __forceinline__ void write_vectors(char *output, int buffer) const {
        constexpr int BATCH = 4;
        const int threads = static_cast<int>(blockDim.x);
#pragma unroll 1
        for (int index = unhoisted(thread_index()); index < arguments.vector_moves;
             index += BATCH * threads) {
            Move batch[BATCH];
            Vector<unsigned> vectors[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const int number = index + i * threads;
                batch[i] = number < arguments.vector_moves ? moves()[number] : Move{0, ABSENT};
                vectors[i] = *shared_at<Vector<unsigned>>(buffer + max(batch[i].at, 0));
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (batch[i].at != ABSENT)
                    *reinterpret_cast<Vector<unsigned> *>(output + batch[i].offset) = vectors[i];
        }
    }

    template <class Unit>
    __device__ __forceinline__ void write_ends(char *output, int buffer) const {
        for_each_in_block(arguments.end_moves, [&](int index) {
            constexpr int SIZE = sizeof(Unit), MOST = VECTOR_BYTES / SIZE - 1;
            const Move move = moves()[arguments.vector_moves + index];
            const int bytes = move.at >> BYTES_SHIFT, at = move.at - (bytes << BYTES_SHIFT);
            Unit units[MOST];
#pragma unroll
            for (int i = 0; i < MOST; i++)
                units[i] = i * SIZE < bytes ? shared_at<Unit>(buffer + at)[i] : 0;
#pragma unroll
            for (int i = 0; i < MOST; i++)
                if (i * SIZE < bytes)
                    reinterpret_cast<Unit *>(output + move.offset)[i] = units[i];
        });
    }
};

// The zeros in a Toeplitz matrix spread a NaN or an infinity to outputs that the filter does not
// connect it to. This recomputes each NaN of one iteration's tile with DirectSum. A barrier must
// separate it from the tile's stores.
template <class T>
static __device__ __forceinline__ void repair_results(const MatrixTile<T> &tile, int iteration) {
    const DirectSum<T, float> &direct_sum = tile.arguments.direct_sum;
    const int first_item =
        tile.first[ITEM] + iteration * tile.matrix.batch_blocks * tile.matrix.items;
    const int count = tile.count(PIXEL) * tile.count(ROW) * tile.count(CHANNEL) * tile.count(ITEM);
    for_each_in_block(count, [&](int rest) {
        int at[TILE_DIMENSIONS];
#pragma unroll
        for (int d = 0; d < TILE_DIMENSIONS; rest /= tile.count(d++))
            at[d] = rest % tile.count(d);
        const OutputIndex place = {
            first_item + at[ITEM],
            tile.output_channel(at[CHANNEL]),
            {tile.z, tile.first[ROW] + at[ROW], tile.first[PIXEL] + at[PIXEL]}};
        if (isnan(direct_sum.finisher.read_back(place)))
            direct_sum.write_result(place);
    });
}

#endif
