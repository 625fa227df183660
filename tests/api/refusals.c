/* Bad input gets a status and a message that names the cause, and leaves the output alone. */
#include "runtime/cuda/gpu.h"
#include "tests/support/trial.h"

static const Shape layer = {.size = {8, 10}, .taps = {3, 3}, .batch = 2, .inputs = 2, .outputs = 4};

static Trial open_shape(const char *solver, Shape shape) {
    Trial trial = trial_of(solver_named(solver), problem_of(shape));
    cr_assert(trial_open(&trial), "%s", olaconv_last_error());
    trial_upload(&trial);
    return trial;
}

static Trial open_trial(const char *solver) {
    return open_shape(solver, layer);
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

Test(refusals, bad_upsampling_factors_rounding_and_missing_data) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(problem.upsampling[1] = -2, INVALID, "upsampling[1] is -2");
    REFUSED(problem.upsampling[2] = 2, INVALID, "upsampling[2] is set");
    REFUSED(problem.upsampling[0] = INT64_C(1) << 55, INVALID, "overflows");
    REFUSED(problem.upsampling[0] = 2, INVALID, "output.shape[2]");
    REFUSED(problem.separable = 2, INVALID, "separable is 2");
    REFUSED((problem.separable = 1, problem.filter.dtype = OLACONV_I8), UNSUPPORTED, "separable");
    REFUSED(problem.filter.dtype = OLACONV_U8, UNSUPPORTED, "filter.dtype is u8");
    REFUSED(problem.output.dtype = OLACONV_E4M3, UNSUPPORTED, "output.dtype is e4m3");
    REFUSED(problem.output.dtype = OLACONV_C64, UNSUPPORTED, "must be real");
    REFUSED(problem.rounding = 2, INVALID, "rounding is 2");
    REFUSED(problem.rounding = OLACONV_ROUNDING_TRUNCATE, INVALID, "not of integers");
    REFUSED(problem.missing = 3, INVALID, "missing is 3");
    REFUSED(problem.missing_value = 1, INVALID, "OLACONV_MISSING_VALUE");
    REFUSED((problem.missing = OLACONV_MISSING_NAN, problem.skip_padding = 1), INVALID, "both set");
    trial.problem.missing = OLACONV_MISSING_VALUE;
    REFUSED((problem.input.dtype = OLACONV_U8, problem.missing_value = -1), INVALID, "cannot hold");
    REFUSED(problem.input.dtype = problem.output.dtype = OLACONV_C64, UNSUPPORTED, "complex");
    close_untouched(&trial);
}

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
    REFUSED(problem.filter.dtype = OLACONV_C64, UNSUPPORTED, "problem.filter.dtype is c64");
    REFUSED(problem.output.dtype = OLACONV_F64, UNSUPPORTED, "problem.output.dtype is f64");
    close_untouched(&trial);
}

static const Shape integer_layer = {.size = {8, 10},
                                    .taps = {3, 3},
                                    .inputs = 2,
                                    .outputs = 4,
                                    .dtype = OLACONV_I8,
                                    .layer = {.has_bias = true}};

static void set_types(olaconv_problem *problem, olaconv_dtype data, olaconv_dtype filter) {
    problem->input.dtype = problem->output.dtype = (int32_t)data;
    problem->filter.dtype = (int32_t)filter;
}

Test(refusals, narrow_types_that_do_not_go_together) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(problem.input.dtype = 13, INVALID, "problem.input.dtype is 13");
    REFUSED(problem.filter.dtype = OLACONV_F16, UNSUPPORTED, "problem.filter.dtype is f16");
    REFUSED(problem.input.dtype = OLACONV_E4M3, UNSUPPORTED, "problem.input.dtype is e4m3");
    REFUSED(problem.input.dtype = OLACONV_I4, UNSUPPORTED, "problem.input.dtype is i4");
    REFUSED(set_types(&problem, OLACONV_F16, OLACONV_BF16), UNSUPPORTED, "filter.dtype is bf16");
    REFUSED(set_types(&problem, OLACONV_F64, OLACONV_I8), UNSUPPORTED, "filter.dtype is i8");
    REFUSED(set_types(&problem, OLACONV_C128, OLACONV_I4), UNSUPPORTED, "filter.dtype is i4");
    REFUSED((problem.filter.dtype = OLACONV_I4, problem.filter.stride[0] *= 2), INVALID,
            "must be packed");
    REFUSED((set_types(&problem, OLACONV_F16, OLACONV_F16), problem.fill = 65520), INVALID,
            "f16 cannot hold");
    REFUSED((set_types(&problem, OLACONV_BF16, OLACONV_F32), problem.fill = -3.4e38), INVALID,
            "bf16 cannot hold");
    REFUSED(problem.input_scale = 2, INVALID, "problem.input_scale");
    REFUSED(problem.input_zero_point = 1, INVALID, "problem.input_zero_point");
    REFUSED(problem.bias_dtype = OLACONV_I8, INVALID, "problem.bias_dtype");
    close_untouched(&trial);
}

Test(refusals, int8_input) {
    Trial trial = open_shape("cpu-generic", integer_layer);
    REFUSED(problem.filter.dtype = OLACONV_E4M3, UNSUPPORTED, "problem.filter.dtype is e4m3");
    REFUSED(problem.filter.dtype = OLACONV_F32, INVALID, "problem.input_scale is set");
    REFUSED(problem.output.dtype = OLACONV_I8, UNSUPPORTED, "problem.output.dtype is i8");
    REFUSED(problem.fill = 1, INVALID, "problem.fill is 1");
    REFUSED(problem.bias_dtype = OLACONV_F16, INVALID, "a bias of int32");
    REFUSED(problem.input_zero_point = 128, INVALID, "problem.input_zero_point is 128");
    REFUSED(problem.input_zero_point = -129, INVALID, "problem.input_zero_point is -129");
    static const double scales[] = {-1, NAN, INFINITY, 1e39, 1e-40};
    for (int i = 0; i < LENGTH_OF(scales); i++)
        REFUSED(problem.input_scale = scales[i], INVALID, "problem.input_scale");
    REFUSED(problem.input.shape[1] = problem.filter.shape[1] = 7282, UNSUPPORTED, "65538 taps");
    REFUSED(options.algorithm = OLACONV_ALGORITHM_FFT, UNSUPPORTED, "int8");
    close_untouched(&trial);
}

Test(refusals, epilogues) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(problem.has_bias = 2, INVALID, "problem.has_bias is 2");
    REFUSED(problem.activation = 5, INVALID, "problem.activation is 5");
    REFUSED(problem.pooling = -1, INVALID, "problem.pooling is -1");
    REFUSED(problem.pool_window[0] = 2, INVALID, "OLACONV_POOLING_NONE");
    REFUSED(problem.pool_step[1] = 2, INVALID, "problem.pool_step[1]");

    trial.problem.pooling = OLACONV_POOLING_MAX;
    REFUSED(problem.pool_window[0] = -2, INVALID, "problem.pool_window[0] is -2");
    REFUSED(problem.pool_step[0] = INT64_MAX, INVALID, "problem.pool_step[0]");
    REFUSED(problem.pool_window[2] = 2, INVALID, "only 2 spatial axes");
    REFUSED(problem.pool_window[1] = 11, INVALID, "only 10 outputs");
    REFUSED(problem.pool_window[1] = 2, INVALID, "problem.output.shape[3] is 10");
    set_types(&trial.problem, OLACONV_C64, OLACONV_F32);
    REFUSED((void)0, UNSUPPORTED, "OLACONV_POOLING_MAX");
    REFUSED(problem.activation = OLACONV_ACTIVATION_RELU, UNSUPPORTED, "OLACONV_ACTIVATION_RELU");
    REFUSED(problem.activation = OLACONV_ACTIVATION_SILU, UNSUPPORTED, "OLACONV_ACTIVATION_SILU");
    close_untouched(&trial);
}

Test(refusals, options) {
    Trial trial = open_trial("cpu-generic");
    REFUSED(options.backend = 3, INVALID, "options.backend is 3");
    REFUSED(options.algorithm = -1, INVALID, "options.algorithm is -1");
    REFUSED(options.device = -1, INVALID, "options.device is -1");
    REFUSED(options.device = 1, INVALID, "OLACONV_DEVICE(ordinal)");
    REFUSED(options.workspace_limit = -2, INVALID, "options.workspace_limit is -2");
    REFUSED(options.precision = 3, INVALID, "options.precision is 3");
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
    REFUSED(options.device_memory_limit = -1, INVALID, "options.device_memory_limit");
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

static void expect_bad_weights(const Trial *trial, olaconv_weights weights, const char *cause) {
    const olaconv_options options = trial_options(trial);
    const void *x = buffer_data(&trial->input);
    void *y = buffer_data(&trial->output);
    INVALID(olaconv_convolve(&trial->problem, &options, x, &weights, y), cause);
    INVALID(olaconv_verify(&trial->problem, &options, x, &weights, y, NULL), cause);
    INVALID(olaconv_filter_update(trial->filter, &weights, NULL), cause);
}

#define BAD_WEIGHTS(trial, change, cause)                                                          \
    do {                                                                                           \
        olaconv_weights weights = trial_weights(&(trial));                                         \
        change;                                                                                    \
        expect_bad_weights(&(trial), weights, cause);                                              \
    } while (0)

Test(refusals, a_bias_or_scales_that_are_missing_or_unwanted) {
    Trial plain = open_trial("cpu-generic"), full = open_shape("cpu-generic", integer_layer);
    BAD_WEIGHTS(plain, weights.bias = weights.values, "weights.bias is set");
    BAD_WEIGHTS(plain, weights.scales = weights.values, "weights.scales is set");
    BAD_WEIGHTS(full, weights.bias = NULL, "weights.bias is NULL");
    BAD_WEIGHTS(full, weights.scales = NULL, "weights.scales is NULL");
    BAD_WEIGHTS(full, weights.bias = (const char *)weights.bias + 2, "aligned to 4");
    BAD_WEIGHTS(full, weights.struct_size = 16, "OLACONV_WEIGHTS_INIT");
    close_untouched(&plain);
    close_untouched(&full);
}

Test(cuda_refusals, a_bias_or_scales_in_the_wrong_memory) {
    need_backend(OLACONV_BACKEND_CUDA);
    Trial trial = open_shape("cuda-generic", integer_layer);
    static const float on_host[4];
    BAD_WEIGHTS(trial, weights.bias = on_host, "is host memory");
    BAD_WEIGHTS(trial, weights.scales = on_host, "is host memory");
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
    Shape shapes[] = {layer, layer, layer, layer, layer, layer, layer};
    shapes[0].taps[1] = 5;
    shapes[1].outputs = 2;
    shapes[2].dtype = OLACONV_F64;
    shapes[3].dilation[0] = 2;
    shapes[4].operation = OLACONV_CONVOLVE;
    shapes[5].layer.has_bias = true;
    shapes[6].layer.filter_dtype = OLACONV_I8;
    const char *const causes[] = {"shape",     "shape", "type", "dilation",
                                  "operation", "bias",  "type"};
    for (int i = 0; i < LENGTH_OF(shapes); i++)
        expect_foreign_filter(&trial, "cpu-generic", shapes[i], causes[i]);
    expect_foreign_filter(&trial, "cpu-overlap-save", layer, "solver");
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
