/* The CPU's vector kernel for a pointwise pass that only widens or only narrows. */
#ifndef OLACONV_SRC_COMPOSE_POINTWISE_ROWS_H
#define OLACONV_SRC_COMPOSE_POINTWISE_ROWS_H

#include "internal/cpu/builds.h"

/* For real data without halves, whose sums lie side by side along X. */
typedef struct RowKernels {
    void (*convert)(const Job *job, int threads);
} RowKernels;
DECLARE_BUILDS(RowKernels, row_kernels)

#endif
