/* A *run* is the RUN values that one GPU thread loads, sums or stores together, in the kernels that
 * take every stored type. They look at the type once for each run, so one kernel serves them all.
 */
#ifndef OLACONV_INTERNAL_RUNS_H
#define OLACONV_INTERNAL_RUNS_H

#include "internal/formats.h"

enum { RUN = 16 };

/* Of a type that is summed, or of its parts. */
static inline HOST_DEVICE int reals_per_vector(olaconv_dtype dtype) {
    return VECTOR_BYTES / (int)real_bytes(dtype);
}

/* Room for `count` reals in shared memory. Lanes that load vectors this far apart use different
 * banks, since it is an odd number of vectors. */
static inline int odd_pitch(int64_t count, olaconv_dtype dtype) {
    return (int)(divide_up(count, reals_per_vector(dtype)) | 1) * reals_per_vector(dtype);
}

#endif
