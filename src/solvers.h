/* The list of solvers. */
#ifndef OLACONV_SRC_SOLVERS_H
#define OLACONV_SRC_SOLVERS_H

#include "internal/solver.h"

enum { MAX_SOLVERS = 32 };

/* For an index below olaconv_solver_count(). */
const Solver *solver_at(int index);

/* The solver in "solver" or "solver:variant", or NULL. */
const Solver *solver_named(const char *name);

#endif
