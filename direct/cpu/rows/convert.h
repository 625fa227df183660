/* Converts adjacent reals between the caller's types and Real. formats.h defines each conversion,
 * and serves portable code. A compiler makes poor vectors of those between widths, so the other
 * builds name their instructions. */
#ifndef OLACONV_DIRECT_CPU_ROWS_CONVERT_H
#define OLACONV_DIRECT_CPU_ROWS_CONVERT_H

#include "internal/cpu/lanes.h"

#if BUILD_VECTOR_BYTES > 16

/* These have as many lanes as a Vector, so in double precision half its width. */
typedef int32_t Ints __attribute__((vector_size(LANES * 4)));
typedef uint32_t Bits __attribute__((vector_size(LANES * 4)));
typedef float Floats __attribute__((vector_size(LANES * 4)));

/* The names of an instruction on those, and on a Vector. */
#if LISTED_LANES == 16
#define ON_WORDS(name) _mm512_##name
typedef __m512i RawInts;
typedef __m256i RawShorts;
#elif LISTED_LANES == 8
#define ON_WORDS(name) _mm256_##name
typedef __m256i RawInts;
typedef __m128i RawShorts;
#else
#define ON_WORDS(name) _mm_##name
typedef __m128i RawInts;
typedef __m128i RawShorts;
#endif

#if BUILD_VECTOR_BYTES == 64
#define ON_VECTOR(name) _mm512_##name
#else
#define ON_VECTOR(name) _mm256_##name
#endif

#if IN_BUILD(BYTES, REAL) == 4
#define ON_REALS(name) ON_VECTOR(name##_ps)
#define FROM_FLOATS(floats) (floats)
#define TO_FLOATS(values) (values)
#define NEAREST_INTS ON_VECTOR(cvtps_epi32)
#define TRUNCATED_INTS ON_VECTOR(cvttps_epi32)
#else
#define ON_REALS(name) ON_VECTOR(name##_pd)
#define FROM_FLOATS ON_VECTOR(cvtps_pd)
#define TO_FLOATS ON_VECTOR(cvtpd_ps)
#define NEAREST_INTS ON_VECTOR(cvtpd_epi32)
#define TRUNCATED_INTS ON_VECTOR(cvttpd_epi32)
#endif

SPECIALISED __m128i load_bytes(const void *from) {
    return LANES == 16  ? _mm_loadu_si128(from)
           : LANES == 8 ? _mm_loadl_epi64(from)
                        : _mm_loadu_si32(from);
}

SPECIALISED RawShorts load_shorts(const void *from) {
#if LISTED_LANES == 16
    return _mm256_loadu_si256(from);
#else
    return LANES == 8 ? _mm_loadu_si128(from) : _mm_loadl_epi64(from);
#endif
}

SPECIALISED Vector load_widened(const void *from, olaconv_dtype dtype) {
    switch (dtype) {
    case OLACONV_U8:
        return ON_REALS(cvtepi32)(ON_WORDS(cvtepu8_epi32)(load_bytes(from)));
    case OLACONV_I8:
        return ON_REALS(cvtepi32)(ON_WORDS(cvtepi8_epi32)(load_bytes(from)));
    case OLACONV_U16:
        return ON_REALS(cvtepi32)(ON_WORDS(cvtepu16_epi32)(load_shorts(from)));
    case OLACONV_I16:
        return ON_REALS(cvtepi32)(ON_WORDS(cvtepi16_epi32)(load_shorts(from)));
    case OLACONV_F16:
        return FROM_FLOATS(ON_WORDS(cvtph_ps)(load_shorts(from)));
    case OLACONV_BF16:
        return FROM_FLOATS((Floats)((Bits)ON_WORDS(cvtepu16_epi32)(load_shorts(from)) << 16));
    default:
        return FROM_FLOATS(ON_WORDS(loadu_ps)(from));
    }
}

/* The low one or two bytes of each lane. */
SPECIALISED void store_low_bits(void *to, Ints values, int64_t bytes) {
#if BUILD_VECTOR_BYTES == 64
    const __m128i as_bytes = ON_WORDS(cvtepi32_epi8)((RawInts)values);
    const RawShorts as_shorts = ON_WORDS(cvtepi32_epi16)((RawInts)values);
#else
    const Ints low = values & (bytes == 1 ? 0xff : 0xffff);
#if LISTED_LANES == 8
    const __m128i as_shorts = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)low),
                                               _mm256_extracti128_si256((__m256i)low, 1));
#else
    const __m128i as_shorts = _mm_packus_epi32((__m128i)low, (__m128i)low);
#endif
    const __m128i as_bytes = _mm_packus_epi16(as_shorts, as_shorts);
#endif
    if (bytes == 1)
        memcpy(to, &as_bytes, LANES);
    else
        memcpy(to, &as_shorts, 2 * (size_t)LANES);
}

SPECIALISED Vector all_lanes(double value) {
    return ON_REALS(set1)((Real)value);
}

SPECIALISED Ints saturated(Vector values, const Rounding *rounding) {
    /* NOLINTNEXTLINE(misc-redundant-expression) */
    const Vector numbers = (Vector)((Mask)values & (values == values));
    return (Ints)NEAREST_INTS(ON_REALS(min)(ON_REALS(max)(numbers, all_lanes(rounding->lowest)),
                                            all_lanes(rounding->highest)));
}

__attribute__((noinline, cold)) static Ints truncated_by_lanes(Vector values, Rounding rounding) {
    Bits bits = {0};
    for (int lane = 0; lane < LANES; lane++)
        bits[lane] = (uint32_t)whole_bits(values[lane], rounding);
    return (Ints)bits;
}

/* Each value moves away from zero by its tolerance, and then loses its fraction. */
SPECIALISED Ints truncated(Vector values, const Rounding *rounding) {
    const Real too_large = sizeof(Real) == sizeof(float) ? 0x1p22 : 0x1p30;
    const Vector sizes = magnitudes_of(values);
    if (__builtin_expect(any_lane(~(sizes < too_large)), false))
        return truncated_by_lanes(values, *rounding);
    Vector slack = ON_REALS(max)(sizes, all_lanes(rounding->floor)) * (Real)rounding->tolerance;
    if (sizeof(Real) == sizeof(float))
        slack = ON_REALS(min)(slack, all_lanes(0.5));
    const Mask signs = (Mask)values ^ (Mask)sizes;
    return (Ints)TRUNCATED_INTS((Vector)((Mask)(sizes + slack) | signs));
}

SPECIALISED void store_narrowed(void *to, olaconv_dtype dtype, Vector values,
                                const Rounding *rounding) {
    const Floats floats = TO_FLOATS(values);
    if (is_integer(dtype)) {
        store_low_bits(
            to, rounding->truncates ? truncated(values, rounding) : saturated(values, rounding),
            real_bytes(dtype));
    } else if (dtype == OLACONV_F16) {
        const RawShorts halves = ON_WORDS(cvtps_ph)(floats, _MM_FROUND_TO_NEAREST_INT);
        memcpy(to, &halves, 2 * (size_t)LANES);
    } else if (dtype == OLACONV_BF16) {
        const Bits bits = (Bits)floats, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        /* NOLINTNEXTLINE(misc-redundant-expression) */
        store_low_bits(to, (Ints)rounded | (floats != floats), 2);
    } else {
        memcpy(to, &floats, sizeof floats);
    }
}

#endif

/* In both of these the last vector moves back, to end with the row. */
SPECIALISED void widen_as(Real *restrict to, const char *restrict from, olaconv_dtype dtype,
                          int64_t count) {
#if BUILD_VECTOR_BYTES > 16
    if (count >= LANES) {
        const int64_t last = count - LANES;
        for (int64_t i = 0; i < last; i += LANES)
            store_vector(to + i, load_widened(from + i * real_bytes(dtype), dtype));
        store_vector(to + last, load_widened(from + last * real_bytes(dtype), dtype));
        return;
    }
#endif
    for (int64_t i = 0; i < count; i++)
        to[i] = (Real)read_real(from, dtype, i);
}

SPECIALISED void narrow_as(char *restrict to, olaconv_dtype dtype, const Real *restrict from,
                           int64_t count, Rounding rounding, bool truncates) {
    rounding.truncates = truncates;
#if BUILD_VECTOR_BYTES > 16
    if (count >= LANES) {
        const int64_t last = count - LANES;
        for (int64_t i = 0; i < last; i += LANES)
            store_narrowed(to + i * real_bytes(dtype), dtype, load_vector(from + i), &rounding);
        store_narrowed(to + last * real_bytes(dtype), dtype, load_vector(from + last), &rounding);
        return;
    }
#endif
    for (int64_t i = 0; i < count; i++)
        write_rounded(to, dtype, i, from[i], rounding);
}

/* For a type that is narrower than Real. */
static void widen(Real *to, const char *from, olaconv_dtype dtype, int64_t count) {
    switch (dtype) {
#define WIDEN(type)                                                                                \
    case type:                                                                                     \
        widen_as(to, from, type, count);                                                           \
        break
        WIDEN(OLACONV_U8);
        WIDEN(OLACONV_I8);
        WIDEN(OLACONV_U16);
        WIDEN(OLACONV_I16);
        WIDEN(OLACONV_F16);
        WIDEN(OLACONV_BF16);
#undef WIDEN
    default:
        widen_as(to, from, OLACONV_F32, count);
    }
}

/* A signed integer is stored as the unsigned one that has its low bits. */
static void narrow(char *to, olaconv_dtype dtype, const Real *from, int64_t count,
                   const Rounding *rounding) {
    if (dtype == OLACONV_F16)
        narrow_as(to, OLACONV_F16, from, count, *rounding, false);
    else if (dtype == OLACONV_BF16)
        narrow_as(to, OLACONV_BF16, from, count, *rounding, false);
    else if (!is_integer(dtype))
        narrow_as(to, OLACONV_F32, from, count, *rounding, false);
    else if (real_bytes(dtype) == 1 && rounding->truncates)
        narrow_as(to, OLACONV_U8, from, count, *rounding, true);
    else if (real_bytes(dtype) == 1)
        narrow_as(to, OLACONV_U8, from, count, *rounding, false);
    else if (rounding->truncates)
        narrow_as(to, OLACONV_U16, from, count, *rounding, true);
    else
        narrow_as(to, OLACONV_U16, from, count, *rounding, false);
}

#endif
