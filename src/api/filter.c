#include "src/api/filter.h"

#include "direct/cpu/taps.h"
#include "runtime/cuda/gpu.h"
#include "src/problem/operands.h"
#include "src/problem/problem.h"

#include <stdlib.h>
#include <string.h>

static olaconv_status allocate_copies(olaconv_filter *filter, bool is_staged) {
    const olaconv_problem *problem = &filter->problem;
    const olaconv_tensor widened = widened_bias_tensor(problem), scales = scales_tensor(problem);
    const int ordinal = filter->ordinal;
    TRY(device_allocate(ordinal, &filter->bias, tensor_span(&widened).bytes, "a bias"));
    TRY(device_allocate(ordinal, &filter->scales, tensor_span(&scales).bytes, "a filter's scales"));
    if (!is_staged)
        return OLACONV_OK;
    TRY(gpu_stream_create(&filter->upload_stream));
    const olaconv_tensor values = values_tensor(problem), bias = callers_bias_tensor(problem);
    TRY(staging_create(&filter->staged_values, ordinal, &values, "a copy of the weights"));
    TRY(staging_create(&filter->staged_bias, ordinal, &bias, "a bias"));
    return staging_create(&filter->staged_scales, ordinal, &scales, "a filter's scales");
}

static void release_copies(olaconv_filter *filter) {
    device_release(filter->ordinal, filter->bias);
    device_release(filter->ordinal, filter->scales);
    if (!filter->upload_stream)
        return;
    staging_destroy(&filter->staged_values, filter->ordinal);
    staging_destroy(&filter->staged_bias, filter->ordinal);
    staging_destroy(&filter->staged_scales, filter->ordinal);
    gpu_stream_destroy(filter->upload_stream);
}

static olaconv_status allocate(olaconv_filter *filter, const olaconv_plan *plan) {
    TRY(device_allocate(filter->ordinal, &filter->prepared, plan->tree->candidate.filter_bytes,
                        "a prepared filter"));
    TRY(allocate_copies(filter, plan_is_staged(plan)));
    return tree_create_for_filter(&filter->tree, plan->tree);
}

static olaconv_status keep_copy(const olaconv_filter *filter, void *copy, const void *values,
                                olaconv_tensor tensor, struct CUstream_st *stream) {
    return device_copy_widened(filter->ordinal, copy, values, (olaconv_dtype)tensor.dtype,
                               tensor_count(&tensor), stream);
}

/* Points `weights` at their stand-ins on the GPU. */
static olaconv_status upload(const olaconv_filter *filter, olaconv_weights *weights) {
    TRY(staging_upload(&filter->staged_values, weights->values, filter->upload_stream));
    TRY(staging_upload(&filter->staged_bias, weights->bias, filter->upload_stream));
    TRY(staging_upload(&filter->staged_scales, weights->scales, filter->upload_stream));
    weights->values = staging_data(&filter->staged_values);
    weights->bias = filter->staged_bias.memory;
    weights->scales = filter->staged_scales.memory;
    return OLACONV_OK;
}

/* Puts the weights in the backend's memory, and points `job` at them. */
static olaconv_status take_weights(const olaconv_filter *filter, olaconv_weights weights,
                                   FilterJob *job) {
    const olaconv_problem *problem = &filter->problem;
    if (filter->upload_stream) {
        job->stream = filter->upload_stream;
        TRY(upload(filter, &weights));
    }
    job->values = weights.values;
    TRY(keep_copy(filter, filter->bias, weights.bias, callers_bias_tensor(problem), job->stream));
    return keep_copy(filter, filter->scales, weights.scales, scales_tensor(problem), job->stream);
}

static olaconv_status prepare(olaconv_filter *filter, const olaconv_weights *their_weights,
                              struct CUstream_st *stream, WorkSettings settings) {
    const Location location = {(olaconv_memory)filter->problem.memory, filter->ordinal,
                               filter->driver, stream};
    olaconv_weights weights;
    TRY(read_weights(&weights, their_weights, &filter->problem, &location));

    Workers workers = workers_begin(settings);
    (void)workers_narrow_range(&workers, 0, 0); /* progress is that of executions */
    FilterJob job = {
        .view = &filter->reduction.filter,
        .scales = filter->scales,
        .prepared = filter->prepared,
        .stream = stream,
        .workers = &workers,
    };
    olaconv_status status = take_weights(filter, weights, &job);
    if (status == OLACONV_OK)
        status = prepare_node(filter->tree, &job);
    if (status == OLACONV_OK && filter->upload_stream)
        status = gpu_wait(filter->upload_stream);
    status = workers_end(&workers, status);
    filter->is_incomplete = status != OLACONV_OK;
    return status;
}

olaconv_status olaconv_filter_create(olaconv_filter **filter, const olaconv_plan *plan,
                                     const olaconv_weights *weights, struct CUstream_st *stream) {
    if (!filter)
        return FAIL(OLACONV_ERROR_INVALID,
                    "filter is NULL; it must point to a place for the filter");
    *filter = NULL;
    if (!plan)
        return FAIL(OLACONV_ERROR_INVALID, "plan is NULL");
    olaconv_filter *made = malloc(sizeof *made);
    if (!made)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a filter");
    *made = (olaconv_filter){.problem = plan->problem,
                             .reduction = plan->reduction,
                             .ordinal = plan->device.ordinal,
                             .driver = plan->driver,
                             .work = plan->work};
    memcpy(made->name, plan_choice(plan)->name, sizeof made->name);

    GpuScope scope;
    olaconv_status status = device_enter(made->ordinal, &scope);
    if (status == OLACONV_OK)
        status = allocate(made, plan);
    if (status == OLACONV_OK)
        status = prepare(made, weights, stream, made->work);
    device_leave(&scope);

    if (status == OLACONV_OK)
        *filter = made;
    else
        olaconv_filter_destroy(made);
    return status;
}

bool filter_borrow(olaconv_filter *filter, const olaconv_plan *plan,
                   const olaconv_weights *their_weights, const void *output) {
    const olaconv_problem *problem = &plan->problem;
    const Location host = {.driver = plan->driver};
    olaconv_weights weights;
    if (plan->tree->solver->prepare_filter != prepare_real_taps || problem->bias_dtype ||
        !weights_are_real_taps(&plan->reduction.geometry, &plan->reduction.filter) ||
        read_weights(&weights, their_weights, problem, &host) != OLACONV_OK)
        return false;
    const olaconv_tensor bias = callers_bias_tensor(problem);
    const Span written = tensor_span(&problem->output);
    *filter = (olaconv_filter){.problem = *problem,
                               .reduction = plan->reduction,
                               .ordinal = NO_DEVICE,
                               .tree = plan->tree,
                               .prepared = (void *)weights.values,
                               .bias = (void *)weights.bias};
    return !spans_overlap(weights.values, tensor_span(&problem->filter), output, written) &&
           !spans_overlap(weights.bias, tensor_span(&bias), output, written);
}

olaconv_status olaconv_filter_update(olaconv_filter *filter, const olaconv_weights *weights,
                                     struct CUstream_st *stream) {
    if (!filter)
        return FAIL(OLACONV_ERROR_INVALID, "filter is NULL");
    GpuScope scope;
    TRY(device_enter(filter->ordinal, &scope));
    WorkSettings alone = filter->work;
    alone.threads = 1; /* starting a thread would allocate */
    const olaconv_status status = prepare(filter, weights, stream, alone);
    device_leave(&scope);
    return status;
}

void olaconv_filter_destroy(olaconv_filter *filter) {
    if (!filter)
        return;
    GpuScope scope;
    (void)device_enter(filter->ordinal, &scope); /* host memory is freed in any case */
    tree_destroy(filter->tree);
    release_copies(filter);
    device_release(filter->ordinal, filter->prepared);
    device_leave(&scope);
    free(filter);
}

/* Names the first thing in which a filter differs from what a plan would have prepared. */
static const char *layout_difference(const olaconv_filter *filter, const olaconv_plan *plan) {
    const Reduction *ours = &filter->reduction, *theirs = &plan->reduction;
    const Geometry *made_for = &ours->geometry, *used_for = &theirs->geometry;
    if (filter->ordinal != plan->device.ordinal)
        return "device";
    if (made_for->input_dtype != used_for->input_dtype ||
        made_for->weight_dtype != used_for->weight_dtype)
        return "type";
    if (made_for->is_separable != used_for->is_separable)
        return "use of factors";
    if (made_for->epilogue.has_bias != used_for->epilogue.has_bias)
        return "use of a bias";
    if (made_for->quantisation.zero_point != used_for->quantisation.zero_point)
        return "zero point";
    if (made_for->skips_zero_taps != used_for->skips_zero_taps &&
        plan_choice(plan)->solver->algorithm == OLACONV_ALGORITHM_DIRECT)
        return "containment of non-finite values";
    if (filter->problem.operation != plan->problem.operation)
        return "operation";
    if (ours->filter.conjugate != theirs->filter.conjugate)
        return "conjugation";
    if (made_for->groups != used_for->groups ||
        made_for->input_channels != used_for->input_channels ||
        made_for->output_channels != used_for->output_channels)
        return "shape";
    for (int axis = 0; axis < AXES; axis++) {
        if (made_for->axis[axis].taps != used_for->axis[axis].taps)
            return "shape";
        if (made_for->axis[axis].dilation != used_for->axis[axis].dilation)
            return "dilation";
        if (made_for->axis[axis].taps > 1 && ours->caller_axis[axis] != theirs->caller_axis[axis])
            return "order of axes";
    }
    return tree_filter_difference(filter->tree, plan->tree);
}

olaconv_status filter_check_layout(const olaconv_filter *filter, const olaconv_plan *plan) {
    const char *difference = layout_difference(filter, plan);
    if (!difference)
        return OLACONV_OK;
    return FAIL(OLACONV_ERROR_INVALID,
                "filter has another layout than the plan needs: the %s differs (it was prepared "
                "for %s, and the plan runs %s; options.solver can name either)",
                difference, filter->name, plan_choice(plan)->name);
}
