#include "src/compose/guard/planning.h"

#include <math.h>

static void keep_if_faster(const Request *request, const Candidate *candidate) {
    Node *node = request->context;
    if (candidate->workspace_bytes > request->workspace_limit ||
        (node->solver && candidate->seconds >= node->candidate.seconds))
        return;
    *node = (Node){request->solvers[0], *request->geometry, *candidate, NULL};
    node->candidate.instructions = request->facts->instructions;
}

Node plan_within(const Solver *solver, const Geometry *geometry, const DeviceFacts *facts,
                 int64_t workspace_limit) {
    DeviceFacts one_thread = *facts;
    one_thread.processors = 1;
    Node node = {0};
    (void)solver->propose(&(Request){.geometry = geometry,
                                     .facts = &one_thread,
                                     .workspace_limit = workspace_limit,
                                     .offer = keep_if_faster,
                                     .context = &node,
                                     .solvers = &solver});
    return node;
}

int64_t memory_budget(const Geometry *geometry) {
    const double bytes = ((double)input_count(geometry) + (double)output_count(geometry)) *
                         (double)element_bytes(geometry->sum_dtype);
    return (int64_t)fmin(bytes / 8 + 48e6, AMPLE_CHUNK_BYTES);
}
