/* Plans each stage of a backward call as an ordinary plan is planned, and lays out their workspace.
 */
#include "src/gradients/plan.h"

#include "src/api/choice.h"
#include "src/planner/options.h"
#include "src/problem/problem.h"
#include "src/problem/tensor.h"
#include "src/problem/types.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t buffer_bytes(const olaconv_tensor *tensor) {
    int64_t bytes = element_bytes((olaconv_dtype)tensor->dtype);
    for (int d = 0; d < tensor->rank; d++)
        bytes = saturating_product(bytes, tensor->shape[d]);
    return round_up(bytes, BUFFER_ALIGNMENT);
}

/* A named solver binds only the gradient that it can solve. The bias's has nothing to choose. */
static olaconv_options options_for(StageKind kind, olaconv_options options) {
    const bool names_gradient_solver =
        options.solver && solves_filter_gradients(solver_named(options.solver));
    if (kind != (names_gradient_solver ? STAGE_FILTER : STAGE_INPUT))
        options.solver = NULL;
    if (kind == STAGE_BIAS)
        options.algorithm = OLACONV_ALGORITHM_DIRECT;
    options.filter_use = OLACONV_FILTER_USE_ONCE;
    return options;
}

/* The bytes that the whole workspace may have. */
static int64_t limit_of(const olaconv_options *options, const DeviceFacts *facts) {
    const int64_t asked = options->workspace_limit;
    const int64_t limit = asked ? larger(asked, 0) : facts->memory_bytes;
    return facts->backend == OLACONV_BACKEND_CUDA && options->device_memory_limit
               ? smaller(limit, options->device_memory_limit)
               : limit;
}

static olaconv_status plan_stage(olaconv_gradient_plan *plan, StageKind kind,
                                 olaconv_options options, int64_t limit) {
    Stage *stage = &plan->stages[kind];
    const olaconv_problem *problem = &plan->backward.stage[kind];
    const bool has_buffer = kind == STAGE_SUMS || (kind == STAGE_INPUT && plan->backward.folds);
    stage->filter_at = plan->buffer_at + (has_buffer ? buffer_bytes(&problem->output) : 0);
    if (stage->filter_at > limit)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "the gradients of the epilogue and the boundary need a workspace of %" PRId64
                    " bytes, and the options or the memory allow %" PRId64,
                    stage->filter_at, limit);
    if (options.workspace_limit || options.device_memory_limit) {
        const int64_t left = (limit - stage->filter_at) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
        const bool has_filter = !is_filter_gradient_stage(kind);
        options.workspace_limit = left > 0 ? left : OLACONV_WORKSPACE_NONE;
        options.device_memory_limit = has_filter ? larger(left - BUFFER_ALIGNMENT, 1) : 0;
    }
    stage->plan.problem = *problem;
    stage->plan.is_filter_gradient = is_filter_gradient_stage(kind);
    TRY(plan_choose(&stage->plan, &options));
    const Candidate *choice = &stage->plan.tree->candidate;
    stage->workspace_at = stage->filter_at + round_up(choice->filter_bytes, BUFFER_ALIGNMENT);
    plan->workspace_bytes =
        larger(plan->workspace_bytes, stage->workspace_at + choice->workspace_bytes);
    return is_filter_gradient_stage(kind)
               ? OLACONV_OK
               : tree_create_for_filter(&stage->filter_tree, stage->plan.tree);
}

static olaconv_status create_one(olaconv_gradient_plan *plan) {
    const olaconv_dtype dtype = plan->backward.stage[STAGE_BIAS].input.dtype;
    double one[2] = {0};
    write_real(one, dtype, 0, 1);
    TRY(device_allocate(plan->ordinal, &plan->one, sizeof one, "a constant"));
    if (plan->ordinal == NO_DEVICE) {
        memcpy(plan->one, one, sizeof one);
        return OLACONV_OK;
    }
    struct CUstream_st *stream; /* that waits for none of the program's */
    TRY(gpu_stream_create(&stream));
    olaconv_status status = gpu_copy(plan->one, one, sizeof one, stream);
    if (status == OLACONV_OK)
        status = gpu_wait(stream);
    gpu_stream_destroy(stream);
    return status;
}

static olaconv_status equip(olaconv_gradient_plan *plan, const olaconv_options *options,
                            int64_t limit) {
    const Backward *backward = &plan->backward;
    const olaconv_tensor bias = widened_bias_tensor(&backward->forward);
    plan->bias_at = backward->unpools ? buffer_bytes(&backward->unpooling.to) : 0;
    plan->buffer_at = plan->bias_at + (widens_bias(backward) ? buffer_bytes(&bias) : 0);
    for (StageKind kind = 0; kind < STAGES; kind++)
        if (backward->has_stage[kind])
            TRY(plan_stage(plan, kind, options_for(kind, *options), limit));
    if (backward->has_stage[STAGE_BIAS])
        TRY(create_one(plan));
    if (plan->ordinal != NO_DEVICE)
        return OLACONV_OK;
    plan->host = calloc(1, sizeof *plan->host);
    if (!plan->host)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan");
    return device_allocate(NO_DEVICE, &plan->host->workspace, plan->workspace_bytes,
                           "the workspace");
}

static olaconv_status build_plan(olaconv_gradient_plan *plan, const olaconv_problem *their_problem,
                                 const olaconv_gradients *their_gradients,
                                 const olaconv_options *their_options) {
    olaconv_problem problem;
    olaconv_gradients gradients;
    olaconv_options options;
    TRY(read_problem(&problem, their_problem));
    TRY(read_gradients(&gradients, their_gradients, &problem));
    TRY(read_options(&options, their_options));
    const bool checks_pointers = options.backend != OLACONV_BACKEND_CPU;
    if (problem.memory == OLACONV_MEMORY_HOST) {
        if (options.backend == OLACONV_BACKEND_CUDA || options.device)
            return FAIL(
                OLACONV_ERROR_UNSUPPORTED,
                "the options ask for a GPU, but problem.memory is OLACONV_MEMORY_HOST, whose "
                "gradients run only on the CPU");
        options.backend = OLACONV_BACKEND_CPU;
    }
    Device device;
    TRY(device_select(&device, (olaconv_memory)problem.memory, &options));
    TRY(device_start(&device));
    plan->ordinal = device.ordinal;
    plan->driver = checks_pointers ? driver_if_loaded() : NULL;
    plan->work = work_settings(&options);
    plan->backward = state_backward(&problem, &gradients);

    GpuScope scope;
    TRY(device_enter(plan->ordinal, &scope));
    const olaconv_status status = equip(plan, &options, limit_of(&options, &device.facts));
    device_leave(&scope);
    return status;
}

olaconv_status olaconv_gradient_plan_create(olaconv_gradient_plan **plan,
                                            const olaconv_problem *problem,
                                            const olaconv_gradients *gradients,
                                            const olaconv_options *options) {
    if (!plan)
        return FAIL(OLACONV_ERROR_INVALID, "plan is NULL; it must point to a place for the plan");
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan");
    (*plan)->ordinal = NO_DEVICE;
    const olaconv_status status = build_plan(*plan, problem, gradients, options);
    if (status != OLACONV_OK) {
        olaconv_gradient_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

void olaconv_gradient_plan_destroy(olaconv_gradient_plan *plan) {
    if (!plan)
        return;
    GpuScope scope;
    (void)device_enter(plan->ordinal, &scope); /* host memory is freed in any case */
    for (Stage *stage = plan->stages; stage < plan->stages + STAGES; stage++) {
        tree_destroy(stage->filter_tree);
        plan_release_choice(&stage->plan);
    }
    device_release(plan->ordinal, plan->one);
    device_release(NO_DEVICE, plan->host ? plan->host->workspace : NULL);
    device_leave(&scope);
    free(plan->host);
    free(plan);
}

size_t olaconv_gradient_plan_workspace_size(const olaconv_gradient_plan *plan) {
    return plan && !plan->host ? (size_t)plan->workspace_bytes : 0;
}
