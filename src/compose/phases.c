/* Gives every solver upsampling, one axis at a time, as a polyphase filter.
 *
 * Outputs that are `count` = upsampling / gcd(upsampling, step) apart meet samples with the same
 * taps. So each of these *phases* is an ordinary problem, with a view of every n-th tap:
 *
 *     places    x0 .  .  x1 .  .  x2         taps a b c d, upsampling 3
 *     phase 0   a        d                   phase 1 has c alone, and phase 2 has b
 *
 * A pass first extends the input, so that phases differ only in where they start. Their numbers of
 * taps differ by at most one, so two children serve all, with a prepared filter for each phase: the
 * wrapped solver takes the long phases, and the fastest solver the short ones. They write their
 * sums interleaved, and a last pass finishes those. */
#include "runtime/cuda/gpu.h"
#include "runtime/error.h"
#include "src/compose/passes.h"
#include "src/compose/wrapper.h"

enum { LOAD, FINISH, LONG, SHORT };

/* Beyond this, planning and the children's overheads outweigh any gain over the generic solver. */
enum { MAX_PHASES = 1 << 14 };

typedef struct Phases {
    int axis;
    olaconv_backend backend;
    int64_t count;
    int64_t first;          /* the coordinate of the first sample that is loaded */
    int64_t longest;        /* in taps */
    int64_t with_taps[2];   /* how many are long, and how many short; the rest have none */
    int64_t sums_at, bytes; /* in the workspace */
    int64_t filter_pitch;   /* between the phases' prepared filters */
    int64_t input_stride, output_stride; /* along the axis, in the workspace */
} Phases;

typedef struct Proposal {
    Phases phases;
    Node *load, *finish, *short_child;
} Proposal;

static Phases phases_of(const Candidate *candidate) {
    Phases phases;
    memcpy(&phases, candidate->parameters, sizeof phases);
    return phases;
}

static void survey(Phases *phases, const Axis *axis) {
    for (int64_t number = 0; number < phases->count; number++)
        phases->longest = larger(phases->longest, phase_of(axis, number).count);
    phases->first = -divide_down(axis->pad, axis->gaps + 1);
    for (int64_t number = 0; number < phases->count; number++) {
        const int64_t taps = phase_of(axis, number).count;
        if (taps > 0)
            phases->with_taps[taps < phases->longest]++;
    }
}

/* The problem between the two passes, in which every phase has as many outputs. */
static Geometry buffered_problem(const Geometry *geometry, const Phases *phases, int64_t items) {
    Geometry buffered = *geometry;
    Axis *axis = &buffered.axis[phases->axis];
    buffered.batch = items;
    buffered.epilogue = (Epilogue){0};
    axis->output = round_up(axis->output, phases->count);
    (void)absorb_boundary(axis);
    pack_input(&buffered, input_layout(geometry));
    pack_output(&buffered, output_layout(geometry));
    return buffered;
}

static void place_buffers(Phases *phases, const Geometry *buffered) {
    phases->sums_at =
        buffer_bytes(buffered, saturating_product(buffered->batch, buffered->input_batch_stride));
    phases->bytes =
        phases->sums_at +
        buffer_bytes(buffered, saturating_product(buffered->batch, buffered->output_batch_stride));
    phases->input_stride = buffered->axis[phases->axis].input_stride;
    phases->output_stride = buffered->axis[phases->axis].output_stride;
}

static Geometry phase_problem(const Geometry *buffered, const Phases *phases, int64_t taps) {
    Geometry problem = *buffered;
    Axis *axis = &problem.axis[phases->axis];
    const int64_t outputs = axis->output / phases->count;
    *axis = (Axis){
        .taps = taps,
        .output = outputs,
        .step = outputs > 1 ? axis->step / common_divisor(axis->step, axis->gaps + 1) : 1,
        .dilation = taps > 1 ? phase_of(axis, 0).spacing : 1,
        .output_stride = outputs > 1 ? axis->output_stride * phases->count : 0,
    };
    axis->input = read_extent(axis);
    axis->input_stride = axis->input > 1 ? phases->input_stride : 0;
    return problem;
}

static void offer_phases(const Request *request, Node *child, const void *context) {
    const Proposal *proposal = context;
    const Axis *axis = &request->geometry->axis[proposal->phases.axis];
    const int64_t chunks = divide_up(request->geometry->batch, child->geometry.batch);
    Node *const solvers[] = {child, proposal->short_child};
    Phases phases = proposal->phases;
    Candidate candidate = named_after(child);
    candidate.seams[phases.axis] = (Seams){0};
    candidate.workspace_bytes = phases.bytes;
    for (int kind = 0; kind < 2 && solvers[kind]; kind++) {
        const Candidate *part = &solvers[kind]->candidate;
        phases.filter_pitch =
            larger(phases.filter_pitch, round_up(part->filter_bytes, BUFFER_ALIGNMENT));
        candidate.setup_seconds += (double)(phases.with_taps[kind] - 1) * part->setup_seconds;
    }
    /* The first long phase and the first short one have the children's own places. */
    const int64_t others = phases.with_taps[0] - 1 + larger(phases.with_taps[1] - 1, 0);
    candidate.filter_bytes = larger(saturating_product(others, phases.filter_pitch), 1);
    const int64_t upsampling = axis->gaps + 1;
    const int64_t layout[] = {phases.axis, upsampling, axis->step % upsampling,
                              axis->pad + phases.first * upsampling, phases.count};
    memcpy(candidate.filter_layout, layout, sizeof layout);
    memcpy(candidate.parameters, &phases, sizeof phases);

    add_child(&candidate, proposal->load, chunks);
    add_child(&candidate, proposal->finish, chunks);
    for (int kind = 0; kind < 2 && solvers[kind]; kind++)
        add_child(&candidate, solvers[kind], chunks * phases.with_taps[kind]);
    offer_as(request, &candidate, "+up");
}

static const char *propose_phases(const Request *request) {
    const Geometry *geometry = request->geometry;
    Proposal proposal = {.phases.backend = request->facts->backend};
    Phases *phases = &proposal.phases;
    while (geometry->axis[phases->axis].gaps == 0)
        phases->axis++;
    const Axis *axis = &geometry->axis[phases->axis];
    const int64_t upsampling = axis->gaps + 1;
    phases->count = smaller(upsampling / common_divisor(upsampling, axis->step), axis->output);
    if (phases->count > MAX_PHASES)
        return "the upsampling has too many phases";
    if (geometry->quantisation.is_present || geometry->is_separable || geometry->skips_padding)
        return "its phases take no quantised input, factors or skipped padding";
    survey(phases, axis);
    if (phases->longest == 0)
        return "no tap meets a sample";

    Geometry buffered = buffered_problem(geometry, phases, 1);
    place_buffers(phases, &buffered);
    buffered.batch = items_per_chunk(request, phases->bytes);
    place_buffers(phases, &buffered);
    if (phases->bytes >= SATURATED)
        return "its buffers would be too large";
    const int64_t limit = workspace_left(request, phases->bytes);
    int64_t first[AXES] = {0};
    first[phases->axis] = phases->first;
    proposal.load = plan_loading(request, &buffered, first, READ_SAMPLES);
    proposal.finish = plan_finishing(request, &buffered, READ_SAMPLES);
    if (phases->with_taps[1] > 0) {
        const Geometry problem = phase_problem(&buffered, phases, phases->longest - 1);
        proposal.short_child = request->plan_child(request, &(Subproblem){&problem, limit, NULL});
    }
    if (!proposal.load || !proposal.finish || (phases->with_taps[1] > 0 && !proposal.short_child))
        return "its passes or its short phases could not be planned";
    const Geometry problem = phase_problem(&buffered, phases, phases->longest);
    return propose_rewrapped(request, &problem, limit, offer_phases, &proposal);
}

static const char *propose(const Request *request) {
    if (!is_upsampled(request->geometry))
        return propose_unwrapped(request);
    const char *as_it_is = "it does not upsample";
    if ((wrapped_solver(request)->features & FEATURE_UPSAMPLING) &&
        is_settled_unwrapped(request, &as_it_is))
        return NULL;
    const char *reason = propose_phases(request);
    return as_it_is ? reason : NULL;
}

/* Goes through the phases that have taps. Starts as all zeros but for `number`, which is -1. */
typedef struct Walk {
    int64_t number;
    Phase phase;
    int child;
    int64_t filter_offset; /* of this phase's prepared filter */
    int64_t others;
    bool has_met[2];
} Walk;

static bool next_phase(Walk *walk, const Geometry *geometry, const Candidate *candidate) {
    const Phases phases = phases_of(candidate);
    do {
        if (++walk->number == phases.count)
            return false;
        walk->phase = phase_of(&geometry->axis[phases.axis], walk->number);
    } while (walk->phase.count == 0);
    const int kind = walk->phase.count < phases.longest;
    walk->child = LONG + kind;
    walk->filter_offset = walk->has_met[kind] ? walk->others++ * phases.filter_pitch
                                              : candidate->children.filter_offset[walk->child];
    walk->has_met[kind] = true;
    return true;
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int axis = phases_of(job->candidate).axis;
    for (Walk walk = {.number = -1}; next_phase(&walk, job->geometry, job->candidate);) {
        FilterView view = *job->view;
        view.offset += walk.phase.first * view.tap_stride[axis];
        view.tap_stride[axis] *= walk.phase.count > 1 ? walk.phase.period : 0;
        FilterJob own = *job;
        own.view = &view;
        own.prepared = (char *)job->prepared + walk.filter_offset;
        TRY(prepare_node(job->candidate->children.node[walk.child], &own));
    }
    return OLACONV_OK;
}

static olaconv_status clear_sums(const Job *job, const Phases *phases) {
    char *sums = (char *)job->workspace + phases->sums_at;
    if (phases->backend == OLACONV_BACKEND_CUDA)
        return gpu_fill(sums, 0, phases->bytes - phases->sums_at, job->stream);
    memset(sums, 0, (size_t)(phases->bytes - phases->sums_at));
    return OLACONV_OK;
}

static olaconv_status run_chunk(const Job *job) {
    const Phases phases = phases_of(job->candidate);
    const int64_t bytes = element_bytes(job->geometry->sum_dtype);
    char *samples = job->workspace, *sums = samples + phases.sums_at;
    TRY(run_pass(job, LOAD, job->input, samples));
    if (phases.with_taps[0] + phases.with_taps[1] < phases.count)
        TRY(clear_sums(job, &phases));
    for (Walk walk = {.number = -1}; next_phase(&walk, job->geometry, job->candidate);) {
        Candidate shifted = *job->candidate;
        shifted.children.filter_offset[walk.child] = walk.filter_offset;
        Job own = *job;
        own.candidate = &shifted;
        TRY(run_step(&own, walk.child,
                     samples + (walk.phase.sample - phases.first) * phases.input_stride * bytes,
                     sums + walk.number * phases.output_stride * bytes, walk.number, phases.count));
    }
    return run_pass(job, FINISH, sums, job->output);
}

static olaconv_status run(const Job *job) {
    return run_in_chunks(job, job->candidate->children.node[LOAD]->geometry.batch, run_chunk);
}

const Solver phases_solver = {
    .name = "phases",
    .summary = "upsamples by a child for each phase, round any solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = EVERY_FEATURE,
};
