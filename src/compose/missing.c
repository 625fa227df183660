/* Gives every solver missing data, by normalised convolution:
 *
 *     y = (w * present samples) / (w * presence)
 *
 * The two inputs are the halves of one batch, so one child and one prepared filter serve both. The
 * accuracy promise makes the divisor exactly 0 where no sample is present, so an FFT is never bare.
 */
#include "runtime/error.h"
#include "src/compose/passes.h"
#include "src/compose/wrapper.h"

enum { SOLVE, PRESENT, PRESENCE, DIVIDE, CHILDREN };

/* The child's problem for one half. A fill that is present differs between the halves, so the
 * passes then write it out. */
static Geometry half_problem(const Geometry *geometry, int64_t items, int64_t first[AXES]) {
    const bool has_fill = geometry->boundary == OLACONV_BOUNDARY_CONSTANT &&
                          !is_missing(&geometry->missing, geometry->fill[0]);
    Geometry half = *geometry;
    half.batch = items;
    half.fill[0] = 0;
    half.missing.is_left_out = false;
    half.epilogue = (Epilogue){0};
    for (int axis = 0; axis < AXES; axis++)
        first[axis] = has_fill ? absorb_boundary(&half.axis[axis]) : 0;
    pack_input(&half, input_layout(geometry));
    pack_output(&half, output_layout(geometry));
    return half;
}

static void offer_normalised(const Request *request, Node *child, const void *context) {
    Node *const *passes = context;
    const int64_t chunks = divide_up(request->geometry->batch, child->geometry.batch / 2);
    Candidate candidate = named_after(child);
    candidate.workspace_bytes = packed_bytes(&child->geometry);
    for (int index = 0; index < CHILDREN; index++)
        add_child(&candidate, index == SOLVE ? child : passes[index], chunks);
    offer_as(request, &candidate, "+missing");
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    if (!geometry->missing.is_left_out)
        return propose_unwrapped(request);

    int64_t first[AXES];
    Geometry half = half_problem(geometry, 1, first);
    half.batch = items_per_chunk(request, 2 * packed_bytes(&half));
    Geometry inner = half;
    inner.batch *= 2;
    if (packed_bytes(&inner) >= SATURATED)
        return "its buffers would be too large";
    Node *const passes[CHILDREN] = {
        [PRESENT] = plan_loading(request, &half, first, READ_PRESENT),
        [PRESENCE] = plan_loading(request, &half, first, READ_PRESENCE),
        [DIVIDE] = plan_finishing(request, &half, READ_QUOTIENTS),
    };
    if (!passes[PRESENT] || !passes[PRESENCE] || !passes[DIVIDE])
        return "its passes could not be planned";
    Request guarded = *request;
    guarded.contains_non_finite = true;
    return propose_wrapped(&guarded, &inner, workspace_left(request, packed_bytes(&inner)),
                           offer_normalised, passes);
}

static olaconv_status run_chunk(const Job *job) {
    const Geometry *inner = &job->candidate->children.node[SOLVE]->geometry;
    /* The workspace holds both inputs, and then both sums. */
    char *inputs = job->workspace, *sums = inputs + packed_input_bytes(inner);
    TRY(run_pass(job, PRESENT, job->input, inputs));
    TRY(run_pass(job, PRESENCE, job->input,
                 inputs + input_count(inner) / 2 * element_bytes(inner->sum_dtype)));
    TRY(run_child(job, SOLVE, inputs, sums));
    return run_pass(job, DIVIDE, sums, job->output);
}

static olaconv_status run(const Job *job) {
    return run_in_chunks(job, job->candidate->children.node[DIVIDE]->geometry.batch, run_chunk);
}

const Solver missing_solver = {
    .name = "missing",
    .summary = "leaves out missing samples and renormalises, round any solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_children,
    .run = run,
    .features = EVERY_FEATURE,
};
