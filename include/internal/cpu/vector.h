/* The types that the CPU's templates are written in. A file instantiates a template by defining
 * REAL as float or double and including it; all that a template defines is static. */
#ifndef OLACONV_INTERNAL_CPU_VECTOR_H
#define OLACONV_INTERNAL_CPU_VECTOR_H

#include "internal/cpu/reals.h"

#include <string.h>

#ifndef REAL /* so that a template also compiles alone, for editors and linters */
#define REAL float
#endif

typedef REAL Real;
typedef Real Vector __attribute__((vector_size(VECTOR_BYTES)));

enum { LANES = VECTOR_BYTES / sizeof(Real) };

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
