/* Computes marked outputs by further FFTs, where that is quicker than direct sums. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_REFINE_H
#define OLACONV_SRC_COMPOSE_GUARD_REFINE_H

#include "src/compose/guard/marks.h"

/* Unmarks each run that it completes. `cycles` is what direct sums would take for all of them. */
olaconv_status refine_patches(const Marks *marks, double cycles);

#endif
