/* Gives every solver the narrow types and the epilogue, by a pointwise pass on either side of it:
 *
 *     input --widen--> workspace --solver--> workspace or output --finish--> output
 *
 * *Widening* converts samples to the type that they are summed in. *Finishing* applies the bias,
 * the activation and the pooling, and rounds. The batch goes through in chunks that fit the
 * workspace. A solver that `takes` a problem needs neither pass, and the planner weighs the forms
 * against each other. */
#include "runtime/error.h"
#include "src/compose/passes.h"
#include "src/compose/wrapper.h"

/* Otherwise the sums are finished where they lie, in the output. */
static bool sums_need_room(const Geometry *geometry) {
    return geometry->epilogue.pooling || geometry->output_dtype != geometry->sum_dtype;
}

static bool needs_finishing(const Geometry *geometry) {
    return has_epilogue(geometry) || sums_need_room(geometry);
}

/* The wrapped solver's problem, for a chunk of `items`. */
static Geometry inner_problem(const Geometry *geometry, bool widens, int64_t items) {
    Geometry inner = *geometry;
    inner.batch = items;
    /* An integer bias belongs with the integer sums. */
    inner.epilogue =
        (Epilogue){.has_bias = geometry->epilogue.has_bias && geometry->quantisation.is_present};
    if (sums_need_room(geometry))
        pack_output(&inner, output_layout(geometry));
    if (widens)
        pack_input(&inner, input_layout(geometry));
    return inner;
}

/* The workspace holds the widened input, and then the sums. */
static int64_t widened_bytes(const Geometry *geometry, const Geometry *inner) {
    return inner->input_dtype != geometry->input_dtype ? buffer_bytes(inner, input_count(inner))
                                                       : 0;
}

static int64_t own_bytes(const Geometry *geometry, const Geometry *inner) {
    return widened_bytes(geometry, inner) +
           (sums_need_room(geometry) ? buffer_bytes(inner, output_count(inner)) : 0);
}

/* These follow the solver among the children. Either may be NULL. */
typedef struct Passes {
    Node *finish, *widen;
} Passes;

static void offer_with_passes(const Request *request, Node *child, const void *context) {
    const Passes *passes = context;
    const int64_t chunks = divide_up(request->geometry->batch, child->geometry.batch);
    Candidate candidate = named_after(child);
    candidate.workspace_bytes = own_bytes(request->geometry, &child->geometry);
    add_child(&candidate, child, chunks);
    if (passes->finish)
        add_child(&candidate, passes->finish, chunks);
    if (passes->widen)
        add_child(&candidate, passes->widen, chunks);
    offer_as(request, &candidate, passes->widen ? "+widen" : "+finish");
}

static const char *propose_with_passes(const Request *request, bool widens) {
    const Geometry *geometry = request->geometry, one = inner_problem(geometry, widens, 1);
    const Geometry inner =
        inner_problem(geometry, widens, items_per_chunk(request, own_bytes(geometry, &one)));
    const bool finishes = needs_finishing(geometry);
    const Passes passes = {finishes ? plan_finishing(request, &inner, READ_SAMPLES) : NULL,
                           widens ? plan_loading(request, &inner, (int64_t[AXES]){0}, READ_SAMPLES)
                                  : NULL};
    if ((finishes && !passes.finish) || (widens && !passes.widen))
        return "its passes could not be planned";
    return propose_wrapped(request, &inner, workspace_left(request, own_bytes(geometry, &inner)),
                           offer_with_passes, &passes);
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    const char *reason;
    if (is_settled_unwrapped(request, &reason))
        return NULL;
    bool has_offered = !reason;
    const bool is_narrow = geometry->input_dtype != geometry->sum_dtype;
    if (has_epilogue(geometry) || (has_mixed_types(geometry) && sums_need_room(geometry)))
        has_offered |= !(reason = propose_with_passes(request, false));
    /* Widened, quantised samples would no longer be summed exactly. */
    if (is_narrow && !geometry->quantisation.is_present)
        has_offered |= !(reason = propose_with_passes(request, true));
    return has_offered ? NULL : reason;
}

static olaconv_status run_chunk(const Job *job) {
    const Geometry *geometry = job->geometry;
    const Children *children = &job->candidate->children;
    const int64_t widened = widened_bytes(geometry, &children->node[0]->geometry);
    void *sums = sums_need_room(geometry) ? (char *)job->workspace + widened : job->output;
    if (widened > 0)
        TRY(run_pass(job, children->count - 1, job->input, job->workspace));
    TRY(run_child(job, 0, widened > 0 ? job->workspace : job->input, sums));
    return needs_finishing(geometry) ? run_pass(job, 1, sums, job->output) : OLACONV_OK;
}

static olaconv_status run(const Job *job) {
    return run_in_chunks(job, job->candidate->children.node[0]->geometry.batch, run_chunk);
}

const Solver convert_solver = {
    .name = "convert",
    .summary = "widens the input and finishes the sums, round any solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_children,
    .run = run,
    .features = EVERY_FEATURE,
};
