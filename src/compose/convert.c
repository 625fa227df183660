/* Gives every solver the narrow types and the epilogue, by a pointwise pass on either side of it:
 *
 *     input --widen--> workspace --solver--> workspace or output --finish--> output
 *
 * *Widening* converts samples to the type that they are summed in. *Finishing* applies the bias,
 * the activation and the pooling, and rounds. The batch goes through in chunks that fit the
 * workspace. A solver that `takes` a problem needs neither pass, and the planner weighs the forms
 * against each other. */
#include "internal/variant_name.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/layout.h"
#include "src/compose/wrapper.h"

/* The children, of which the last may be absent. */
enum { SOLVE, FINISH, WIDEN };

/* Otherwise the sums are finished where they lie, in the output. */
static bool sums_need_room(const Geometry *geometry) {
    return geometry->epilogue.pooling || geometry->output_dtype != geometry->sum_dtype;
}

/* The wrapped solver's problem, for a chunk of `items`. */
static Geometry inner_problem(const Geometry *geometry, bool widens, int64_t items) {
    Geometry inner = *geometry;
    const Axis *axis = geometry->axis;
    inner.batch = items;
    inner.output_dtype = geometry->sum_dtype;
    /* An integer bias belongs with the integer sums. */
    inner.epilogue =
        (Epilogue){.has_bias = geometry->epilogue.has_bias && geometry->quantisation.is_present};
    if (sums_need_room(geometry))
        set_output_layout(&inner,
                          packed_like(output_layout(geometry),
                                      geometry->groups * geometry->output_channels,
                                      (int64_t[]){axis[Z].output, axis[Y].output, axis[X].output}));
    if (widens) {
        inner.input_dtype = geometry->sum_dtype;
        set_input_layout(
            &inner, packed_like(input_layout(geometry), geometry->groups * geometry->input_channels,
                                (int64_t[]){axis[Z].input, axis[Y].input, axis[X].input}));
    }
    return inner;
}

static Geometry widening_pass(const Geometry *geometry, const Geometry *inner) {
    Geometry pass = *inner;
    pass.input_dtype = geometry->input_dtype;
    pass.output_channels = pass.input_channels;
    for (int axis = 0; axis < AXES; axis++)
        pass.axis[axis].output = pass.axis[axis].input;
    set_input_layout(&pass, input_layout(geometry));
    set_output_layout(&pass, input_layout(inner));
    return pass;
}

static Geometry finishing_pass(const Geometry *geometry, const Geometry *inner) {
    Geometry pass = *geometry;
    pass.batch = inner->batch;
    pass.input_dtype = geometry->sum_dtype;
    pass.quantisation = (Quantisation){0};
    pass.epilogue.has_bias = geometry->epilogue.has_bias && !inner->epilogue.has_bias;
    pass.input_channels = pass.output_channels;
    for (int axis = 0; axis < AXES; axis++)
        pass.axis[axis].input = pass.axis[axis].output;
    set_input_layout(&pass, output_layout(inner));
    return pass;
}

static int64_t buffer_bytes(const Geometry *inner, int64_t count) {
    return round_up(saturating_product(count, element_bytes(inner->sum_dtype)), BUFFER_ALIGNMENT);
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

/* The buffers take at most half of the limit, unless one batch item needs more. */
static Geometry chunk_of(const Request *request, bool widens) {
    const Geometry *geometry = request->geometry, one = inner_problem(geometry, widens, 1);
    const int64_t room = smaller(request->workspace_limit / 2, AMPLE_CHUNK_BYTES);
    const int64_t bytes = own_bytes(geometry, &one);
    return inner_problem(geometry, widens,
                         bytes == 0 ? geometry->batch
                                    : even_part(geometry->batch, larger(room / bytes, 1)));
}

typedef struct Passes {
    Node *finish, *widen; /* the second is NULL if the solver loads the input as it is */
} Passes;

static void offer_with_passes(const Request *request, Node *child, const void *context) {
    const Passes *passes = context;
    /* The bounds on half data allow for its own kernels' rounding, and not for that of floats. */
    if (passes->widen && child->candidate.arithmetic == ARITHMETIC_ROUNDED)
        return;
    const int64_t chunks = divide_up(request->geometry->batch, child->geometry.batch);
    Candidate candidate = named_after(child);
    candidate.workspace_bytes = own_bytes(request->geometry, &child->geometry);
    add_child(&candidate, child, chunks);
    add_child(&candidate, passes->finish, chunks);
    if (passes->widen)
        add_child(&candidate, passes->widen, chunks);
    VariantName name = name_of(&candidate);
    add_word(&name, passes->widen ? "+widen" : "+finish");
    request->offer(request, &candidate);
}

/* In these solvers' problems, each sum is the input's sample in the same place. */
extern const Solver cpu_pointwise_solver, cuda_pointwise_solver;

static const Solver *pointwise_solver(const DeviceFacts *facts) {
#ifdef OLACONV_WITH_CUDA
    if (facts->backend == OLACONV_BACKEND_CUDA)
        return &cuda_pointwise_solver;
#endif
    (void)facts;
    return &cpu_pointwise_solver;
}

static Node *plan_pass(const Request *request, Geometry pass) {
    return request->plan_child(request, &(Subproblem){&pass, 0, pointwise_solver(request->facts)});
}

static const char *propose_with_passes(const Request *request, bool widens) {
    const Geometry *geometry = request->geometry, inner = chunk_of(request, widens);
    const Passes passes = {plan_pass(request, finishing_pass(geometry, &inner)),
                           widens ? plan_pass(request, widening_pass(geometry, &inner)) : NULL};
    if (!passes.finish || (widens && !passes.widen))
        return "its passes could not be planned";
    return propose_wrapped(request, &inner,
                           larger(request->workspace_limit - own_bytes(geometry, &inner), 0),
                           offer_with_passes, &passes);
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    const char *reason = propose_unwrapped(request);
    bool has_offered = !reason;
    /* A direct solver that takes a problem does so in all its variants. */
    if (has_offered && wrapped_solver(request)->algorithm == OLACONV_ALGORITHM_DIRECT &&
        !request->is_thorough)
        return NULL;
    /* Widened, quantised samples would no longer be summed exactly. */
    const bool is_narrow = geometry->input_dtype != geometry->sum_dtype;
    if (has_epilogue(geometry) || (!is_narrow && sums_need_room(geometry)))
        has_offered |= !(reason = propose_with_passes(request, false));
    if (is_narrow && !geometry->quantisation.is_present)
        has_offered |= !(reason = propose_with_passes(request, true));
    return has_offered ? NULL : reason;
}

/* A pass is quick beside the solver, so it adds nothing to the call's progress. */
static olaconv_status run_pass(const Job *job, int index, const void *input, void *output) {
    const ProgressRange whole = workers_narrow_range(job->workers, 0, 0);
    const olaconv_status status = run_child(job, index, input, output);
    workers_restore_range(job->workers, whole);
    return status;
}

static olaconv_status run_chunk(const Job *job, int64_t first) {
    const Geometry *geometry = job->geometry;
    const Children *children = &job->candidate->children;
    const void *input = (const char *)job->input +
                        first * geometry->input_batch_stride * element_bytes(geometry->input_dtype);
    void *output = (char *)job->output +
                   first * geometry->output_batch_stride * element_bytes(geometry->output_dtype);
    void *sums =
        sums_need_room(geometry)
            ? (char *)job->workspace + widened_bytes(geometry, &children->node[SOLVE]->geometry)
            : output;
    const bool widens = children->count > WIDEN;
    if (widens)
        TRY(run_pass(job, WIDEN, input, job->workspace));
    TRY(run_child(job, SOLVE, widens ? job->workspace : input, sums));
    return run_pass(job, FINISH, sums, output);
}

/* A child suits one batch size, so the last chunk moves back to be as large as the others. */
static olaconv_status run(const Job *job) {
    const int64_t batch = job->geometry->batch;
    const int64_t items = job->candidate->children.node[SOLVE]->geometry.batch;
    for (int64_t first = 0; first < batch && workers_poll(job->workers, 0); first += items) {
        const int64_t end = smaller(first + items, batch);
        const ProgressRange whole = workers_narrow_range(
            job->workers, (double)first / (double)batch, (double)end / (double)batch);
        TRY(run_chunk(job, end - items));
        workers_restore_range(job->workers, whole);
    }
    return OLACONV_OK;
}

const Solver convert_solver = {
    .name = "convert",
    .summary = "widens the input and finishes the sums, round any solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_children,
    .run = run,
};
