/* The list of solvers. */
#ifndef OLACONV_SRC_PLANNER_SOLVERS_H
#define OLACONV_SRC_PLANNER_SOLVERS_H

#include "internal/solver.h"

enum { MAX_SOLVERS = 32 };

/* The wrappers that go round each of them (src/compose/wrapper.h). */
extern const Solver colours_solver, panels_solver;
extern const Solver missing_solver, separable_solver, phases_solver, planar_solver, convert_solver,
    repair_solver, guard_solver;

/* For an index below olaconv_solver_count(). */
const Solver *solver_at(int index);

/* True if it prepares a filter by more than laying the taps out: as a spectrum, or scaled and
 * split. */
bool transforms_filter(const Solver *solver);

/* The solver in "solver" or "solver:variant", or NULL. */
const Solver *solver_named(const char *name);

#endif
