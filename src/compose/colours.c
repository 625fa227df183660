/* Gives the CPU's solvers the colours of a picture as channels.
 *
 * A caller that has one filter for all colours may state them as a last axis with one tap, or as an
 * interleaved batch. Vectors run along the last axis, and three colours would not fill one. So each
 * colour becomes a group, whose filter is a view of the same weights. Nothing is copied. */
#include "src/compose/wrapper.h"

/* Longer axes fill vectors as they are, and each group has a prepared filter. */
enum { MOST_COLOURS = 64 };

static bool are_along_x(const Geometry *geometry) {
    const Axis *axis = &geometry->axis[X];
    return axis->taps == 1 && tap_count(geometry) > 1 && axis->output > 1 &&
           axis->output <= axis->input && axis->pad == 0 && axis->step == 1 && axis->gaps == 0;
}

static bool are_items(const Geometry *geometry) {
    const Axis *axis = &geometry->axis[X];
    return channels_interleave(geometry->input_batch_stride, axis->input_stride) ||
           channels_interleave(geometry->output_batch_stride, axis->output_stride);
}

/* 0 if there are none to move. A bias or a scale belongs to the one channel. */
static int64_t colour_count(const Geometry *geometry) {
    if (channel_pair_count(geometry) > 1 || geometry->epilogue.has_bias ||
        geometry->epilogue.pooling || holds_codes(geometry->weight_dtype))
        return 0;
    return are_along_x(geometry) ? geometry->axis[X].output
           : are_items(geometry) ? geometry->batch
                                 : 0;
}

static Geometry grouped_problem(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    Geometry grouped = *geometry;
    grouped.groups = colour_count(geometry);
    if (are_along_x(geometry)) {
        grouped.input_channel_stride = axis[X].input_stride;
        grouped.output_channel_stride = axis[X].output_stride;
        grouped.axis[Z] = (Axis){.input = 1, .taps = 1, .output = 1, .step = 1, .dilation = 1};
        grouped.axis[Y] = axis[Z];
        grouped.axis[X] = axis[Y];
    } else {
        grouped.input_channel_stride = geometry->input_batch_stride;
        grouped.output_channel_stride = geometry->output_batch_stride;
        grouped.batch = 1;
        grouped.input_batch_stride = grouped.output_batch_stride = 0;
    }
    return grouped;
}

/* The problem's axis for one of the child's. A factor of the colours' one tap goes to the new Z. */
static int origin_of(const Geometry *geometry, int axis) {
    return are_along_x(geometry) ? (axis + X) % AXES : axis;
}

static void offer_grouped(const Request *request, Node *child, const void *context) {
    (void)context;
    Candidate candidate = named_after(child);
    for (int axis = 0; axis < AXES; axis++)
        candidate.seams[origin_of(request->geometry, axis)] = child->candidate.seams[axis];
    candidate.filter_layout[0] = child->geometry.groups;
    candidate.filter_layout[1] = are_along_x(request->geometry);
    add_child(&candidate, child, 1);
    offer_as(request, &candidate, "+colours");
}

static const char *propose(const Request *request) {
    const int64_t colours = colour_count(request->geometry);
    if (request->facts->backend != OLACONV_BACKEND_CPU || colours < 2 || colours > MOST_COLOURS)
        return propose_unwrapped(request);
    const Geometry grouped = grouped_problem(request->geometry);
    const bool has_offered =
        !propose_wrapped(request, &grouped, request->workspace_limit, offer_grouped, NULL);
    const char *reason = propose_unwrapped(request);
    return has_offered ? NULL : reason;
}

static olaconv_status prepare_filter(const FilterJob *job) {
    FilterView view = *job->view;
    view.output_channel_stride = 0;
    for (int axis = 0; axis < AXES; axis++) {
        view.tap_stride[axis] = job->view->tap_stride[origin_of(job->geometry, axis)];
        view.factor_offset[axis] = job->view->factor_offset[origin_of(job->geometry, axis)];
    }
    FilterJob own = *job;
    own.view = &view;
    return prepare_child(&own, 0);
}

static olaconv_status run(const Job *job) {
    return run_child(job, 0, job->input, job->output);
}

const Solver colours_solver = {
    .name = "colours",
    .summary = "takes interleaved colours as channels, round any CPU solver",
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = EVERY_FEATURE,
};
