// An FFT solver's part in the guard on a GPU: what its kernels report of the values that they hold.
//
// From these reports src/compose/guard/cuda/ bounds the error of each block of outputs, and mostly
// clears the block without reading its samples or its results again. Every report is a maximum of
// integers, so it does not depend on the order of the threads.
#ifndef OLACONV_INTERNAL_CUDA_REPORTS_CUH
#define OLACONV_INTERNAL_CUDA_REPORTS_CUH

#include "internal/cuda/intrinsics.cuh"
#include "internal/promise.h"

#include <float.h>

// A *key* stands for a magnitude, and keys are in the same order as floats and as integers. That of
// a double is its upper half, with the last bit set if the lower half is not zero, so that only
// zero has the key 0. Doubles from 2^1017 up therefore look like infinity or NaN.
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

    // At most that magnitude, or zero if there was none. key_of may have set a double's last bit.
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

    // Any one lane may call this. Many stores to one word would queue.
    __device__ __forceinline__ void raise(unsigned &flag) const {
        if (!are_many || !flag)
            flag = 1;
    }
};

#define MANY_WARPS (Reporters{~0U, true})

// For a block, with all the input channels of its group.
struct SampleReport {
    Largest largest;
    Least window;            // the least of the windows' largest samples
    unsigned has_non_finite; // such samples went into the transform as zeros
    unsigned has_fraction;   // looked for only under whole taps
};

// For a block of one output channel.
struct SumReport {
    Largest largest; // of all sums, with those that wrapped round
    Least least;     // of the block's outputs, and perhaps of others
};

// The largest key of some values, or NaN, and the least of the largest in each WINDOW of them.
struct Extremes {
    float largest, least;
};

// Two sets of running extremes halve the chains of instructions that wait for each other.
template <int COUNT, int WINDOW, class KeyAt>
static __device__ __forceinline__ Extremes find_extremes(KeyAt key_at) {
    static_assert(COUNT % WINDOW == 0);
    Extremes found[2] = {{0, INFINITY}, {0, INFINITY}};
#pragma unroll
    for (int first = 0; first < COUNT; first += WINDOW) {
        float key = key_at(first);
#pragma unroll
        for (int i = 1; i < WINDOW; i++)
            key = larger_or_nan(key, key_at(first + i));
        Extremes &set = found[first / WINDOW % 2];
        set = {larger_or_nan(set.largest, key), fminf(set.least, key)};
    }
    return {larger_or_nan(found[0].largest, found[1].largest),
            fminf(found[0].least, found[1].least)};
}

template <class Point>
static __device__ __forceinline__ float key_of_parts(Point point) {
    return larger_or_nan(key_of(point.re), key_of(point.im));
}

template <class Point, int POINTS>
static __device__ __forceinline__ Extremes extremes_of(const Point (&points)[POINTS]) {
    return find_extremes<POINTS, 1>([&](int j) { return key_of_parts(points[j]); });
}

// What some channel's taps are like, which decides the reports that are worth their time.
struct alignas(2) TapHints {
    bool are_whole;
    bool add_up; // mostly of one sign, so that sums need not pass through zero
};

// Reports lie as [item][group or output channel][block], and start as zeros.
struct Reports {
    SampleReport *samples; // null for a bare FFT
    SumReport *sums;
    const TapHints *hints;
    int groups, channels, blocks;

    // Also puts zero for each NaN and infinity, which the transform would spread over the block.
    // Returns what `measure` finds in the points after that.
    template <class Point, int POINTS, class Measure>
    __device__ __forceinline__ Extremes report_samples(Point (&points)[POINTS], int index,
                                                       bool seeks_fractions, Reporters reporters,
                                                       Measure measure) const {
        SampleReport &report = samples[index];
        Extremes extremes = measure(points);
        if (!(extremes.largest < INFINITY)) {
#pragma unroll
            for (Point &point : points)
                point = finite_part(point);
            extremes = measure(points);
            reporters.raise(report.has_non_finite);
        }
        reporters.report(report.largest, extremes.largest);
        if (seeks_fractions && has_fraction(points))
            reporters.raise(report.has_fraction);
        return extremes;
    }

    template <class Point, int POINTS>
    __device__ __forceinline__ void report_samples(Point (&points)[POINTS], int index,
                                                   bool seeks_fractions,
                                                   Reporters reporters) const {
        report_samples(points, index, seeks_fractions, reporters,
                       [](const auto &values) { return extremes_of(values); });
    }

    template <class Point, int POINTS>
    __device__ __forceinline__ void report_sums(const Point (&points)[POINTS], int index,
                                                Reporters reporters) const {
        reporters.report(sums[index].largest, extremes_of(points).largest);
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
