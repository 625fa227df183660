/* The constants that the planner prices with, and a candidate's price under any others. */
#ifndef OLACONV_SRC_PLANNER_PRICE_H
#define OLACONV_SRC_PLANNER_PRICE_H

#include "internal/solver.h"

extern const struct GpuConstants fitted_constants;

/* One execution, and with `is_used_once` the preparation of its filter too. */
double candidate_seconds(const Request *request, const Candidate *candidate, bool is_used_once);

/* A node's candidate, with the times that it and its children have under the request's constants.
 * Of the request, it reads only those and the facts. */
Candidate repriced(const Node *node, const Request *request);

#endif
