// Prepares a filter for the matrix kernels, as MatrixFilter describes it.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH

#include "direct/cuda/matrix/split.cuh"
#include "direct/cuda/plain_taps.cuh"
#include "runtime/error.h"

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

    __device__ int *channel_constants() const { return reinterpret_cast<int *>(prepared); }

    int64_t word_count() const { return (filter.plain_at - filter.matrices_at) / 4; }
};

static __device__ __forceinline__ int sum_in_warp(int value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

// Writes the int that MatrixFilter holds for each output channel. It needs a block for each
// channel, and two words of shared memory for each warp.
static __global__ void find_channel_constants(const __grid_constant__ FilterPacking packing) {
    const Geometry &geometry = packing.geometry;
    const Format format = packing.matrix.format;
    unsigned size = 0;
    int sum = 0;
    for (int64_t index = thread_index(); index < geometry.input_channels * tap_count(&geometry);
         index += blockDim.x) {
        int64_t input = index;
        const int64_t x = take_digit(input, geometry.axis[X].taps);
        const int64_t y = take_digit(input, geometry.axis[Y].taps);
        const int64_t z = take_digit(input, geometry.axis[Z].taps);
        const float tap = packing.weights.at(blockIdx.x, input, z, y, x);
        size = max(size, finite_size(tap));
        sum += format == BYTES ? static_cast<int>(tap) : 0;
    }
    const int warps = static_cast<int>(blockDim.x) / WARP;
    int *const sums = shared_at<int>(0) + warps;
    sum = sum_in_warp(sum);
    if (thread_index() % WARP == 0)
        sums[thread_index() / WARP] = sum;
    size = largest_in_block(size, shared_at<unsigned>(0));
    sum = sum_in_warp(thread_index() < warps ? sums[thread_index()] : 0);
    const bool is_scaled =
        has_floats(format) || (format == HALVES && geometry.weight_dtype == OLACONV_F32);
    if (thread_index() == 0)
        packing.channel_constants()[blockIdx.x] =
            is_scaled ? exponent_for(size) : -geometry.quantisation.zero_point * sum;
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
        const float scale = power_of_two(-packing.channel_constants()[output]);
        const SplitPair pair = format == BFLOATS
                                   ? SplitPair::of<true>(tap(0), tap(1), 0)
                                   : SplitPair::of(tap(0) * scale, tap(1) * scale,
                                                   has_floats(format) ? LOW_PART_EXPONENT : 0);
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
    TRY(launch(find_channel_constants,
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
