#include "src/plan.h"

#include "src/adapter/adapter.h"
#include "src/arguments.h"
#include "src/problem.h"

#include <inttypes.h>
#include <stdlib.h>

Reduction reduce_for_solver(const olaconv_plan *plan) {
    olaconv_problem problem = plan->problem;
    if (plan_is_staged(plan)) {
        problem.input = staged_layout(&problem.input);
        problem.filter = staged_layout(&problem.filter);
        problem.output = staged_layout(&problem.output);
    }
    return reduce_problem(&problem);
}

static olaconv_status create_first_solver(olaconv_plan *plan) {
    Ranked *first = &plan->ranking.entries[0];
    void *state = NULL;
    TRY(adapter_create(first->solver, &plan->reduction.geometry, &first->candidate, &state));
    if (first->candidate.workspace_bytes > plan->ranking.workspace_limit) {
        if (state)
            first->solver->destroy(state);
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "%s needs a workspace of %" PRId64
                    " bytes, and options.workspace_limit allows %" PRId64,
                    first->name, first->candidate.workspace_bytes, plan->ranking.workspace_limit);
    }
    plan->state = state;
    return OLACONV_OK;
}

/* Some things show only when a solver is set up: that cuFFT is missing, or wants more workspace
 * than was estimated. The next candidate that the options permit then takes its place. */
static olaconv_status create_solver(olaconv_plan *plan) {
    olaconv_status status;
    do {
        status = create_first_solver(plan);
        if (status != OLACONV_ERROR_UNAVAILABLE && status != OLACONV_ERROR_UNSUPPORTED)
            return status;
        ranking_drop_first(&plan->ranking, status == OLACONV_ERROR_UNAVAILABLE,
                           olaconv_last_error());
    } while (plan->ranking.count > 0);
    return status;
}

static olaconv_status create_host_buffers(olaconv_plan *plan) {
    HostBuffers *host = plan->host = calloc(1, sizeof *host);
    if (!host)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan");
    TRY(workers_create(&host->workers, plan->device.facts.processors));
    const int ordinal = plan->device.ordinal;
    TRY(device_allocate(ordinal, &host->workspace, plan_choice(plan)->candidate.workspace_bytes,
                        "the workspace"));
    if (!plan_is_staged(plan))
        return OLACONV_OK;
    TRY(staging_create(&host->input, ordinal, &plan->problem.input, "a copy of the input"));
    return staging_create(&host->output, ordinal, &plan->problem.output, "a copy of the output");
}

static olaconv_status on_device(olaconv_plan *plan, olaconv_status (*step)(olaconv_plan *plan)) {
    int previous;
    TRY(device_enter(plan->device.ordinal, &previous));
    const olaconv_status status = step(plan);
    device_leave(plan->device.ordinal, previous);
    return status;
}

olaconv_status plan_choose(olaconv_plan *plan, const olaconv_options *options) {
    plan->reduction = reduce_for_solver(plan);
    TRY(rank_candidates(&plan->ranking, &plan->reduction.geometry, &plan->device.facts, options));
    return on_device(plan, create_solver);
}

static olaconv_status build_plan(olaconv_plan *plan, const olaconv_problem *problem,
                                 const olaconv_options *their_options) {
    olaconv_options options;
    TRY(read_problem(&plan->problem, problem));
    TRY(read_options(&options, their_options));
    TRY(device_select(&plan->device, &plan->problem, &options));
    TRY(plan_choose(plan, &options));
    return plan->problem.memory == OLACONV_MEMORY_HOST ? on_device(plan, create_host_buffers)
                                                       : OLACONV_OK;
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

static void release_resources(olaconv_plan *plan) {
    const int ordinal = plan->device.ordinal;
    int previous;
    (void)device_enter(ordinal, &previous); /* if the device is lost, host memory is still freed */
    if (plan->state)
        plan_choice(plan)->solver->destroy(plan->state);
    if (plan->host) {
        staging_destroy(&plan->host->input, ordinal);
        staging_destroy(&plan->host->output, ordinal);
        device_release(ordinal, plan->host->workspace);
        workers_destroy(plan->host->workers);
        free(plan->host);
    }
    device_leave(ordinal, previous);
}

void plan_release(olaconv_plan *plan) {
    if (plan->state || plan->host)
        release_resources(plan);
    ranking_free(&plan->ranking);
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
