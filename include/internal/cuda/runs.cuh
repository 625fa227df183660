// Loads and stores a run of reals of any stored type. T is the type that they are summed in.
#ifndef OLACONV_INTERNAL_CUDA_RUNS_CUH
#define OLACONV_INTERNAL_CUDA_RUNS_CUH

#include "internal/cuda/intrinsics.cuh"
#include "internal/geometry.h"
#include "internal/runs.h"

template <class Visit>
static __device__ __forceinline__ void for_each_in_run(Visit visit) {
#pragma unroll
    for (int i = 0; i < RUN; i++)
        visit(i);
}

template <class T>
static __device__ __forceinline__ void clear(T (&run)[RUN]) {
    for_each_in_run([&](int i) { run[i] = 0; });
}

// `absent` has a bit for each sample that the fill replaces.
template <class T>
static __device__ __forceinline__ void fill_absent(T (&samples)[RUN], unsigned absent, T fill) {
    if (absent)
        for_each_in_run([&](int i) { samples[i] = absent >> i & 1 ? fill : samples[i]; });
}

template <class T>
static __device__ __forceinline__ T *bytes_after(T *place, int bytes) {
    return reinterpret_cast<T *>(const_cast<char *>(reinterpret_cast<const char *>(place)) + bytes);
}

// An offset that takes one instruction to add to an address. The compiler would otherwise widen
// the factors ahead of time, and then need four.
static __device__ __forceinline__ int64_t strided(int count, int stride) {
    return int64_t{count} * unhoisted(stride);
}

// A value's place, in bytes after that of its run.
struct EvenlySpaced {
    int stride;

    __device__ __forceinline__ int64_t operator()(int i) const { return strided(i, stride); }
};

// Samples as they were loaded. Nothing waits for the loads until `widen`, so a kernel can do other
// work while they are on their way.
template <class T>
class LoadedRun {
  public:
    template <class Place>
    __device__ __forceinline__ void load(const char *run, olaconv_dtype dtype, Place place) {
        if constexpr (IS_SAME<T, double>)
            if (is_double(dtype))
                return for_each_in_run(
                    [&](int i) { bits[i] = *reinterpret_cast<const uint64_t *>(run + place(i)); });
        if (has_real_bytes(dtype, 4))
            load_as<unsigned>(run, place);
        else if (dtype == OLACONV_U8)
            load_as<uint8_t>(run, place);
        else if (dtype == OLACONV_I8)
            load_as<int8_t>(run, place);
        else if (dtype == OLACONV_I16)
            load_as<int16_t>(run, place);
        else
            load_as<uint16_t>(run, place);
    }

    __device__ __forceinline__ void widen(T (&values)[RUN], olaconv_dtype dtype) const {
        const auto each = [&](auto convert) {
            for_each_in_run([&](int i) { values[i] = convert(static_cast<unsigned>(bits[i])); });
        };
        if constexpr (IS_SAME<T, double>)
            if (is_double(dtype))
                return for_each_in_run([&](int i) {
                    values[i] = __longlong_as_double(static_cast<long long>(bits[i]));
                });
        if (has_real_bytes(dtype, 4))
            each([](unsigned word) { return __uint_as_float(word); });
        else if (is_integer(dtype))
            each([](unsigned word) { return static_cast<T>(static_cast<int>(word)); });
        else if (dtype == OLACONV_BF16)
            each([](unsigned word) { return widen_half<true>({static_cast<uint16_t>(word)}); });
        else
            each([](unsigned word) { return widen_half<false>({static_cast<uint16_t>(word)}); });
    }

  private:
    static unsigned as_wide_as(float);
    static uint64_t as_wide_as(double);
    decltype(as_wide_as(T{})) bits[RUN];

    template <class Stored, class Place>
    __device__ __forceinline__ void load_as(const char *run, Place place) {
        for_each_in_run([&](int i) {
            bits[i] =
                static_cast<unsigned>(int64_t{*reinterpret_cast<const Stored *>(run + place(i))});
        });
    }
};

// Makes integers of results, in the low bits of words, as whole_bits does. A double's *leading*
// word is compared as if it were a float, which orders it rightly and costs less.
template <class T>
class WholeRounder {
  public:
    explicit WholeRounder(const Geometry &geometry)
        : rounding(rounding_of(&geometry)), lowest(static_cast<Bound>(rounding.lowest)),
          highest(static_cast<Bound>(rounding.highest)),
          tolerance(static_cast<T>(rounding.tolerance)),
          floor(leading(static_cast<T>(rounding.floor))),
          limit(leading(static_cast<T>(fmin(0.5 / rounding.tolerance, 0x1p30)))) {}

    template <int COUNT>
    __device__ __forceinline__ void round(unsigned (&bits)[COUNT],
                                          const T (&results)[COUNT]) const {
        const auto each = [&](auto convert) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                bits[i] = static_cast<unsigned>(convert(results[i]));
        };
        if (!are_moderate(results))
            each([&](T sum) { return whole_bits(sum, rounding); });
        else if (rounding.truncates)
            each([&](T sum) { return truncated(sum); });
        else
            each([&](T sum) { return nearest(sum); });
    }

  private:
    static float bound_for(float);
    static int bound_for(double);
    using Bound = decltype(bound_for(T{}));
    Rounding rounding;
    Bound lowest, highest;
    T tolerance;
    float floor, limit;

    static __host__ __device__ __forceinline__ float leading(T value) {
        uint64_t bits = 0;
        memcpy(&bits, &value, sizeof value);
        return float_of_bits(static_cast<uint32_t>(bits >> 8 * (sizeof value - sizeof(float))));
    }

    static __device__ __forceinline__ T with_leading(float word) {
        if constexpr (IS_SAME<T, float>)
            return word;
        else
            return __longlong_as_double(static_cast<long long>(__float_as_uint(word)) << 32);
    }

    // Such results fit an int and have a tolerance of under a half, which the next two assume.
    template <int COUNT>
    __device__ __forceinline__ bool are_moderate(const T (&results)[COUNT]) const {
        float largest = leading(results[0]);
#pragma unroll
        for (int i = 1; i < COUNT; i++)
            largest = larger_or_nan(fabsf(largest), fabsf(leading(results[i])));
        return largest < limit;
    }

    // Moving a result away from zero by its tolerance takes it past a whole number that is so near.
    __device__ __forceinline__ int truncated(T sum) const {
        const float size = fmaxf(fabsf(leading(sum)), floor);
        add_product(sum, with_leading(copysignf(size, leading(sum))), tolerance);
        return static_cast<int>(sum);
    }

    // The addition rounds, and leaves the whole number in the low bits.
    __device__ __forceinline__ auto nearest(T sum) const {
        if constexpr (IS_SAME<T, float>)
            return __float_as_uint(fminf(fmaxf(sum, lowest), highest) + 0x1.8p23F);
        else
            return min(max(static_cast<int>(__double_as_longlong(sum + WHOLE_CARRIER)), lowest),
                       highest);
    }
};

// Rounds results to the output's type, as write_rounded does, and stores them.
template <class T>
class RunStorer {
  public:
    explicit RunStorer(const Geometry &geometry)
        : dtype(geometry.output_dtype), rounder(geometry) {}

    // Stores the first `count` of them.
    template <class Place>
    __device__ __forceinline__ void store(char *run, const T (&results)[RUN], int count,
                                          Place place) const {
        if (has_real_bytes(dtype, sizeof(T)))
            return store_as<T>(run, results, count, place);
        unsigned bits[RUN];
        narrow(bits, results);
        if (has_real_bytes(dtype, 1))
            store_as<uint8_t>(run, bits, count, place);
        else if (IS_SAME<T, float> || has_real_bytes(dtype, 2))
            store_as<uint16_t>(run, bits, count, place);
        else
            store_as<unsigned>(run, bits, count, place);
    }

  private:
    olaconv_dtype dtype;
    WholeRounder<T> rounder;

    template <class Stored, class Value, class Place>
    static __device__ __forceinline__ void store_as(char *run, const Value (&values)[RUN],
                                                    int count, Place place) {
        const auto store_one = [&](int i) {
            *reinterpret_cast<Stored *>(run + place(i)) = static_cast<Stored>(values[i]);
        };
        if (count >= RUN)
            return for_each_in_run(store_one);
        for_each_in_run([&](int i) {
            if (i < count)
                store_one(i);
        });
    }

    __device__ __forceinline__ void narrow(unsigned (&bits)[RUN], const T (&results)[RUN]) const {
        const auto each = [&](auto convert) {
            for_each_in_run([&](int i) { bits[i] = static_cast<unsigned>(convert(results[i])); });
        };
        if (is_integer(dtype))
            rounder.round(bits, results);
        else if (dtype == OLACONV_BF16)
            each([](T sum) { return pack_halves<true>(static_cast<float>(sum), 0); });
        else if (IS_SAME<T, float> || dtype == OLACONV_F16)
            each([](T sum) { return pack_halves<false>(static_cast<float>(sum), 0); });
        else
            each([](T sum) { return __float_as_uint(static_cast<float>(sum)); });
    }
};

#endif
