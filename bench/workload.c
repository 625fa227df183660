#include "workload.h"

static olaconv_tensor packed(const Workload *workload, int64_t outer, int64_t channels,
                             const int64_t *spatial) {
    int64_t shape[OLACONV_MAX_RANK] = {outer, channels};
    for (int axis = 0; axis < workload->axes; axis++)
        shape[2 + axis] = spatial[axis];
    return olaconv_packed(workload->dtype, 2 + workload->axes, shape);
}

static void interleave_channels(olaconv_tensor *tensor) {
    for (int axis = 2; axis < tensor->rank; axis++)
        tensor->stride[axis] *= tensor->shape[1];
    tensor->stride[1] = 1;
}

olaconv_status workload_problem(const Workload *workload, olaconv_problem *problem) {
    *problem = (olaconv_problem)OLACONV_PROBLEM_INIT;
    problem->operation = OLACONV_CORRELATE;
    problem->input = packed(workload, workload->batch, workload->in_channels, workload->size);
    problem->filter = packed(workload, workload->out_channels,
                             workload->in_channels / workload->groups, workload->taps);
    problem->groups = workload->groups;
    problem->boundary = workload->boundary;
    for (int axis = 0; axis < workload->axes; axis++) {
        problem->step[axis] = workload->step[axis];
        problem->dilation[axis] = workload->dilation[axis];
    }
    olaconv_status status = olaconv_set_mode(problem, workload->mode);
    if (status == OLACONV_OK && workload->channels_last) {
        interleave_channels(&problem->input);
        interleave_channels(&problem->output);
    }
    return status;
}
