// Repacks staged samples into cells: interleaves their channels, and splits floats into halves.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_REPACK_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_REPACK_CUH

#include "direct/cuda/matrix/split.cuh"

// Transposes one word from each of four channels into the order [pixel][channel].
template <int SIZE>
static __device__ __forceinline__ void interleave(unsigned (&words)[SLICE_CHANNELS]) {
    if constexpr (SIZE < 4) {
        const unsigned low = SIZE == 2 ? 0x5410 : 0x5140, high = SIZE == 2 ? 0x7632 : 0x7362;
        const unsigned pairs[SLICE_CHANNELS] = {
            __byte_perm(words[0], words[1], low), __byte_perm(words[2], words[3], low),
            __byte_perm(words[0], words[1], high), __byte_perm(words[2], words[3], high)};
#pragma unroll
        for (int i = 0; i < SLICE_CHANNELS; i++)
            words[i] = SIZE == 2 ? pairs[i]
                                 : __byte_perm(pairs[i / 2 * 2], pairs[i / 2 * 2 + 1],
                                               i % 2 ? 0x7632 : 0x5410);
    }
}

// Returns the exponent that scales the floats in the second buffer into the range of a half.
static __device__ __forceinline__ int stage_exponent(const MatrixArguments<float> &arguments) {
    const Matrix &matrix = arguments.matrix;
    const Divisor &vectors = arguments.slice_vectors;
    const int gap = matrix.loads_pixels ? matrix.slice_bytes - vectors.value * VECTOR_BYTES : 0;
    unsigned size = 0;
    for_each_in_block(arguments.slices.value * vectors.value, [&](int index) {
        float samples[SLICE_CHANNELS];
        load_vectors(samples, shared_at<float>(matrix.at.second + index * VECTOR_BYTES +
                                               vectors.quotient(index) * gap));
#pragma unroll
        for (const float sample : samples)
            size = max(size, finite_size(sample));
    });
    return exponent_for(
        largest_in_block(size, shared_at<BlockState>(matrix.at.block_state)->largest));
}

// Reads the second buffer and writes the first. Returns the exponent that floats were scaled down
// by.
template <class T>
static __device__ __forceinline__ int repack_stage(const MatrixArguments<T> &arguments) {
    const Matrix &matrix = arguments.matrix;
    const int channel_words = arguments.slice_vectors.value;
    int exponent = 0;
    if constexpr (IS_SAME<T, float>)
        exponent = stage_exponent(arguments);
    for_each_in_block(arguments.slices.value * channel_words, [&](int slice) {
        const int vector = arguments.slice_vectors.take(slice);
        const int at = slice * matrix.slice_bytes + vector * VECTOR_BYTES;
        unsigned words[SLICE_CHANNELS];
        if (!IS_SAME<T, float> || matrix.transposes) {
#pragma unroll
            for (int i = 0; i < SLICE_CHANNELS; i++)
                words[i] = shared_at<unsigned>(
                    matrix.at.second)[(slice * SLICE_CHANNELS + i) * channel_words + vector];
            interleave<sizeof(T)>(words);
        } else {
            load_vectors(words, shared_at<unsigned>(matrix.at.second + at));
        }
        if constexpr (IS_SAME<T, float>)
            split_cell(words, power_of_two(-exponent));
        store_vectors(shared_at<unsigned>(at), words);
    });
    return exponent;
}

#endif
