/* The types that the CPU's kernels are written in, for the build that is being compiled. */
#ifndef OLACONV_INTERNAL_CPU_VECTOR_H
#define OLACONV_INTERNAL_CPU_VECTOR_H

#include "internal/cpu/builds.h"
#include "internal/cpu/reals.h"

#include <string.h>

#ifndef REAL /* so that a kernel also compiles alone, for editors and linters */
#define REAL float
#endif
#ifndef BUILD
#define BUILD portable_float
#endif

#define JOINED(name, build) name##_##build
#define IN_BUILD(name, build) JOINED(name, build)
#define IN_THIS_BUILD(name) IN_BUILD(name, BUILD)

#if defined(__AVX512F__)
#define BUILD_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define BUILD_VECTOR_BYTES 32
#else
#define BUILD_VECTOR_BYTES 16
#endif

/* Arrays of vectors stay in registers only if their loops unroll. Instrumented code gains nothing
 * from that, and takes long to compile. */
#ifdef __SANITIZE_ADDRESS__
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef REAL Real;
typedef Real Vector __attribute__((vector_size(BUILD_VECTOR_BYTES)));

enum { LANES = BUILD_VECTOR_BYTES / sizeof(Real) };

/* For a function whose constant arguments must reach its loops, so that they unroll. */
#define SPECIALISED static inline __attribute__((always_inline))

/* Neither needs more alignment than a Real has. */
static inline Vector load_vector(const Real *source) {
    Vector vector;
    memcpy(&vector, source, sizeof vector);
    return vector;
}

static inline void store_vector(Real *destination, Vector vector) {
    memcpy(destination, &vector, sizeof vector);
}

#endif
