/* Asks solvers for their candidates, and plans the children that they ask for. Touches no device.
 */
#ifndef OLACONV_SRC_PLANNER_SEARCH_H
#define OLACONV_SRC_PLANNER_SEARCH_H

#include "internal/solver.h"

/* The state of one planning, which owns the children of every candidate that it keeps. */
typedef struct Planner {
    bool is_used_once; /* the filter */
    struct NodeBlock *blocks;
    struct Solved *solved; /* the sub-problems so far, which many parents share */
    int depth;             /* of the sub-problem that is being planned */
    bool is_out_of_memory;
} Planner;

Planner planner_begin(const olaconv_options *options);
void planner_end(Planner *planner);

/* A request that still lacks its `offer` and `context`. */
Request planner_request(Planner *planner, const Geometry *geometry, const DeviceFacts *facts,
                        const olaconv_options *options, int64_t workspace_limit);

/* Has a solver offer its candidates, bare and in each wrapper that applies. Returns its reason if
 * it declines. */
const char *ask_solver(const Solver *solver, Request request);

/* Makes an offered candidate's children last until planner_end. False if memory ran out. */
bool keep_children(Planner *planner, Candidate *candidate);

static inline bool precision_permits(int64_t precision, Arithmetic arithmetic) {
    return arithmetic == ARITHMETIC_PLAIN || precision == OLACONV_PRECISION_FAST ||
           (arithmetic == ARITHMETIC_TENSOR && precision == OLACONV_PRECISION_DEFAULT);
}

/* The seconds that a candidate of a solver with this algorithm is ranked by. */
double cost_of(const Request *request, const Candidate *candidate, olaconv_algorithm algorithm);

#endif
