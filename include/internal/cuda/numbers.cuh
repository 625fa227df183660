// The element types of kernels.
#ifndef OLACONV_INTERNAL_CUDA_NUMBERS_CUH
#define OLACONV_INTERNAL_CUDA_NUMBERS_CUH

#include "internal/geometry.h"

#include <cuda_runtime.h>

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

// An f16 or a bf16. Which it is, is known only at run time, so that one kernel serves both.
struct Half {
    uint16_t bits;
};

// As lists of kernels name them, where C reads OLACONV_F32 and so on.
using F32 = float;
using F64 = double;
using F16 = Half;
using C64 = Complex<float>;
using C128 = Complex<double>;

// Sum is the type that is computed in.
template <class T>
struct Traits {
    using Real = T;
    using Sum = decltype(T{} + 0);
    static constexpr bool COMPLEX = false;
    static T fill_of(const Geometry &geometry) { return static_cast<T>(geometry.fill[0]); }
};

template <>
struct Traits<Half> {
    using Real = Half;
    using Sum = float;
    static constexpr bool COMPLEX = false;
    static Half fill_of(const Geometry &geometry) {
        Half fill = {};
        write_float(&fill.bits, geometry.input_dtype == OLACONV_BF16 ? OLACONV_BF16 : OLACONV_F16,
                    0, static_cast<float>(geometry.fill[0]));
        return fill;
    }
};

template <class Part>
struct Traits<Complex<Part>> {
    using Real = Part;
    using Sum = Complex<Part>;
    static constexpr bool COMPLEX = true;
    static Complex<Real> fill_of(const Geometry &geometry) {
        return {static_cast<Real>(geometry.fill[0]), static_cast<Real>(geometry.fill[1])};
    }
};

template <class T>
using SumOf = typename Traits<T>::Sum;

template <class A, class B>
constexpr bool IS_SAME = false;

template <class T>
constexpr bool IS_SAME<T, T> = true;

template <class T>
using RealOf = typename Traits<T>::Real;

template <class Real>
static __device__ __forceinline__ Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
    return {a.re + b.re, a.im + b.im};
}

template <class Real>
static __device__ __forceinline__ Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
    return {a.re - b.re, a.im - b.im};
}

template <class Real>
static __device__ __forceinline__ Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class Real>
static __device__ __forceinline__ Complex<Real> operator*(Complex<Real> a, Real b) {
    return {a.re * b, a.im * b};
}

template <class T>
static __device__ __forceinline__ T conjugate(T value) {
    if constexpr (Traits<T>::COMPLEX)
        value.im = -value.im;
    return value;
}

template <class T>
static __device__ __forceinline__ Complex<RealOf<T>> as_complex(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return value;
    else
        return {value, 0};
}

// The magnitude of a value's larger part. It passes over a part that is NaN.
template <class T>
static __device__ __forceinline__ RealOf<T> size_of(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return fmax(fabs(value.re), fabs(value.im));
    else
        return fabs(value);
}

template <class T>
static __device__ __forceinline__ bool is_zero(T value) {
    return as_complex(value).re == 0 && as_complex(value).im == 0;
}

template <class T>
static __device__ __forceinline__ bool is_finite(T value) {
    return isfinite(as_complex(value).re) && isfinite(as_complex(value).im);
}

// Applies a function to a real value, or to each part of a complex one.
template <class T, class Change>
static __device__ __forceinline__ T with_parts(T value, Change change) {
    if constexpr (Traits<T>::COMPLEX)
        return {change(value.re), change(value.im)};
    else
        return change(value);
}

// With zero for NaN and infinity.
template <class T>
static __device__ __forceinline__ T finite_part(T value) {
    return with_parts(value, [](RealOf<T> part) { return isfinite(part) ? part : 0; });
}

// sum += sample * tap, in as few fused multiply-adds as the types allow.
template <class T, class Tap>
static __device__ __forceinline__ void add_product(T &sum, T sample, Tap tap) {
    if constexpr (Traits<Tap>::COMPLEX) {
        add_product(sum, sample, tap.re);
        add_product(sum, T{-sample.im, sample.re}, tap.im);
    } else if constexpr (Traits<T>::COMPLEX) {
        sum.re += sample.re * tap;
        sum.im += sample.im * tap;
    } else {
        sum += sample * tap;
    }
}

// Veltkamp's split into 11 bits and the rest. Above 2^114 it gives NaN.
static __device__ __forceinline__ void split_for_tf32(float value, float &high, float &low) {
    high = fmaf(value, -8192.0F, __fmul_rn(value, 8193.0F));
    low = value - high;
}

// A half can travel unconverted in the low bits of a float. Other types are their own carriers.
template <class T>
static __device__ __forceinline__ SumOf<T> carried(T value) {
    if constexpr (IS_SAME<T, Half>)
        return __uint_as_float(value.bits);
    else
        return value;
}

template <class T>
static __device__ __forceinline__ T uncarried(SumOf<T> carrier) {
    if constexpr (IS_SAME<T, Half>)
        return {static_cast<uint16_t>(__float_as_uint(carrier))};
    else
        return carrier;
}

// What tensor cores multiply, besides TF32.
enum class Operands { F16, BF16, I8 };

// Neighbouring elements that move in one instruction.
template <class T, int COUNT>
struct alignas(COUNT * sizeof(T)) Pack {
    T at[COUNT];
};

template <class T>
constexpr int VECTOR_LENGTH = VECTOR_BYTES / sizeof(T);

template <class T>
using Vector = Pack<T, VECTOR_LENGTH<T>>;

static constexpr HOST_DEVICE int whole_vectors(int count, int length) {
    return (count + length - 1) / length * length;
}

// Copies whole vectors from aligned memory into an array that is meant to stay in registers.
template <class T, int COUNT>
static __device__ __forceinline__ void load_vectors(T (&values)[COUNT], const T *memory) {
    constexpr int LENGTH = VECTOR_LENGTH<T>;
    static_assert(COUNT % LENGTH == 0);
#pragma unroll
    for (int first = 0; first < COUNT; first += LENGTH) {
        const Vector<T> vector = *reinterpret_cast<const Vector<T> *>(memory + first);
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            values[first + i] = vector.at[i];
    }
}

template <class T, int COUNT>
static __device__ __forceinline__ void store_vectors(T *memory, const T (&values)[COUNT]) {
    constexpr int LENGTH = VECTOR_LENGTH<T>;
    static_assert(COUNT % LENGTH == 0);
#pragma unroll
    for (int first = 0; first < COUNT; first += LENGTH) {
        Vector<T> vector;
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            vector.at[i] = values[first + i];
        *reinterpret_cast<Vector<T> *>(memory + first) = vector;
    }
}

// Calls `action` with `length`, a power of two up to LONGEST, as its template argument.
template <int LONGEST, class Action>
static __device__ __forceinline__ void with_length(int length, Action action) {
    if (LONGEST == 1 || length == LONGEST)
        action.template operator()<LONGEST>();
    else if constexpr (LONGEST > 1)
        with_length<LONGEST / 2>(length, action);
}

// Calls `action` with a value of the type that `dtype` is summed in.
template <class Action>
static olaconv_status with_sum_type(olaconv_dtype dtype, Action action) {
    if (is_complex(dtype))
        return is_double(dtype) ? action(Complex<double>{}) : action(Complex<float>{});
    return is_double(dtype) ? action(double{}) : action(float{});
}

// Calls `action` with values of the sum's type and the taps'.
template <class Action>
static olaconv_status with_sum_and_tap_types(const Geometry &geometry, Action action) {
    return with_sum_type(geometry.sum_dtype, [&](auto sample) {
        return is_complex(geometry.tap_dtype) ? action(sample, sample)
                                              : action(sample, RealOf<decltype(sample)>{});
    });
}

// The GPU's loader for kernels that take every type. It calls `action` with values of the type that
// samples are loaded as and of the taps'; `widened` in tensors.cuh turns the first into a term.
template <class Action>
static olaconv_status with_input_and_tap_types(const Geometry &geometry, Action action) {
    return is_half(geometry.input_dtype) ? action(Half{}, F32{})
                                         : with_sum_and_tap_types(geometry, action);
}

#endif
