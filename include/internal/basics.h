/* Macros and integer helpers that C, C++ and device code share. */
#ifndef OLACONV_INTERNAL_BASICS_H
#define OLACONV_INTERNAL_BASICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

#ifdef __cplusplus
#define BEGIN_C_LINKAGE extern "C" {
#define END_C_LINKAGE }
#define CONSTEXPR constexpr
#define ZERO_UNLESS_SET = {} /* for a member that an initialiser may leave out, as in C */
#else
#define BEGIN_C_LINKAGE
#define END_C_LINKAGE
#define CONSTEXPR
#define ZERO_UNLESS_SET
#endif

#define QUOTED(number) #number

/* The widest access of a GPU thread, and the width that every x86-64 and AArch64 processor has. */
enum { VECTOR_BYTES = 16 };

#define LENGTH_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline HOST_DEVICE int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline HOST_DEVICE int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline HOST_DEVICE int64_t magnitude(int64_t a) {
    return a < 0 ? -a : a;
}

/* For count >= 0 and size > 0. */
static inline HOST_DEVICE int64_t divide_up(int64_t count, int64_t size) {
    return count / size + (count % size != 0);
}

/* Towards minus infinity, for size > 0. */
static inline HOST_DEVICE int64_t divide_down(int64_t count, int64_t size) {
    return count / size - (count % size < 0);
}

static inline HOST_DEVICE int64_t round_up(int64_t count, int64_t multiple) {
    return divide_up(count, multiple) * multiple;
}

/* What `count`, which may be negative, lacks to be a multiple. */
static inline HOST_DEVICE CONSTEXPR int shortfall(int64_t count, int multiple) {
    return (int)((multiple - count % multiple) % multiple);
}

/* The smallest part that cuts `count` into as few parts as `limit` does. */
static inline int64_t even_part(int64_t count, int64_t limit) {
    return divide_up(count, divide_up(count, limit));
}

/* The greatest, of two positive numbers. */
static inline HOST_DEVICE int64_t common_divisor(int64_t a, int64_t b) {
    for (int64_t rest = a % b; rest != 0; rest = a % b) {
        a = b;
        b = rest;
    }
    return b;
}

/* Beyond any real size, yet a few of them can still be added. */
#define SATURATED (INT64_C(1) << 60)

/* The product of two sizes, or SATURATED if that is less. */
static inline int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? SATURATED : smaller(product, SATURATED);
}

#endif
