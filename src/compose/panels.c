/* Takes a large problem through the CPU's cache in boxes of outputs, called *panels*, where its
 * solver needs copies:
 *
 *     input --load--> planes of sums' type --solver--> planes --store--> output
 *
 * Loading widens the samples, separates channels and writes out the boundary, so every panel is the
 * same problem for one child. The wrappers inside then copy only a panel too. So memory does not
 * grow with the problem, and the input and the output cross it once.
 *
 * The last panel along an axis moves back to be whole, and stores only what is its own. Threads
 * share the panels, or if those are few, the work within each. */
#include "internal/cpu/memory.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/panel_size.h"
#include "src/compose/passes.h"
#include "src/compose/wrapper.h"

#include <stdatomic.h>

enum { SOLVE, LOAD, STORE };

typedef struct Proposal {
    int threads; /* that share the panels */
    Node *load, *store;
    const Request *request;
} Proposal;

static int64_t panels_along(const Geometry *geometry, const Geometry *panel, int dimension) {
    return divide_up(outputs_along(geometry, dimension), outputs_along(panel, dimension));
}

static int64_t panel_count(const Geometry *geometry, const Geometry *panel) {
    int64_t count = 1;
    for (int dimension = 0; dimension < PANEL_DIMENSIONS; dimension++)
        count *= panels_along(geometry, panel, dimension);
    return count;
}

/* The first panel, whose samples start at the coordinates `first`. An axis that is not cut keeps
 * its boundary. */
static Geometry panel_problem(const Geometry *geometry, PanelSize size, int64_t first[AXES]) {
    Geometry panel = *geometry;
    panel.batch = size.outputs[ITEMS];
    panel.epilogue = (Epilogue){0};
    for (int along = 0; along < AXES; along++) {
        Axis *axis = &panel.axis[along];
        axis->output = size.outputs[along];
        first[along] = axis->output < geometry->axis[along].output ? absorb_boundary(axis) : 0;
    }
    pack_input(&panel, (Layout){0});
    pack_output(&panel, (Layout){0});
    return panel;
}

/* A thread's share of the workspace holds the samples, the sums and the child's own. */
static int64_t share_bytes(const Candidate *candidate) {
    const Children *children = &candidate->children;
    return children->workspace_offset +
           round_up(children->node[SOLVE]->candidate.workspace_bytes, BUFFER_ALIGNMENT);
}

static int threads_of(const Candidate *candidate) {
    return (int)candidate->parameters[0];
}

/* ---- Planning ---- */

static int threads_for_panels(const Request *request, const Geometry *panel) {
    const double cycles_per_sum = 8, efficiency_within = 0.7;
    const int64_t panels = panel_count(request->geometry, panel),
                  copies = panel->missing.is_left_out ? 4 : 2;
    const int64_t room = smaller(plan_memory_budget(request->geometry), request->workspace_limit);
    const int processors = request->facts->processors;
    const double cycles = cycles_per_sum * (double)output_count(panel);
    const int64_t threads =
        smaller(smaller(threads_repaid_by(cycles * (double)panels, processors), panels),
                larger(room / copies / packed_bytes(panel), 1));
    const double gain = (double)panels / (double)divide_up(panels, threads);
    return gain >= efficiency_within * threads_repaid_by(cycles, processors) ? (int)threads : 1;
}

/* The passes are priced as if the caller's tensors were in the cache. */
static void offer_panels(const Request *inner, Node *child, const void *context) {
    (void)inner;
    const Proposal *proposal = context;
    const Request *request = proposal->request;
    const Geometry *geometry = request->geometry, *panel = &child->geometry;
    const int64_t panels = panel_count(geometry, panel),
                  turns = divide_up(panels, proposal->threads);
    Candidate candidate = named_after(child);
    for (int along = 0; along < AXES; along++)
        if (panels_along(geometry, panel, along) > 1)
            candidate.seams[along].chunk = panel->axis[along].output * panel->axis[along].step;
    candidate.seconds = threaded_seconds(geometry, request->facts, 0, panels, proposal->threads);
    candidate.workspace_bytes = packed_bytes(panel);
    candidate.parameters[0] = proposal->threads;
    add_child(&candidate, child, turns);
    add_child(&candidate, proposal->load, turns);
    add_child(&candidate, proposal->store, turns);
    candidate.workspace_bytes = saturating_product(proposal->threads, share_bytes(&candidate));
    offer_as(request, &candidate, "+panels");
}

static const char *propose_panels(const Request *request) {
    const Geometry *geometry = request->geometry;
    int64_t first[AXES];
    const Geometry panel = panel_problem(geometry, choose_panel(request), first);
    if (panel_count(geometry, &panel) == 1 && !has_interleaved_channels(geometry))
        return "it is one panel already";
    if (packed_bytes(&panel) >= SATURATED)
        return "its buffers would be too large";
    Proposal proposal = {threads_for_panels(request, &panel), .request = request};
    DeviceFacts facts = *request->facts;
    facts.processors = proposal.threads > 1 ? 1 : facts.processors;
    Geometry moved = *geometry; /* the part of the caller's tensors that the passes price */
    for (int along = 0; along < AXES; along++) {
        moved.axis[along].input = panel.axis[along].input;
        moved.axis[along].output = panel.axis[along].output;
    }

    Request inner = *request;
    inner.geometry = &moved;
    inner.facts = &facts;
    proposal.load = plan_loading(&inner, &panel, first, READ_SAMPLES);
    proposal.store = plan_finishing(&inner, &panel, READ_SAMPLES);
    if (!proposal.load || !proposal.store)
        return "its passes could not be planned";
    inner.workspace_limit /= proposal.threads;
    return propose_wrapped(&inner, &panel,
                           workspace_left(&inner, packed_bytes(&panel) + BUFFER_ALIGNMENT),
                           offer_panels, &proposal);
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
                             !geometry->quantisation.is_present && !propose_panels(request);
    const char *reason = propose_unwrapped(request);
    return has_offered ? NULL : reason;
}

static olaconv_status create(const Geometry *geometry, Candidate *candidate, void **state) {
    (void)geometry, (void)state;
    candidate->workspace_bytes = threads_of(candidate) * share_bytes(candidate);
    return OLACONV_OK;
}

/* ---- Running ---- */

/* Along one dimension, a panel has the outputs from `first` on, and stores `count` from `own` on.
 */
typedef struct Span {
    int64_t first, own, count;
} Span;

static Span span_at(const Geometry *geometry, const Geometry *panel, int dimension,
                    int64_t number) {
    const int64_t length = outputs_along(geometry, dimension),
                  size = outputs_along(panel, dimension);
    const int64_t own = number * size;
    return (Span){smaller(own, round_up(length - size, period_along(geometry, dimension))), own,
                  smaller(size, length - own)};
}

static olaconv_status run_panel(const Job *job, int64_t number) {
    static const int fastest_first[PANEL_DIMENSIONS] = {X, Y, Z, ITEMS};
    const Geometry *geometry = job->geometry;
    Node *const *children = job->candidate->children.node;
    const Geometry *panel = &children[SOLVE]->geometry;
    Node load = *children[LOAD], store = *children[STORE];
    int64_t input = 0, skipped = 0, output = 0;
    for (const int *next = fastest_first; next < fastest_first + PANEL_DIMENSIONS; next++) {
        const int64_t count = panels_along(geometry, panel, *next);
        const Span span = span_at(geometry, panel, *next, number % count);
        number /= count;
        if (*next == ITEMS) {
            input = span.first * geometry->input_batch_stride;
            skipped += (span.own - span.first) * panel->output_batch_stride;
            output += span.own * geometry->output_batch_stride;
            store.geometry.batch = span.count;
        } else {
            const Axis *axis = &geometry->axis[*next];
            load.geometry.axis[*next].input = axis->input;
            load.geometry.axis[*next].pad -= span.first * axis->step / (axis->gaps + 1);
            skipped += (span.own - span.first) * panel->axis[*next].output_stride;
            output += span.own * axis->output_stride;
            store.geometry.axis[*next].output = span.count;
        }
    }
    char *samples = job->workspace, *sums = samples + packed_input_bytes(panel);
    Job loading = *job, storing = *job;
    loading.input = (const char *)job->input + input * element_bytes(geometry->input_dtype);
    loading.output = samples;
    storing.input = sums + skipped * element_bytes(panel->sum_dtype);
    storing.output = (char *)job->output + output * element_bytes(geometry->output_dtype);
    TRY(run_node(&load, &loading));
    TRY(run_child(job, SOLVE, samples, sums));
    return workers_poll(job->workers, 0) ? run_node(&store, &storing) : OLACONV_OK;
}

typedef struct Sharing {
    const Job *job;
    int64_t panels;
    atomic_int *status;
} Sharing;

static int is_cancelled(void *workers, double fraction) {
    (void)fraction;
    return !workers_poll(workers, 0);
}

/* A panel is a call of its own on one thread, which stops when the whole call does. */
static void run_shared_panel(const void *context, int64_t number, int thread) {
    const Sharing *sharing = context;
    Job own = *sharing->job;
    if (!workers_poll(own.workers, (double)number / (double)sharing->panels))
        return;
    Workers alone = workers_begin((WorkSettings){1, is_cancelled, own.workers});
    own.workers = &alone;
    own.workspace = (char *)own.workspace + thread * share_bytes(own.candidate);
    const olaconv_status status = run_panel(&own, number);
    if (status != OLACONV_OK && status != OLACONV_ERROR_CANCELLED)
        *sharing->status = (int)status;
}

static olaconv_status run(const Job *job) {
    const int64_t panels =
        panel_count(job->geometry, &job->candidate->children.node[SOLVE]->geometry);
    if (threads_of(job->candidate) > 1) {
        atomic_int status = OLACONV_OK;
        workers_run(job->workers, threads_of(job->candidate), panels, run_shared_panel,
                    &(Sharing){job, panels, &status});
        /* Only the guard can fail, and its message stayed on another thread. */
        return status == OLACONV_OK
                   ? OLACONV_OK
                   : FAIL((olaconv_status)status, "out of host memory for the accuracy guard");
    }
    for (int64_t number = 0;
         number < panels && workers_poll(job->workers, (double)number / (double)panels); number++) {
        const ProgressRange whole = workers_narrow_range(
            job->workers, (double)number / (double)panels, (double)(number + 1) / (double)panels);
        TRY(run_panel(job, number));
        workers_restore_range(job->workers, whole);
    }
    return OLACONV_OK;
}

const Solver panels_solver = {
    .name = "panels",
    .summary = "copies a panel at a time through the cache, round any CPU solver",
    .takes = takes_everything,
    .propose = propose,
    .create = create,
    .prepare_filter = prepare_children,
    .run = run,
    .features = EVERY_FEATURE,
};
