/* Where marks are dense, the direct solver computes a whole box sooner than they could be summed.
 */
#ifndef OLACONV_SRC_COMPOSE_GUARD_SECTIONS_H
#define OLACONV_SRC_COMPOSE_GUARD_SECTIONS_H

#include "src/compose/guard/marks.h"

/* What that solver takes for an output, on one thread. Infinite if it cannot run the problem. */
double dense_cycles_per_output(const Geometry *geometry, const DeviceFacts *facts);

/* Replaces the marks of those boxes, and prices their runs again. Without memory it leaves them. */
void sum_dense_sections(const Marks *marks, double cycles);

#endif
