/* For a solver that is made of other solvers.
 *
 *     propose          child = request->plan_child(...); add_child(&candidate, child, runs)
 *     prepare_filter   prepare_children, or prepare_child with weights of the solver's choosing
 *     run              run_child(job, index, input, output)
 *
 * The planner sets the children up, frees them and describes them. */
#ifndef OLACONV_INTERNAL_CHILDREN_H
#define OLACONV_INTERNAL_CHILDREN_H

#include "internal/solver.h"

/* The candidate must have its own time and sizes already. `runs` is how often each of its
 * executions runs the child. The child must last until the candidate has been offered. */
static inline void add_child(Candidate *candidate, Node *child, int64_t runs) {
    Children *children = &candidate->children;
    const Candidate *part = &child->candidate;
    if (children->count == 0)
        children->workspace_offset = round_up(candidate->workspace_bytes, BUFFER_ALIGNMENT);
    if (part->workspace_bytes > 0)
        candidate->workspace_bytes =
            larger(candidate->workspace_bytes, children->workspace_offset + part->workspace_bytes);
    if (part->filter_bytes > 0) {
        const int64_t offset = round_up(candidate->filter_bytes, BUFFER_ALIGNMENT);
        children->filter_offset[children->count] = offset;
        candidate->filter_bytes = offset + part->filter_bytes;
    }
    candidate->seconds += (double)runs * part->seconds;
    candidate->setup_seconds += part->setup_seconds;
    if (part->arithmetic > candidate->arithmetic)
        candidate->arithmetic = part->arithmetic;
    children->runs[children->count] = runs;
    children->node[children->count++] = child;
}

/* These two take a job, and put a node's problem, candidate and state in place of its own. */
static inline olaconv_status run_node(const Node *node, const Job *job) {
    Job own = *job;
    own.geometry = &node->geometry;
    own.candidate = &node->candidate;
    own.state = node->state;
    return node->solver->run(&own);
}

static inline olaconv_status prepare_node(const Node *node, const FilterJob *job) {
    FilterJob own = *job;
    own.geometry = &node->geometry;
    own.candidate = &node->candidate;
    own.state = node->state;
    return node->solver->prepare_filter ? node->solver->prepare_filter(&own) : OLACONV_OK;
}

/* The child gets the job's bias, scales, stream and workers. */
static inline olaconv_status run_child(const Job *job, int index, const void *input, void *output) {
    const Children *children = &job->candidate->children;
    const Node *child = children->node[index];
    Job own = *job;
    own.input = input;
    own.output = output;
    own.filter = (const char *)job->filter + children->filter_offset[index];
    own.workspace = child->candidate.workspace_bytes > 0
                        ? (char *)job->workspace + children->workspace_offset
                        : NULL;
    return run_node(child, &own);
}

/* The child reads the job's `values` through the job's `view`. */
static inline olaconv_status prepare_child(const FilterJob *job, int index) {
    const Children *children = &job->candidate->children;
    FilterJob own = *job;
    own.prepared = (char *)job->prepared + children->filter_offset[index];
    return prepare_node(children->node[index], &own);
}

/* A prepare_filter for a solver whose children all read its own weights. */
static inline olaconv_status prepare_children(const FilterJob *job) {
    olaconv_status status = OLACONV_OK;
    for (int index = 0; index < job->candidate->children.count && status == OLACONV_OK; index++)
        status = prepare_child(job, index);
    return status;
}

#endif
