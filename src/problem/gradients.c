#include "src/problem/gradients.h"

#include "src/problem/tensor.h"
#include "src/problem/types.h"

#include <inttypes.h>

static olaconv_status check_differentiable(const olaconv_problem *problem) {
    const olaconv_tensor *tensors[] = {&problem->input, &problem->filter, &problem->output};
    static const char *const names[] = {"input", "filter", "output"};
    for (int i = 0; i < LENGTH_OF(tensors); i++) {
        const olaconv_dtype dtype = (olaconv_dtype)tensors[i]->dtype;
        if (is_integer(dtype) || holds_codes(dtype))
            return FAIL(OLACONV_ERROR_UNSUPPORTED,
                        "problem.%s.dtype is %s; gradients need floating-point types that are not "
                        "quantised",
                        names[i], dtype_name(dtype));
    }
    return problem->missing ? FAIL(OLACONV_ERROR_UNSUPPORTED,
                                   "problem.missing is set; such a problem has no gradients here")
                            : OLACONV_OK;
}

/* `name` is "gradients." and then the field, which the problem has too. */
static olaconv_status check_like(const olaconv_tensor *gradient, const char *name,
                                 const olaconv_tensor *model, bool is_written) {
    const char *field = strchr(name, '.') + 1;
    if (gradient->rank == 0)
        return OLACONV_OK;
    TRY(tensor_check(gradient, name));
    if (gradient->dtype != model->dtype)
        return FAIL(OLACONV_ERROR_INVALID, "%s.dtype is %s; it must be problem.%s's, %s", name,
                    dtype_name(gradient->dtype), field, dtype_name(model->dtype));
    if (gradient->rank != model->rank)
        return FAIL(OLACONV_ERROR_INVALID, "%s.rank is %d; it must be problem.%s's, %d, or 0", name,
                    gradient->rank, field, model->rank);
    for (int d = 0; d < model->rank; d++)
        if (gradient->shape[d] != model->shape[d])
            return FAIL(OLACONV_ERROR_INVALID,
                        "%s.shape[%d] is %" PRId64 "; it must be problem.%s's, %" PRId64, name, d,
                        gradient->shape[d], field, model->shape[d]);
    if (is_written && !tensor_is_nested(gradient))
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s overlaps itself: each stride must step over all the axes with smaller "
                    "strides",
                    name);
    return OLACONV_OK;
}

olaconv_status read_gradients(olaconv_gradients *ours, const olaconv_gradients *theirs,
                              const olaconv_problem *problem) {
    static const StructKind kind = {"gradients", "OLACONV_GRADIENTS_INIT",
                                    END_OF_FIELD(olaconv_gradients, bias), sizeof *ours};
    TRY(read_struct(&kind, ours, theirs));
    TRY(check_differentiable(problem));
    TRY(check_like(&ours->output, "gradients.output", &problem->output, false));
    TRY(check_like(&ours->input, "gradients.input", &problem->input, true));
    TRY(check_like(&ours->filter, "gradients.filter", &problem->filter, true));
    if (ours->bias != 0 && ours->bias != 1)
        return FAIL(OLACONV_ERROR_INVALID, "gradients.bias is %" PRId64 "; it must be 0 or 1",
                    ours->bias);
    if (ours->input.rank == 0 && ours->filter.rank == 0 && !ours->bias)
        return FAIL(
            OLACONV_ERROR_INVALID,
            "no gradient is wanted; set gradients.input, gradients.filter or gradients.bias");
    if (ours->output.rank == 0)
        ours->output = problem->output;
    return OLACONV_OK;
}

olaconv_tensor bias_gradient_tensor(const olaconv_problem *problem,
                                    const olaconv_gradients *gradients) {
    olaconv_problem with_bias = *problem;
    with_bias.has_bias = gradients->bias;
    return widened_bias_tensor(&with_bias);
}

typedef struct Operand {
    const char *name;
    const void *data;
    Span span; /* empty if it is not used */
    bool is_written;
} Operand;

static olaconv_status check_apart(const Operand *operands, int count) {
    for (const Operand *first = operands; first < operands + count; first++)
        for (const Operand *second = operands; second < first; second++)
            if ((first->is_written || second->is_written) && first->span.bytes > 0 &&
                second->span.bytes > 0 &&
                spans_overlap(first->data, first->span, second->data, second->span))
                return FAIL(OLACONV_ERROR_INVALID,
                            "%s overlaps %s; their address ranges must be apart", first->name,
                            second->name);
    return OLACONV_OK;
}

olaconv_status copy_gradient_data(olaconv_gradient_data *ours,
                                  const olaconv_gradient_data *theirs) {
    static const StructKind kind = {"data", "OLACONV_GRADIENT_DATA_INIT",
                                    END_OF_FIELD(olaconv_gradient_data, bias_gradient),
                                    sizeof *theirs};
    return read_struct(&kind, ours, theirs);
}

olaconv_status read_gradient_data(GradientData *ours, const olaconv_gradient_data *theirs,
                                  const olaconv_problem *problem,
                                  const olaconv_gradients *gradients, const Location *location,
                                  const void *workspace, int64_t workspace_bytes) {
    olaconv_gradient_data data;
    TRY(copy_gradient_data(&data, theirs));
    const bool wants_input = gradients->input.rank > 0, wants_filter = gradients->filter.rank > 0;
    const bool repeats = compares_sums(problem);
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    if (wants_input || repeats)
        TRY(copy_weights(&weights, data.weights));

    const struct {
        const char *name;
        const void *data;
        olaconv_tensor tensor;
        bool is_used, is_written;
    } tensors[] = {
        {"data.input", data.input, problem->input, wants_filter || repeats, false},
        {"weights.values", weights.values, values_tensor(problem), wants_input || repeats, false},
        {"weights.bias", weights.bias, callers_bias_tensor(problem), repeats, false},
        {"data.output_gradient", data.output_gradient, gradients->output, true, false},
        {"data.input_gradient", data.input_gradient, gradients->input, wants_input, true},
        {"data.filter_gradient", data.filter_gradient, gradients->filter, wants_filter, true},
        {"data.bias_gradient", data.bias_gradient, bias_gradient_tensor(problem, gradients),
         gradients->bias, true},
    };
    Operand operands[LENGTH_OF(tensors) + 1];
    int count = 0;
    for (int i = 0; i < LENGTH_OF(tensors); i++) {
        if (tensors[i].is_written && !tensors[i].is_used && tensors[i].data)
            return FAIL(OLACONV_ERROR_INVALID, "%s is set, but `gradients` does not ask for it",
                        tensors[i].name);
        if (!tensors[i].is_used)
            continue;
        TRY(check_data(tensors[i].data, &tensors[i].tensor, tensors[i].name, location));
        operands[count++] = (Operand){tensors[i].name, tensors[i].data,
                                      tensor_span(&tensors[i].tensor), tensors[i].is_written};
    }
    operands[count++] = (Operand){"workspace", workspace, {0, workspace_bytes}, true};
    TRY(check_apart(operands, count));

    *ours = (GradientData){wants_filter || repeats ? data.input : NULL,
                           weights.values,
                           repeats && problem->has_bias ? weights.bias : NULL,
                           data.output_gradient,
                           data.input_gradient,
                           data.filter_gradient,
                           data.bias_gradient};
    return OLACONV_OK;
}
