#include "structs.h"

#include "calls.h"

#include <cmath>
#include <cstring>
#include <span>
#include <string>

namespace {

struct Choice {
    const char *name; /* null stands for None */
    int32_t value;
};

constexpr Choice dtypes[] = {{"float32", OLACONV_F32},   {"float64", OLACONV_F64},
                             {"complex64", OLACONV_C64}, {"complex128", OLACONV_C128},
                             {"float16", OLACONV_F16},   {"bfloat16", OLACONV_BF16},
                             {"uint8", OLACONV_U8},      {"int8", OLACONV_I8},
                             {"uint16", OLACONV_U16},    {"int16", OLACONV_I16}};
constexpr Choice operations[] = {{"convolve", OLACONV_CONVOLVE}, {"correlate", OLACONV_CORRELATE}};
constexpr Choice modes[] = {{"full", OLACONV_FULL},
                            {"valid", OLACONV_VALID},
                            {"same", OLACONV_SAME},
                            {"causal", OLACONV_CAUSAL}};
constexpr Choice boundaries[] = {{"constant", OLACONV_BOUNDARY_CONSTANT},
                                 {"nearest", OLACONV_BOUNDARY_NEAREST},
                                 {"symmetric", OLACONV_BOUNDARY_SYMMETRIC},
                                 {"mirror", OLACONV_BOUNDARY_MIRROR},
                                 {"wrap", OLACONV_BOUNDARY_WRAP}};
constexpr Choice activations[] = {{nullptr, OLACONV_ACTIVATION_NONE},
                                  {"relu", OLACONV_ACTIVATION_RELU},
                                  {"silu", OLACONV_ACTIVATION_SILU},
                                  {"gelu", OLACONV_ACTIVATION_GELU},
                                  {"gelu_tanh", OLACONV_ACTIVATION_GELU_TANH}};
constexpr Choice poolings[] = {{nullptr, OLACONV_POOLING_NONE},
                               {"max", OLACONV_POOLING_MAX},
                               {"average", OLACONV_POOLING_AVERAGE}};
constexpr Choice roundings[] = {{"nearest", OLACONV_ROUNDING_NEAREST},
                                {"truncate", OLACONV_ROUNDING_TRUNCATE}};
constexpr Choice backends[] = {
    {"auto", OLACONV_BACKEND_AUTO}, {"cpu", OLACONV_BACKEND_CPU}, {"cuda", OLACONV_BACKEND_CUDA}};
constexpr Choice algorithms[] = {{"auto", OLACONV_ALGORITHM_AUTO},
                                 {"direct", OLACONV_ALGORITHM_DIRECT},
                                 {"fft", OLACONV_ALGORITHM_FFT}};
constexpr Choice precisions[] = {{"default", OLACONV_PRECISION_DEFAULT},
                                 {"strict", OLACONV_PRECISION_STRICT},
                                 {"fast", OLACONV_PRECISION_FAST}};
constexpr Choice efforts[] = {{"estimate", OLACONV_EFFORT_ESTIMATE},
                              {"measure", OLACONV_EFFORT_MEASURE}};
constexpr Choice filter_uses[] = {{"once", OLACONV_FILTER_USE_ONCE},
                                  {"many", OLACONV_FILTER_USE_MANY}};
constexpr Choice non_finites[] = {{"auto", OLACONV_NON_FINITE_DEFAULT},
                                  {"spread", OLACONV_NON_FINITE_MAY_SPREAD},
                                  {"contain", OLACONV_NON_FINITE_CONTAIN}};

[[noreturn]] void refuse(const char *field, nb::handle value, const std::string &rule) {
    throw nb::value_error(
        (std::string(field) + " is " + nb::repr(value).c_str() + "; it must be " + rule).c_str());
}

int32_t choose(const char *field, nb::handle value, std::span<const Choice> choices) {
    const char *name = nb::isinstance<nb::str>(value) ? nb::cast<const char *>(value) : nullptr;
    for (const Choice &choice : choices)
        if (choice.name ? name && std::strcmp(name, choice.name) == 0 : value.is_none())
            return choice.value;
    std::string names;
    for (const Choice &choice : choices) {
        names += names.empty() ? "" : &choice == &choices.back() ? " or " : ", ";
        names += choice.name ? "'" + std::string(choice.name) + "'" : "None";
    }
    refuse(field, value, names);
}

int32_t choice_in(nb::handle tuple, const char *field, std::span<const Choice> choices) {
    return choose(field, tuple.attr(field), choices);
}

const char *name_of(int32_t value, std::span<const Choice> choices) {
    for (const Choice &choice : choices)
        if (choice.value == value)
            return choice.name;
    return "unknown";
}

template <class Integer = int64_t>
Integer to_integer(const char *field, nb::handle value) {
    Integer integer = 0;
    if (!nb::try_cast(value, integer))
        refuse(field, value, "an integer of " + std::to_string(8 * sizeof integer) + " bits");
    return integer;
}

template <class Integer = int64_t>
Integer integer_in(nb::handle tuple, const char *field) {
    return to_integer<Integer>(field, tuple.attr(field));
}

/* Returns how many there were. */
int32_t integers_in(nb::handle tuple, const char *field, std::span<int64_t> integers) {
    const nb::object values = tuple.attr(field);
    const size_t count = nb::len(values);
    if (count > integers.size())
        refuse(field, values, "no longer than " + std::to_string(integers.size()));
    for (size_t i = 0; i < count; i++)
        integers[i] = to_integer(field, values[i]);
    return static_cast<int32_t>(count);
}

olaconv_memory memory_of(nb::handle problem) {
    return nb::cast<bool>(problem.attr("on_gpu")) ? OLACONV_MEMORY_DEVICE : OLACONV_MEMORY_HOST;
}

} // namespace

olaconv_tensor to_tensor(nb::handle tensor) {
    olaconv_tensor result = {};
    result.dtype = choice_in(tensor, "dtype", dtypes);
    result.rank = integers_in(tensor, "shape", result.shape);
    integers_in(tensor, "strides", result.stride);
    return result;
}

olaconv_problem to_problem(nb::handle problem) {
    olaconv_problem result = OLACONV_PROBLEM_INIT;
    result.operation = choice_in(problem, "operation", operations);
    result.input = to_tensor(problem.attr("input"));
    result.filter = to_tensor(problem.attr("filter"));
    result.output = to_tensor(problem.attr("output"));
    result.memory = memory_of(problem);
    result.groups = integer_in(problem, "groups");
    integers_in(problem, "step", result.step);
    integers_in(problem, "dilation", result.dilation);
    integers_in(problem, "pad_before", result.pad_before);
    integers_in(problem, "pad_after", result.pad_after);
    result.boundary = choice_in(problem, "boundary", boundaries);
    result.fill = nb::cast<double>(problem.attr("fill").attr("real"));
    result.fill_imaginary = nb::cast<double>(problem.attr("fill").attr("imag"));
    result.conjugate = nb::cast<bool>(problem.attr("conjugate"));
    result.skip_zero_taps = nb::cast<bool>(problem.attr("skip_zero_taps"));
    result.skip_padding = nb::cast<bool>(problem.attr("skip_padding"));
    result.has_bias = nb::cast<bool>(problem.attr("has_bias"));
    if (!problem.attr("bias_dtype").is_none())
        result.bias_dtype = choice_in(problem, "bias_dtype", dtypes);
    result.activation = choice_in(problem, "activation", activations);
    result.pooling = choice_in(problem, "pooling", poolings);
    integers_in(problem, "pool_window", result.pool_window);
    integers_in(problem, "pool_step", result.pool_step);
    integers_in(problem, "upsampling", result.upsampling);
    result.separable = nb::cast<bool>(problem.attr("separable"));
    result.transposed = nb::cast<bool>(problem.attr("transposed"));
    result.rounding = choice_in(problem, "rounding", roundings);
    if (const nb::object missing = problem.attr("missing"); !missing.is_none()) {
        const auto value = nb::cast<double>(missing);
        result.missing = std::isnan(value) ? OLACONV_MISSING_NAN : OLACONV_MISSING_VALUE;
        result.missing_value = std::isnan(value) ? 0 : value;
    }
    return result;
}

olaconv_gradients to_gradients(nb::handle gradients) {
    const auto if_wanted = [&](const char *field) {
        const nb::object tensor = gradients.attr(field);
        return tensor.is_none() ? olaconv_tensor{} : to_tensor(tensor);
    };
    olaconv_gradients result = OLACONV_GRADIENTS_INIT;
    result.output = to_tensor(gradients.attr("output"));
    result.input = if_wanted("input");
    result.filter = if_wanted("filter");
    result.bias = nb::cast<bool>(gradients.attr("bias"));
    return result;
}

olaconv_streaming_problem to_streaming_problem(nb::handle problem) {
    olaconv_streaming_problem result = OLACONV_STREAMING_PROBLEM_INIT;
    result.operation = choice_in(problem, "operation", operations);
    result.filter = to_tensor(problem.attr("filter"));
    result.dtype = choice_in(problem, "dtype", dtypes);
    result.memory = memory_of(problem);
    result.block = integer_in(problem, "block");
    result.batch = integer_in(problem, "batch");
    result.groups = integer_in(problem, "groups");
    result.conjugate = nb::cast<bool>(problem.attr("conjugate"));
    result.step = integer_in(problem, "step");
    result.changes_filter = nb::cast<bool>(problem.attr("changes_filter"));
    return result;
}

olaconv_options to_options(nb::handle options) {
    olaconv_options result = OLACONV_OPTIONS_INIT;
    result.backend = choice_in(options, "backend", backends);
    result.algorithm = choice_in(options, "algorithm", algorithms);
    result.precision = choice_in(options, "precision", precisions);
    result.effort = choice_in(options, "effort", efforts);
    result.filter_use = choice_in(options, "filter_use", filter_uses);
    result.non_finite = choice_in(options, "non_finite", non_finites);
    result.cuda_start = OLACONV_CUDA_START_NEVER;
    result.progress = poll_interpreter;
    const auto is_set = [&](const char *field) { return !options.attr(field).is_none(); };
    if (is_set("solver")) {
        const nb::object solver = options.attr("solver");
        if (!nb::isinstance<nb::str>(solver))
            refuse("solver", solver, "a name or None");
        result.solver = nb::cast<const char *>(solver);
    }
    if (is_set("device"))
        result.device = OLACONV_DEVICE(integer_in<int16_t>(options, "device"));
    if (is_set("threads"))
        result.threads = integer_in<int32_t>(options, "threads");
    if (is_set("device_memory_limit"))
        result.device_memory_limit = integer_in(options, "device_memory_limit");
    if (is_set("workspace_limit")) {
        const int64_t limit = integer_in(options, "workspace_limit");
        result.workspace_limit = limit == 0 ? OLACONV_WORKSPACE_NONE : limit;
    }
    return result;
}

olaconv_mode to_mode(nb::handle mode) {
    return static_cast<olaconv_mode>(choose("mode", mode, modes));
}

olaconv_backend to_backend(nb::handle backend) {
    return static_cast<olaconv_backend>(choose("backend", backend, backends));
}

const char *backend_name(int32_t backend) {
    return name_of(backend, backends);
}

const char *algorithm_name(int32_t algorithm) {
    return name_of(algorithm, algorithms);
}
