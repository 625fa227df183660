#include "src/compose/wrapper.h"

const char *propose_if_taken(const Request *request) {
    const Solver *solver = request->solvers[0];
    if (is_plain(request->geometry) || (solver->takes && solver->takes(request->geometry)))
        return solver->propose(request);
    return "it does not sum int8 input exactly"; /* the one thing that no wrapper makes up for */
}

const char *propose_unwrapped(const Request *request) {
    Request inner = *request;
    inner.solvers++;
    return propose_if_taken(&inner);
}

typedef struct Wrapping {
    const Request *request;
    Wrap wrap;
    const void *context;
} Wrapping;

static void wrap_offer(const Request *request, const Candidate *candidate) {
    const Wrapping *wrapping = request->context;
    Node child = {request->solvers[0], *request->geometry, *candidate, NULL};
    child.candidate.instructions = request->facts->instructions;
    wrapping->wrap(wrapping->request, &child, wrapping->context);
}

const char *propose_wrapped(const Request *request, const Geometry *geometry,
                            int64_t workspace_limit, Wrap wrap, const void *context) {
    Wrapping wrapping = {request, wrap, context};
    Request inner = *request;
    inner.geometry = geometry;
    inner.workspace_limit = workspace_limit;
    inner.offer = wrap_offer;
    inner.context = &wrapping;
    return propose_unwrapped(&inner);
}

const Solver *wrapped_solver(const Request *request) {
    const Solver *const *solver = request->solvers;
    while (solver[1])
        solver++;
    return *solver;
}

Candidate named_after(const Node *child) {
    Candidate candidate = {0};
    memcpy(candidate.variant, child->candidate.variant, sizeof candidate.variant);
    memcpy(candidate.seams, child->candidate.seams, sizeof candidate.seams);
    return candidate;
}
