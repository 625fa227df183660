#include "src/adapter/adapter.h"

#include "internal/gpu_cost.h"
#include "internal/variant_name.h"
#include "runtime/workers.h"
#include "src/adapter/repair.h"

/* Where a pass or a solver finds one tensor. */
typedef struct Layout {
    int64_t batch_stride, channel_stride, stride[AXES];
} Layout;

static Layout input_layout(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    return (Layout){geometry->input_batch_stride,
                    geometry->input_channel_stride,
                    {axis[Z].input_stride, axis[Y].input_stride, axis[X].input_stride}};
}

static Layout output_layout(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    return (Layout){geometry->output_batch_stride,
                    geometry->output_channel_stride,
                    {axis[Z].output_stride, axis[Y].output_stride, axis[X].output_stride}};
}

static void set_input_layout(Geometry *geometry, Layout layout) {
    geometry->input_batch_stride = layout.batch_stride;
    geometry->input_channel_stride = layout.channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        geometry->axis[axis].input_stride = layout.stride[axis];
}

static void set_output_layout(Geometry *geometry, Layout layout) {
    geometry->output_batch_stride = layout.batch_stride;
    geometry->output_channel_stride = layout.channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        geometry->axis[axis].output_stride = layout.stride[axis];
}

/* Without gaps, and with the channels where the caller has them, so that a pass moves in order. */
static Layout packed_like(Layout callers, int64_t channels, const int64_t length[AXES]) {
    const bool channels_last = channels_interleave(callers.channel_stride, callers.stride[X]);
    Layout layout;
    int64_t stride = channels_last ? channels : 1;
    for (int axis = X; axis >= Z; axis--) {
        layout.stride[axis] = length[axis] > 1 ? stride : 0;
        stride = saturating_product(stride, length[axis]);
    }
    layout.channel_stride = channels == 1 ? 0 : channels_last ? 1 : stride;
    layout.batch_stride = saturating_product(stride, channels_last ? 1 : channels);
    return layout;
}

/* Otherwise the sums are finished where they lie, in the output. */
static bool sums_need_room(const Geometry *geometry) {
    return geometry->epilogue.pooling || is_half(geometry->output_dtype);
}

Geometry adapted_geometry(const Geometry *geometry, const Adaptation *adaptation) {
    Geometry inner = *geometry;
    const Axis *axis = geometry->axis;
    if (!adaptation->finishes)
        return inner;
    inner.batch = adaptation->items;
    inner.output_dtype = wide_dtype(geometry->dtype);
    /* An integer bias belongs with the integer sums. */
    inner.epilogue =
        (Epilogue){.has_bias = geometry->epilogue.has_bias && geometry->dtype == OLACONV_I8};
    if (sums_need_room(geometry))
        set_output_layout(&inner,
                          packed_like(output_layout(geometry),
                                      geometry->groups * geometry->output_channels,
                                      (int64_t[]){axis[Z].output, axis[Y].output, axis[X].output}));
    if (adaptation->widens) {
        inner.dtype = inner.output_dtype;
        set_input_layout(
            &inner, packed_like(input_layout(geometry), geometry->groups * geometry->input_channels,
                                (int64_t[]){axis[Z].input, axis[Y].input, axis[X].input}));
    }
    return inner;
}

static Geometry widening_pass(const Geometry *geometry, const Geometry *inner) {
    Geometry pass = *inner;
    pass.dtype = geometry->dtype;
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
    pass.dtype = inner->output_dtype;
    pass.epilogue.has_bias = geometry->epilogue.has_bias && !inner->epilogue.has_bias;
    pass.input_channels = pass.output_channels;
    for (int axis = 0; axis < AXES; axis++)
        pass.axis[axis].input = pass.axis[axis].output;
    set_input_layout(&pass, output_layout(inner));
    return pass;
}

static int64_t buffer_bytes(const Geometry *inner, int64_t count) {
    return round_up(saturating_product(count, element_bytes(inner->output_dtype)),
                    BUFFER_ALIGNMENT);
}

/* The workspace holds the widened input, the sums, and then the solver's own. */
static int64_t widened_bytes(const Geometry *inner, const Adaptation *adaptation) {
    return adaptation->widens ? buffer_bytes(inner, input_count(inner)) : 0;
}

static void set_items(Adaptation *adaptation, const Geometry *geometry, int64_t items) {
    adaptation->items = items;
    const Geometry inner = adapted_geometry(geometry, adaptation);
    adaptation->bytes = widened_bytes(&inner, adaptation) +
                        (sums_need_room(geometry) ? buffer_bytes(&inner, output_count(&inner)) : 0);
}

bool is_flat_pass(const Geometry *pass) {
    const Layout from = input_layout(pass), to = output_layout(pass);
    const int64_t count = result_count(pass);
    const int64_t digits[][3] = {
        {pass->batch, from.batch_stride, to.batch_stride},
        {pass->groups * pass->output_channels, from.channel_stride, to.channel_stride},
        {pass->axis[Z].output, from.stride[Z], to.stride[Z]},
        {pass->axis[Y].output, from.stride[Y], to.stride[Y]},
        {pass->axis[X].output, from.stride[X], to.stride[X]},
    };
    /* One of the two is an output, whose elements are distinct, so they fill that span. */
    int64_t span = 1;
    for (int i = 0; i < LENGTH_OF(digits); i++) {
        if (digits[i][0] > 1 && (digits[i][1] != digits[i][2] || digits[i][1] < 0))
            return false;
        span += (digits[i][0] - 1) * digits[i][1];
    }
    return span == count && count <= INT32_MAX / 2 && !pass->epilogue.pooling &&
           wide_dtype(pass->dtype) == OLACONV_F32;
}

static double pass_seconds(const DeviceFacts *facts, const Geometry *pass) {
    static const double SLOTS_PER_RESULT = 240, SLOTS_PER_FLAT_RESULT = 40;
    const double results = (double)result_count(pass);
    if (facts->backend == OLACONV_BACKEND_CPU)
        return cpu_pass_seconds(facts, pass);
    return LAUNCH_SECONDS +
           overlapped(memory_seconds(facts, least_bytes(pass)),
                      issue_seconds(facts, results * (is_flat_pass(pass) ? SLOTS_PER_FLAT_RESULT
                                                                         : SLOTS_PER_RESULT)));
}

/* Stands between a solver and the planner. */
typedef struct Relay {
    const Request *outer;
    Adaptation adaptation;
    double pass_seconds; /* for each turn of its items */
} Relay;

static void relay_offer(const Request *request, const Candidate *candidate) {
    const Relay *relay = request->planner;
    /* The bounds on half data allow for its own kernels' rounding, and not for that of floats. */
    if (relay->adaptation.widens && candidate->arithmetic == ARITHMETIC_ROUNDED)
        return;
    const Geometry *geometry = relay->outer->geometry, *inner = request->geometry;
    Candidate adapted = *candidate;
    adapted.adaptation = relay->adaptation;
    adapted.workspace_bytes += relay->adaptation.bytes;
    adapted.seconds = (double)divide_up(geometry->batch, inner->batch) *
                      (candidate->seconds + relay->pass_seconds);
    VariantName name = name_of(&adapted);
    add_word(&name, relay->adaptation.widens ? "+widen" : "+finish");
    relay->outer->offer(relay->outer, &adapted);
}

static const char *propose_if_taken(const Solver *solver, const Request *request) {
    if (is_plain(request->geometry) || (solver->takes && solver->takes(request->geometry)))
        return solver->propose(request);
    return "it does not sum int8 input exactly"; /* the one thing that no pass makes up for */
}

/* The passes take at most half of the limit, unless one batch item needs more. */
static const char *propose_with_passes(const Solver *solver, const Request *request, bool widens) {
    const Geometry *geometry = request->geometry;
    Relay relay = {.outer = request, .adaptation = {.widens = widens, .finishes = true}};
    set_items(&relay.adaptation, geometry, 1);
    const int64_t room = smaller(request->workspace_limit / 2, AMPLE_CHUNK_BYTES);
    set_items(&relay.adaptation, geometry,
              relay.adaptation.bytes == 0
                  ? geometry->batch
                  : even_part(geometry->batch, larger(room / relay.adaptation.bytes, 1)));
    const Geometry inner = adapted_geometry(geometry, &relay.adaptation);
    const Geometry widening = widening_pass(geometry, &inner),
                   finishing = finishing_pass(geometry, &inner);
    relay.pass_seconds = pass_seconds(request->facts, &finishing) +
                         (widens ? pass_seconds(request->facts, &widening) : 0);
    Request relayed = *request;
    relayed.geometry = &inner;
    relayed.workspace_limit = larger(request->workspace_limit - relay.adaptation.bytes, 0);
    relayed.offer = relay_offer;
    relayed.planner = &relay;
    return propose_if_taken(solver, &relayed);
}

const char *adapter_propose(const Solver *solver, const Request *request) {
    const char *reason = propose_if_taken(solver, request);
    bool has_offered = !reason;
    /* A direct solver that takes a problem does so in all its variants. */
    if (has_offered && solver->algorithm == OLACONV_ALGORITHM_DIRECT && !request->is_thorough)
        return NULL;
    if (has_epilogue(request->geometry))
        has_offered |= !(reason = propose_with_passes(solver, request, false));
    if (is_half(request->geometry->dtype))
        has_offered |= !(reason = propose_with_passes(solver, request, true));
    return has_offered ? NULL : reason;
}

olaconv_status adapter_create(const Solver *solver, const Geometry *geometry, Candidate *candidate,
                              void **state) {
    const Geometry inner = adapted_geometry(geometry, &candidate->adaptation);
    candidate->workspace_bytes -= candidate->adaptation.bytes;
    const olaconv_status status =
        solver->create ? solver->create(&inner, candidate, state) : OLACONV_OK;
    candidate->workspace_bytes += candidate->adaptation.bytes;
    return status;
}

static olaconv_status run_pass(const Solver *solver, Job job, Geometry pass, const void *input,
                               void *output) {
    job.geometry = &pass;
    job.input = input;
    job.output = output;
#ifdef OLACONV_WITH_CUDA
    if (solver->backend == OLACONV_BACKEND_CUDA)
        return run_pass_on_gpu(&job);
#else
    (void)solver;
#endif
    const ProgressRange whole = workers_narrow_range(job.workers, 0, 0);
    const olaconv_status status = run_pass_on_cpu(&job);
    workers_restore_range(job.workers, whole);
    return status;
}

static olaconv_status run_items(const Solver *solver, const Job *job, int64_t first) {
    const Geometry *geometry = job->geometry;
    const Adaptation *adaptation = &job->candidate->adaptation;
    const Geometry inner = adapted_geometry(geometry, adaptation);
    const void *input = (const char *)job->input +
                        first * geometry->input_batch_stride * element_bytes(geometry->dtype);
    void *output = (char *)job->output +
                   first * geometry->output_batch_stride * element_bytes(geometry->output_dtype);
    Candidate candidate = *job->candidate;
    candidate.workspace_bytes -= adaptation->bytes;

    Job own = *job;
    own.geometry = &inner;
    own.candidate = &candidate;
    own.input = adaptation->widens ? job->workspace : input;
    own.output = sums_need_room(geometry)
                     ? (char *)job->workspace + widened_bytes(&inner, adaptation)
                     : output;
    if (adaptation->bytes > 0)
        own.workspace = (char *)job->workspace + adaptation->bytes;
    if (adaptation->widens)
        TRY(run_pass(solver, *job, widening_pass(geometry, &inner), input, job->workspace));
    TRY(run_and_repair(solver, &own));
    return run_pass(solver, *job, finishing_pass(geometry, &inner), own.output, output);
}

/* A candidate suits one batch size, so the last chunk moves back to be as large as the others. */
olaconv_status adapter_run(const Solver *solver, const Job *job) {
    const Adaptation *adaptation = &job->candidate->adaptation;
    if (!adaptation->finishes)
        return run_and_repair(solver, job);
    const int64_t batch = job->geometry->batch;
    for (int64_t first = 0; first < batch && workers_poll(job->workers, 0);
         first += adaptation->items) {
        const int64_t end = smaller(first + adaptation->items, batch);
        const ProgressRange whole = workers_narrow_range(
            job->workers, (double)first / (double)batch, (double)end / (double)batch);
        TRY(run_items(solver, job, end - adaptation->items));
        workers_restore_range(job->workers, whole);
    }
    return OLACONV_OK;
}
