// An FFT solver's part in the guard on a GPU: what its kernels report of the values that they hold.
//
// From these reports src/compose/guard/cuda/ bounds the error of each block of outputs, and mostly
// clears the block without reading its samples or its results again. Every report is a maximum of
// integers, so it does not depend on the order of the threads.
#ifndef OLACONV_INTERNAL_CUDA_REPORTS_CUH
#define OLACONV_INTERNAL_CUDA_REPORTS_CUH

#include "internal/cuda/intrinsics.cuh"

#include <float.h>

// A *key* stands for a magnitude, and keys are in the same order as floats and as integers. That of
// a double is its upper half. Doubles from 2^1017 up therefore look like infinity or NaN.
static __device__ __forceinline__ float key_of(float value) {
    return fabsf(value);
}

static __device__ __forceinline__ float key_of(double value) {
    const auto bits = static_cast<uint64_t>(__double_as_longlong(value));
    return fabsf(
        __uint_as_float(static_cast<unsigned>(bits >> 32) | min(static_cast<unsigned>(bits), 1U)));
}

// The largest of some magnitudes. All zeros stands for none.
struct Largest {
    unsigned key;

    // At least that magnitude, or infinity if one was NaN.
    template <class Real>
    __device__ __forceinline__ double bound() const {
        if (!(__uint_as_float(key) < INFINITY))
            return INFINITY;
        return IS_SAME<Real, float> || key == 0 ? __uint_as_float(key)
                                                : __longlong_as_double((key + 1LL) << 32);
    }
};

// The least, kept as the largest complement of a key.
struct Least {
    unsigned complement;

    // At most that magnitude, or zero if there was none.
    template <class Real>
    __device__ __forceinline__ double bound() const {
        const unsigned key = complement == 0 ? 0 : ~complement;
        return IS_SAME<Real, float> ? fminf(__uint_as_float(key), FLT_MAX)
                                    : __longlong_as_double((key & ~1LL) << 32);
    }
};

// The lanes of a warp that report on one block, and whether many other warps do so too.
struct Reporters {
    unsigned lanes;
    bool are_many;

    __device__ __forceinline__ void report(Largest &largest, float key) const {
        raise_to_largest(&largest.key, __float_as_uint(key), lanes, are_many);
    }

    __device__ __forceinline__ void report(Least &least, float key) const {
        raise_to_largest(&least.complement, ~__float_as_uint(key), lanes, are_many);
    }
};

#define MANY_WARPS (Reporters{~0U, true})

// A *window* is so many evenly spaced samples. The least sum of a window's magnitudes bounds every
// output's A from below, even where single samples are zero.
constexpr int WINDOW_SAMPLES = 4;

// For a block, with all the input channels of its group.
struct SampleReport {
    Largest largest;
    Least window;
    unsigned has_non_finite; // such samples went into the transform as zeros
    unsigned has_fraction;   // looked for only under whole taps
};

// For a block of one output channel. It includes the sums that wrapped round.
struct SumReport {
    Largest largest;
    Least least;
};

template <class Point, int POINTS>
static __device__ __forceinline__ float largest_key(const Point (&points)[POINTS]) {
    float real = 0, imaginary = 0;
#pragma unroll
    for (const Point &point : points) {
        real = larger_or_nan(real, key_of(point.re));
        imaginary = larger_or_nan(imaginary, key_of(point.im));
    }
    return larger_or_nan(real, imaginary);
}

// Reports lie as [item][group or output channel][block], and start as zeros.
struct Reports {
    SampleReport *samples; // null for a bare FFT
    SumReport *sums;
    const unsigned *has_whole_taps; // in any channel
    int groups, channels, blocks;

    // Also puts zero for each NaN and infinity, which the transform would spread over the block.
    template <class Point, int POINTS>
    __device__ __forceinline__ void report_samples(Point (&points)[POINTS], int index,
                                                   bool seeks_fractions,
                                                   Reporters reporters) const {
        SampleReport &report = samples[index];
        float largest = largest_key(points);
        if (!(largest < INFINITY)) {
#pragma unroll
            for (Point &point : points)
                point = finite_part(point);
            largest = largest_key(points);
            report.has_non_finite = 1;
        }
        reporters.report(report.largest, largest);
        if (seeks_fractions && has_fraction(points))
            raise_to_largest(&report.has_fraction, 1, reporters.lanes, reporters.are_many);
    }

    template <class Point, int POINTS>
    __device__ __forceinline__ void report_sums(const Point (&points)[POINTS], int index,
                                                Reporters reporters) const {
        reporters.report(sums[index].largest, largest_key(points));
    }

  private:
    template <class Point, int POINTS>
    static __device__ __forceinline__ bool has_fraction(const Point (&points)[POINTS]) {
        bool is_found = false;
#pragma unroll
        for (int j = 0; j < POINTS; j++) {
            is_found |= points[j].re != rint(points[j].re) || points[j].im != rint(points[j].im);
            if (j == 0 && is_found)
                break;
        }
        return is_found;
    }
};

// While a filter is prepared: the peak of the spectrum of each pair of channels, as a double's key.
struct GainReports {
    Largest *largest;         // null for a bare FFT
    int spectra_per_pair = 1; // more if a solver holds a spectrum in parts
    double scale = 1;         // undoes what the solver has scaled its taps by

    // All threads of a warp must have the same spectrum.
    __device__ __forceinline__ void report(int64_t spectrum, double gain) const {
        MANY_WARPS.report(largest[spectrum / spectra_per_pair], key_of(gain * scale));
    }
};

#endif
