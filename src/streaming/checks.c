#include "src/streaming/checks.h"
#include "src/planner/options.h"

#include "internal/formats.h"
#include "runtime/error.h"
#include "src/problem/operands.h"
#include "src/problem/problem.h"
#include "src/problem/tensor.h"

#include <inttypes.h>

enum { DEFAULT_BLOCK = 256 };

static olaconv_status check_line_tensor(const olaconv_tensor *tensor, const char *name,
                                        const char *axes) {
    if (!tensor)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", name);
    if (tensor->rank != 3)
        return FAIL(OLACONV_ERROR_INVALID, "%s.rank is %d; it must be 3: %s", name, tensor->rank,
                    axes);
    return tensor_check(tensor, name);
}

static olaconv_status read_count(int64_t *count, const char *field, int64_t fallback) {
    if (*count < 0 || *count > MAX_SIZE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.%s is %" PRId64 "; it must be from 1 to 2^56, or 0 for %" PRId64,
                    field, *count, fallback);
    *count = *count ? *count : fallback;
    return OLACONV_OK;
}

static olaconv_status read_dtype(olaconv_streaming_problem *problem) {
    const olaconv_dtype filter = problem->filter.dtype;
    if (sum_dtype_of(filter) != filter)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.filter.dtype is %s; for a stream it must be f32, f64, c64 or c128",
                    dtype_name(filter));
    problem->dtype = problem->dtype ? problem->dtype : (int32_t)filter;
    if (!dtype_name(problem->dtype))
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.dtype is %d; it must be 0 or an olaconv_dtype, such as OLACONV_F32",
                    problem->dtype);
    const olaconv_dtype complex_dtype = is_double(filter) ? OLACONV_C128 : OLACONV_C64;
    if (problem->dtype != (int32_t)filter && problem->dtype != (int32_t)complex_dtype)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.dtype is %s; for a filter of %s it must be the same%s%s",
                    dtype_name(problem->dtype), dtype_name(filter),
                    is_complex(filter) ? "" : ", or ",
                    is_complex(filter) ? "" : dtype_name(complex_dtype));
    return OLACONV_OK;
}

/* The fields that a stream shares with an olaconv_problem have its rules and its messages. */
static olaconv_status check_shared_fields(const olaconv_streaming_problem *problem) {
    olaconv_problem whole = OLACONV_PROBLEM_INIT, read;
    whole.operation = problem->operation;
    whole.filter = problem->filter;
    whole.groups = problem->groups;
    whole.conjugate = problem->conjugate;
    whole.memory = problem->memory;
    whole.input = olaconv_packed(problem->dtype, 3,
                                 (int64_t[]){0, problem->groups * problem->filter.shape[1], 0});
    TRY(olaconv_set_output(&whole));
    return read_problem(&read, &whole);
}

olaconv_status read_streaming_problem(olaconv_streaming_problem *pinned,
                                      const olaconv_streaming_problem *caller) {
    static const StructKind kind = {"problem", "OLACONV_STREAMING_PROBLEM_INIT",
                                    END_OF_FIELD(olaconv_streaming_problem, memory),
                                    sizeof *pinned};
    TRY(read_struct(&kind, pinned, caller));
    TRY(check_line_tensor(&pinned->filter, "problem.filter",
                          "[out_channel, in_channel / groups, taps]"));
    TRY(read_count(&pinned->block, "block", DEFAULT_BLOCK));
    TRY(read_count(&pinned->batch, "batch", 1));
    TRY(read_count(&pinned->groups, "groups", 1));
    TRY(read_count(&pinned->step, "step", 1));
    if (pinned->changes_filter != 0 && pinned->changes_filter != 1)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.changes_filter is %" PRId64 "; it must be 0 or 1",
                    pinned->changes_filter);
    TRY(read_dtype(pinned));
    const int64_t channels = larger(saturating_product(pinned->groups, pinned->filter.shape[1]),
                                    pinned->filter.shape[0]);
    if (saturating_product(pinned->batch, channels) > MAX_SIZE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "problem.batch is %" PRId64 " and problem.groups is %" PRId64
                    ", so the channels overflow the limit of 2^56",
                    pinned->batch, pinned->groups);
    return check_shared_fields(pinned);
}

olaconv_status read_streaming_options(olaconv_options *pinned, const olaconv_options *caller) {
    TRY(read_options(pinned, caller));
    if (pinned->solver)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "options.solver is \"%.80s\"; it must be NULL, since a stream uses no solver",
                    pinned->solver);
    if (pinned->algorithm == OLACONV_ALGORITHM_DIRECT)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "options.algorithm is OLACONV_ALGORITHM_DIRECT; a stream always uses FFTs");
    return OLACONV_OK;
}

olaconv_status read_streaming_weights(olaconv_weights *pinned, const olaconv_weights *caller) {
    TRY(copy_weights(pinned, caller));
    if (pinned->bias || pinned->scales)
        return FAIL(OLACONV_ERROR_UNSUPPORTED, "weights.%s is set; a stream takes only values",
                    pinned->bias ? "bias" : "scales");
    return OLACONV_OK;
}

static olaconv_status check_samples(const olaconv_streaming_problem *problem,
                                    const olaconv_tensor *tensor, const char *name,
                                    int64_t channels) {
    TRY(check_line_tensor(tensor, name, "[batch, channel, samples]"));
    if (tensor->dtype != problem->dtype)
        return FAIL(OLACONV_ERROR_INVALID, "%s.dtype is %s; the stream was created for %s", name,
                    dtype_name(tensor->dtype), dtype_name(problem->dtype));
    if (tensor->shape[0] != problem->batch)
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s.shape[0] is %" PRId64 "; it must be problem.batch, %" PRId64, name,
                    tensor->shape[0], problem->batch);
    if (tensor->shape[1] != channels)
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s.shape[1] is %" PRId64 "; problem.filter and problem.groups give %" PRId64
                    " channels",
                    name, tensor->shape[1], channels);
    return OLACONV_OK;
}

olaconv_status check_streaming_output(const olaconv_streaming_problem *problem,
                                      const Location *location, const olaconv_tensor *output_tensor,
                                      const void *output) {
    TRY(check_samples(problem, output_tensor, "output_tensor", problem->filter.shape[0]));
    if (!tensor_is_nested(output_tensor))
        return FAIL(OLACONV_ERROR_INVALID,
                    "output_tensor overlaps itself: each stride must step over all the axes with "
                    "smaller strides");
    return check_data(output, output_tensor, "output", location);
}

/* The output may have fewer samples. */
static bool has_same_layout(const olaconv_tensor *input, const olaconv_tensor *output) {
    for (int axis = 0; axis < input->rank; axis++)
        if ((axis < 2 && input->shape[axis] != output->shape[axis]) ||
            (output->shape[axis] > 1 && input->stride[axis] != output->stride[axis]))
            return false;
    return true;
}

olaconv_status check_streaming_input(const olaconv_streaming_problem *problem,
                                     const Location *location, const olaconv_tensor *input_tensor,
                                     const void *input, const olaconv_tensor *output_tensor,
                                     const void *output) {
    TRY(check_samples(problem, input_tensor, "input_tensor",
                      problem->groups * problem->filter.shape[1]));
    TRY(check_data(input, input_tensor, "input", location));
    if (spans_overlap(input, tensor_span(input_tensor), output, tensor_span(output_tensor)) &&
        !(input == output && has_same_layout(input_tensor, output_tensor)))
        return FAIL(OLACONV_ERROR_INVALID,
                    "output overlaps input; their address ranges must be apart, unless they have "
                    "the same pointer, channels and strides");
    return OLACONV_OK;
}
