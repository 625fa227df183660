// Prepares a filter for the matrix kernels, as MatrixFilter describes it.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_FILTER_CUH

#include "direct/cuda/matrix/split.cuh"
#include "runtime/cuda/launch.cuh"
#include "runtime/error.h"

#include <float.h>

struct FilterPacking {
    Geometry geometry;
    Matrix matrix;
    MatrixFilter filter;
    Weights<float> plain_weights;
    // Quantised weights are exact in halves and bytes, so there the scale is applied to the sums.
    Weights<float> weights;
    bool is_scaled; // each channel's taps, by the exponent in its facts
    int64_t channels, channel_taps, lanes;
    Divisor pairs, pixel_channels;
    WideDivisor taps[AXES], dilation, step_parts, steps, tap_parts, k_blocks, sets;
    char *prepared;

    FilterPacking(const FilterJob &job, const Matrix &chosen)
        : geometry(*job.geometry), matrix(chosen), filter(matrix_filter(&geometry, &matrix)),
          plain_weights(job),
          weights(has_floats(matrix.format) ? plain_weights : plain_weights.unscaled()),
          is_scaled(has_floats(matrix.format) ||
                    (matrix.format == HALVES && geometry.weight_dtype == OLACONV_F32)),
          channels(geometry.groups * geometry.output_channels),
          channel_taps(geometry.input_channels * tap_count(&geometry)),
          lanes((filter.plain_at - filter.matrices_at) / VECTOR_BYTES),
          pairs(larger(matrix.toeplitz.positions / 2, 1)),
          pixel_channels(matrix.toeplitz.pixel_channels),
          taps{WideDivisor(geometry.axis[Z].taps), WideDivisor(geometry.axis[Y].taps),
               WideDivisor(geometry.axis[X].taps)},
          dilation(geometry.axis[X].dilation), step_parts(step_matrices(matrix.format)),
          steps(matrix.toeplitz.steps), tap_parts(matrix.toeplitz.tap_parts),
          k_blocks(matrix.toeplitz.k_blocks), sets(matrix.toeplitz.sets),
          prepared(static_cast<char *>(job.prepared)) {}

    __device__ ChannelFacts *facts() const { return reinterpret_cast<ChannelFacts *>(prepared); }

    __device__ int low_exponent() const {
        return has_floats(matrix.format) ? LOW_PART_EXPONENT : 0;
    }

    // A block shares out the taps of its own output channel, in DirectSum's order.
    template <class Visit>
    __device__ void for_each_tap(const Weights<float> &from, Visit visit) const {
        for (int64_t index = thread_index(); index < channel_taps; index += blockDim.x) {
            int64_t input = index;
            const int64_t x = taps[X].take(input), y = taps[Y].take(input), z = taps[Z].take(input);
            visit(index, from.at(blockIdx.x, input, z, y, x));
        }
    }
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
    packing.for_each_tap(packing.weights, [&](int64_t, float tap) {
        const float scaled = tap * power_of_two(-exponent);
        const float loss = fmaxf(FLT_MIN, SplitPair::loss(scaled, packing.low_exponent()));
        if (tap != 0 && loss > share * fabsf(scaled))
            losses = {max(losses.largest, __float_as_uint(loss)), losses.sum + 1};
    });
    losses = losses.in_block();
    return __uint_as_float(losses.largest) * static_cast<float>(losses.sum) * largest_sample /
           share;
}

// The facts and the plain taps of the block's output channel. Where a tap is scaled for the
// products, its plain form is the same; bytes have none.
static __device__ void describe_channel(const FilterPacking &packing) {
    const Format format = packing.matrix.format;
    float *const plain = reinterpret_cast<float *>(packing.prepared + packing.filter.plain_at);
    Totals taps;
    packing.for_each_tap(format == BYTES ? packing.weights : packing.plain_weights,
                         [&](int64_t index, float tap) {
                             taps.largest = max(taps.largest, finite_size(tap));
                             if (format == BYTES)
                                 taps.sum += static_cast<int>(tap);
                             else
                                 plain[blockIdx.x * packing.channel_taps + index] = tap;
                         });
    taps = taps.in_block();
    ChannelFacts facts = {packing.is_scaled ? exponent_for(taps.largest)
                                            : -packing.geometry.quantisation.zero_point * taps.sum,
                          0};
    if (format == SPLIT_FLOATS || (format == HALVES && packing.matrix.toeplitz.tap_parts == 2))
        facts.least_sum = find_least_sum(packing, facts.number);
    if (thread_index() == 0)
        packing.facts()[blockIdx.x] = facts;
}

// Returns the filter row that a kernel takes at this turn. It goes phase by phase, and the first
// taps % phases phases have one row more than the rest.
static __device__ int64_t row_in_turn(int64_t turn, int64_t taps, int64_t phases) {
    if (phases == 1)
        return turn;
    const int64_t shorter = taps / phases, in_longer = taps % phases * (shorter + 1);
    if (turn < in_longer)
        return turn / (shorter + 1) + turn % (shorter + 1) * phases;
    return taps % phases + (turn - in_longer) / shorter + (turn - in_longer) % shorter * phases;
}

// One lane's words of the prepared fragments, which are laid out as
//     [group][set][z][K block][tap part][step][row][high or low][lane][word].
class FragmentLane {
  public:
    __device__ FragmentLane(const FilterPacking &packing, int64_t index)
        : packing(packing), toeplitz(packing.matrix.toeplitz), format(packing.matrix.format),
          lane(static_cast<int>(index % WARP)), group(index / WARP) {
        const Geometry &geometry = packing.geometry;
        const auto take = [&](const WideDivisor &radix) {
            return static_cast<int>(radix.take(group));
        };
        is_low = take(packing.step_parts);
        y = row_in_turn(take(packing.taps[Y]), geometry.axis[Y].taps, toeplitz.phases);
        first_pixel = take(packing.steps) * toeplitz.step_pixels - toeplitz.lead_taps;
        is_low |= take(packing.tap_parts) != 0;
        k_block = take(packing.k_blocks);
        z = take(packing.taps[Z]);
        first_channel = take(packing.sets) * (MATRIX_ROWS / toeplitz.positions);
    }

    __device__ unsigned bits(int word) const {
        const Geometry &geometry = packing.geometry;
        const MatrixRow row(packing.pairs, toeplitz.positions, lane / COLUMN_CELLS, word % 2);
        if (first_channel + row.channel >= geometry.output_channels || group >= geometry.groups)
            return 0;
        const int64_t output = group * geometry.output_channels + first_channel + row.channel;
        const auto tap = [&](int i) {
            return tap_for(output, row.position, word / 2 * cell_samples(format) / 2 + i);
        };
        if (format == BYTES) {
            unsigned bytes = 0;
#pragma unroll 1
            for (int i = 0; i < 4; i++)
                bytes |= (static_cast<unsigned>(static_cast<int>(tap(i))) & 0xff) << 8 * i;
            return bytes;
        }
        const float scale = packing.is_scaled ? power_of_two(-packing.facts()[output].number) : 1;
        const float first = tap(0) * scale, second = tap(1) * scale;
        const SplitPair pair = format == BFLOATS
                                   ? SplitPair::of<true>(first, second, 0)
                                   : SplitPair::of(first, second, packing.low_exponent());
        return is_low ? pair.low : pair.high;
    }

  private:
    const FilterPacking &packing;
    const Toeplitz &toeplitz;
    Format format;
    int lane, first_pixel, k_block, first_channel;
    int64_t group, z, y;
    bool is_low;

    // The tap that multiplies a sample of the lane's cell, or 0 outside the Toeplitz band.
    __device__ float tap_for(int64_t output, int position, int sample) const {
        const Axis &axis = packing.geometry.axis[X];
        const int cell = lane % COLUMN_CELLS, slice = toeplitz.slices > 1 ? cell : 0;
        int pixel = sample + (cell - slice) * cell_samples(format);
        const int input = (k_block * toeplitz.slices + slice) * toeplitz.pixel_channels +
                          packing.pixel_channels.take(pixel);
        int64_t x = first_pixel + pixel - position * axis.step;
        return x >= 0 && packing.dilation.take(x) == 0 && x < axis.taps &&
                       input < packing.geometry.input_channels
                   ? packing.weights.at(output, input, z, y, x)
                   : 0;
    }
};

// The first blocks each describe a channel, and the rest share out the fragments.
static __global__ void pack_filter(const __grid_constant__ FilterPacking packing,
                                   int64_t describers) {
    wait_for_previous_kernel();
    if (blockIdx.x < describers)
        return describe_channel(packing);
    auto *const lanes =
        reinterpret_cast<Vector<unsigned> *>(packing.prepared + packing.filter.matrices_at);
    const int64_t others = describers * blockDim.x;
    for (int64_t index = first_in_grid() - others; index < packing.lanes;
         index += grid_stride() - others) {
        const FragmentLane lane(packing, index);
        Vector<unsigned> words;
#pragma unroll
        for (int word = 0; word < FRAGMENT_WORDS; word++)
            words.at[word] = lane.bits(word);
        lanes[index] = words;
    }
}

static olaconv_status prepare_matrices(const FilterJob *job) {
    const FilterPacking packing(*job, parameters_of<Matrix>(job->candidate));
    constexpr int TAPS_PER_WARP = 2 * WARP, LEAST_WARPS = 2, MAX_WARPS = 8, MAX_PACKERS = 1 << 20;
    const auto warps = static_cast<int>(
        larger(smaller(divide_up(packing.channel_taps, TAPS_PER_WARP), MAX_WARPS), LEAST_WARPS));
    const int64_t packers = smaller(divide_up(packing.lanes, int64_t{warps} * WARP), MAX_PACKERS);
    const auto pack = [&](int64_t describers, int64_t others) {
        return launch(pack_filter, {describers + others, warps * WARP, warps * 8, true},
                      job->stream, packing, describers);
    };
    if (!packing.is_scaled)
        return pack(packing.channels, packers);
    TRY(pack(packing.channels, 0));
    return pack(0, packers);
}

#endif
