/* Most data never needs the guard's further work, so that is planned only when some does. Its plans
 * are for one thread, and so are the same with any number. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_PLANNING_H
#define OLACONV_SRC_COMPOSE_GUARD_PLANNING_H

#include "internal/solver.h"

/* Direct sums that take fewer cycles than this are done before anything could be planned. */
static const double PLANNING_CYCLES = 1e6;

/* The solver's fastest candidate. The node's solver is NULL if there is none. */
Node plan_within(const Solver *solver, const Geometry *geometry, const DeviceFacts *facts,
                 int64_t workspace_limit);

static inline Node plan_on_one_thread(const Solver *solver, const Geometry *geometry,
                                      const DeviceFacts *facts) {
    return plan_within(solver, geometry, facts, AMPLE_CHUNK_BYTES);
}

/* The bytes for all threads. A call on host arrays may take a quarter of its input and output and
 * 64 MB, and this leaves some of that for the solver. */
int64_t memory_budget(const Geometry *geometry);

#endif
