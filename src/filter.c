#include "src/filter.h"

#include "src/adapter/adapter.h"
#include "src/adapter/repair.h"
#include "src/arguments.h"
#include "src/gpu.h"
#include "src/problem.h"

#include <stdlib.h>
#include <string.h>

static Geometry solvers_geometry(const olaconv_filter *filter) {
    return adapted_geometry(&filter->reduction.geometry, &filter->choice.candidate.adaptation);
}

static olaconv_status allocate(olaconv_filter *filter, bool staged) {
    const Ranked *choice = &filter->choice;
    const olaconv_tensor bias = bias_tensor(&filter->problem),
                         scales = scales_tensor(&filter->problem);
    TRY(device_allocate(filter->ordinal, &filter->prepared, choice->candidate.filter_bytes,
                        "a prepared filter"));
    TRY(device_allocate(filter->ordinal, &filter->bias, tensor_span(&bias).bytes, "a bias"));
    TRY(device_allocate(filter->ordinal, &filter->scales, tensor_span(&scales).bytes,
                        "a filter's scales"));
    if (staged)
        TRY(staging_create(&filter->values, filter->ordinal, &filter->problem.filter,
                           "a copy of the weights"));
    if (!choice->solver->create_filter)
        return OLACONV_OK;
    const Geometry geometry = solvers_geometry(filter);
    return choice->solver->create_filter(&geometry, &choice->candidate, &filter->state);
}

static olaconv_status keep_copy(const olaconv_filter *filter, void *copy, const void *values,
                                olaconv_tensor tensor, struct CUstream_st *stream) {
    if (!copy)
        return OLACONV_OK;
    if (filter->ordinal != NO_DEVICE)
        return gpu_copy(copy, values, tensor_span(&tensor).bytes, stream);
    memcpy(copy, values, (size_t)tensor_span(&tensor).bytes);
    return OLACONV_OK;
}

static olaconv_status prepare(olaconv_filter *filter, const olaconv_weights *their_weights,
                              struct CUstream_st *stream, Workers *workers) {
    olaconv_weights weights;
    TRY(read_weights(&weights, their_weights, &filter->problem, filter->ordinal));
    TRY(check_not_on_device(filter->lookup, weights.values, "weights.values"));
    TRY(check_not_on_device(filter->lookup, weights.bias, "weights.bias"));
    TRY(check_not_on_device(filter->lookup, weights.scales, "weights.scales"));

    const bool staged = filter->values.memory != NULL;
    const Geometry geometry = solvers_geometry(filter);
    const FilterJob job = {
        .geometry = &geometry,
        .candidate = &filter->choice.candidate,
        .state = filter->state,
        .view = &filter->reduction.filter,
        .values = staged ? staging_data(&filter->values) : weights.values,
        .scales = filter->scales,
        .prepared = filter->prepared,
        .stream = stream,
        .workers = workers,
    };
    if (staged)
        TRY(staging_upload(&filter->values, weights.values, stream));
    TRY(keep_copy(filter, filter->bias, weights.bias, bias_tensor(&filter->problem), stream));
    TRY(keep_copy(filter, filter->scales, weights.scales, scales_tensor(&filter->problem), stream));
    TRY(prepare_for_repair(filter->choice.solver, &job));
    return staged ? gpu_wait(stream) : OLACONV_OK;
}

/* The CPU backend borrows the plan's threads. */
static olaconv_status prepare_with_plan(olaconv_filter *filter, const olaconv_plan *plan,
                                        const olaconv_weights *weights,
                                        struct CUstream_st *stream) {
    if (filter->ordinal != NO_DEVICE)
        return prepare(filter, weights, stream, NULL);
    workers_claim(plan->host->workers);
    const olaconv_status status = prepare(filter, weights, stream, plan->host->workers);
    workers_release(plan->host->workers);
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
                             .choice = *plan_choice(plan),
                             .ordinal = plan->device.ordinal,
                             .lookup = plan->lookup};

    int previous;
    olaconv_status status = device_enter(made->ordinal, &previous);
    if (status == OLACONV_OK)
        status = allocate(made, plan_is_staged(plan));
    if (status == OLACONV_OK)
        status = prepare_with_plan(made, plan, weights, stream);
    device_leave(made->ordinal, previous);

    if (status == OLACONV_OK)
        *filter = made;
    else
        olaconv_filter_destroy(made);
    return status;
}

olaconv_status olaconv_filter_update(olaconv_filter *filter, const olaconv_weights *weights,
                                     struct CUstream_st *stream) {
    if (!filter)
        return FAIL(OLACONV_ERROR_INVALID, "filter is NULL");
    int previous;
    TRY(device_enter(filter->ordinal, &previous));
    const olaconv_status status = prepare(filter, weights, stream, NULL);
    device_leave(filter->ordinal, previous);
    return status;
}

void olaconv_filter_destroy(olaconv_filter *filter) {
    if (!filter)
        return;
    int previous;
    (void)device_enter(filter->ordinal, &previous); /* host memory is freed in any case */
    if (filter->state)
        filter->choice.solver->destroy(filter->state);
    staging_destroy(&filter->values, filter->ordinal);
    device_release(filter->ordinal, filter->prepared);
    device_release(filter->ordinal, filter->bias);
    device_release(filter->ordinal, filter->scales);
    device_leave(filter->ordinal, previous);
    free(filter);
}

/* Names the first thing in which a filter differs from what a plan would have prepared. */
static const char *layout_difference(const olaconv_filter *filter, const olaconv_plan *plan) {
    const Reduction *ours = &filter->reduction, *theirs = &plan->reduction;
    const Geometry *made_for = &ours->geometry, *used_for = &theirs->geometry;
    if (filter->ordinal != plan->device.ordinal)
        return "device";
    if (made_for->dtype != used_for->dtype || made_for->stored_dtype != used_for->stored_dtype)
        return "type";
    if (made_for->epilogue.has_bias != used_for->epilogue.has_bias)
        return "use of a bias";
    if (made_for->zero_point != used_for->zero_point)
        return "zero point";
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
    const Ranked *choice = plan_choice(plan);
    if (filter->choice.solver != choice->solver)
        return "solver";
    if (filter->choice.candidate.adaptation.repairs != choice->candidate.adaptation.repairs)
        return "containment of non-finite values";
    if (filter->choice.candidate.instructions != choice->candidate.instructions)
        return "instruction set";
    if (memcmp(filter->choice.candidate.filter_layout, choice->candidate.filter_layout,
               sizeof choice->candidate.filter_layout) != 0)
        return "tile";
    return NULL;
}

olaconv_status filter_check_layout(const olaconv_filter *filter, const olaconv_plan *plan) {
    const char *difference = layout_difference(filter, plan);
    if (!difference)
        return OLACONV_OK;
    return FAIL(OLACONV_ERROR_INVALID,
                "filter has another layout than the plan needs: the %s differs (it was prepared "
                "for %s, and the plan runs %s; options.solver can name either)",
                difference, filter->choice.name, plan_choice(plan)->name);
}
