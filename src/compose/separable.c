/* Gives every solver separable filters, in forms that the planner weighs against each other:
 *
 *     +outer    one child, whose taps are the factors multiplied out
 *     +axes     input --X--> workspace --Y--> workspace --Z--> output, a child for each axis
 *     +planes   input --X and Y--> workspace --Z--> output, for a solver that takes two factors
 *
 * Between the children the values keep the sum's type. The wrapped solver takes the one with most
 * taps, or the planes, and the fastest solver each of the others. */
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/factors.h"
#include "src/compose/layout.h"
#include "src/compose/wrapper.h"

/* The children's problems, in the order in which they run. */
typedef struct Stages {
    int count, lead; /* the wrapped solver takes the lead */
    Geometry geometry[AXES];
    Node *child[AXES];
} Stages;

/* The prepared filter starts with each child's taps, as the caller would have given them. A child
 * that takes factors reads the caller's own. */
static int64_t taps_bytes(const Geometry *stage) {
    if (stage->is_separable)
        return 0;
    return round_up(saturating_product(channel_pair_count(stage) * tap_count(stage),
                                       element_bytes(stage->tap_dtype)),
                    BUFFER_ALIGNMENT);
}

/* The workspace holds the sums of every stage but the last. */
static int64_t own_bytes(const Stages *stages) {
    int64_t bytes = 0;
    for (int index = 0; index < stages->count - 1; index++)
        bytes += packed_output_bytes(&stages->geometry[index]);
    return bytes;
}

/* Filters along the axes from `first_axis` to `last_axis`, and leaves `rest` as the problem that
 * remains. After the first factor a fill has become its product with the taps' sum, which no plan
 * knows. So the first stage filters the fill too, and the others meet none. */
static Geometry take_stage(Geometry *rest, int first_axis, int last_axis) {
    Geometry stage = *rest;
    stage.epilogue = (Epilogue){0};
    const bool has_fill = rest->boundary == OLACONV_BOUNDARY_CONSTANT && !has_zeros_outside(rest);
    const Layout from = input_layout(rest), to = output_layout(rest);
    for (int index = 0; index < AXES; index++) {
        Axis *axis = &rest->axis[index];
        if (index >= first_axis && index <= last_axis) {
            *axis = copying_axis(axis->output, 0, axis->output);
        } else {
            const int64_t input = axis->input, first = has_fill ? absorb_boundary(axis) : 0;
            stage.axis[index] = copying_axis(input, first, axis->input);
        }
    }
    set_input_layout(&stage, from);
    pack_output(&stage, to);

    rest->groups *= rest->output_channels;
    rest->output_channels = 1;
    rest->fill[0] = rest->fill[1] = 0;
    rest->input_dtype = rest->sum_dtype;
    set_input_layout(rest, output_layout(&stage));
    set_output_layout(rest, to);
    return stage;
}

static Stages whole_filter(const Geometry *geometry) {
    Stages stages = {.count = 1, .geometry = {*geometry}};
    stages.geometry[0].is_separable = false;
    return stages;
}

static Stages axis_by_axis(const Geometry *geometry, int64_t items) {
    Stages stages = {0};
    Geometry rest = whole_filter(geometry).geometry[0];
    rest.batch = items;
    for (int along = X; along >= Z; along--)
        if (rest.axis[along].taps > 1 && rest.axis[along].taps < tap_count(&rest))
            stages.geometry[stages.count++] = take_stage(&rest, along, along);
    stages.geometry[stages.count++] = rest;
    for (int index = 1; index < stages.count; index++)
        if (tap_count(&stages.geometry[index]) > tap_count(&stages.geometry[stages.lead]))
            stages.lead = index;
    return stages;
}

static Stages planes_first(const Geometry *geometry, int64_t items) {
    Stages stages = {.count = 2, .geometry = {[1] = whole_filter(geometry).geometry[0]}};
    stages.geometry[1].batch = items;
    stages.geometry[0] = take_stage(&stages.geometry[1], Y, X);
    stages.geometry[0].is_separable = true;
    return stages;
}

static void offer_stages(const Request *request, Node *lead, const void *context) {
    const Stages *stages = context;
    const int64_t chunks = divide_up(request->geometry->batch, lead->geometry.batch);
    Candidate candidate = named_after(lead);
    candidate.workspace_bytes = own_bytes(stages);
    candidate.filter_layout[0] = stages->count;
    candidate.filter_layout[1] = lead->geometry.is_separable;
    candidate.parameters[0] = request->facts->backend;
    for (int index = 0; index < stages->count; index++)
        candidate.filter_bytes += taps_bytes(&stages->geometry[index]);
    for (int index = 0; index < stages->count; index++)
        add_child(&candidate, index == stages->lead ? lead : stages->child[index], chunks);
    offer_as(request, &candidate,
             lead->geometry.is_separable ? "+planes"
             : stages->count > 1         ? "+axes"
                                         : "+outer");
}

static const char *propose_stages(const Request *request, Stages stages) {
    if (own_bytes(&stages) >= SATURATED)
        return "its buffers would be too large";
    const int64_t limit = workspace_left(request, own_bytes(&stages));
    for (int index = 0; index < stages.count; index++) {
        if (index == stages.lead)
            continue;
        stages.child[index] =
            request->plan_child(request, &(Subproblem){&stages.geometry[index], limit, NULL});
        if (!stages.child[index])
            return "no solver takes one of the factors";
    }
    return propose_wrapped(request, &stages.geometry[stages.lead], limit, offer_stages, &stages);
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    if (!geometry->is_separable)
        return propose_unwrapped(request);
    const bool takes_factors = wrapped_solver(request)->features & FEATURE_SEPARABLE;
    bool has_offered = takes_factors && !propose_unwrapped(request);
    const Stages one = axis_by_axis(geometry, 1);
    /* A sum over input channels is not separable, and nor is a factor's infinity that is skipped.
     */
    if (one.count > 1 && geometry->input_channels == 1 && !geometry->skips_padding) {
        const int64_t items = items_per_chunk(request, own_bytes(&one));
        has_offered |= !propose_stages(request, axis_by_axis(geometry, items));
        if (takes_factors && one.count == AXES)
            has_offered |= !propose_stages(request, planes_first(geometry, items));
    }
    /* Factor by factor, a difference of equal samples is exactly 0, whatever the other factors. */
    if (has_offered && request->precision == OLACONV_PRECISION_STRICT &&
        wrapped_solver(request)->algorithm == OLACONV_ALGORITHM_DIRECT && !request->is_thorough)
        return NULL;
    const char *reason = propose_stages(request, whole_filter(geometry));
    return has_offered ? NULL : reason;
}

static olaconv_status multiply_factors(const FilterJob *job, const Product *product) {
#ifdef OLACONV_WITH_CUDA
    if (job->candidate->parameters[0] == OLACONV_BACKEND_CUDA)
        return multiply_factors_on_gpu(job, product);
#endif
    for (int64_t index = 0; index < product->count; index++) {
        if (!workers_poll(job->workers, 0))
            return OLACONV_ERROR_CANCELLED;
        write_product_tap(product, job->view, job->values, job->geometry->tap_dtype, index);
    }
    return OLACONV_OK;
}

/* A factor of one tap joins the first stage's. */
static olaconv_status prepare_stage(const FilterJob *job, int index, void *values) {
    const Geometry *stage = &job->candidate->children.node[index]->geometry;
    Product product = {.count = channel_pair_count(stage) * tap_count(stage),
                       .input_channels = stage->input_channels,
                       .values = values};
    FilterView view = {.input_channel_stride = 1};
    for (int axis = X; axis >= Z; axis--) {
        product.taps[axis] = stage->axis[axis].taps;
        product.has_factor[axis] =
            job->view->factor_offset[axis] != NO_FACTOR &&
            (job->geometry->axis[axis].taps == 1 ? index == 0 : product.taps[axis] > 1);
        view.tap_stride[axis] = view.input_channel_stride;
        view.input_channel_stride *= product.taps[axis];
    }
    view.output_channel_stride = view.input_channel_stride * stage->input_channels;
    TRY(multiply_factors(job, &product));
    FilterJob own = *job;
    own.view = &view;
    own.values = values;
    return prepare_child(&own, index);
}

static olaconv_status prepare_planes(const FilterJob *job) {
    FilterView view = *job->view;
    view.factor_offset[Z] = NO_FACTOR;
    FilterJob own = *job;
    own.view = &view;
    return prepare_child(&own, 0);
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const Children *children = &job->candidate->children;
    char *values = job->prepared;
    for (int index = 0; index < children->count; index++) {
        TRY(children->node[index]->geometry.is_separable ? prepare_planes(job)
                                                         : prepare_stage(job, index, values));
        values += taps_bytes(&children->node[index]->geometry);
    }
    return OLACONV_OK;
}

static olaconv_status run_chunk(const Job *job) {
    const Children *children = &job->candidate->children;
    const int last = children->count - 1;
    const void *input = job->input;
    char *sums = job->workspace;
    for (int index = 0; index < last; index++) {
        TRY(run_step(job, index, input, sums, index, children->count));
        input = sums;
        sums += packed_output_bytes(&children->node[index]->geometry);
    }
    return run_step(job, last, input, job->output, last, children->count);
}

static olaconv_status run(const Job *job) {
    return run_in_chunks(job, job->candidate->children.node[0]->geometry.batch, run_chunk);
}

const Solver separable_solver = {
    .name = "separable",
    .summary = "runs a separable filter axis by axis, or multiplied out, round any solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = EVERY_FEATURE,
};
