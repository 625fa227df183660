/* A *wrapper* is a solver that gives every other solver a feature, by running it as a child.
 *
 * Unlike an ordinary parent, it does not take the one fastest child. It passes on each candidate of
 * the solver that it wraps, under that solver's name, so that all can be ranked, timed and named.
 */
#ifndef OLACONV_SRC_COMPOSE_WRAPPER_H
#define OLACONV_SRC_COMPOSE_WRAPPER_H

#include "internal/children.h"

BEGIN_C_LINKAGE

/* Asks the first of a request's solvers, if it takes the problem. */
const char *propose_if_taken(const Request *request);

/* Offers the wrapped solver's candidates as they are. */
const char *propose_unwrapped(const Request *request);

/* Calls `wrap` with each candidate that the wrapped solver has for a sub-problem, and returns that
 * solver's reason if it declines. */
typedef void (*Wrap)(const Request *request, Node *child, const void *context);
const char *propose_wrapped(const Request *request, const Geometry *geometry,
                            int64_t workspace_limit, Wrap wrap, const void *context);

/* The solver inside all the wrappers. */
const Solver *wrapped_solver(const Request *request);

/* A wrapper's candidate before add_child: nothing but the child's name and seams. */
Candidate named_after(const Node *child);

END_C_LINKAGE

#endif
