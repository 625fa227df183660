#include "src/compose/passes.h"

#include "internal/children.h"
#include "runtime/threads/workers.h"

extern const Solver cpu_pointwise_solver, cuda_pointwise_solver;

static const Solver *pointwise_solver(const DeviceFacts *facts) {
#ifdef OLACONV_WITH_CUDA
    if (facts->backend == OLACONV_BACKEND_CUDA)
        return &cuda_pointwise_solver;
#endif
    (void)facts;
    return &cpu_pointwise_solver;
}

/* What is left of a problem in a pass over this many of each group's channels. */
static Geometry pass_over(const Geometry *geometry, const Geometry *inner, int64_t channels) {
    Geometry pass = *geometry;
    pass.batch = inner->batch;
    pass.input_channels = pass.output_channels = channels;
    pass.quantisation = (Quantisation){0};
    pass.skips_zero_taps = pass.skips_padding = pass.is_separable = false;
    pass.missing.is_left_out = false;
    return pass;
}

static Node *plan_pass(const Request *request, const Geometry *pass, Reading reading) {
    Node *node =
        request->plan_child(request, &(Subproblem){pass, 0, pointwise_solver(request->facts)});
    if (node)
        node->candidate.parameters[0] = reading;
    return node;
}

Node *plan_loading(const Request *request, const Geometry *inner, const int64_t first[AXES],
                   Reading reading) {
    const Geometry *geometry = request->geometry;
    Geometry pass = pass_over(geometry, inner, geometry->input_channels);
    pass.output_dtype = inner->input_dtype;
    pass.epilogue = (Epilogue){0};
    for (int axis = 0; axis < AXES; axis++)
        pass.axis[axis] =
            copying_axis(geometry->axis[axis].input, first[axis], inner->axis[axis].input);
    set_input_layout(&pass, input_layout(geometry));
    set_output_layout(&pass, input_layout(inner));
    return plan_pass(request, &pass, reading);
}

/* From `inner`'s output to the request's. */
static Geometry pass_over_outputs(const Geometry *geometry, const Geometry *inner) {
    Geometry pass = pass_over(geometry, inner, geometry->output_channels);
    for (int axis = 0; axis < AXES; axis++)
        pass.axis[axis] = copying_axis(geometry->axis[axis].output, 0, geometry->axis[axis].output);
    set_input_layout(&pass, output_layout(inner));
    set_output_layout(&pass, output_layout(geometry));
    return pass;
}

Node *plan_finishing(const Request *request, const Geometry *inner, Reading reading) {
    const Geometry *geometry = request->geometry;
    Geometry pass = pass_over_outputs(geometry, inner);
    pass.input_dtype = geometry->sum_dtype;
    pass.epilogue.has_bias = geometry->epilogue.has_bias && !inner->epilogue.has_bias;
    return plan_pass(request, &pass, reading);
}

Node *plan_storing(const Request *request, const Geometry *inner) {
    Geometry pass = pass_over_outputs(request->geometry, inner);
    pass.input_dtype = inner->output_dtype;
    pass.epilogue = (Epilogue){0};
    return plan_pass(request, &pass, READ_SAMPLES);
}

Node *plan_empty_sums(const Request *request, const Geometry *geometry) {
    Geometry pass = pass_over_outputs(geometry, geometry);
    pass.input_dtype = geometry->sum_dtype;
    set_input_layout(&pass, (Layout){0});
    return plan_pass(request, &pass, READ_SAMPLES);
}

olaconv_status run_pass(const Job *job, int index, const void *input, void *output) {
    const ProgressRange whole = workers_narrow_range(job->workers, 0, 0);
    const olaconv_status status = run_child(job, index, input, output);
    workers_restore_range(job->workers, whole);
    return status;
}
