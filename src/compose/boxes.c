/* Takes a large problem through the CPU's cache a *box* at a time, where its solver needs copies:
 *
 *     input --load--> planes of sums' type --solver--> planes --store--> output
 *
 * Loading widens the samples, separates channels and writes out the boundary, so every box is the
 * same problem for one child. The wrappers inside then copy only a box too. So memory does not grow
 * with the problem, and the input and the output cross it once.
 *
 * The last box along an axis moves back to be whole, and stores only what is its own. Threads share
 * the boxes, or if those are few, the work within each. */
#include "internal/cpu/memory.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/box_size.h"
#include "src/compose/passes.h"
#include "src/compose/wrapper.h"

#include <stdatomic.h>

enum { SOLVE, LOAD, STORE };

typedef struct Proposal {
    int threads; /* that share the boxes */
    Node *load, *store;
    const Request *request;
} Proposal;

static int64_t boxes_along(const Geometry *geometry, const Geometry *box, int dimension) {
    return divide_up(outputs_along(geometry, dimension), outputs_along(box, dimension));
}

static int64_t box_count(const Geometry *geometry, const Geometry *box) {
    int64_t count = 1;
    for (int dimension = 0; dimension < BOX_DIMENSIONS; dimension++)
        count *= boxes_along(geometry, box, dimension);
    return count;
}

/* The first box, whose samples start at the coordinates `first`. An axis that is not cut keeps its
 * boundary. */
static Geometry box_problem(const Geometry *geometry, BoxSize size, int64_t first[AXES]) {
    Geometry box = *geometry;
    box.batch = size.outputs[ITEMS];
    box.epilogue = (Epilogue){0};
    for (int along = 0; along < AXES; along++) {
        Axis *axis = &box.axis[along];
        axis->output = size.outputs[along];
        first[along] = axis->output < geometry->axis[along].output ? absorb_boundary(axis) : 0;
    }
    pack_input(&box, (Layout){0});
    pack_output(&box, (Layout){0});
    return box;
}

/* A thread's share of the workspace holds the samples, the sums and the child's own. */
static int64_t samples_bytes(const Geometry *box) {
    return buffer_bytes(box, saturating_product(box->batch, box->input_batch_stride));
}

static int64_t own_bytes(const Geometry *box) {
    return samples_bytes(box) + buffer_bytes(box, output_count(box));
}

static int64_t share_bytes(const Candidate *candidate) {
    const Children *children = &candidate->children;
    return children->workspace_offset +
           round_up(children->node[SOLVE]->candidate.workspace_bytes, BUFFER_ALIGNMENT);
}

static int threads_of(const Candidate *candidate) {
    return (int)candidate->parameters[0];
}

/* ---- Planning ---- */

static int threads_for_boxes(const Request *request, const Geometry *box) {
    const double cycles_per_sum = 8, efficiency_within = 0.7;
    const int64_t boxes = box_count(request->geometry, box),
                  copies = box->missing.is_left_out ? 4 : 2;
    const int64_t room = smaller(plan_memory_budget(request->geometry), request->workspace_limit);
    const int processors = request->facts->processors;
    const double cycles = cycles_per_sum * (double)output_count(box);
    const int64_t threads =
        smaller(smaller(threads_repaid_by(cycles * (double)boxes, processors), boxes),
                larger(room / copies / own_bytes(box), 1));
    const double gain = (double)boxes / (double)divide_up(boxes, threads);
    return gain >= efficiency_within * threads_repaid_by(cycles, processors) ? (int)threads : 1;
}

/* The passes are priced as if the caller's tensors were in the cache. */
static void offer_boxes(const Request *inner, Node *child, const void *context) {
    (void)inner;
    const Proposal *proposal = context;
    const Request *request = proposal->request;
    const Geometry *geometry = request->geometry, *box = &child->geometry;
    const int64_t boxes = box_count(geometry, box), turns = divide_up(boxes, proposal->threads);
    Candidate candidate = named_after(child);
    for (int along = 0; along < AXES; along++)
        if (boxes_along(geometry, box, along) > 1)
            candidate.seams[along].chunk = box->axis[along].output * box->axis[along].step;
    candidate.seconds = threaded_seconds(geometry, request->facts, 0, boxes, proposal->threads);
    candidate.workspace_bytes = own_bytes(box);
    candidate.parameters[0] = proposal->threads;
    add_child(&candidate, child, turns);
    add_child(&candidate, proposal->load, turns);
    add_child(&candidate, proposal->store, turns);
    candidate.workspace_bytes = saturating_product(proposal->threads, share_bytes(&candidate));
    offer_as(request, &candidate, "+boxes");
}

static const char *propose_boxes(const Request *request) {
    const Geometry *geometry = request->geometry;
    int64_t first[AXES];
    const Geometry box = box_problem(geometry, choose_box(request), first);
    if (box_count(geometry, &box) == 1 && !has_interleaved_channels(geometry))
        return "it is one box already";
    if (own_bytes(&box) >= SATURATED)
        return "its buffers would be too large";
    Proposal proposal = {threads_for_boxes(request, &box), .request = request};
    DeviceFacts facts = *request->facts;
    facts.processors = proposal.threads > 1 ? 1 : facts.processors;
    Geometry moved = *geometry; /* the part of the caller's tensors that the passes price */
    for (int along = 0; along < AXES; along++) {
        moved.axis[along].input = box.axis[along].input;
        moved.axis[along].output = box.axis[along].output;
    }

    Request inner = *request;
    inner.geometry = &moved;
    inner.facts = &facts;
    proposal.load = plan_loading(&inner, &box, first, READ_SAMPLES);
    proposal.store = plan_finishing(&inner, &box, READ_SAMPLES);
    if (!proposal.load || !proposal.store)
        return "its passes could not be planned";
    inner.workspace_limit /= proposal.threads;
    return propose_wrapped(&inner, &box, workspace_left(&inner, own_bytes(&box) + BUFFER_ALIGNMENT),
                           offer_boxes, &proposal);
}

/* A direct solver converts and separates channels in its own tiles. */
static bool needs_copies(const Geometry *geometry, const Solver *solver) {
    if (solver->algorithm == OLACONV_ALGORITHM_DIRECT)
        return features_of(geometry) & (FEATURE_SEPARABLE | FEATURE_UPSAMPLING | FEATURE_MISSING);
    return !has_one_dtype(geometry) || features_of(geometry) || has_interleaved_channels(geometry);
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    const bool has_offered = request->facts->backend == OLACONV_BACKEND_CPU &&
                             needs_copies(geometry, wrapped_solver(request)) &&
                             !geometry->epilogue.pooling && !geometry->skips_padding &&
                             !geometry->quantisation.is_present && !propose_boxes(request);
    const char *reason = propose_unwrapped(request);
    return has_offered ? NULL : reason;
}

static olaconv_status create(const Geometry *geometry, Candidate *candidate, void **state) {
    (void)geometry, (void)state;
    candidate->workspace_bytes = threads_of(candidate) * share_bytes(candidate);
    return OLACONV_OK;
}

/* ---- Running ---- */

/* Along one dimension, a box has the outputs from `first` on, and stores `count` from `own` on. */
typedef struct Span {
    int64_t first, own, count;
} Span;

static Span span_at(const Geometry *geometry, const Geometry *box, int dimension, int64_t number) {
    const int64_t length = outputs_along(geometry, dimension), size = outputs_along(box, dimension);
    const int64_t own = number * size;
    return (Span){smaller(own, round_up(length - size, period_along(geometry, dimension))), own,
                  smaller(size, length - own)};
}

static olaconv_status run_box(const Job *job, int64_t number) {
    static const int fastest_first[BOX_DIMENSIONS] = {X, Y, Z, ITEMS};
    const Geometry *geometry = job->geometry;
    Node *const *children = job->candidate->children.node;
    const Geometry *box = &children[SOLVE]->geometry;
    Node load = *children[LOAD], store = *children[STORE];
    int64_t input = 0, skipped = 0, output = 0;
    for (const int *next = fastest_first; next < fastest_first + BOX_DIMENSIONS; next++) {
        const int64_t count = boxes_along(geometry, box, *next);
        const Span span = span_at(geometry, box, *next, number % count);
        number /= count;
        if (*next == ITEMS) {
            input = span.first * geometry->input_batch_stride;
            skipped += (span.own - span.first) * box->output_batch_stride;
            output += span.own * geometry->output_batch_stride;
            store.geometry.batch = span.count;
        } else {
            const Axis *axis = &geometry->axis[*next];
            load.geometry.axis[*next].input = axis->input;
            load.geometry.axis[*next].pad -= span.first * axis->step / (axis->gaps + 1);
            skipped += (span.own - span.first) * box->axis[*next].output_stride;
            output += span.own * axis->output_stride;
            store.geometry.axis[*next].output = span.count;
        }
    }
    char *samples = job->workspace, *sums = samples + samples_bytes(box);
    Job loading = *job, storing = *job;
    loading.input = (const char *)job->input + input * element_bytes(geometry->input_dtype);
    loading.output = samples;
    storing.input = sums + skipped * element_bytes(box->sum_dtype);
    storing.output = (char *)job->output + output * element_bytes(geometry->output_dtype);
    TRY(run_node(&load, &loading));
    TRY(run_child(job, SOLVE, samples, sums));
    return workers_poll(job->workers, 0) ? run_node(&store, &storing) : OLACONV_OK;
}

typedef struct Sharing {
    const Job *job;
    int64_t boxes;
    atomic_int *status;
} Sharing;

static int is_cancelled(void *workers, double fraction) {
    (void)fraction;
    return !workers_poll(workers, 0);
}

/* A box is a call of its own on one thread, which stops when the whole call does. */
static void run_shared_box(const void *context, int64_t number, int thread) {
    const Sharing *sharing = context;
    Job own = *sharing->job;
    if (!workers_poll(own.workers, (double)number / (double)sharing->boxes))
        return;
    Workers alone = workers_begin((WorkSettings){1, is_cancelled, own.workers});
    own.workers = &alone;
    own.workspace = (char *)own.workspace + thread * share_bytes(own.candidate);
    const olaconv_status status = run_box(&own, number);
    if (status != OLACONV_OK && status != OLACONV_ERROR_CANCELLED)
        *sharing->status = (int)status;
}

static olaconv_status run(const Job *job) {
    const int64_t boxes = box_count(job->geometry, &job->candidate->children.node[SOLVE]->geometry);
    if (threads_of(job->candidate) > 1) {
        atomic_int status = OLACONV_OK;
        workers_run(job->workers, threads_of(job->candidate), boxes, run_shared_box,
                    &(Sharing){job, boxes, &status});
        /* Only the guard can fail, and its message stayed on another thread. */
        return status == OLACONV_OK
                   ? OLACONV_OK
                   : FAIL((olaconv_status)status, "out of host memory for the accuracy guard");
    }
    for (int64_t number = 0;
         number < boxes && workers_poll(job->workers, (double)number / (double)boxes); number++) {
        const ProgressRange whole = workers_narrow_range(
            job->workers, (double)number / (double)boxes, (double)(number + 1) / (double)boxes);
        TRY(run_box(job, number));
        workers_restore_range(job->workers, whole);
    }
    return OLACONV_OK;
}

const Solver boxes_solver = {
    .name = "boxes",
    .summary = "copies a box at a time through the cache, round any CPU solver",
    .takes = takes_everything,
    .propose = propose,
    .create = create,
    .prepare_filter = prepare_children,
    .run = run,
    .features = EVERY_FEATURE,
};
