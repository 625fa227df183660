/* Gives a GPU's solvers interleaved data at the speed of planes, by a copy on either side of them:
 *
 *     input --separate--> workspace --solver--> workspace --interleave--> output
 *
 * A tile of one channel would otherwise use a part of every sector that it moves. The forms are:
 *
 *     +planar   For an FFT. The copies also widen and finish. Colours that came as the last axis,
 *               with one tap, become an earlier axis of the child.
 *     +turned   That order of the axes with no copies, since the fused kernels can interleave the
 *               tiles of several colours.
 *     +moved    For channels. The child keeps the types and the epilogue, and only a tensor that
 *               is interleaved is copied. */
#include "runtime/error.h"
#include "src/compose/passes.h"
#include "src/compose/wrapper.h"

enum { SOLVER, LOAD };

/* A direct solver's tile spans this many of a group's channels, which is enough to fill sectors. */
enum { ENOUGH_CHANNELS = 8 };

typedef struct Proposal {
    int origin[AXES];    /* the problem's axis for each of the child's */
    Node *load, *finish; /* either may be NULL */
    const char *word;
} Proposal;

/* A candidate's parameters: the bytes of the two buffers, or 0 for a tensor that is not copied. */
enum { INPUT_BYTES, OUTPUT_BYTES };

static bool has_colours_last(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    return axis[X].taps == 1 && axis[X].input > 1 && (axis[Y].taps > 1 || axis[Z].taps > 1);
}

static bool is_interleaved(const Geometry *geometry) {
    return has_colours_last(geometry) || has_interleaved_channels(geometry) ||
           channels_interleave(geometry->input_batch_stride, geometry->axis[X].input_stride);
}

/* Colours go first, but after an axis that the caller lacks. */
static Proposal order_axes(const Geometry *geometry) {
    const Axis *z = &geometry->axis[Z];
    if (!has_colours_last(geometry))
        return (Proposal){.origin = {Z, Y, X}};
    return z->taps == 1 && z->input == 1 && z->output == 1 ? (Proposal){.origin = {Z, X, Y}}
                                                           : (Proposal){.origin = {X, Z, Y}};
}

static Geometry turned_problem(const Geometry *geometry, const int origin[AXES]) {
    Geometry turned = *geometry;
    for (int axis = 0; axis < AXES; axis++)
        turned.axis[axis] = geometry->axis[origin[axis]];
    return turned;
}

static Geometry planar_problem(const Geometry *geometry, const int origin[AXES], int64_t items) {
    Geometry planar = turned_problem(geometry, origin);
    planar.batch = items;
    planar.epilogue = (Epilogue){0};
    pack_input(&planar, (Layout){0});
    pack_output(&planar, (Layout){0});
    return planar;
}

static Candidate turned_back(const Node *child, const Proposal *proposal) {
    Candidate candidate = named_after(child);
    for (int axis = 0; axis < AXES; axis++) {
        candidate.seams[proposal->origin[axis]] = child->candidate.seams[axis];
        candidate.filter_layout[axis] = proposal->origin[axis];
    }
    return candidate;
}

static void offer_form(const Request *request, Node *child, const void *context) {
    const Proposal *proposal = context;
    const int64_t chunks = divide_up(request->geometry->batch, child->geometry.batch);
    Candidate candidate = turned_back(child, proposal);
    int64_t *bytes = candidate.parameters;
    bytes[INPUT_BYTES] = proposal->load ? packed_input_bytes(&child->geometry) : 0;
    bytes[OUTPUT_BYTES] = proposal->finish ? packed_output_bytes(&child->geometry) : 0;
    candidate.workspace_bytes = bytes[INPUT_BYTES] + bytes[OUTPUT_BYTES];
    add_child(&candidate, child, chunks);
    if (proposal->load)
        add_child(&candidate, proposal->load, chunks);
    if (proposal->finish)
        add_child(&candidate, proposal->finish, chunks);
    offer_as(request, &candidate, proposal->word);
}

static bool offers_planar(const Request *request) {
    const Geometry *geometry = request->geometry;
    Proposal proposal = order_axes(geometry);
    const Geometry one = planar_problem(geometry, proposal.origin, 1);
    const Geometry planar =
        planar_problem(geometry, proposal.origin, items_per_chunk(request, packed_bytes(&one)));
    Geometry buffers = planar;
    for (int axis = 0; axis < AXES; axis++)
        buffers.axis[proposal.origin[axis]] = planar.axis[axis];
    proposal.load = plan_loading(request, &buffers, (int64_t[AXES]){0}, READ_SAMPLES);
    proposal.finish = plan_finishing(request, &buffers, READ_SAMPLES);
    proposal.word = "+planar";
    return proposal.load && proposal.finish &&
           !propose_wrapped(request, &planar, workspace_left(request, packed_bytes(&planar)),
                            offer_form, &proposal);
}

static bool offers_moved(const Request *request) {
    const Geometry *geometry = request->geometry;
    const Axis *x = &geometry->axis[X];
    const bool loads = channels_interleave(geometry->input_channel_stride, x->input_stride),
               stores = channels_interleave(geometry->output_channel_stride, x->output_stride);
    const bool is_like_planar = loads && stores && is_plain(geometry) &&
                                wrapped_solver(request)->algorithm == OLACONV_ALGORITHM_FFT;
    if (!(loads || stores) || is_like_planar || is_complex(geometry->sum_dtype) ||
        geometry->epilogue.pooling)
        return false;
    Proposal proposal = {.origin = {Z, Y, X}, .word = "+moved"};
    Geometry moved = *geometry;
    moved.batch = 1;
    if (loads)
        pack_input(&moved, (Layout){0});
    if (stores)
        pack_output(&moved, (Layout){0});
    moved.input_dtype = geometry->input_dtype; /* packing has widened both */
    moved.output_dtype = geometry->output_dtype;
    const int64_t item_bytes =
        (loads ? packed_input_bytes(&moved) : 0) + (stores ? packed_output_bytes(&moved) : 0);
    moved.batch = items_per_chunk(request, item_bytes);
    proposal.load = loads ? plan_loading(request, &moved, (int64_t[AXES]){0}, READ_SAMPLES) : NULL;
    proposal.finish = stores ? plan_storing(request, &moved) : NULL;
    return (proposal.load || !loads) && (proposal.finish || !stores) &&
           !propose_wrapped(request, &moved, workspace_left(request, moved.batch * item_bytes),
                            offer_form, &proposal);
}

/* Data that must be converted is copied anyway. */
static bool offers_turned(const Request *request) {
    const Geometry *geometry = request->geometry;
    Proposal proposal = order_axes(geometry);
    proposal.word = "+turned";
    const Geometry turned = turned_problem(geometry, proposal.origin);
    return has_colours_last(geometry) && is_plain(geometry) &&
           !propose_wrapped(request, &turned, request->workspace_limit, offer_form, &proposal);
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    const Solver *solver = wrapped_solver(request);
    const char *reason = propose_unwrapped(request);
    if (solver->backend != OLACONV_BACKEND_CUDA || geometry->quantisation.is_present ||
        !is_interleaved(geometry))
        return reason;
    const bool is_fft = solver->algorithm == OLACONV_ALGORITHM_FFT;
    bool has_offered = !reason;
    if (is_fft) {
        has_offered |= offers_turned(request);
        has_offered |= offers_planar(request);
    }
    if (is_fft || geometry->input_channels < ENOUGH_CHANNELS)
        has_offered |= offers_moved(request);
    return has_offered ? NULL : reason;
}

static olaconv_status prepare_filter(const FilterJob *job) {
    FilterView view = *job->view;
    for (int axis = 0; axis < AXES; axis++)
        view.tap_stride[axis] = job->view->tap_stride[job->candidate->filter_layout[axis]];
    FilterJob own = *job;
    own.view = &view;
    return prepare_child(&own, SOLVER);
}

static olaconv_status run_chunk(const Job *job) {
    const int64_t *bytes = job->candidate->parameters;
    const bool loads = bytes[INPUT_BYTES] > 0, stores = bytes[OUTPUT_BYTES] > 0;
    const int last_child = job->candidate->children.count - 1;
    void *results = stores ? (char *)job->workspace + bytes[INPUT_BYTES] : job->output;
    if (loads)
        TRY(run_pass(job, LOAD, job->input, job->workspace));
    TRY(run_child(job, SOLVER, loads ? job->workspace : job->input, results));
    return stores ? run_pass(job, last_child, results, job->output) : OLACONV_OK;
}

static olaconv_status run(const Job *job) {
    return run_in_chunks(job, job->candidate->children.node[SOLVER]->geometry.batch, run_chunk);
}

const Solver planar_solver = {
    .name = "planar",
    .summary = "copies interleaved data to planes and back, round a GPU's solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = EVERY_FEATURE,
};
