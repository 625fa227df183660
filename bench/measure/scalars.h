/* Writes real numbers into buffers of each type that the benchmark fills. */
#ifndef OLACONV_BENCH_SCALARS_H
#define OLACONV_BENCH_SCALARS_H

#include "bench/measure/half.h"

#include <math.h>
#include <olaconv/olaconv.h>

/* The type of a buffer's real numbers. A complex element is two of these. */
typedef enum Scalar { FLOAT, DOUBLE, HALF, BFLOAT16, INT8, INT32_BIAS } Scalar;

static inline Scalar scalar_of(int32_t dtype) {
    return dtype == OLACONV_F64 || dtype == OLACONV_C128 ? DOUBLE
           : dtype == OLACONV_F16                        ? HALF
           : dtype == OLACONV_BF16                       ? BFLOAT16
           : dtype == OLACONV_I8                         ? INT8
                                                         : FLOAT;
}

static inline int scalars_per_element(int32_t dtype) {
    return dtype == OLACONV_C64 || dtype == OLACONV_C128 ? 2 : 1;
}

/* The value must be within the type's range, which for the integer types is [-1, 1). The
 * floating-point types take NaN too. */
static inline void store_scalar(void *buffer, Scalar scalar, size_t index, double value) {
    enum { HALF_NAN = 0x7e00 };
    switch (scalar) {
    case FLOAT:
        ((float *)buffer)[index] = (float)value;
        break;
    case DOUBLE:
        ((double *)buffer)[index] = value;
        break;
    case HALF:
        ((uint16_t *)buffer)[index] = isnan(value) ? HALF_NAN : half_of_float((float)value);
        break;
    case BFLOAT16:
        ((uint16_t *)buffer)[index] = (uint16_t)((FloatBits){.value = (float)value}.bits >> 16);
        break;
    case INT8:
        ((int8_t *)buffer)[index] = (int8_t)floor(128 * value);
        break;
    case INT32_BIAS: /* in the units of the accumulator: input scale times filter scale */
        ((int32_t *)buffer)[index] = (int32_t)(128 * 127 * value);
        break;
    }
}

#endif
