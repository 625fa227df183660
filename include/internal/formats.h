/* The element types, and how the narrow ones are read and written without special instructions. */
#ifndef OLACONV_INTERNAL_FORMATS_H
#define OLACONV_INTERNAL_FORMATS_H

#include "internal/basics.h"
#include "olaconv/olaconv.h"

#include <math.h>
#include <string.h>

static inline HOST_DEVICE bool is_complex(olaconv_dtype dtype) {
    return dtype == OLACONV_C64 || dtype == OLACONV_C128;
}

static inline HOST_DEVICE bool is_double(olaconv_dtype dtype) {
    return dtype == OLACONV_F64 || dtype == OLACONV_C128;
}

static inline HOST_DEVICE bool is_half(olaconv_dtype dtype) {
    return dtype == OLACONV_F16 || dtype == OLACONV_BF16;
}

static inline HOST_DEVICE bool is_quantised(olaconv_dtype dtype) {
    return dtype == OLACONV_I8 || dtype == OLACONV_E4M3 || dtype == OLACONV_I4;
}

/* The type that is computed in. */
static inline HOST_DEVICE olaconv_dtype wide_dtype(olaconv_dtype dtype) {
    return is_half(dtype) || is_quantised(dtype) ? OLACONV_F32 : dtype;
}

/* OLACONV_I4 counts as the byte that holds it. */
static inline HOST_DEVICE int64_t real_bytes(olaconv_dtype dtype) {
    return is_double(dtype) ? 8 : is_half(dtype) ? 2 : is_quantised(dtype) ? 1 : 4;
}

static inline HOST_DEVICE int64_t element_bytes(olaconv_dtype dtype) {
    return real_bytes(dtype) * (is_complex(dtype) ? 2 : 1);
}

static inline HOST_DEVICE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline HOST_DEVICE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Moved into a float's fields, a normal number is short only of its exponent's bias. */
static inline HOST_DEVICE float from_f16(uint16_t bits) {
    const uint32_t moved = (uint32_t)(bits & 0x7fff) << 13;
    const float size = moved >= 0x0f800000  ? float_of_bits(moved | 0x7f800000)
                       : moved < 0x00800000 ? (float)(bits & 0x3ff) * 0x1p-24F
                                            : float_of_bits(moved + (112U << 23));
    return bits >> 15 ? -size : size;
}

static inline HOST_DEVICE float from_bf16(uint16_t bits) {
    return float_of_bits((uint32_t)bits << 16);
}

static inline HOST_DEVICE float from_e4m3(uint8_t bits) {
    const uint32_t moved = (uint32_t)(bits & 0x7f) << 20;
    const float size = moved == 0x07f00000  ? float_of_bits(0x7fc00000)
                       : moved < 0x00800000 ? (float)(bits & 7) * 0x1p-9F
                                            : float_of_bits(moved + (120U << 23));
    return bits >> 7 ? -size : size;
}

/* The exponent and fraction of the nearest small float, ties to even, if its range had no end. */
static inline HOST_DEVICE uint32_t narrowed_size(float value, int fraction_bits, int bias) {
    const uint32_t bits = bits_of_float(value) & 0x7fffffff, shift = 23U - (uint32_t)fraction_bits;
    const uint32_t rebased = (uint32_t)(127 - bias) << 23;
    if (bits < rebased + 0x00800000) { /* subnormal: an addition rounds it to its last place */
        const uint32_t carrier = rebased + ((shift + 1) << 23);
        return bits_of_float(float_of_bits(bits) + float_of_bits(carrier)) - carrier;
    }
    return (bits - rebased + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline HOST_DEVICE uint16_t to_f16(float value) {
    const int64_t size = value != value ? 0x7fff : smaller(narrowed_size(value, 10, 15), 0x7c00);
    return (uint16_t)(bits_of_float(value) >> 31 << 15 | size);
}

static inline HOST_DEVICE uint16_t to_bf16(float value) {
    const uint32_t bits = bits_of_float(value);
    return (uint16_t)(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Saturates at 448. */
static inline HOST_DEVICE uint8_t to_e4m3(float value) {
    const int64_t size = value != value ? 0x7f : smaller(narrowed_size(value, 3, 7), 0x7e);
    return (uint8_t)(bits_of_float(value) >> 31 << 7 | size);
}

/* An element of f32 or of a narrower type, without its scale. */
static inline HOST_DEVICE float read_float(const void *data, olaconv_dtype dtype, int64_t index) {
    switch (dtype) {
    case OLACONV_F16:
        return from_f16(((const uint16_t *)data)[index]);
    case OLACONV_BF16:
        return from_bf16(((const uint16_t *)data)[index]);
    case OLACONV_I8:
        return ((const int8_t *)data)[index];
    case OLACONV_E4M3:
        return from_e4m3(((const uint8_t *)data)[index]);
    case OLACONV_I4:
        return (float)(((((const uint8_t *)data)[index / 2] >> index % 2 * 4 & 15) ^ 8) - 8);
    default:
        return ((const float *)data)[index];
    }
}

/* An element of f32, f16 or bf16. */
static inline HOST_DEVICE void write_float(void *data, olaconv_dtype dtype, int64_t index,
                                           float value) {
    if (is_half(dtype))
        ((uint16_t *)data)[index] = dtype == OLACONV_F16 ? to_f16(value) : to_bf16(value);
    else
        ((float *)data)[index] = value;
}

#endif
