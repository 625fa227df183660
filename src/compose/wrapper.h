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

/* The same, but the sub-problem starts at the wrapper that asks. */
const char *propose_rewrapped(const Request *request, const Geometry *geometry,
                              int64_t workspace_limit, Wrap wrap, const void *context);

/* Offers the wrapped solver's candidates as they are, and returns true if a wrapper need offer no
 * form of its own: a direct solver that takes a problem does so in all its variants. */
bool is_settled_unwrapped(const Request *request, const char **reason);

/* Adds a word to a wrapper's candidate's name, and offers it. */
void offer_as(const Request *request, Candidate *candidate, const char *word);

/* Of `count` sums in the workspace. */
int64_t buffer_bytes(const Geometry *geometry, int64_t count);

/* Of a child's tensors, after pack_input and pack_output. Where the workspace holds both, the input
 * comes first. */
int64_t packed_input_bytes(const Geometry *child);
int64_t packed_output_bytes(const Geometry *child);
int64_t packed_bytes(const Geometry *child);

/* What a wrapper's own buffers leave for its children. */
static inline int64_t workspace_left(const Request *request, int64_t own_bytes) {
    return larger(request->workspace_limit - own_bytes, 0);
}

/* The batch items in a chunk. Buffers take at most half of the limit, unless one item needs more.
 */
int64_t items_per_chunk(const Request *request, int64_t bytes_per_item);

/* Calls `run_chunk` with a job whose input and output start at each chunk. */
olaconv_status run_in_chunks(const Job *job, int64_t items,
                             olaconv_status (*run_chunk)(const Job *));

/* Runs a child as step `number` of `count` in the call's progress. */
olaconv_status run_step(const Job *job, int index, const void *input, void *output, int64_t number,
                        int64_t count);

/* The solver inside all the wrappers. */
const Solver *wrapped_solver(const Request *request);

/* A wrapper's candidate before add_child: nothing but the child's name and seams. */
Candidate named_after(const Node *child);

END_C_LINKAGE

#endif
