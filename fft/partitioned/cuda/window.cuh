// A window of samples in shared memory, and its transform: any power of two, in either precision.
//
// The window is a polynomial, and the transform takes its remainders down a tree of factors. Node m
// stands for z^n - c. With s^2 = c, its children 2m and 2m + 1 are z^(n/2) - s and z^(n/2) + s, and
// their remainders are low + s high and low - s high. Node 1 has c = -1 and takes a complex window.
// Node 2 has c = i, which is what a real one needs. So one table of each node's s serves every
// length, nothing is twisted beforehand, and the bins are never put in order.
#ifndef OLACONV_FFT_PARTITIONED_CUDA_WINDOW_CUH
#define OLACONV_FFT_PARTITIONED_CUDA_WINDOW_CUH

#include "fft/partitioned/partitioning.h"
#include "internal/cuda/intrinsics.cuh"

// A gap after every eight points spreads each pass over the banks.
static constexpr HOST_DEVICE int padded_point(int index) {
    return index + (index >> 3);
}

// A node's path from the root, read backwards, says which root of -1 it has.
template <class Real>
static __device__ Complex<Real> root_of_node(int node) {
    double half_turns = 1;
    int depth = 0;
    while (node >> depth > 1)
        depth++;
    for (int bit = depth - 1; bit >= 0; bit--)
        half_turns = half_turns / 2 + (node >> bit & 1);
    double sine = 0, cosine = 0;
    sincospi(half_turns / 2, &sine, &cosine);
    return {static_cast<Real>(cosine), static_cast<Real>(sine)};
}

// All the threads of a block share one.
template <class Real>
class Window {
  public:
    using Bin = Complex<Real>;

    __device__ __forceinline__ Window(const Level &level, const Bin *roots)
        : size(static_cast<int>(level.size)), points(static_cast<int>(level.points)), roots(roots),
          shared(reinterpret_cast<Bin *>(dynamic_shared())) {}

    __device__ __forceinline__ Bin &bin(int index) const { return shared[padded_point(index)]; }

    // Sample n of the earlier or the later block.
    __device__ __forceinline__ Real &sample(bool is_later, int n, int part) const {
        const bool is_real = points == size;
        Bin &point = bin(is_later && !is_real ? size + n : n);
        return (is_real ? is_later : part == 1) ? point.im : point.re;
    }

    // Both wait for the block before and after. Together they multiply by the number of points.
    __device__ __forceinline__ void forward() const {
        int bits = point_bits();
        for (; bits % 3 != 0; bits--)
            pass<1, false>(bits - 1);
        for (; bits > 0; bits -= 3)
            pass<3, false>(bits - 3);
        __syncthreads();
    }

    __device__ __forceinline__ void inverse() const {
        int bits = 0;
        for (; bits + 3 <= point_bits(); bits += 3)
            pass<3, true>(bits);
        for (; bits < point_bits(); bits++)
            pass<1, true>(bits);
        __syncthreads();
    }

  private:
    int size, points;
    const Bin *roots;
    Bin *shared;

    __device__ __forceinline__ int point_bits() const {
        int bits = 0;
        while (1 << bits < points)
            bits++;
        return bits;
    }

    // Crosses DEPTH levels of the tree in registers, above nodes of 2^stride_bits points.
    template <int DEPTH, bool IS_INVERSE>
    __device__ __forceinline__ void pass(int stride_bits) const {
        constexpr int RADIX = 1 << DEPTH;
        const int first_node = 2 * size >> (stride_bits + DEPTH);
        __syncthreads();
        for (int item = threadIdx.x; item < points / RADIX; item += blockDim.x) {
            const int group = item >> stride_bits;
            const int first = item + (group * (RADIX - 1) << stride_bits);
            Bin values[RADIX];
#pragma unroll
            for (int leg = 0; leg < RADIX; leg++)
                values[leg] = bin(first + (leg << stride_bits));
#pragma unroll
            for (int step = 0; step < DEPTH; step++) {
                const int depth = IS_INVERSE ? DEPTH - 1 - step : step, half = RADIX / 2 >> depth;
#pragma unroll
                for (int pair = 0; pair < RADIX / 2; pair++) {
                    const int child = pair / half, low = pair + child * half;
                    butterfly<IS_INVERSE>(values[low], values[low + half],
                                          roots[((first_node + group) << depth) + child]);
                }
            }
#pragma unroll
            for (int leg = 0; leg < RADIX; leg++)
                bin(first + (leg << stride_bits)) = values[leg];
        }
    }

    template <bool IS_INVERSE>
    static __device__ __forceinline__ void butterfly(Bin &low, Bin &high, Bin root) {
        const Bin other = IS_INVERSE ? high : high * root;
        high = IS_INVERSE ? (low - other) * conjugate(root) : low - other;
        low = low + other;
    }
};

#endif
