#include "src/arguments.h"

#include "src/problem.h"
#include "src/solvers.h"
#include "src/tensor.h"

#include <inttypes.h>
#include <string.h>

/* No struct will grow to this, so a larger struct_size is uninitialised memory. */
enum { MAX_STRUCT_SIZE = 4096 };

/* The field has 32 or 64 bits; on a little-endian machine the first 32 serve for both. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "struct_size is read as 32 bits");
static size_t struct_size_of(const void *value) {
    uint32_t size;
    memcpy(&size, value, sizeof size);
    return size;
}

olaconv_status check_struct(const StructKind *kind, const void *theirs) {
    if (!theirs)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", kind->name);
    const size_t size = struct_size_of(theirs);
    if (size < kind->first_size || size > MAX_STRUCT_SIZE || size % sizeof(int64_t) != 0)
        return FAIL(OLACONV_ERROR_INVALID, "%s.struct_size is %zu; initialise the struct with %s",
                    kind->name, size, kind->init);
    return OLACONV_OK;
}

olaconv_status read_struct(const StructKind *kind, void *ours, const void *theirs) {
    TRY(check_struct(kind, theirs));
    const size_t size = struct_size_of(theirs);
    for (size_t offset = kind->size; offset < size; offset++)
        if (((const unsigned char *)theirs)[offset] != 0)
            return FAIL(OLACONV_ERROR_UNSUPPORTED,
                        "%s.struct_size is %zu and byte %zu is set: a field newer than olaconv %s",
                        kind->name, size, offset, olaconv_version());
    const uint32_t our_size = (uint32_t)kind->size;
    memset(ours, 0, kind->size);
    memcpy(ours, theirs, size < kind->size ? size : kind->size);
    memcpy(ours, &our_size, sizeof our_size);
    return OLACONV_OK;
}

void write_struct(const StructKind *kind, void *theirs, const void *ours) {
    const size_t size = struct_size_of(theirs), skip = sizeof(uint32_t);
    memset((char *)theirs + skip, 0, size - skip);
    memcpy((char *)theirs + skip, (const char *)ours + skip,
           (size < kind->size ? size : kind->size) - skip);
}

static olaconv_status read_named_solver(olaconv_options *options) {
    const Solver *solver = solver_named(options->solver);
    if (!solver)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.solver is \"%.80s\"; this build has no such solver "
                    "(olaconv_solver_at lists them)",
                    options->solver);
    if (options->backend && options->backend != (int32_t)solver->backend)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.solver is \"%s\", which is not on options.backend", solver->name);
    if (options->algorithm && options->algorithm != (int32_t)solver->algorithm)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.solver is \"%s\", which does not use options.algorithm", solver->name);
    options->backend = (int32_t)solver->backend;
    return OLACONV_OK;
}

olaconv_status read_options(olaconv_options *ours, const olaconv_options *theirs) {
    static const StructKind kind = {"options", "OLACONV_OPTIONS_INIT",
                                    offsetof(olaconv_options, wisdom) + sizeof(void *),
                                    sizeof *ours};
    static const olaconv_options defaults = OLACONV_OPTIONS_INIT;
    TRY(read_struct(&kind, ours, theirs ? theirs : &defaults));

    if (ours->backend < OLACONV_BACKEND_AUTO || ours->backend > OLACONV_BACKEND_CUDA)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.backend is %d; it must be OLACONV_BACKEND_AUTO, _CPU or _CUDA",
                    ours->backend);
    if (ours->algorithm < OLACONV_ALGORITHM_AUTO || ours->algorithm > OLACONV_ALGORITHM_FFT)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.algorithm is %d; it must be OLACONV_ALGORITHM_AUTO, _DIRECT or _FFT",
                    ours->algorithm);
    if (ours->device != 0 && ours->device < OLACONV_DEVICE(0))
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.device is %d; it must be 0 or OLACONV_DEVICE(ordinal)", ours->device);
    if (ours->workspace_limit < OLACONV_WORKSPACE_NONE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.workspace_limit is %" PRId64
                    "; it must be a size, 0 or OLACONV_WORKSPACE_NONE",
                    ours->workspace_limit);
    if (ours->precision < OLACONV_PRECISION_DEFAULT || ours->precision > OLACONV_PRECISION_FAST)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.precision is %" PRId64
                    "; it must be OLACONV_PRECISION_DEFAULT, _STRICT or _FAST",
                    ours->precision);
    if (ours->threads < 0 || ours->threads > MAX_THREADS)
        return FAIL(OLACONV_ERROR_INVALID, "options.threads is %d; it must be from 0 to %d",
                    ours->threads, MAX_THREADS);
    if (ours->instructions < OLACONV_INSTRUCTIONS_AUTO ||
        ours->instructions > OLACONV_INSTRUCTIONS_AVX512)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.instructions is %d; it must be OLACONV_INSTRUCTIONS_AUTO, _PORTABLE, "
                    "_AVX2 or _AVX512",
                    ours->instructions);
    if (ours->device_memory_limit < 0)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.device_memory_limit is %" PRId64 "; it must be a size or 0",
                    ours->device_memory_limit);
    if (ours->non_finite != OLACONV_NON_FINITE_MAY_SPREAD &&
        ours->non_finite != OLACONV_NON_FINITE_CONTAIN)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.non_finite is %" PRId64
                    "; it must be OLACONV_NON_FINITE_MAY_SPREAD or _CONTAIN",
                    ours->non_finite);
    if (ours->effort != OLACONV_EFFORT_ESTIMATE && ours->effort != OLACONV_EFFORT_MEASURE)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.effort is %d; it must be OLACONV_EFFORT_ESTIMATE or _MEASURE",
                    ours->effort);
    if (ours->filter_use < OLACONV_FILTER_USE_DEFAULT || ours->filter_use > OLACONV_FILTER_USE_MANY)
        return FAIL(
            OLACONV_ERROR_INVALID,
            "options.filter_use is %d; it must be OLACONV_FILTER_USE_DEFAULT, _ONCE or _MANY",
            ours->filter_use);
    if (ours->cuda_start != OLACONV_CUDA_START_IF_FASTER &&
        ours->cuda_start != OLACONV_CUDA_START_NEVER)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.cuda_start is %" PRId64
                    "; it must be OLACONV_CUDA_START_IF_FASTER or _NEVER",
                    ours->cuda_start);
    return ours->solver ? read_named_solver(ours) : OLACONV_OK;
}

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
    if (ours->scales && !is_quantised(problem->filter.dtype))
        return FAIL(OLACONV_ERROR_INVALID,
                    "weights.scales is set, but problem.filter.dtype is %s, which is not quantised",
                    dtype_name(problem->filter.dtype));

    const olaconv_tensor bias = bias_tensor(problem), scales = scales_tensor(problem);
    TRY(check_data(ours->values, &problem->filter, "weights.values", location));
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
