#include "bench/workloads/workload.h"

/* Int8 samples stand for about [-1, 1). With a zero point of 0, a solver that ignored it, or that
 * padded with the wrong value, would pass. */
static const double INPUT_SCALE = 1.0 / 128;
enum { INPUT_ZERO_POINT = -11 };

static olaconv_tensor packed(const Workload *workload, olaconv_dtype dtype, int64_t outer,
                             int64_t channels, const int64_t *spatial) {
    int64_t shape[OLACONV_MAX_RANK] = {outer, channels};
    for (int axis = 0; axis < workload->axes; axis++)
        shape[2 + axis] = spatial[axis];
    return olaconv_packed(dtype, 2 + workload->axes, shape);
}

static void interleave_channels(olaconv_tensor *tensor) {
    for (int axis = 2; axis < tensor->rank; axis++)
        tensor->stride[axis] *= tensor->shape[1];
    tensor->stride[1] = 1;
}

olaconv_status workload_problem(const Workload *workload, olaconv_problem *problem) {
    *problem = (olaconv_problem)OLACONV_PROBLEM_INIT;
    problem->operation = OLACONV_CORRELATE;
    problem->input =
        packed(workload, workload->dtype, workload->batch, workload->in_channels, workload->size);
    olaconv_dtype filter_dtype = workload->filter_dtype ? workload->filter_dtype : workload->dtype;
    problem->filter = packed(workload, filter_dtype, workload->out_channels,
                             workload->in_channels / workload->groups, workload->taps);
    problem->groups = workload->groups;
    problem->boundary = workload->boundary;
    problem->has_bias = workload->epilogue.has_bias;
    problem->activation = workload->epilogue.activation;
    problem->pooling = workload->epilogue.pooling;
    for (int axis = 0; axis < workload->axes; axis++) {
        problem->step[axis] = workload->step[axis];
        problem->dilation[axis] = workload->dilation[axis];
        problem->pool_window[axis] = workload->epilogue.pool_window;
    }
    if (workload->dtype == OLACONV_I8) {
        problem->input_scale = INPUT_SCALE;
        problem->input_zero_point = INPUT_ZERO_POINT;
        problem->output.dtype = OLACONV_F16;
    }
    olaconv_status status = olaconv_set_mode(problem, workload->mode);
    if (status == OLACONV_OK && workload->layout != CHANNELS_FIRST)
        interleave_channels(&problem->input);
    if (status == OLACONV_OK && workload->layout == CHANNELS_LAST)
        interleave_channels(&problem->output);
    return status;
}
