// Turns floats into pairs of halves, whose three largest products are as good as a float32 one.
//
// A half has little range, so each stage is scaled by the power of two that suits its largest
// sample. One that is too small beside that becomes NaN. The results that it reaches are then NaN
// too, and the kernel computes those again with DirectSum. So it does with the sums to which a
// tap that is too small may matter.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_SPLIT_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_SPLIT_CUH

#include "direct/cuda/matrix/tile.cuh"

struct SplitPair {
    unsigned high, low;

    template <bool IS_BFLOAT = false>
    static __device__ __forceinline__ SplitPair of(float first, float second, int low_exponent) {
        const unsigned high = pack_halves<IS_BFLOAT>(first, second);
        const auto rest = [&](float value, unsigned bits) {
            return (value - widen_half<IS_BFLOAT>({static_cast<uint16_t>(bits)})) *
                   power_of_two(low_exponent);
        };
        return {high, pack_halves<IS_BFLOAT>(rest(first, high), rest(second, high >> 16))};
    }

    // The magnitude of what two halves miss of a value.
    static __device__ __forceinline__ float loss(float value, int low_exponent) {
        const SplitPair pair = of(value, 0, low_exponent);
        const auto first = [](unsigned bits) {
            return widen_half<false>({static_cast<uint16_t>(bits)});
        };
        return fabsf(value - first(pair.high) - first(pair.low) * power_of_two(-low_exponent));
    }
};

// The cell becomes four high parts and four low ones.
static __device__ __forceinline__ void split_cell(unsigned (&cell)[SLICE_CHANNELS], float scale) {
    constexpr float SMALLEST_NORMAL_HALF = 0x1p-14F;
    float scaled[SLICE_CHANNELS];
#pragma unroll
    for (int i = 0; i < SLICE_CHANNELS; i++) {
        const float sample = __uint_as_float(cell[i]);
        scaled[i] =
            fabsf(sample * scale) < SMALLEST_NORMAL_HALF && sample != 0 ? NAN : sample * scale;
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const SplitPair pair = SplitPair::of(scaled[2 * i], scaled[2 * i + 1], LOW_PART_EXPONENT);
        cell[i] = pair.high;
        cell[2 + i] = pair.low;
    }
}

// Gives every thread of the block the largest `value`. `scratch` has room for one from each warp.
static __device__ __forceinline__ unsigned largest_in_block(unsigned value, unsigned *scratch) {
    value = largest_in_warp(value);
    const auto thread = static_cast<unsigned>(unhoisted(thread_index()));
    const unsigned lane = thread % WARP;
    if (lane == 0)
        scratch[thread / WARP] = value;
    __syncthreads();
    return largest_in_warp(lane * WARP < blockDim.x ? scratch[lane] : 0);
}

#endif
