#include "src/planner/options.h"

#include "runtime/error.h"
#include "src/planner/solvers.h"
#include "src/problem/structs.h"

#include <inttypes.h>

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
    if (ours->non_finite < 0 || ours->non_finite > OLACONV_NON_FINITE_MAY_SPREAD)
        return FAIL(OLACONV_ERROR_INVALID,
                    "options.non_finite is %" PRId64
                    "; it must be OLACONV_NON_FINITE_DEFAULT, _CONTAIN or _MAY_SPREAD",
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
