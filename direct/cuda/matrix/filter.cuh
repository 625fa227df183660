// Prepares a filter for the matrix kernels, as MatrixFilter describes it.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH

#include "direct/cuda/matrix/split.cuh"
#include "direct/cuda/plain_taps.cuh"
#include "runtime/error.h"

#include <float.h>

struct FilterPacking {
    Geometry geometry;
    Matrix matrix;
    MatrixFilter filter;
    // Quantised weights are exact in halves and bytes, so there the scale is applied to the sums.
    Weights<float> weights;
    Divisor pairs;
    char *prepared;

    FilterPacking(const FilterJob &job, const Matrix &chosen)
        : geometry(*job.geometry), matrix(chosen), filter(matrix_filter(&geometry, &matrix)),
          weights(has_floats(matrix.format) ? Weights<float>(job) : Weights<float>(job).unscaled()),
          pairs(larger(matrix.toeplitz.positions / 2, 1)),
          prepared(static_cast<char *>(job.prepared)) {}

    __device__ ChannelFacts *facts() const { return reinterpret_cast<ChannelFacts *>(prepared); }

    __device__ int low_exponent() const {
        return has_floats(matrix.format) ? LOW_PART_EXPONENT : 0;
    }

    // A block shares out the taps of its own output channel.
    template <class Visit>
    __device__ void for_each_tap(Visit visit) const {
        for (int64_t index = thread_index(); index < geometry.input_channels * tap_count(&geometry);
             index += blockDim.x) {
            int64_t input = index;
            const int64_t x = take_digit(input, geometry.axis[X].taps);
            const int64_t y = take_digit(input, geometry.axis[Y].taps);
            const int64_t z = take_digit(input, geometry.axis[Z].taps);
            visit(weights.at(blockIdx.x, input, z, y, x));
        }
    }

    int64_t word_count() const { return (filter.plain_at - filter.matrices_at) / 4; }
};

static __device__ __forceinline__ int sum_in_warp(int value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

struct Totals {
    unsigned largest = 0;
    int sum = 0;

    // Of all the threads. It needs two words of shared memory for each warp.
    __device__ Totals in_block() const {
        const int warps = static_cast<int>(blockDim.x) / WARP, lane = thread_index() % WARP;
        int *const sums = shared_at<int>(0) + warps;
        const int warp_sum = sum_in_warp(sum);
        __syncthreads();
        if (lane == 0)
            sums[thread_index() / WARP] = warp_sum;
        return {largest_in_block(largest, shared_at<unsigned>(0)),
                sum_in_warp(lane < warps ? sums[lane] : 0)};
    }
};

// The taps that lose more than a quarter of the promise's tolerance may use up another quarter.
static __device__ float find_least_sum(const FilterPacking &packing, int exponent) {
    const bool is_float = has_floats(packing.matrix.format);
    const float share = is_float ? 0x1p-15F : 0x1p-13F;
    const float largest_sample = is_float ? power_of_two(SCALED_EXPONENT + 1) : 65504;
    Totals losses;
    packing.for_each_tap([&](float tap) {
        const float scaled = tap * power_of_two(-exponent);
        const float loss = fmaxf(FLT_MIN, SplitPair::loss(scaled, packing.low_exponent()));
        if (tap != 0 && loss > share * fabsf(scaled))
            losses = {max(losses.largest, __float_as_uint(loss)), losses.sum + 1};
    });
    losses = losses.in_block();
    return __uint_as_float(losses.largest) * static_cast<float>(losses.sum) * largest_sample /
           share;
}

// A block for each output channel.
static __global__ void find_channel_facts(const __grid_constant__ FilterPacking packing) {
    const Geometry &geometry = packing.geometry;
    const Format format = packing.matrix.format;
    Totals taps;
    packing.for_each_tap([&](float tap) {
        taps.largest = max(taps.largest, finite_size(tap));
        taps.sum += format == BYTES ? static_cast<int>(tap) : 0;
    });
    taps = taps.in_block();
    const bool is_scaled =
        has_floats(format) || (format == HALVES && geometry.weight_dtype == OLACONV_F32);
    ChannelFacts facts = {
        is_scaled ? exponent_for(taps.largest) : -geometry.quantisation.zero_point * taps.sum, 0};
    if (format == SPLIT_FLOATS || (format == HALVES && packing.matrix.toeplitz.tap_parts == 2))
        facts.least_sum = find_least_sum(packing, facts.number);
    if (thread_index() == 0)
        packing.facts()[blockIdx.x] = facts;
}

// Returns the filter row that a kernel takes at this turn. It goes phase by phase, and the first
// taps % phases phases have one row more than the rest.
static __device__ int64_t row_in_turn(int64_t turn, int64_t taps, int64_t phases) {
    const int64_t shorter = taps / phases, in_longer = taps % phases * (shorter + 1);
    if (turn < in_longer)
        return turn / (shorter + 1) + turn % (shorter + 1) * phases;
    return taps % phases + (turn - in_longer) / shorter + (turn - in_longer) % shorter * phases;
}

// One word of the prepared fragments, which are laid out as
//     [group][set][z][K block][tap part][step][row][high or low][lane][word].
class FragmentWord {
  public:
    __device__ FragmentWord(const FilterPacking &packing, int64_t index)
        : packing(packing), geometry(packing.geometry), toeplitz(packing.matrix.toeplitz),
          format(packing.matrix.format) {
        const auto take = [&](int64_t radix) { return static_cast<int>(take_digit(index, radix)); };
        const int half = take(2);
        first_sample = take(2) * cell_samples(format) / 2;
        cell = take(COLUMN_CELLS);
        const MatrixRow row(packing.pairs, toeplitz.positions, take(MATRIX_COLUMNS), half);
        is_low = take(step_matrices(format));
        y = row_in_turn(take(geometry.axis[Y].taps), geometry.axis[Y].taps, toeplitz.phases);
        first_pixel = take(toeplitz.steps) * toeplitz.step_pixels - toeplitz.lead_taps -
                      row.position * static_cast<int>(geometry.axis[X].step);
        is_low |= take(toeplitz.tap_parts) != 0;
        k_block = take(toeplitz.k_blocks);
        z = take(geometry.axis[Z].taps);
        const int channel = take(toeplitz.sets) * (MATRIX_ROWS / toeplitz.positions) + row.channel;
        exists = channel < geometry.output_channels && index < geometry.groups;
        output = index * geometry.output_channels + channel;
    }

    __device__ unsigned bits() const {
        if (!exists)
            return 0;
        if (format == BYTES) {
            unsigned word = 0;
            for (int i = 0; i < 4; i++)
                word |= (static_cast<unsigned>(static_cast<int>(tap(i))) & 0xff) << 8 * i;
            return word;
        }
        const float scale = power_of_two(-packing.facts()[output].number);
        const SplitPair pair = format == BFLOATS ? SplitPair::of<true>(tap(0), tap(1), 0)
                                                 : SplitPair::of(tap(0) * scale, tap(1) * scale,
                                                                 packing.low_exponent());
        return is_low ? pair.low : pair.high;
    }

  private:
    const FilterPacking &packing;
    const Geometry &geometry;
    const Toeplitz &toeplitz;
    Format format;
    int cell, first_sample, first_pixel, k_block;
    int64_t output, z, y;
    bool exists, is_low;

    // The tap that multiplies sample `index` of this word, or 0 outside the Toeplitz band.
    __device__ float tap(int index) const {
        const int slice = toeplitz.slices > 1 ? cell : 0;
        const int sample = first_sample + index + (cell - slice) * cell_samples(format);
        const int input = (k_block * toeplitz.slices + slice) * toeplitz.pixel_channels +
                          sample % toeplitz.pixel_channels;
        const int64_t x = tap_at(&geometry.axis[X], first_pixel + sample / toeplitz.pixel_channels);
        return x >= 0 && input < geometry.input_channels
                   ? packing.weights.at(output, input, z, y, x)
                   : 0;
    }
};

static __global__ void pack_fragments(const __grid_constant__ FilterPacking packing,
                                      int64_t count) {
    auto *const words = reinterpret_cast<unsigned *>(packing.prepared + packing.filter.matrices_at);
    for (int64_t index = first_in_grid(); index < count; index += grid_stride())
        words[index] = FragmentWord(packing, index).bits();
}

static olaconv_status prepare_matrices(const FilterJob *job) {
    const FilterPacking packing(*job, parameters_of<Matrix>(job->candidate));
    const Geometry &geometry = packing.geometry;
    constexpr int TAPS_PER_WARP = 2 * WARP, MAX_WARPS = 16;
    const auto warps = static_cast<int>(smaller(
        divide_up(geometry.input_channels * tap_count(&geometry), TAPS_PER_WARP), MAX_WARPS));
    TRY(launch(find_channel_facts,
               {geometry.groups * geometry.output_channels, warps * WARP, warps * 8}, job->stream,
               packing));
    TRY(launch(pack_fragments, strided_grid(packing.word_count()), job->stream, packing,
               packing.word_count()));
    return packing.matrix.format == BYTES
               ? OLACONV_OK
               : prepare_plain_taps(
                     *job, reinterpret_cast<float *>(packing.prepared + packing.filter.plain_at));
}

#endif
