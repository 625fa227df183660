// Sums of complex products in three multiply-adds for each and not four, by Gauss's identity:
// (a + ib)(c + id) = s - b (c + d) + i (s + a (d - c)), where s = (a + b) c.
#ifndef OLACONV_FFT_CUDA_TRANSFORM_GAUSS_CUH
#define OLACONV_FFT_CUDA_TRANSFORM_GAUSS_CUH

#include "fft/cuda/transform/register_fft.cuh"

// An operand's part in each of the three terms, or their sums.
template <class Point>
struct GaussTerms {
    RealOf<Point> re, im, shared;

    static __device__ __forceinline__ GaussTerms of_sample(Point sample) {
        return {sample.im, sample.re, sample.re + sample.im};
    }

    static __device__ __forceinline__ GaussTerms of_factor(Point factor) {
        return {-factor.re - factor.im, factor.im - factor.re, factor.re};
    }

    __device__ __forceinline__ void add_product(const GaussTerms &sample,
                                                const GaussTerms &factor) {
        im += sample.im * factor.im;
        re += sample.re * factor.re;
        shared += sample.shared * factor.shared;
    }

    __device__ __forceinline__ Point value() const { return {shared + re, shared + im}; }
};

#endif
