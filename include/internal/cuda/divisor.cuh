// Division by a number that the host knows, as a multiplication: a GPU has no integer divider.
#ifndef OLACONV_INTERNAL_CUDA_DIVISOR_CUH
#define OLACONV_INTERNAL_CUDA_DIVISOR_CUH

#include <cuda_runtime.h>
#include <stdint.h>

// Exact for 0 <= n < 2^31 and 0 < value < 2^31. With 2^shift >= value, the 33-bit multiplier
// 2^32 + magic is the least above 2^(32 + shift) / value (Granlund and Montgomery's method).
struct Divisor {
    int value = 1;
    unsigned magic = 1, shift = 0;

    Divisor() = default;
    explicit Divisor(int64_t divisor) : value(static_cast<int>(divisor)) {
        while ((int64_t{1} << shift) < divisor)
            shift++;
        magic = static_cast<unsigned>((((int64_t{1} << shift) - divisor) << 32) / divisor + 1);
    }

    __device__ __forceinline__ int quotient(int n) const {
        const auto bits = static_cast<unsigned>(n);
        return static_cast<int>((__umulhi(bits, magic) + bits) >> shift);
    }

    // Takes the lowest digit off a mixed-radix index.
    __device__ __forceinline__ int take(int &index) const {
        const int rest = quotient(index), digit = index - rest * value;
        index = rest;
        return digit;
    }
};

// The same for any index and divisor. Only those of 2^31 or more take the slow way.
struct WideDivisor {
    int64_t value = 1;
    Divisor narrow;

    WideDivisor() = default;
    explicit WideDivisor(int64_t divisor)
        : value(divisor), narrow(divisor <= INT32_MAX ? divisor : 1) {}

    __device__ __forceinline__ int64_t quotient(int64_t n) const {
        return (n | value) <= INT32_MAX ? narrow.quotient(static_cast<int>(n)) : n / value;
    }

    __device__ __forceinline__ int64_t take(int64_t &index) const {
        const int64_t rest = quotient(index), digit = index - rest * value;
        index = rest;
        return digit;
    }
};

#endif
