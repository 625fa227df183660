// A complex matrix product for each bin. Spectra stay as their transforms want them, with the bins
// innermost, so a block takes a few neighbouring bins: enough to fill a sector of memory.
#ifndef OLACONV_FFT_CUDA_BIN_PRODUCTS_CUH
#define OLACONV_FFT_CUDA_BIN_PRODUCTS_CUH

#include "fft/cuda/gauss.cuh"
#include "fft/cuda/mixing.h"
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/launch.cuh"

struct Products {
    const Point *samples; // [group][input][row][bin]
    const Point *filters; // [group][output][input][bin]
    Point *sums;          // [group][output][row][bin]
    int bins, rows, inputs, outputs;
    // The digits of a block's number. Those that share a line of the cache or an operand come
    // early.
    Divisor near_bins, output_blocks, row_blocks, far_bins;
};

// One thread's part in bringing LINES rows or outputs to shared memory, as [input][line][bin].
template <int BINS, int LINES, int DEPTH>
class Operand {
  public:
    static constexpr int POINTS = DEPTH * LINES * BINS;

    // Lines from `count` on are zero.
    __device__ __forceinline__ Operand(const Point *first, int64_t line_stride,
                                       int64_t input_stride, int count)
        : line_stride(line_stride), input_stride(input_stride),
          lines_left(count - own() / BINS % LINES),
          next(first + own() % BINS + own() / BINS % LINES * line_stride +
               own() / (BINS * LINES) * input_stride) {}

    // Starts to copy the next DEPTH inputs, or the `inputs_left`.
    __device__ __forceinline__ void fetch(Point *stage, int inputs_left) {
#pragma unroll
        for (int place = 0; place < POINTS; place += SWEEP) {
            const int line = place / BINS % LINES, input = place / (BINS * LINES);
            copy_or_zero_async<VECTOR_BYTES>(
                stage + place + own(), next + line * line_stride + input * input_stride,
                line < lines_left && input + own() / (BINS * LINES) < inputs_left);
        }
        next += DEPTH * input_stride;
    }

  private:
    static constexpr int SWEEP = PRODUCT_THREADS * VECTOR_LENGTH<Point>;
    static_assert(POINTS % SWEEP == 0);
    int64_t line_stride, input_stride;
    int lines_left;
    const Point *next;

    static __device__ __forceinline__ int own() { return thread_index() * VECTOR_LENGTH<Point>; }
};

// A thread's sums, for one bin. Its rows and outputs alternate with those of other threads, so
// that a warp reads neighbouring words of shared memory.
template <int BINS, int ROWS, int OUTPUTS>
class BinSums {
  public:
    static constexpr int ROW_STEP = ROWS / THREAD_SIDE, OUTPUT_STEP = OUTPUTS / THREAD_SIDE;
    static_assert(BINS * ROW_STEP * OUTPUT_STEP == PRODUCT_THREADS);

    static __device__ __forceinline__ int bin() { return thread_index() % BINS; }
    static __device__ __forceinline__ int row() { return thread_index() / BINS % ROW_STEP; }
    static __device__ __forceinline__ int output() { return thread_index() / (BINS * ROW_STEP); }

    __device__ __forceinline__ void add(const Point *samples, const Point *filters, int inputs) {
        samples += row() * BINS + bin();
        filters += output() * BINS + bin();
#pragma unroll 1
        for (; inputs > 0; inputs--, samples += ROWS * BINS, filters += OUTPUTS * BINS) {
            GaussTerms column[THREAD_SIDE];
#pragma unroll
            for (int r = 0; r < THREAD_SIDE; r++)
                column[r] = GaussTerms::of(samples[r * ROW_STEP * BINS]);
#pragma unroll
            for (int o = 0; o < THREAD_SIDE; o++) {
                const GaussTerms factor = GaussTerms::of(filters[o * OUTPUT_STEP * BINS]);
#pragma unroll
                for (int r = 0; r < THREAD_SIDE; r++)
                    sums[o][r].add_product(column[r], factor);
            }
        }
    }

    // `first` is the block's. Only so many of its rows and outputs exist.
    __device__ __forceinline__ void store(Point *first, const Products &products, int rows,
                                          int outputs, bool adds) const {
        const int64_t output_stride = int64_t{products.rows} * products.bins;
        first += output() * output_stride + row() * products.bins + bin();
#pragma unroll
        for (int o = 0; o < THREAD_SIDE; o++) {
            if (output() + o * OUTPUT_STEP >= outputs)
                return;
            Point *const line = settled(first + o * OUTPUT_STEP * output_stride),
                         totals[THREAD_SIDE];
            const auto at = [&](int r) { return line + int64_t{products.bins} * (r * ROW_STEP); };
#pragma unroll
            for (int r = 0; r < THREAD_SIDE; r++)
                totals[r] = sums[o][r].value();
            if (adds)
#pragma unroll
                for (int r = 0; r < THREAD_SIDE; r++)
                    if (row() + r * ROW_STEP < rows)
                        totals[r] = totals[r] + *at(r);
#pragma unroll
            for (int r = 0; r < THREAD_SIDE; r++)
                store_if(row() + r * ROW_STEP < rows, at(r), totals[r]);
        }
    }

  private:
    GaussTerms sums[THREAD_SIDE][THREAD_SIDE] = {};
};

// Adds the CHANNEL_BLOCK inputs from `first_input` on, to the sums of any before them.
template <int BINS, int ROWS, int OUTPUTS, int DEPTH>
static __global__ void __launch_bounds__(PRODUCT_THREADS, PRODUCT_BLOCKS)
    multiply_bins(const __grid_constant__ Products products, int first_input) {
    auto group = static_cast<int>(blockIdx.x);
    const int near_bin = products.near_bins.take(group);
    const int output = products.output_blocks.take(group) * OUTPUTS,
              row = products.row_blocks.take(group) * ROWS;
    const int bin = (products.far_bins.take(group) * products.near_bins.value + near_bin) * BINS;
    const int64_t bins = products.bins, channel = int64_t{group} * products.outputs + output;

    Operand<BINS, ROWS, DEPTH> samples(
        products.samples +
            ((int64_t{group} * products.inputs + first_input) * products.rows + row) * bins + bin,
        bins, products.rows * bins, products.rows - row);
    Operand<BINS, OUTPUTS, DEPTH> filters(
        products.filters + (channel * products.inputs + first_input) * bins + bin,
        products.inputs * bins, bins, products.outputs - output);
    const auto stage = [&](int turn) {
        return shared_at<Point>(0) + turn % 2 * (samples.POINTS + filters.POINTS);
    };
    const auto fetch = [&](int turn, int left) {
        samples.fetch(stage(turn), left);
        filters.fetch(stage(turn) + samples.POINTS, left);
    };

    BinSums<BINS, ROWS, OUTPUTS> sums;
    int left = min(products.inputs - first_input, int{CHANNEL_BLOCK});
    wait_for_previous_kernel();
    fetch(0, left);
#pragma unroll 1
    for (int turn = 0; left > 0; turn++, left -= DEPTH) {
        wait_for_copies();
        __syncthreads();
        if (left > DEPTH)
            fetch(turn + 1, left - DEPTH);
        sums.add(stage(turn), stage(turn) + samples.POINTS, min(left, DEPTH));
    }
    sums.store(products.sums + (channel * products.rows + row) * bins + bin, products,
               products.rows - row, products.outputs - output, first_input > 0);
}

#endif
