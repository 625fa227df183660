/* The CPU's kernels are compiled once for each instruction set and precision: a *build*. A kernel
 * file ends by defining a constant table of its functions, `const Type IN_THIS_BUILD(name)`, and
 * all else in it is static. Its solver then picks a table at run time. */
#ifndef OLACONV_INTERNAL_CPU_BUILDS_H
#define OLACONV_INTERNAL_CPU_BUILDS_H

#include "internal/solver.h"

static inline int vector_bytes(olaconv_instructions instructions) {
    return VECTOR_BYTES << (instructions - OLACONV_INSTRUCTIONS_PORTABLE);
}

#ifdef __x86_64__
#define EACH_BUILD(PAIR, name) PAIR(name##_portable), PAIR(name##_avx2), PAIR(name##_avx512)
#else
#define EACH_BUILD(PAIR, name) PAIR(name##_portable)
#endif
#define BUILD_NAMES(stem) stem##_float, stem##_double
#define BUILD_ADDRESSES(stem) {&stem##_float, &stem##_double}

/* Declares the tables, and defines `const Type *name_for(instructions, dtype)`. */
#define DECLARE_BUILDS(Type, name)                                                                 \
    extern const Type EACH_BUILD(BUILD_NAMES, name);                                               \
    static inline const Type *name##_for(olaconv_instructions instructions, olaconv_dtype dtype) { \
        static const Type *const builds[][2] = {EACH_BUILD(BUILD_ADDRESSES, name)};                \
        return builds[instructions - OLACONV_INSTRUCTIONS_PORTABLE][is_double(dtype)];             \
    }

#endif
