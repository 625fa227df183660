// Sums of complex products in three multiply-adds for each and not four, by Gauss's identity:
// (a + ib)(c + id) = ac - bd + i ((a + b)(c + d) - ac - bd).
#ifndef OLACONV_FFT_CUDA_GAUSS_CUH
#define OLACONV_FFT_CUDA_GAUSS_CUH

#include "fft/cuda/register_fft.cuh"

// Either an operand, or a sum of products of those.
struct GaussTerms {
    float re, im, both;

    static __device__ __forceinline__ GaussTerms of(Point operand) {
        return {operand.re, operand.im, operand.re + operand.im};
    }

    __device__ __forceinline__ void add_product(const GaussTerms &a, const GaussTerms &b) {
        re += a.re * b.re;
        im += a.im * b.im;
        both += a.both * b.both;
    }

    __device__ __forceinline__ Point value() const { return {re - im, both - re - im}; }
};

#endif
