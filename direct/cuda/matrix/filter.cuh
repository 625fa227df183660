// Prepares a filter for the matrix kernels, as MatrixFilter describes it.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH

#include "direct/cuda/matrix/split.cuh"
#include "direct/cuda/plain_taps.cuh"
#include "runtime/error.h"

struct Weaving {
    Geometry geometry;
    Matrix matrix;
    MatrixFilter filter;
    Weights<float> weights; // quantised ones are exact in halves and bytes, so sums are scaled
    Divisor pairs;
    char *prepared;

    Weaving(const FilterJob &job, const Matrix &chosen)
        : geometry(*job.geometry), matrix(chosen), filter(matrix_filter(&geometry, &matrix)),
          weights(has_floats(matrix.format) ? Weights<float>(job) : Weights<float>(job).unscaled()),
          pairs(larger(matrix.weave.positions / 2, 1)),
          prepared(static_cast<char *>(job.prepared)) {}

    __device__ int *notes() const { return reinterpret_cast<int *>(prepared); }

    int64_t word_count() const { return (filter.plain_at - filter.matrices_at) / 4; }
};

static __device__ __forceinline__ int sum_in_warp(int value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

// A block for each output channel, with two words of shared memory for each warp.
static __global__ void note_channels(const __grid_constant__ Weaving weaving) {
    const Geometry &geometry = weaving.geometry;
    const Format format = weaving.matrix.format;
    unsigned size = 0;
    int sum = 0;
    for (int64_t index = thread_index(); index < geometry.input_channels * tap_count(&geometry);
         index += blockDim.x) {
        int64_t input = index;
        const int64_t x = take_digit(input, geometry.axis[X].taps);
        const int64_t y = take_digit(input, geometry.axis[Y].taps);
        const int64_t z = take_digit(input, geometry.axis[Z].taps);
        const float tap = weaving.weights.at(blockIdx.x, input, z, y, x);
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
        weaving.notes()[blockIdx.x] =
            is_scaled ? exponent_for(size) : -geometry.quantisation.zero_point * sum;
}

// The filter's rows, in the order in which a kernel sweeps their phases.
static __device__ int64_t row_in_turn(int64_t turn, int64_t taps, int64_t phases) {
    const int64_t shorter = taps / phases, in_longer = taps % phases * (shorter + 1);
    if (turn < in_longer)
        return turn / (shorter + 1) + turn % (shorter + 1) * phases;
    return taps % phases + (turn - in_longer) / shorter + (turn - in_longer) % shorter * phases;
}

// One word of [group][set][z][bundle][tap part][step][row][high or low][lane][word].
class WovenWord {
  public:
    __device__ WovenWord(const Weaving &weaving, int64_t index)
        : weaving(weaving), geometry(weaving.geometry), weave(weaving.matrix.weave),
          format(weaving.matrix.format) {
        const auto take = [&](int64_t radix) { return static_cast<int>(take_digit(index, radix)); };
        const int half = take(2);
        first_sample = take(2) * cell_samples(format) / 2;
        cell = take(QUAD);
        const MatrixRow row(weaving.pairs, weave.positions, take(MATRIX_COLUMNS), half);
        is_low = take(step_matrices(format));
        y = row_in_turn(take(geometry.axis[Y].taps), geometry.axis[Y].taps, weave.phases);
        first_pixel = take(weave.steps) * weave.step_pixels - weave.lead_taps -
                      row.position * static_cast<int>(geometry.axis[X].step);
        is_low |= take(weave.tap_parts) != 0;
        bundle = take(weave.bundles);
        z = take(geometry.axis[Z].taps);
        const int channel = take(weave.sets) * (MATRIX_ROWS / weave.positions) + row.channel;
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
        const float scale = power_of_two(-weaving.notes()[output]);
        const SplitPair pair = format == BFLOATS
                                   ? SplitPair::of<true>(tap(0), tap(1), 0)
                                   : SplitPair::of(tap(0) * scale, tap(1) * scale,
                                                   has_floats(format) ? LOW_PART_EXPONENT : 0);
        return is_low ? pair.low : pair.high;
    }

  private:
    const Weaving &weaving;
    const Geometry &geometry;
    const Weave &weave;
    Format format;
    int cell, first_sample, first_pixel, bundle;
    int64_t output, z, y;
    bool exists, is_low;

    // The one that meets a sample of this word.
    __device__ float tap(int index) const {
        const int slab = weave.slabs > 1 ? cell : 0;
        const int sample = first_sample + index + (cell - slab) * cell_samples(format);
        const int input =
            (bundle * weave.slabs + slab) * weave.pixel_channels + sample % weave.pixel_channels;
        const int64_t x = tap_at(&geometry.axis[X], first_pixel + sample / weave.pixel_channels);
        return x >= 0 && input < geometry.input_channels
                   ? weaving.weights.at(output, input, z, y, x)
                   : 0;
    }
};

static __global__ void weave_taps(const __grid_constant__ Weaving weaving, int64_t count) {
    auto *const words = reinterpret_cast<unsigned *>(weaving.prepared + weaving.filter.matrices_at);
    for (int64_t index = first_in_grid(); index < count; index += grid_stride())
        words[index] = WovenWord(weaving, index).bits();
}

static olaconv_status prepare_matrices(const FilterJob *job) {
    const Weaving weaving(*job, parameters_of<Matrix>(job->candidate));
    const Geometry &geometry = weaving.geometry;
    constexpr int TAPS_PER_WARP = 2 * WARP, MAX_WARPS = 16;
    const auto warps = static_cast<int>(smaller(
        divide_up(geometry.input_channels * tap_count(&geometry), TAPS_PER_WARP), MAX_WARPS));
    TRY(launch(note_channels, {geometry.groups * geometry.output_channels, warps * WARP, warps * 8},
               job->stream, weaving));
    TRY(launch(weave_taps, strided_grid(weaving.word_count()), job->stream, weaving,
               weaving.word_count()));
    return weaving.matrix.format == BYTES
               ? OLACONV_OK
               : prepare_plain_taps(
                     *job, reinterpret_cast<float *>(weaving.prepared + weaving.filter.plain_at));
}

#endif
