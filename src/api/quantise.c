/* Weights to and from the quantised formats, with one scale for each output channel. */
#include "internal/formats.h"
#include "runtime/error.h"
#include "src/problem/operands.h"
#include "src/problem/tensor.h"

#include <float.h>
#include <inttypes.h>

static double largest_code(olaconv_dtype dtype) {
    return dtype == OLACONV_I8 ? 127 : dtype == OLACONV_E4M3 ? 448 : 7;
}

/* `number` counts elements as if the tensor were packed. */
static int64_t offset_of(const olaconv_tensor *tensor, int64_t number) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; number > 0; number /= tensor->shape[axis--])
        offset += number % tensor->shape[axis] * tensor->stride[axis];
    return offset;
}

static float weight_at(const olaconv_tensor *filter, const void *values, int64_t number) {
    return read_float(values, filter->dtype, offset_of(filter, number));
}

static olaconv_status check_arguments(const olaconv_tensor *filter, const void *values,
                                      olaconv_dtype dtype, const void *quantised,
                                      const float *scales) {
    if (!filter)
        return FAIL(OLACONV_ERROR_INVALID, "filter is NULL");
    TRY(tensor_check(filter, "filter"));
    if (tensor_count(filter) == 0)
        return FAIL(OLACONV_ERROR_INVALID, "filter.shape has a 0; a filter must not be empty");
    if (filter->dtype != OLACONV_F32 && !is_half(filter->dtype))
        return FAIL(OLACONV_ERROR_UNSUPPORTED, "filter.dtype is %s; it must be f32, f16 or bf16",
                    dtype_name(filter->dtype));
    if (!holds_codes(dtype))
        return FAIL(OLACONV_ERROR_INVALID, "dtype is %d; it must be OLACONV_I8, _E4M3 or _I4",
                    (int)dtype);

    const olaconv_tensor codes = olaconv_packed(dtype, filter->rank, filter->shape),
                         list = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, filter->shape[0]});
    TRY(check_data(values, filter, "values", &(Location){0}));
    TRY(check_data(quantised, &codes, "quantised", &(Location){0}));
    TRY(check_data(scales, &list, "scales", &(Location){0}));
    if (spans_overlap(values, tensor_span(filter), quantised, tensor_span(&codes)) ||
        spans_overlap(values, tensor_span(filter), scales, tensor_span(&list)) ||
        spans_overlap(quantised, tensor_span(&codes), scales, tensor_span(&list)))
        return FAIL(OLACONV_ERROR_INVALID,
                    "values, quantised and scales overlap; their address ranges must be apart");
    return OLACONV_OK;
}

/* The nearest float, except at the ends of the range. A subnormal scale has few bits or none, so it
 * rounds up, lest the largest weights be clipped. A huge one must not restore them as infinity. */
static float scale_for(double largest_weight, double code) {
    if (largest_weight == 0)
        return 1;
    const float scale = (float)(largest_weight / code);
    if (scale < FLT_MIN && scale * code < largest_weight)
        return nextafterf(scale, 1);
    return scale * code > FLT_MAX ? nextafterf(scale, 0) : scale;
}

/* Rounds once, ties to even: by way of a float, a value just beside a tie would land on it. */
static double nearest_e4m3(double value) {
    int exponent;
    frexp(value, &exponent);
    const double spacing = ldexp(1, (int)larger(exponent - 4, -9));
    return rint(value / spacing) * spacing;
}

/* Codes are written in order, so a byte's low half comes first and clears its high half. */
static void write_code(uint8_t *codes, olaconv_dtype dtype, int64_t number, double value) {
    if (dtype == OLACONV_E4M3)
        codes[number] = to_e4m3((float)nearest_e4m3(value));
    else if (dtype == OLACONV_I8)
        codes[number] = (uint8_t)lrint(value);
    else if (number % 2 == 0)
        codes[number / 2] = (uint8_t)lrint(value) & 15;
    else
        codes[number / 2] |= (uint8_t)((uint8_t)lrint(value) << 4);
}

olaconv_status olaconv_quantise(const olaconv_tensor *filter, const void *values,
                                olaconv_dtype dtype, void *quantised, float *scales) {
    TRY(check_arguments(filter, values, dtype, quantised, scales));
    const int64_t count = tensor_count(filter), taps = count / filter->shape[0];
    for (int64_t number = 0; number < count; number++)
        if (!isfinite(weight_at(filter, values, number)))
            return FAIL(OLACONV_ERROR_INVALID,
                        "values has %g at tap %" PRId64 " of output channel %" PRId64
                        "; weights must be finite",
                        weight_at(filter, values, number), number % taps, number / taps);

    for (int64_t channel = 0; channel < filter->shape[0]; channel++) {
        const int64_t first = channel * taps;
        float largest = 0;
        for (int64_t number = first; number < first + taps; number++)
            largest = fmaxf(largest, fabsf(weight_at(filter, values, number)));
        scales[channel] = scale_for(largest, largest_code(dtype));
        for (int64_t number = first; number < first + taps; number++)
            write_code(quantised, dtype, number,
                       (double)weight_at(filter, values, number) / scales[channel]);
    }
    return OLACONV_OK;
}

olaconv_status olaconv_restore(const olaconv_tensor *filter, void *values, olaconv_dtype dtype,
                               const void *quantised, const float *scales) {
    TRY(check_arguments(filter, values, dtype, quantised, scales));
    if (!tensor_is_nested(filter))
        return FAIL(OLACONV_ERROR_INVALID,
                    "filter overlaps itself: each stride must step over all the axes with smaller "
                    "strides");
    const int64_t count = tensor_count(filter), taps = count / filter->shape[0];
    for (int64_t number = 0; number < count; number++)
        write_float(values, filter->dtype, offset_of(filter, number),
                    read_float(quantised, dtype, number) * scales[number / taps]);
    return OLACONV_OK;
}
