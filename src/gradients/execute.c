/* Checks a backward call's arguments, and runs its stages and passes in the order of problems.h. */
#include "src/gradients/plan.h"
#include "src/problem/tensor.h"
#include "src/problem/types.h"

typedef struct Call {
    const olaconv_gradient_plan *plan;
    GradientData data;
    char *workspace;
    struct CUstream_st *stream;
    Workers *workers; /* with host memory */
} Call;

/* The part of the call's progress that a stage covers, by the estimates. */
static ProgressRange enter_stage(const Call *call, StageKind kind) {
    double before = 0, own = 0, all = 0;
    for (StageKind other = 0; other < STAGES; other++) {
        const Node *tree = call->plan->stages[other].plan.tree;
        const double seconds = tree ? tree->candidate.seconds : 0;
        before += other < kind ? seconds : 0;
        own += other == kind ? seconds : 0;
        all += seconds;
    }
    return workers_narrow_range(call->workers, before / all, (before + own) / all);
}

static olaconv_status prepare_filter(const Call *call, const Stage *stage) {
    const ProgressRange range = workers_narrow_range(call->workers, 0, 0);
    const olaconv_status status = prepare_node(
        stage->filter_tree, &(FilterJob){.view = &stage->plan.reduction.filter,
                                         .values = call->data.values,
                                         .prepared = call->workspace + stage->filter_at,
                                         .stream = call->stream,
                                         .workers = call->workers});
    workers_restore_range(call->workers, range);
    return status;
}

/* `job` has the stage's tensors. */
static olaconv_status run_stage(const Call *call, StageKind kind, Job job) {
    const Stage *stage = &call->plan->stages[kind];
    if (!call->plan->backward.has_stage[kind] || !workers_poll(call->workers, 0))
        return OLACONV_OK;
    job.filter = call->workspace + stage->filter_at;
    job.view = is_filter_gradient_stage(kind) ? &stage->plan.reduction.filter : NULL;
    job.workspace = call->workspace + stage->workspace_at;
    job.stream = call->stream;
    job.workers = call->workers;
    const ProgressRange range = enter_stage(call, kind);
    olaconv_status status = stage->filter_tree ? prepare_filter(call, stage) : OLACONV_OK;
    if (status == OLACONV_OK && workers_poll(call->workers, 0))
        status = run_node(stage->plan.tree, &job);
    workers_restore_range(call->workers, range);
    return status;
}

/* A pass is quick beside the solvers, so it adds nothing to the call's progress. */
static olaconv_status run_pass(const Call *call, GradientPass pass, const void *source,
                               void *destination) {
    const int64_t count = destination ? tensor_count(&pass.to) : 0;
    pass.source = source;
    pass.destination = destination;
    if (count == 0)
        return OLACONV_OK;
#ifdef OLACONV_WITH_CUDA
    if (call->plan->ordinal != NO_DEVICE)
        return run_pass_on_gpu(&pass, count, call->stream);
#endif
    const ProgressRange range = workers_narrow_range(call->workers, 0, 0);
    run_pass_on_cpu(&pass, count, call->workers);
    workers_restore_range(call->workers, range);
    return OLACONV_OK;
}

/* Without outputs there are no terms. The input's gradient is then empty too. */
static olaconv_status write_zeros(const Call *call) {
    const Backward *backward = &call->plan->backward;
    const olaconv_tensor bias = bias_gradient_tensor(&backward->forward, &backward->gradients);
    TRY(run_pass(call, clearing_pass(&backward->gradients.filter), NULL,
                 call->data.filter_gradient));
    return run_pass(call, clearing_pass(&bias), NULL, call->data.bias_gradient);
}

/* The epilogue's gradient needs the sums of the forward pass. */
static olaconv_status sum_again(const Call *call, void *sums) {
    const olaconv_gradient_plan *plan = call->plan;
    Job job = {.input = call->data.input, .bias = call->data.bias, .output = sums};
    if (widens_bias(&plan->backward)) {
        const olaconv_tensor given = callers_bias_tensor(&plan->backward.forward);
        void *widened = call->workspace + plan->bias_at;
        TRY(device_copy_widened(plan->ordinal, widened, job.bias, (olaconv_dtype)given.dtype,
                                tensor_count(&given), call->stream));
        job.bias = widened;
    }
    return run_stage(call, STAGE_SUMS, job);
}

static olaconv_status run_backward(const Call *call) {
    const Backward *backward = &call->plan->backward;
    const GradientData *data = &call->data;
    if (tensor_count(&backward->forward.output) == 0)
        return write_zeros(call);
    void *buffer = call->workspace + call->plan->buffer_at;
    const void *x = data->input, *dz = backward->unpools ? call->workspace : data->output_gradient;

    TRY(sum_again(call, buffer));
    if (backward->unpools) {
        GradientPass unpooling = backward->unpooling;
        unpooling.sums = buffer;
        TRY(run_pass(call, unpooling, data->output_gradient, call->workspace));
    }
    TRY(run_stage(call, STAGE_INPUT,
                  (Job){.input = dz, .output = backward->folds ? buffer : data->input_gradient}));
    if (backward->folds)
        TRY(run_pass(call, backward->folding, buffer, data->input_gradient));
    TRY(run_stage(call, STAGE_FILTER,
                  (Job){.input = backward->exchanges_operands ? dz : x,
                        .output_gradient = backward->exchanges_operands ? x : dz,
                        .output = data->filter_gradient}));
    const olaconv_dtype dtype = sum_dtype_for(&backward->forward);
    const olaconv_dtype dz_dtype = backward->stage[STAGE_BIAS].output.dtype;
    for (int64_t part = 0; data->bias_gradient && part < part_count(dtype); part++)
        TRY(run_stage(call, STAGE_BIAS,
                      (Job){.input = call->plan->one,
                            .output_gradient = (const char *)dz + part * real_bytes(dz_dtype),
                            .output = (char *)data->bias_gradient + part * real_bytes(dtype)}));
    return OLACONV_OK;
}

static olaconv_status run_on_host(Call call) {
    HostBuffers *host = call.plan->host;
    Workers workers = workers_begin(call.plan->work);
    call.workers = &workers;
    call.workspace = host->workspace;
    olaconv_status status = call_lock_acquire(&host->lock, &workers);
    if (status == OLACONV_OK) {
        status = run_backward(&call);
        call_lock_release(&host->lock);
    }
    return workers_end(&workers, status);
}

static olaconv_status check_and_run(Call call, const olaconv_gradient_data *data, size_t size) {
    const olaconv_gradient_plan *plan = call.plan;
    const Backward *backward = &plan->backward;
    const Location location = {(olaconv_memory)backward->forward.memory, plan->ordinal,
                               plan->driver, call.stream};
    const int64_t bytes = (int64_t)olaconv_gradient_plan_workspace_size(plan);
    TRY(check_workspace(call.workspace, size, bytes, &location));
    TRY(read_gradient_data(&call.data, data, &backward->forward, &backward->gradients, &location,
                           call.workspace, bytes));
    return plan->host ? run_on_host(call) : run_backward(&call);
}

olaconv_status olaconv_gradient_execute(const olaconv_gradient_plan *plan,
                                        const olaconv_gradient_data *data, void *workspace,
                                        size_t workspace_size, struct CUstream_st *stream) {
    if (!plan)
        return FAIL(OLACONV_ERROR_INVALID, "plan is NULL");
    GpuScope scope;
    TRY(device_enter(plan->ordinal, &scope));
    const olaconv_status status = check_and_run(
        (Call){.plan = plan, .workspace = workspace, .stream = stream}, data, workspace_size);
    device_leave(&scope);
    return status;
}

static olaconv_status execute_and_wait(const olaconv_gradient_plan *plan,
                                       const olaconv_gradient_data *data) {
    const size_t size = olaconv_gradient_plan_workspace_size(plan);
    void *workspace;
    TRY(device_allocate(plan->ordinal, &workspace, (int64_t)size, "the workspace"));
    olaconv_status status = olaconv_gradient_execute(plan, data, workspace, size, NULL);
    if (status == OLACONV_OK && !plan->host)
        status = gpu_wait(NULL);
    device_release(plan->ordinal, workspace);
    return status;
}

olaconv_status olaconv_backward(const olaconv_problem *problem, const olaconv_gradients *gradients,
                                const olaconv_options *options, const olaconv_gradient_data *data) {
    olaconv_gradient_plan *plan;
    TRY(olaconv_gradient_plan_create(&plan, problem, gradients, options));
    GpuScope scope;
    olaconv_status status = device_enter(plan->ordinal, &scope);
    if (status == OLACONV_OK)
        status = execute_and_wait(plan, data);
    device_leave(&scope);
    olaconv_gradient_plan_destroy(plan);
    return status;
}
