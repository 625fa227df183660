/* Gives every solver the half types and the epilogue, by a pass before it and a pass after it.
 *
 * The first pass *widens* the input into the workspace. The last *finishes* the solver's wide sums:
 * bias, activation, pooling and rounding. A solver that `takes` a problem needs neither, and the
 * planner weighs the forms against each other. */
#ifndef OLACONV_SRC_ADAPTER_ADAPTER_H
#define OLACONV_SRC_ADAPTER_ADAPTER_H

#include "internal/solver.h"

BEGIN_C_LINKAGE

/* The problem as a candidate's solver sees it. */
Geometry adapted_geometry(const Geometry *geometry, const Adaptation *adaptation);

/* As the solver's own functions, but for any geometry. */
const char *adapter_propose(const Solver *solver, const Request *request);
olaconv_status adapter_create(const Solver *solver, const Geometry *geometry, Candidate *candidate,
                              void **state);
olaconv_status adapter_run(const Solver *solver, const Job *job);

/* Either pass is a job with no filter, in which each sum is the input's sample in the
 * same place. */
olaconv_status run_pass_on_cpu(const Job *job);
olaconv_status run_pass_on_gpu(const Job *job);
double cpu_pass_seconds(const DeviceFacts *facts, const Geometry *pass);

/* True if a pass of real floats pools nothing, and its tensors lie alike, forwards and without
 * gaps. */
bool is_flat_pass(const Geometry *pass);

END_C_LINKAGE

#endif
