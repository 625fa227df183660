// A short FFT of one thread's registers, which every fused kernel is built from.
//
// With w = exp(-2 pi i / N), it gives X[k] = sum of x[n] w^(n (k + shift)), in natural order. The
// shift is merged into the butterflies' twiddles, so its only cost is that fewer of them are
// trivial. It has two uses:
//
// 1. It applies the twiddles between the passes of a longer transform.
// 2. A shift of -1/4 evaluates a polynomial at the roots of z^N = i (a right-angle convolution).
// Packing 2N real samples as x[n] + i x[n + N] then gives real convolutions of length 2N, with no
// step to unpack the spectrum. They are negacyclic, but overlap-save drops the results that wrap
// round, so the change of sign does not matter.
//
// Loops are unrolled, so every index is a register and every fixed twiddle an immediate.
//
// Here and in all that is built on this, Point is a complex float or a complex double.
#ifndef OLACONV_FFT_CUDA_TRANSFORM_REGISTER_FFT_CUH
#define OLACONV_FFT_CUDA_TRANSFORM_REGISTER_FFT_CUH

#include "internal/cuda/numbers.cuh"

// In quarters of a bin.
constexpr int NO_SHIFT = 0, REAL_SHIFT = -1;

// exp(-2 pi i k / N) for each k, worked out by the compiler. Those on the axes are exact.
template <class Point, int N>
struct UnitRoots {
    Point at[N];
};

template <class Point, int N>
static constexpr HOST_DEVICE UnitRoots<Point, N> work_out_roots() {
    UnitRoots<Point, N> roots = {};
    for (int k = 0; k < N; k++) {
        // From the nearest axis, since the series is good to a double's last bit only that far.
        const int quarters = (8 * k + N) / (2 * N);
        const double angle = 1.5707963267948966 * (4 * k - quarters * N) / N;
        double re = 1, im = 0;
        for (int term = 24; term > 0; term--) { // the exponential's series, by Horner's rule
            const double next_re = 1 + im * angle / term;
            im = -re * angle / term;
            re = next_re;
        }
        for (int quarter = 0; quarter < quarters; quarter++) {
            const double next_re = im;
            im = -re;
            re = next_re;
        }
        roots.at[k] = {static_cast<RealOf<Point>>(re), static_cast<RealOf<Point>>(im)};
    }
    return roots;
}

// Not local to unit_root: nvcc can silently leave a static one all zeros, and takes minutes to
// optimise away the copies of any other.
template <class Point, int N>
static __device__ constexpr UnitRoots<Point, N> UNIT_ROOTS = work_out_roots<Point, N>();

template <class Point, int N>
static __device__ __forceinline__ Point unit_root(int k) {
    return UNIT_ROOTS<Point, N>.at[(k % N + N) % N];
}

// exp(2 pi i turns), for tables.
template <class Point>
static __device__ __forceinline__ Point root_of_turns(double turns) {
    double sine = 0, cosine = 0;
    sincospi(2 * turns, &sine, &cosine);
    return {static_cast<RealOf<Point>>(cosine), static_cast<RealOf<Point>>(sine)};
}

static __device__ __forceinline__ float multiply_add(float a, float b, float c) {
    return fmaf(a, b, c);
}

static __device__ __forceinline__ double multiply_add(double a, double b, double c) {
    return fma(a, b, c);
}

template <class Point>
static __device__ __forceinline__ Point times_minus_i(Point value) {
    return {value.im, -value.re};
}

// A twiddle of 1 or -i needs no multiplication. Which it is, is known once loops are unrolled.
template <class Point>
struct Twiddle {
    Point value;
    bool is_one = false, is_minus_i = false;

    __device__ __forceinline__ Point times(Point point) const {
        return is_one ? point : is_minus_i ? times_minus_i(point) : point * value;
    }

    // Replaces a and b by a + this b and a - this b. The second is twice a less the first, which
    // makes six multiply-adds in all.
    __device__ __forceinline__ void butterfly(Point &a, Point &b) const {
        if (is_one || is_minus_i) {
            const Point turned = times(b);
            b = a - turned;
            a = a + turned;
            return;
        }
        const Point sum = {multiply_add(b.re, value.re, multiply_add(-b.im, value.im, a.re)),
                           multiply_add(b.im, value.re, multiply_add(b.re, value.im, a.im))};
        b = {multiply_add(RealOf<Point>{2}, a.re, -sum.re),
             multiply_add(RealOf<Point>{2}, a.im, -sum.im)};
        a = sum;
    }
};

template <int QUARTERS>
struct FixedShift {
    // w^(power (k + shift)), in a transform of length N.
    template <class Point, int N>
    __device__ __forceinline__ Twiddle<Point> twiddle(int k, int power) const {
        const int exponent = power * (4 * k + QUARTERS);
        return {unit_root<Point, 4 * N>(exponent), exponent == 0, exponent == N};
    }
};

static constexpr HOST_DEVICE int log2_of(int count) {
    return count == 1 ? 0 : 1 + log2_of(count / 2);
}

// A shift that differs between threads, for lengths up to LONGEST that are powers of two. Only
// w^shift is given for each length: working out the rest is cheaper than loading them.
template <class Point, int LONGEST>
struct ThreadShift {
    Point first[log2_of(LONGEST)];

    template <class, int N>
    __device__ __forceinline__ Twiddle<Point> twiddle(int k, int) const {
        const bool turned = 4 * k >= N;
        const int rest = turned ? k - N / 4 : k;
        const Point root = first[log2_of(N) - 1];
        const Point value = rest == 0 ? root : root * unit_root<Point, N>(rest);
        return {turned ? times_minus_i(value) : value};
    }
};

// A butterfly of radix 3, 5 or 7, which combines bin k of RADIX shorter transforms. Outputs q and
// RADIX - q have conjugate coefficients, so they share their sums.
template <int N, class Point, int RADIX, class Shift>
static __device__ __forceinline__ void odd_butterfly(Point (&points)[RADIX], int k,
                                                     const Shift &shift) {
    constexpr int PAIRS = RADIX / 2;
    const Point first = points[0];
    Point sums[PAIRS], differences[PAIRS];
#pragma unroll
    for (int r = 1; r <= PAIRS; r++) {
        sums[r - 1] = shift.template twiddle<Point, N>(k, r).times(points[r]);
        differences[r - 1] = points[RADIX - r];
        shift.template twiddle<Point, N>(k, RADIX - r).butterfly(sums[r - 1], differences[r - 1]);
        points[0] = points[0] + sums[r - 1];
    }
#pragma unroll
    for (int q = 1; q <= PAIRS; q++) {
        Point even = first, odd = differences[0]; // the odd part lacks its first sine
#pragma unroll
        for (int r = 1; r <= PAIRS; r++) {
            add_product(even, sums[r - 1], unit_root<Point, RADIX>(q * r).re);
            if (r > 1)
                add_product(odd, differences[r - 1],
                            unit_root<Point, RADIX>(q * r).im / unit_root<Point, RADIX>(q).im);
        }
        points[q] = points[RADIX - q] = even;
        add_product(points[q], times_minus_i(odd), -unit_root<Point, RADIX>(q).im);
        add_product(points[RADIX - q], times_minus_i(odd), unit_root<Point, RADIX>(q).im);
    }
}

// By decimation in time. N is a product of twos, threes, fives and sevens.
template <class Point, int N, class Shift>
static __device__ __forceinline__ void register_fft(Point (&points)[N], const Shift &shift) {
    constexpr int RADIX = N % 2 == 0 ? 2 : N % 3 == 0 ? 3 : N % 5 == 0 ? 5 : 7, PART = N / RADIX;
    static_assert(N % RADIX == 0);
    Point parts[RADIX][PART];
#pragma unroll
    for (int r = 0; r < RADIX; r++) {
#pragma unroll
        for (int n = 0; n < PART; n++)
            parts[r][n] = points[n * RADIX + r];
        if constexpr (PART > 1)
            register_fft(parts[r], shift);
    }
#pragma unroll
    for (int k = 0; k < PART; k++) {
        Point bins[RADIX];
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            bins[r] = parts[r][k];
        if constexpr (RADIX == 2)
            shift.template twiddle<Point, N>(k, 1).butterfly(bins[0], bins[1]);
        else
            odd_butterfly<N>(bins, k, shift);
#pragma unroll
        for (int q = 0; q < RADIX; q++)
            points[k + q * PART] = bins[q];
    }
}

template <class Point, int N>
static __device__ __forceinline__ void conjugate_all(Point (&points)[N]) {
#pragma unroll
    for (int n = 0; n < N; n++)
        points[n].im = -points[n].im;
}

// Multiplies point n by w^(-n shift). After an inverse with no shift, that undoes one.
template <int QUARTERS, class Point, int N>
static __device__ __forceinline__ void undo_shift(Point (&points)[N]) {
#pragma unroll
    for (int n = 1; n < N; n++)
        points[n] = points[n] * unit_root<Point, 4 * N>(-n * QUARTERS);
}

// N times the inverse of register_fft with a fixed shift. Conjugation is free: signs go with
// operands.
template <int QUARTERS, class Point, int N>
static __device__ __forceinline__ void inverse_register_fft(Point (&points)[N]) {
    conjugate_all(points);
    register_fft(points, FixedShift<NO_SHIFT>{});
    conjugate_all(points);
    undo_shift<QUARTERS>(points);
}

#endif
