#include "src/problem/operands.h"

#include "internal/solver.h"
#include "runtime/error.h"
#include "src/problem/tensor.h"
#include "src/problem/types.h"

#include <inttypes.h>

olaconv_status copy_weights(olaconv_weights *ours, const olaconv_weights *theirs) {
    static const StructKind kind = {"weights", "OLACONV_WEIGHTS_INIT",
                                    END_OF_FIELD(olaconv_weights, scales), sizeof *ours};
    return read_struct(&kind, ours, theirs);
}

olaconv_status read_weights(olaconv_weights *ours, const olaconv_weights *theirs,
                            const olaconv_problem *problem, const Location *location) {
    TRY(copy_weights(ours, theirs));
    if (ours->bias && !problem->has_bias)
        return FAIL(OLACONV_ERROR_INVALID, "weights.bias is set, but problem.has_bias is 0");
    if (ours->scales && !has_scales(problem))
        return FAIL(OLACONV_ERROR_INVALID,
                    "weights.scales is set, but problem.filter.dtype is %s, which is not quantised",
                    dtype_name(problem->filter.dtype));

    const olaconv_tensor bias = callers_bias_tensor(problem), scales = scales_tensor(problem);
    const olaconv_tensor values = values_tensor(problem);
    TRY(check_data(ours->values, &values, "weights.values", location));
    TRY(check_data(ours->bias, &bias, "weights.bias", location));
    return check_data(ours->scales, &scales, "weights.scales", location);
}

olaconv_status check_location(const void *data, const char *name, const Location *location) {
    const Allocation allocation = allocation_of(location->driver, data);
    if (location->memory == OLACONV_MEMORY_HOST)
        return allocation.kind != MEMORY_DEVICE
                   ? OLACONV_OK
                   : FAIL(OLACONV_ERROR_INVALID,
                          "%s (%p) is device memory, but problem.memory is OLACONV_MEMORY_HOST",
                          name, data);
    if (allocation.kind == MEMORY_DEVICE && allocation.ordinal != location->device)
        return FAIL(OLACONV_ERROR_INVALID, "%s (%p) is on device %d, but the plan is for device %d",
                    name, data, allocation.ordinal, location->device);
    /* What cudaMallocAsync gives during a capture is only an address until the graph runs. */
    if (allocation.kind == MEMORY_PINNED ||
        (allocation.kind == MEMORY_UNKNOWN && !olaconv_capture_id(location->stream)))
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s (%p) is host memory, but problem.memory is OLACONV_MEMORY_DEVICE", name,
                    data);
    return OLACONV_OK;
}

olaconv_status check_workspace(const void *workspace, size_t size, int64_t bytes,
                               const Location *location) {
    if (bytes == 0)
        return OLACONV_OK;
    if (!workspace)
        return FAIL(OLACONV_ERROR_INVALID, "workspace is NULL; the plan needs %" PRId64 " bytes",
                    bytes);
    if (size < (size_t)bytes)
        return FAIL(OLACONV_ERROR_INVALID,
                    "workspace_size is %zu; the plan needs %" PRId64 " bytes", size, bytes);
    TRY(check_location(workspace, "workspace", location));
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT != 0)
        return FAIL(OLACONV_ERROR_INVALID, "workspace (%p) must be aligned to %d bytes", workspace,
                    WORKSPACE_ALIGNMENT);
    return OLACONV_OK;
}

olaconv_status check_data(const void *data, const olaconv_tensor *tensor, const char *name,
                          const Location *location) {
    if (tensor_count(tensor) == 0)
        return OLACONV_OK;
    if (!data)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", name);
    /* C aligns a complex number like its parts; a kernel loads it whole. */
    const int64_t alignment = location->memory == OLACONV_MEMORY_HOST
                                  ? real_bytes(tensor->dtype)
                                  : element_bytes(tensor->dtype);
    if ((uintptr_t)data % (uintptr_t)alignment != 0)
        return FAIL(OLACONV_ERROR_INVALID, "%s (%p) must be aligned to %" PRId64 " bytes", name,
                    data, alignment);
    return check_location(data, name, location);
}
