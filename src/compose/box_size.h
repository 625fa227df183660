/* How src/compose/boxes.c cuts a problem. */
#ifndef OLACONV_SRC_COMPOSE_BOX_SIZE_H
#define OLACONV_SRC_COMPOSE_BOX_SIZE_H

#include "internal/solver.h"

enum { ITEMS = AXES, BOX_DIMENSIONS };

/* Along the three axes and the batch. */
typedef struct BoxSize {
    int64_t outputs[BOX_DIMENSIONS];
} BoxSize;

static inline int64_t outputs_along(const Geometry *geometry, int dimension) {
    return dimension == ITEMS ? geometry->batch : geometry->axis[dimension].output;
}

/* With upsampling, outputs use the same taps only at this distance, so boxes start at its
 * multiples. */
static inline int64_t period_along(const Geometry *geometry, int dimension) {
    if (dimension == ITEMS)
        return 1;
    const Axis *axis = &geometry->axis[dimension];
    return (axis->gaps + 1) / common_divisor(axis->gaps + 1, axis->step);
}

/* For the request's solver. It does not depend on the number of threads. */
BoxSize choose_box(const Request *request);

#endif
