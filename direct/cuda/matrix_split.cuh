// Turns floats into pairs of halves, whose three largest products are as good as a float32 one.
//
// A half has little range, so each stage is scaled by the power of two that suits its largest
// sample. One that is too small beside that becomes NaN. The results that it reaches are then NaN
// too, and the kernel computes those again by the definition.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_SPLIT_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_SPLIT_CUH

#include "direct/cuda/matrix_tile.cuh"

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
};

// Gives every thread of the block the largest `value`. `scratch` has room for one from each warp.
static __device__ __forceinline__ unsigned largest_in_block(unsigned value, unsigned *scratch) {
    value = largest_in_warp(value);
    const int lane = thread_index() % WARP;
    if (lane == 0)
        scratch[thread_index() / WARP] = value;
    __syncthreads();
    return largest_in_warp(lane * WARP < static_cast<int>(blockDim.x) ? scratch[lane] : 0);
}

// A cell of four floats becomes four high parts and four low ones. Returns the stage's exponent.
static __device__ __forceinline__ int split_stage(const Matrix &matrix) {
    constexpr float SMALLEST_NORMAL_HALF = 0x1p-14F;
    const int samples_bytes = matrix.items * matrix.item_bytes;
    const auto for_each_cell = [&](auto visit) {
#pragma unroll 1
        for (int slab_at = 0; slab_at < matrix.totals_at; slab_at += matrix.slab_bytes)
#pragma unroll 2
            for (int at = thread_index() * VECTOR_BYTES; at < samples_bytes;
                 at += static_cast<int>(blockDim.x) * VECTOR_BYTES) {
                float cell[QUAD];
                load_vectors(cell, shared_at<float>(slab_at + at));
                visit(cell, slab_at + at);
            }
    };
    unsigned size = 0;
    for_each_cell([&](const float(&cell)[QUAD], int) {
#pragma unroll
        for (const float sample : cell)
            size = max(size, finite_size(sample));
    });
    const int exponent = exponent_for(largest_in_block(
        size, shared_at<unsigned>(matrix.tables_at) + matrix.staged_pixels + matrix.staged_rows));

    const float scale = power_of_two(-exponent);
    for_each_cell([&](float(&cell)[QUAD], int at) {
#pragma unroll
        for (float &sample : cell)
            sample =
                fabsf(sample * scale) < SMALLEST_NORMAL_HALF && sample != 0 ? NAN : sample * scale;
        const SplitPair first = SplitPair::of(cell[0], cell[1], LOW_PART_EXPONENT),
                        second = SplitPair::of(cell[2], cell[3], LOW_PART_EXPONENT);
        store_vectors(shared_at<unsigned>(at), {first.high, second.high, first.low, second.low});
    });
    return exponent;
}

#endif
