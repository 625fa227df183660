/* The one-call form: a plan, a filter and a workspace that last for one execution. */
#include "runtime/cuda/gpu.h"
#include "src/api/filter.h"
#include "src/planner/options.h"
#include "src/problem/operands.h"
#include "src/problem/separate.h"

#include <stdlib.h>

static olaconv_status execute_and_wait(const olaconv_plan *plan, const olaconv_filter *filter,
                                       const void *input, void *output) {
    const int ordinal = plan->device.ordinal;
    const size_t workspace_size = olaconv_plan_workspace_size(plan);
    void *workspace;
    GpuScope scope;
    TRY(device_enter(ordinal, &scope));
    olaconv_status status =
        device_allocate(ordinal, &workspace, (int64_t)workspace_size, "the workspace");
    if (status == OLACONV_OK)
        status = olaconv_execute(plan, filter, input, output, workspace, workspace_size, NULL);
    if (status == OLACONV_OK && plan->problem.memory == OLACONV_MEMORY_DEVICE)
        status = gpu_wait(NULL);
    device_release(ordinal, workspace);
    device_leave(&scope);
    return status;
}

static olaconv_status plan_and_execute(const olaconv_problem *problem,
                                       const olaconv_options *options, const void *input,
                                       const olaconv_weights *weights, void *output) {
    olaconv_plan *plan;
    TRY(olaconv_plan_create(&plan, problem, options));
    olaconv_filter borrowed, *filter = NULL;
    olaconv_status status = filter_borrow(&borrowed, plan, weights, output)
                                ? OLACONV_OK
                                : olaconv_filter_create(&filter, plan, weights, NULL);
    if (status == OLACONV_OK)
        status = execute_and_wait(plan, filter ? filter : &borrowed, input, output);
    olaconv_filter_destroy(filter);
    olaconv_plan_destroy(plan);
    return status;
}

olaconv_status olaconv_convolve(const olaconv_problem *problem, const olaconv_options *options,
                                const void *input, const olaconv_weights *weights, void *output) {
    olaconv_options ours;
    TRY(read_options(&ours, options));
    if (ours.filter_use == OLACONV_FILTER_USE_DEFAULT)
        ours.filter_use = OLACONV_FILTER_USE_ONCE;
    Separated separated;
    TRY(separate_problem(&separated, problem, &ours, weights));
    const olaconv_status status = plan_and_execute(
        &separated.problem, &ours, input, separated.factors ? &separated.weights : weights, output);
    free(separated.factors);
    return status;
}
