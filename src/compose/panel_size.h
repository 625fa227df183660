/* How src/compose/panels.c cuts a problem. */
#ifndef OLACONV_SRC_COMPOSE_PANEL_SIZE_H
#define OLACONV_SRC_COMPOSE_PANEL_SIZE_H

#include "internal/solver.h"

enum { ITEMS = AXES, PANEL_DIMENSIONS };

/* Along the three axes and the batch. */
typedef struct PanelSize {
    int64_t outputs[PANEL_DIMENSIONS];
} PanelSize;

static inline int64_t outputs_along(const Geometry *geometry, int dimension) {
    return dimension == ITEMS ? geometry->batch : geometry->axis[dimension].output;
}

/* With upsampling, outputs use the same taps only at this distance, so panels start at its
 * multiples. */
static inline int64_t period_along(const Geometry *geometry, int dimension) {
    if (dimension == ITEMS)
        return 1;
    const Axis *axis = &geometry->axis[dimension];
    return (axis->gaps + 1) / common_divisor(axis->gaps + 1, axis->step);
}

/* For the request's solver. It does not depend on the number of threads. */
PanelSize choose_panel(const Request *request);

#endif
