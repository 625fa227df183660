#include "src/api/choice.h"
#include "src/planner/options.h"

#include "runtime/error.h"
#include "src/problem/operands.h"
#include "src/problem/problem.h"

#include <stdlib.h>

static olaconv_status create_host_buffers(olaconv_plan *plan) {
    HostBuffers *host = plan->host;
    const int ordinal = plan->device.ordinal;
    TRY(device_allocate(ordinal, &host->workspace, plan_choice(plan)->candidate.workspace_bytes,
                        "the workspace"));
    return plan_is_staged(plan)
               ? pipeline_create(&host->pipeline, ordinal, &plan->problem, &plan->chunking)
               : OLACONV_OK;
}

static olaconv_status equip(olaconv_plan *plan, const olaconv_options *options) {
    TRY(plan_choose(plan, options));
    plan->work = work_settings(options);
    if (plan->problem.memory != OLACONV_MEMORY_HOST)
        return OLACONV_OK;
    plan->host = calloc(1, sizeof *plan->host);
    if (!plan->host)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan");
    GpuScope scope;
    TRY(device_enter(plan->device.ordinal, &scope));
    const olaconv_status status = create_host_buffers(plan);
    device_leave(&scope);
    return status;
}

static void plan_release(olaconv_plan *plan) {
    if (plan->host) {
        GpuScope scope;
        (void)device_enter(plan->device.ordinal, &scope); /* host memory is freed in any case */
        pipeline_destroy(plan->host->pipeline);
        device_release(plan->device.ordinal, plan->host->workspace);
        free(plan->host);
        device_leave(&scope);
    }
    plan_release_choice(plan);
}

static olaconv_status build_plan(olaconv_plan *plan, const olaconv_problem *their_problem,
                                 const olaconv_options *their_options) {
    olaconv_problem problem;
    olaconv_options options;
    TRY(read_problem(&problem, their_problem));
    TRY(read_options(&options, their_options));
    plan->problem = problem;
    const olaconv_status status = equip(plan, &options);
    if (status == OLACONV_OK || !backend_is_open(&problem, &options) || !plan->host ||
        !plan_is_staged(plan))
        return status;

    /* Others have filled the GPU, and nobody asked for it. */
    plan_release(plan);
    *plan = (olaconv_plan){.problem = problem, .driver = driver_if_loaded()};
    options.backend = OLACONV_BACKEND_CPU;
    return equip(plan, &options);
}

olaconv_status olaconv_plan_create(olaconv_plan **plan, const olaconv_problem *problem,
                                   const olaconv_options *options) {
    if (!plan)
        return FAIL(OLACONV_ERROR_INVALID, "plan is NULL; it must point to a place for the plan");
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan");
    const olaconv_status status = build_plan(*plan, problem, options);
    if (status != OLACONV_OK) {
        olaconv_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

void olaconv_plan_destroy(olaconv_plan *plan) {
    if (plan)
        plan_release(plan);
    free(plan);
}

size_t olaconv_plan_workspace_size(const olaconv_plan *plan) {
    return plan && !plan->host ? (size_t)plan_choice(plan)->candidate.workspace_bytes : 0;
}

size_t olaconv_plan_filter_size(const olaconv_plan *plan) {
    return plan ? (size_t)plan_choice(plan)->candidate.filter_bytes : 0;
}
