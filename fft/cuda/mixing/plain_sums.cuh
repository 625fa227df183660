// The sums of a block of bin products, in plain arithmetic.
#ifndef OLACONV_FFT_CUDA_MIXING_PLAIN_SUMS_CUH
#define OLACONV_FFT_CUDA_MIXING_PLAIN_SUMS_CUH

#include "fft/cuda/mixing/bin_products.cuh"
#include "fft/cuda/transform/gauss.cuh"

// A thread has one bin of SIDE rows and SIDE outputs. They alternate with those of other threads,
// so that a warp reads neighbouring words of shared memory.
template <ProductKernel KERNEL>
class PlainSums {
  public:
    __device__ __forceinline__ void add(const C64 *samples, const C64 *filters, int inputs,
                                        const SumsPlace &place) {
        if (row() >= place.rows || output() >= place.outputs)
            return;
        samples += row() * BINS + bin();
        filters += output() * BINS + bin();
#pragma unroll 1
        for (; inputs > 0; inputs--) {
            GaussTerms<C64> column[SIDE];
#pragma unroll
            for (int r = 0; r < SIDE; r++)
                column[r] = GaussTerms<C64>::of_sample(samples[r * ROW_STEP * BINS]);
#pragma unroll
            for (int o = 0; o < SIDE; o++) {
                const GaussTerms<C64> factor =
                    GaussTerms<C64>::of_factor(filters[o * OUTPUT_STEP * BINS]);
#pragma unroll
                for (int r = 0; r < SIDE; r++)
                    sums[o][r].add_product(column[r], factor);
            }
            samples += Operand<KERNEL, KERNEL.rows>::PITCH;
            filters += Operand<KERNEL, KERNEL.outputs>::PITCH;
        }
    }

    __device__ __forceinline__ void store(const SumsPlace &place) const {
        C64 *line = place.first + output() * place.output_stride + row() * place.row_stride + bin();
#pragma unroll
        for (int o = 0; o < SIDE; o++, line = settled(line + OUTPUT_STEP * place.output_stride)) {
            if (output() + o * OUTPUT_STEP >= place.outputs)
                return;
            const auto exists = [&](int r) { return row() + r * ROW_STEP < place.rows; };
            const auto at = [&](int r) {
                return line + int64_t{place.row_stride} * (r * ROW_STEP);
            };
            C64 earlier[SIDE] = {};
#pragma unroll
            for (int r = 0; r < SIDE; r++)
                load_if(place.adds && exists(r), earlier[r], at(r));
#pragma unroll
            for (int r = 0; r < SIDE; r++)
                store_if(exists(r), at(r), earlier[r] + sums[o][r].value());
        }
    }

  private:
    static constexpr int SIDE = 4, BINS = KERNEL.bins;
    static constexpr int ROW_STEP = KERNEL.rows / SIDE, OUTPUT_STEP = KERNEL.outputs / SIDE;
    static_assert(BINS * ROW_STEP * OUTPUT_STEP == KERNEL.threads);
    GaussTerms<C64> sums[SIDE][SIDE] = {};

    static __device__ __forceinline__ int bin() { return thread_index() % BINS; }
    static __device__ __forceinline__ int row() { return thread_index() / BINS % ROW_STEP; }
    static __device__ __forceinline__ int output() { return thread_index() / (BINS * ROW_STEP); }
};

#endif
