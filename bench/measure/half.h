/* IEEE binary16, which C11 lacks, for finite values within its range. Times 2^-112, a float has the
 * exponent of the same binary16 number, subnormal or not, and 13 more bits of fraction. */
#ifndef OLACONV_BENCH_HALF_H
#define OLACONV_BENCH_HALF_H

#include <stdint.h>

typedef union FloatBits {
    float value;
    uint32_t bits;
} FloatBits;

/* Ties round away from zero. */
static inline uint16_t half_of_float(float value) {
    uint32_t bits = (FloatBits){.value = value * 0x1p-112F}.bits + 0x1000;
    return (uint16_t)((bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff));
}

static inline float float_of_half(uint16_t half) {
    return (FloatBits){.bits = (half & 0x8000U) << 16 | (half & 0x7fffU) << 13}.value * 0x1p112F;
}

#endif
