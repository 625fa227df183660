/* The CPU's vector kernel for a pointwise pass. */
#ifndef OLACONV_SRC_COMPOSE_POINTWISE_ROWS_H
#define OLACONV_SRC_COMPOSE_POINTWISE_ROWS_H

#include "internal/cpu/builds.h"

/* The two parts of a complex row move together, so they must have one fill. */
static inline bool suits_row_kernel(const Geometry *pass) {
    return !pass->epilogue.pooling &&
           (!is_complex(pass->sum_dtype) || pass->fill[0] == pass->fill[1]);
}

typedef struct PassKernels {
    void (*run)(const Job *job, int threads);
} PassKernels;
DECLARE_BUILDS(PassKernels, pass_kernels)

#endif
