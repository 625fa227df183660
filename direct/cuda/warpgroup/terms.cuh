// The order of the terms and the columns, which the prepared filter and the kernel must share.
//
// The tensor cores want lane t of four to hold word t of every 16 bytes of a stage, and give it
// columns 2t and 2t + 1 of every eight. A sum does not care about the order of its terms, so both
// are renumbered until a lane's share is whole vectors of the caller's channels.
#ifndef OLACONV_DIRECT_CUDA_WARPGROUP_TERMS_CUH
#define OLACONV_DIRECT_CUDA_WARPGROUP_TERMS_CUH

#include "direct/cuda/warpgroup/warpgroup.h"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/tensors.cuh"

constexpr int STAGE_WORDS = STAGE_BYTES / 4;

struct Term {
    int channel, at[AXES];
};

template <class T>
struct TermOrder {
    static constexpr int IN_WORD = 4 / sizeof(T), IN_STAGE = STAGE_BYTES / sizeof(T);
    int count;
    bool has_vectors, has_channels_last;
    Divisor channels, taps[AXES];

    TermOrder(const Geometry &geometry, const Product &product)
        : count(product.terms), has_vectors(product.fetching == FETCH_VECTORS),
          has_channels_last(product.has_channels_last), channels(geometry.input_channels),
          taps{Divisor(geometry.axis[Z].taps), Divisor(geometry.axis[Y].taps),
               Divisor(geometry.axis[X].taps)} {}

    // Of the term at a place in the tensor cores' order. The last part goes on beyond `count`.
    __device__ __forceinline__ int number_at(int place) const {
        if (!has_vectors)
            return place;
        const int word = place / IN_WORD,
                  exchanged = (word & ~15) | (word & 3) << 2 | (word >> 2 & 3);
        return exchanged * IN_WORD + place % IN_WORD;
    }

    __device__ __forceinline__ Term term(int number) const {
        Term result = {has_channels_last ? channels.take(number) : 0, {}};
#pragma unroll
        for (int axis = X; axis >= Z; axis--)
            result.at[axis] = taps[axis].take(number);
        result.channel += number;
        return result;
    }
};

// Within a tile.
static __device__ __forceinline__ int channel_of_column(int column) {
    return (column & ~31) | (column & 6) << 2 | (column >> 2 & 6) | (column & 1);
}

// Where a word of a stage lies among a slot's, for add_warpgroup_product.
static __device__ __forceinline__ int word_in_slot(int column, int word) {
    return column * STAGE_WORDS + (word ^ (column & 7) << 2);
}

// Into the nearest number of 11 bits and the rest. If the value is not finite, the rest is NaN.
static __device__ __forceinline__ void split_float(unsigned bits, unsigned &high, unsigned &low) {
    high = (bits + 0x1000) & ~0x1fffU;
    low = __float_as_uint(__uint_as_float(bits) - __uint_as_float(high));
}

#endif
