/* Output i meets sample k under tap j where
 *
 *     i * step + j * dilation - pad = k * upsampling
 *
 * With the taps counted from the other end, j' = taps - 1 - j, and the filter's extent E, that is
 *
 *     k * upsampling + j' * dilation - (E - 1 - pad) = i * step
 *
 * which is the same relation, with k as the output and i as the sample. */
#include "src/problem/transpose.h"

#include "src/problem/problem.h"
#include "src/problem/structs.h"
#include "src/problem/tensor.h"

static const StructKind transposed_kind = {"transposed", "OLACONV_PROBLEM_INIT",
                                           END_OF_FIELD(olaconv_problem, transposed),
                                           sizeof(olaconv_problem)};

olaconv_problem transposed_problem(const olaconv_problem *problem) {
    olaconv_problem result = *problem;
    result.struct_size = sizeof result;
    result.input = problem->output;
    result.output = problem->input;
    result.operation =
        problem->operation == OLACONV_CONVOLVE ? OLACONV_CORRELATE : OLACONV_CONVOLVE;
    result.conjugate = !problem->conjugate && is_complex((olaconv_dtype)problem->filter.dtype);
    result.transposed = !problem->transposed;
    result.has_bias = result.bias_dtype = result.activation = 0;
    result.rounding = OLACONV_ROUNDING_NEAREST;
    for (int axis = 0; axis < problem->input.rank - 2; axis++) {
        const int64_t halo = extent_along(problem, axis) - 1;
        result.step[axis] = problem->upsampling[axis];
        result.upsampling[axis] = problem->step[axis];
        result.pad_before[axis] = halo - problem->pad_before[axis];
        result.pad_after[axis] =
            places_along(problem, axis) - places_along(&result, axis) + problem->pad_before[axis];
    }
    return result;
}

static const char *obstacle(const olaconv_problem *problem) {
    if (problem->boundary != OLACONV_BOUNDARY_CONSTANT)
        return "boundary";
    if (problem->fill != 0 || problem->fill_imaginary != 0)
        return "fill";
    return problem->pooling ? "pooling" : problem->missing ? "missing" : NULL;
}

olaconv_status olaconv_transpose(olaconv_problem *transposed, const olaconv_problem *problem) {
    olaconv_problem ours;
    TRY(read_problem(&ours, problem));
    TRY(check_struct(&transposed_kind, transposed));
    if (obstacle(&ours))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "problem.%s is set; the transpose of such a problem is no convolution",
                    obstacle(&ours));
    olaconv_problem result = transposed_problem(&ours);
    if (!tensor_is_nested(&result.output))
        tensor_pack_like(&result.output, &ours.input);
    TRY(read_problem(&ours, &result));
    write_struct(&transposed_kind, transposed, &result);
    return OLACONV_OK;
}
