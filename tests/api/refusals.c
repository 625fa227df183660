/* Bad input gets a status and a message that names the cause, and leaves the output alone. */
#include "src/gpu.h"
#include "tests/support/trial.h"

static const Shape layer = {.size = {8, 10}, .taps = {3, 3}, .batch = 2, .inputs = 2, .outputs = 4};

static Trial open_trial(const char *solver) {
    Trial trial = trial_of(solver_named(solver), problem_of(layer));
    cr_assert(trial_open(&trial), "%s", olaconv_last_error());
    trial_upload(&trial);
    return trial;
}

static void close_untouched(Trial *trial) {
    if (trial->output.device != NO_DEVICE)
        ASSERT_OK(gpu_wait_for_all());
    cr_expect(buffer_is_unchanged(&trial->output), "a refused call wrote to the output");
    trial_close(trial);
}

/* Every function that takes a problem and options must refuse them alike. */
static void expect_refused(const Trial *trial, const olaconv_problem *problem,
                           const olaconv_options *options, olaconv_status status,
                           const char *cause) {
    const olaconv_weights weights = trial_weights(trial);
    const void *input = buffer_data(&trial->input);
    void *output = buffer_data(&trial->output);
    olaconv_plan *plan = trial->plan;
    EXPECT_REFUSAL(olaconv_plan_create(&plan, problem, options), status, cause);
    cr_expect(plan == NULL, "a refusal for \"%s\" left a plan", cause);
    EXPECT_REFUSAL(olaconv_convolve(problem, options, input, &weights, output), status, cause);
    EXPECT_REFUSAL(olaconv_verify(problem, options, input, &weights, output, NULL), status, cause);
}

/* `change` is a statement that spoils `problem` or `options`. */
#define REFUSED(change, status, cause)                                                             \
    do {                                                                                           \
        olaconv_problem problem = trial.problem;                                                   \
        olaconv_options options = OLACONV_OPTIONS_INIT;                                            \
        options.backend = OLACONV_BACKEND_CPU;                                                     \
        change;                                                                                    \
        expect_refused(&trial, &problem, &options, OLACONV_ERROR_##status, cause);                 \
    } while (0)

Test(refusals, shapes_that_do_not_match) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(problem.input.rank = 2, INVALID, "problem.input.rank is 2");
    REFUSED(problem.input.rank = 6, INVALID, "problem.input.rank is 6");
    REFUSED(problem.filter.rank = 3, INVALID, "problem.filter.rank is 3");
    REFUSED(problem.output.rank = 0, INVALID, "problem.output.rank is 0");
    REFUSED(problem.input.shape[2] = -8, INVALID, "problem.input.shape[2] is -8");
    REFUSED(problem.filter.shape[3] = 0, INVALID, "must not be empty");
    REFUSED(problem.filter.shape[1] = 3, INVALID, "problem.filter.shape[1] is 3");
    REFUSED(problem.output.shape[0] = 1, INVALID, "problem.output.shape[0] is 1");
    REFUSED(problem.output.shape[1] = 2, INVALID, "problem.output.shape[1] is 2");
    REFUSED(problem.output.shape[3] = 9, INVALID, "problem.output.shape[3] is 9");
    REFUSED(problem.groups = 3, INVALID, "problem.groups");
    REFUSED(problem.groups = -1, INVALID, "problem.groups is -1");
    REFUSED(problem.pad_after[0] = -7, INVALID, "longer than the input");
    REFUSED(problem.output.stride[2] = 0, INVALID, "overlaps itself");
    REFUSED(problem.output.stride[2] = 9, INVALID, "overlaps itself");
    close_untouched(&trial);
}

Test(refusals, sizes_that_overflow) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(problem.input.shape[0] = INT64_MAX, INVALID, "overflows");
    REFUSED(problem.input.shape[2] = problem.input.shape[3] = INT64_C(1) << 32, INVALID,
            "overflows");
    REFUSED(problem.input.stride[2] = INT64_MAX, INVALID, "problem.input.stride[2]");
    REFUSED(problem.filter.stride[0] = INT64_MIN, INVALID, "problem.filter.stride[0]");
    REFUSED(problem.output.stride[1] = INT64_MAX / 2, INVALID, "problem.output.stride[1]");
    REFUSED(problem.dilation[0] = INT64_C(1) << 56, INVALID, "overflows");
    REFUSED(problem.dilation[1] = INT64_MAX, INVALID, "problem.dilation[1]");
    REFUSED(problem.pad_before[0] = INT64_MAX, INVALID, "problem.pad_before[0]");
    REFUSED(problem.pad_after[1] = INT64_MIN, INVALID, "problem.pad_after[1]");
    REFUSED(problem.pad_after[0] = problem.pad_after[1] = INT64_C(1) << 40, INVALID, "overflows");
    close_untouched(&trial);
}

Test(refusals, settings_and_types) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(problem.operation = 0, INVALID, "problem.operation is 0");
    REFUSED(problem.boundary = 5, INVALID, "problem.boundary is 5");
    REFUSED(problem.conjugate = 2, INVALID, "problem.conjugate is 2");
    REFUSED(problem.memory = 2, INVALID, "problem.memory is 2");
    REFUSED(problem.step[1] = -1, INVALID, "problem.step[1] is -1");
    REFUSED(problem.dilation[0] = -2, INVALID, "problem.dilation[0] is -2");
    REFUSED(problem.step[2] = 2, INVALID, "problem.step[2]");
    REFUSED(problem.fill = 1e39, INVALID, "problem.fill");
    REFUSED(problem.fill_imaginary = 1, INVALID, "problem.fill_imaginary");
    REFUSED((problem.fill = 1, problem.boundary = OLACONV_BOUNDARY_WRAP), INVALID, "problem.fill");
    REFUSED(problem.input.dtype = 0, INVALID, "problem.input.dtype is 0");
    REFUSED(problem.filter.dtype = OLACONV_F64, UNSUPPORTED, "problem.filter.dtype is f64");
    REFUSED(problem.filter.dtype = OLACONV_C64, UNSUPPORTED, "problem.filter.dtype is c64");
    REFUSED(problem.output.dtype = OLACONV_F64, UNSUPPORTED, "problem.output.dtype is f64");
    close_untouched(&trial);
}

Test(refusals, options) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(options.backend = 3, INVALID, "options.backend is 3");
    REFUSED(options.algorithm = -1, INVALID, "options.algorithm is -1");
    REFUSED(options.device = -1, INVALID, "options.device is -1");
    REFUSED(options.workspace_limit = -2, INVALID, "options.workspace_limit is -2");
    REFUSED(options.solver = "cpu", INVALID, "options.solver is \"cpu\"");
    REFUSED(problem.struct_size = 0, INVALID, "OLACONV_PROBLEM_INIT");
    REFUSED(options.struct_size = 8, INVALID, "OLACONV_OPTIONS_INIT");
    close_untouched(&trial);
}

Test(refusals, forced_choices_never_fall_back) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(options.solver = "cpu-tiled:no-such-tile", UNSUPPORTED, "no-such-tile");
    REFUSED((options.solver = "cpu-generic", options.algorithm = OLACONV_ALGORITHM_FFT), INVALID,
            "options.algorithm");
    REFUSED((options.solver = "cpu-generic", options.backend = OLACONV_BACKEND_CUDA), INVALID,
            "options.backend");
    REFUSED((options.algorithm = OLACONV_ALGORITHM_FFT,
             options.workspace_limit = OLACONV_WORKSPACE_NONE),
            UNSUPPORTED, "options.workspace_limit");
    REFUSED(problem.memory = OLACONV_MEMORY_DEVICE, INVALID, "OLACONV_MEMORY_DEVICE");
    REFUSED(options.device = OLACONV_DEVICE(0), INVALID, "options.device");
    REFUSED((options.backend = OLACONV_BACKEND_AUTO, options.device = OLACONV_DEVICE(999)),
            UNAVAILABLE, "CUDA device");
    if (olaconv_backend_check(OLACONV_BACKEND_CUDA) != OLACONV_OK)
        REFUSED(options.backend = OLACONV_BACKEND_CUDA, UNAVAILABLE, "no CUDA device");
    close_untouched(&trial);
}

#define INVALID(call, cause) EXPECT_REFUSAL(call, OLACONV_ERROR_INVALID, cause)

Test(refusals, null_pointers) {
    Trial trial = open_trial("cpu-generic");
    const olaconv_problem *problem = &trial.problem;
    const olaconv_options options = trial_options(&trial);
    const olaconv_weights weights = trial_weights(&trial), no_values = OLACONV_WEIGHTS_INIT;
    const void *x = buffer_data(&trial.input);
    void *y = buffer_data(&trial.output);
    olaconv_filter *filter = trial.filter;

    expect_refused(&trial, NULL, &options, OLACONV_ERROR_INVALID, "problem is NULL");
    INVALID(olaconv_set_mode(NULL, OLACONV_SAME), "problem is NULL");
    INVALID(olaconv_set_output(NULL), "problem is NULL");
    INVALID(olaconv_convolve(problem, &options, NULL, &weights, y), "input is NULL");
    INVALID(olaconv_convolve(problem, &options, x, NULL, y), "weights is NULL");
    INVALID(olaconv_convolve(problem, &options, x, &no_values, y), "weights.values is NULL");
    INVALID(olaconv_convolve(problem, &options, x, &weights, NULL), "output is NULL");
    INVALID(olaconv_plan_create(NULL, problem, &options), "plan is NULL");
    INVALID(olaconv_filter_create(NULL, trial.plan, &weights, NULL), "filter is NULL");
    INVALID(olaconv_filter_create(&filter, NULL, &weights, NULL), "plan is NULL");
    cr_expect(filter == NULL);
    INVALID(olaconv_filter_update(NULL, &weights, NULL), "filter is NULL");
    INVALID(olaconv_filter_update(trial.filter, NULL, NULL), "weights is NULL");
    INVALID(olaconv_execute(NULL, trial.filter, x, y, NULL, 0, NULL), "plan is NULL");
    INVALID(olaconv_execute(trial.plan, NULL, x, y, NULL, 0, NULL), "filter is NULL");
    INVALID(olaconv_plan_candidate(trial.plan, 0, NULL), "candidate is NULL");
    INVALID(olaconv_solver_at(0, NULL), "info is NULL");
    INVALID(olaconv_verify(problem, &options, NULL, &weights, y, NULL), "input is NULL");
    INVALID(olaconv_verify(problem, &options, x, NULL, y, NULL), "weights is NULL");
    INVALID(olaconv_verify(problem, &options, x, &weights, NULL, NULL), "output is NULL");
    INVALID(olaconv_reference(problem, x, &weights, NULL), "output is NULL");
    close_untouched(&trial);
}

Test(refusals, outputs_that_overlap_the_input_or_are_misaligned) {
    Trial trial = open_trial("cpu-generic");
    const char *x = buffer_data(&trial.input);
    char *y = buffer_data(&trial.output);
    const size_t last = olaconv_tensor_bytes(&trial.problem.output) - sizeof(float);
    INVALID(olaconv_execute(trial.plan, trial.filter, y, y, NULL, 0, NULL),
            "output overlaps input");
    INVALID(olaconv_execute(trial.plan, trial.filter, y + last, y, NULL, 0, NULL), "overlaps");
    INVALID(olaconv_execute(trial.plan, trial.filter, x + 1, y, NULL, 0, NULL), "aligned");
    INVALID(olaconv_execute(trial.plan, trial.filter, x, y + 2, NULL, 0, NULL), "aligned");
    close_untouched(&trial);
}

static void expect_foreign_filter(const Trial *trial, const char *solver, Shape shape,
                                  const char *cause) {
    Trial other = trial_of(solver_named(solver), problem_of(shape));
    cr_assert(trial_open(&other));
    trial_upload(&other);
    Trial mixed = *trial;
    mixed.filter = other.filter;
    INVALID(trial_execute(&mixed, NULL), "another layout");
    INVALID(trial_execute(&mixed, NULL), cause);
    trial_close(&other);
}

Test(refusals, a_filter_of_another_layout) {
    Trial trial = open_trial("cpu-generic");
    Shape shapes[] = {layer, layer, layer, layer, layer};
    shapes[0].taps[1] = 5;
    shapes[1].outputs = 2;
    shapes[2].dtype = OLACONV_F64;
    shapes[3].dilation[0] = 2;
    shapes[4].operation = OLACONV_CONVOLVE;
    const char *const causes[] = {"shape", "shape", "type", "dilation", "operation"};
    for (int i = 0; i < LENGTH_OF(shapes); i++)
        expect_foreign_filter(&trial, "cpu-generic", shapes[i], causes[i]);
    expect_foreign_filter(&trial, "cpu-overlap-add", layer, "solver");
    close_untouched(&trial);
}

Test(cuda_refusals, bad_workspaces_and_pointers) {
    need_backend(OLACONV_BACKEND_CUDA);
    Trial trial = open_trial("cuda-overlap-add");
    Trial host = open_trial("cpu-generic");
    const olaconv_plan *plan = trial.plan;
    const olaconv_filter *filter = trial.filter;
    const size_t size = olaconv_plan_workspace_size(plan);
    void *x = buffer_data(&trial.input), *y = buffer_data(&trial.output);
    char *workspace = buffer_data(&trial.workspace);
    void *host_x = buffer_data(&host.input), *host_y = buffer_data(&host.output);
    cr_assert(size > 0);

    INVALID(olaconv_execute(plan, filter, x, y, workspace, size - 1, NULL), "workspace_size");
    INVALID(olaconv_execute(plan, filter, x, y, NULL, size, NULL), "workspace is NULL");
    INVALID(olaconv_execute(plan, filter, x, y, workspace + 1, size, NULL), "aligned");
    INVALID(olaconv_execute(plan, filter, x, y, y, size, NULL), "workspace overlaps");
    INVALID(olaconv_execute(plan, filter, x, y, host_x, size, NULL), "is host memory");
    INVALID(olaconv_execute(plan, filter, host_x, y, workspace, size, NULL), "is host memory");
    INVALID(olaconv_execute(plan, filter, x, host_y, workspace, size, NULL), "is host memory");
    INVALID(olaconv_execute(plan, host.filter, x, y, workspace, size, NULL), "device differs");

    const olaconv_options options = trial_options(&trial);
    const olaconv_weights weights = trial_weights(&trial), host_weights = trial_weights(&host);
    INVALID(olaconv_filter_update(trial.filter, &host_weights, NULL), "weights.values");
    INVALID(olaconv_verify(&trial.problem, &options, x, &weights, host_y, NULL), "is host memory");
    INVALID(olaconv_convolve(&host.problem, &options, x, &host_weights, host_y),
            "is device memory");
    close_untouched(&host);
    close_untouched(&trial);
}
