/* Every value of the narrow formats, against their definitions. Solvers and the reference share
 * these conversions, so no comparison of the two would show a fault in them. */
#include "internal/formats.h"
#include "tests/support/harness.h"

typedef struct Format {
    olaconv_dtype dtype;
    int fraction_bits, bias;
    unsigned sign, largest; /* codes */
} Format;

static const Format formats[] = {
    {OLACONV_F16, 10, 15, 0x8000, 0x7bff},
    {OLACONV_BF16, 7, 127, 0x8000, 0x7f7f},
    {OLACONV_E4M3, 3, 7, 0x80, 0x7e},
};

/* Of a positive code, as if the range had no end. */
static double defined_value(const Format *format, unsigned code) {
    const unsigned one = 1U << format->fraction_bits, exponent = code / one;
    return ldexp(code % one + (exponent ? one : 0),
                 (int)larger(exponent, 1) - format->bias - format->fraction_bits);
}

typedef union Element {
    float single;
    uint16_t half;
    uint8_t byte;
} Element;

static float decoded(const Format *format, unsigned code) {
    const Element element = is_half(format->dtype) ? (Element){.half = (uint16_t)code}
                                                   : (Element){.byte = (uint8_t)code};
    return read_float(&element, format->dtype, 0);
}

static unsigned encoded(const Format *format, float value) {
    if (format->dtype == OLACONV_E4M3)
        return to_e4m3(value);
    Element element = {0};
    write_float(&element, format->dtype, 0, value);
    return element.half;
}

/* Criterion reports each assertion that passes, which is too slow for these loops. */
static void expect_code(const Format *format, float size, unsigned code) {
    if (format->dtype == OLACONV_E4M3 && code > format->largest)
        code = format->largest;
    if (encoded(format, size) != code || encoded(format, -size) != (code | format->sign))
        cr_assert_fail("type %d: %a becomes %#x, not %#x", format->dtype, size,
                       encoded(format, size), code);
}

Test(formats, every_code_has_its_value) {
    for (const Format *format = formats; format < formats + LENGTH_OF(formats); format++)
        for (unsigned code = 0; code < format->sign; code++) {
            const float value = decoded(format, code),
                        negative = decoded(format, code | format->sign);
            const bool is_infinity = is_half(format->dtype) && code == format->largest + 1;
            const double expected = is_infinity ? INFINITY : defined_value(format, code);
            if (code > format->largest && !is_infinity
                    ? !isnan(value) || !isnan(negative)
                    : value != expected || negative != -expected || !signbit(negative))
                cr_assert_fail("type %d: %#x is %a", format->dtype, code, value);
        }
}

Test(formats, rounding_is_to_the_nearest_and_ties_to_even) {
    for (const Format *format = formats; format < formats + LENGTH_OF(formats); format++) {
        for (unsigned code = 0; code <= format->largest; code++) {
            const double value = defined_value(format, code);
            const float tie = (float)((value + defined_value(format, code + 1)) / 2);
            expect_code(format, (float)value, code);
            expect_code(format, nextafterf(tie, 0), code);
            expect_code(format, tie, code + code % 2);
            expect_code(format, nextafterf(tie, INFINITY), code + 1);
        }
        expect_code(format, 0x1p-149F, 0);
        expect_code(format, 0x1.fffffep127F, format->largest + 1);
        expect_code(format, INFINITY, format->largest + 1);
    }
}

Test(formats, a_nan_stays_one_whatever_its_payload) {
    static const uint32_t nans[] = {0x7fc00000, 0x7f800001, 0x7fffffff, 0xffffffff, 0xff800001};
    for (const Format *format = formats; format < formats + LENGTH_OF(formats); format++)
        for (int i = 0; i < LENGTH_OF(nans); i++)
            cr_expect(isnan(decoded(format, encoded(format, float_of_bits(nans[i])))));
}

Test(formats, integers_are_signed_and_the_low_half_of_a_byte_comes_first) {
    for (int high = -8; high < 8; high++)
        for (int low = -8; low < 8; low++) {
            const uint8_t bytes[] = {0, (uint8_t)(16 * high + (low + 16) % 16)};
            cr_assert(read_float(bytes, OLACONV_I4, 2) == (float)low &&
                      read_float(bytes, OLACONV_I4, 3) == (float)high &&
                      read_float(bytes, OLACONV_I8, 1) == (float)(16 * high + (low + 16) % 16));
        }
}
