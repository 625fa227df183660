// The sums of a block of bin products on tensor cores, at float32 accuracy: each operand is split
// into a high and a low TF32 part, and three products stand for one (3xTF32). Tensor cores truncate
// as they accumulate, so each stage starts from zero, takes the small terms first, and is added to
// the totals in ordinary float arithmetic.
#ifndef OLACONV_FFT_CUDA_MIXING_TENSOR_SUMS_CUH
#define OLACONV_FFT_CUDA_MIXING_TENSOR_SUMS_CUH

#include "fft/cuda/mixing/bin_products.cuh"

// A lane's COUNT values of a complex matrix, as add_matrix_product takes them.
template <int COUNT>
struct SplitMatrix {
    struct {
        float re[COUNT], im[COUNT], minus_im[COUNT];
    } high, low;

    __device__ __forceinline__ void set(int i, C64 value) {
        split_for_tf32(value.re, high.re[i], low.re[i]);
        split_for_tf32(value.im, high.im[i], low.im[i]);
        high.minus_im[i] = -high.im[i];
        low.minus_im[i] = -low.im[i];
    }
};

// A warp has one vector's two bins, for all the block's rows and outputs.
template <ProductKernel KERNEL>
class TensorSums {
  public:
    __device__ __forceinline__ void add(const C64 *samples, const C64 *filters, int,
                                        const SumsPlace &place) {
        constexpr int SAMPLE_PITCH = Operand<KERNEL, KERNEL.rows>::PITCH,
                      FILTER_PITCH = Operand<KERNEL, KERNEL.outputs>::PITCH;
        const int own = swizzled<KERNEL>(lane_line() * BINS + first_bin(), lane_column());
        samples += lane_column() * SAMPLE_PITCH + own;
        filters += lane_column() * FILTER_PITCH + own;
#pragma unroll
        for (int o = 0; o < OUTPUT_TILES; o++) {
            if (16 * o >= place.outputs)
                break;
            SplitMatrix<4> factors[PAIR];
#pragma unroll
            for (int i = 0; i < 4; i++)
                load(factors, i, filters + i / 2 * 4 * FILTER_PITCH + (16 * o + i % 2 * 8) * BINS);
#pragma unroll
            for (int r = 0; r < ROW_TILES; r++) {
                if (8 * r >= place.rows)
                    break;
                SplitMatrix<2> values[PAIR];
#pragma unroll
                for (int i = 0; i < 2; i++)
                    load(values, i, samples + i * 4 * SAMPLE_PITCH + 8 * r * BINS);
                multiply(totals[o][r], factors, values);
            }
        }
    }

    // Through shared memory, where the warps' bins join up into whole sectors.
    __device__ __forceinline__ void store(const SumsPlace &place) const {
        C64 *const joined = shared_at<C64>(0);
        __syncthreads();
#pragma unroll
        for (int o = 0; o < OUTPUT_TILES; o++)
#pragma unroll
            for (int r = 0; r < ROW_TILES; r++)
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const int output = 16 * o + i / 2 * 8 + lane_line(),
                              row = 8 * r + 2 * lane_column() + i % 2;
                    store_vectors(joined + joined_at(output, row, first_bin()),
                                  {totals[o][r][0][i], totals[o][r][1][i]});
                }
        __syncthreads();

        static_assert(KERNEL.rows * PAIRS == KERNEL.threads);
        const int bin = thread_index() % PAIRS * PAIR, row = thread_index() / PAIRS;
        const int end = row < place.rows ? min(place.outputs, int{KERNEL.outputs}) : 0;
#pragma unroll 4
        for (int output = 0; output < end; output++) {
            C64 *const sum =
                place.first + output * place.output_stride + row * place.row_stride + bin;
            C64 pair[PAIR], earlier[PAIR] = {};
            if (place.adds)
                load_vectors(earlier, sum);
            load_vectors(pair, joined + joined_at(output, row, bin));
            store_vectors(sum, {earlier[0] + pair[0], earlier[1] + pair[1]});
        }
    }

  private:
    static constexpr int PAIR = VECTOR_LENGTH<C64>, BINS = KERNEL.bins, PAIRS = BINS / PAIR;
    static constexpr int ROW_TILES = KERNEL.rows / 8;
    static constexpr int OUTPUT_TILES = KERNEL.outputs / 16;
    static_assert(KERNEL.depth == 8 && BINS == 8 && KERNEL.threads == PAIRS * WARP);
    C64 totals[OUTPUT_TILES][ROW_TILES][PAIR][4] = {};

    static __device__ __forceinline__ int lane_line() { return thread_index() % WARP / 4; }
    static __device__ __forceinline__ int lane_column() { return thread_index() % 4; }
    static __device__ __forceinline__ int first_bin() { return thread_index() / WARP * PAIR; }

    // Two rows span all the banks of shared memory. An XOR swizzle of their vectors makes the lanes
    // write to different banks.
    static __device__ __forceinline__ int joined_at(int output, int row, int bin) {
        return ((output * KERNEL.rows + row) * BINS + bin) ^ (row / 2 % 4 + output % 2 * 4) * PAIR;
    }

    template <int COUNT>
    static __device__ __forceinline__ void load(SplitMatrix<COUNT> (&matrices)[PAIR], int i,
                                                const C64 *shared) {
        C64 pair[PAIR];
        load_vectors(pair, shared);
        matrices[0].set(i, pair[0]);
        matrices[1].set(i, pair[1]);
    }

    // Low x high, high x low and high x high, each for a's real part and then its imaginary one.
    // The four sums take turns, so that no product waits for the one before.
    static __device__ __forceinline__ void multiply(C64 (&totals)[PAIR][4],
                                                    const SplitMatrix<4> (&a)[PAIR],
                                                    const SplitMatrix<2> (&b)[PAIR]) {
        float re[PAIR][4] = {}, im[PAIR][4] = {};
#pragma unroll
        for (int term = 0; term < 6; term++)
#pragma unroll
            for (int bin = 0; bin < PAIR; bin++) {
                const auto &left = term / 2 == 0 ? a[bin].low : a[bin].high;
                const auto &right = term / 2 == 1 ? b[bin].low : b[bin].high;
                add_matrix_product(re[bin], term % 2 ? left.im : left.re,
                                   term % 2 ? right.minus_im : right.re);
                add_matrix_product(im[bin], term % 2 ? left.im : left.re,
                                   term % 2 ? right.re : right.im);
            }
#pragma unroll
        for (int bin = 0; bin < PAIR; bin++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                totals[bin][i] = totals[bin][i] + C64{re[bin][i], im[bin][i]};
    }
};

#endif
