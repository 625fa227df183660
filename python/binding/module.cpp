/* olaconv._olaconv: the C API with owners for its handles. olaconv/_olaconv.pyi describes it.
 *
 * Arrays and streams arrive as addresses, which all three frameworks give for much less than a
 * DLPack exchange costs. The caller keeps them alive. */
#include "calls.h"
#include "fingerprint.h"
#include "structs.h"
#include "windows.h"

#include <atomic>
#include <cstring>
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>

namespace {

using Address = uintptr_t;

template <class Type = void>
Type *at(Address address) {
    return reinterpret_cast<Type *>(address); // NOLINT(performance-no-int-to-ptr)
}

/* A forked child must not call CUDA, so it abandons what its parent had on a GPU. Elsewhere,
 * freeing device memory waits for the GPU, whose work may include a callback that needs the GIL. */
template <class Handle, void (*destroy)(Handle *)>
class Owner {
  public:
    Owner() = default;
    Owner(const Owner &) = delete;
    Owner &operator=(const Owner &) = delete;
    ~Owner() {
        if (backend != OLACONV_BACKEND_CUDA) {
            destroy(handle);
        } else if (process == getpid()) {
            const LibraryCall released;
            destroy(handle);
        }
    }

    Handle *handle = nullptr;
    int32_t backend = OLACONV_BACKEND_AUTO;

  private:
    pid_t process = getpid();
};

template <class Handle>
nb::str description(size_t (*describe)(const Handle *, char *, size_t), const Handle *plan) {
    std::string text(describe(plan, nullptr, 0), '\0');
    describe(plan, text.data(), text.size() + 1);
    return nb::str(text.c_str());
}

struct Plan : Owner<olaconv_plan, olaconv_plan_destroy> {
    olaconv_candidate choice = OLACONV_CANDIDATE_INIT;

    Plan(nb::handle their_problem, nb::handle their_options) {
        const olaconv_problem problem = to_problem(their_problem);
        const olaconv_options options = to_options(their_options);
        call_without_gil([&] { return olaconv_plan_create(&handle, &problem, &options); });
        check(olaconv_plan_candidate(handle, 0, &choice));
        backend = choice.backend;
    }

    nb::str describe() const { return description(olaconv_plan_describe, handle); }
};

olaconv_weights to_weights(Address values, Address bias) {
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = at(values);
    weights.bias = at(bias);
    return weights;
}

struct Filter : Owner<olaconv_filter, olaconv_filter_destroy> {
    Filter(const Plan &plan, Address values, Address bias, Address stream) {
        const olaconv_weights weights = to_weights(values, bias);
        backend = plan.backend;
        call_without_gil([&] {
            return olaconv_filter_create(&handle, plan.handle, &weights, at<CUstream_st>(stream));
        });
    }

    void update(Address values, Address bias, Address stream) {
        const olaconv_weights weights = to_weights(values, bias);
        call_without_gil(
            [&] { return olaconv_filter_update(handle, &weights, at<CUstream_st>(stream)); });
    }
};

/* With `values`, it updates the filter first. */
void execute(const Plan &plan, const Filter &filter, Address input, Address output,
             Address workspace, Address their_stream, Address values, Address bias) {
    const olaconv_weights weights = to_weights(values, bias);
    CUstream_st *stream = at<CUstream_st>(their_stream);
    call_without_gil([&] {
        const olaconv_status updated =
            values ? olaconv_filter_update(filter.handle, &weights, stream) : OLACONV_OK;
        return updated != OLACONV_OK
                   ? updated
                   : olaconv_execute(plan.handle, filter.handle, at(input), at(output),
                                     at(workspace), olaconv_plan_workspace_size(plan.handle),
                                     stream);
    });
}

void convolve(nb::handle their_problem, nb::handle their_options, Address input, Address values,
              Address bias, Address output) {
    const olaconv_problem problem = to_problem(their_problem);
    const olaconv_options options = to_options(their_options);
    const olaconv_weights weights = to_weights(values, bias);
    call_without_gil(
        [&] { return olaconv_convolve(&problem, &options, at(input), &weights, at(output)); });
}

struct GradientPlan : Owner<olaconv_gradient_plan, olaconv_gradient_plan_destroy> {
    GradientPlan(nb::handle their_problem, nb::handle their_gradients, nb::handle their_options) {
        const olaconv_problem problem = to_problem(their_problem);
        const olaconv_gradients gradients = to_gradients(their_gradients);
        const olaconv_options options = to_options(their_options);
        call_without_gil(
            [&] { return olaconv_gradient_plan_create(&handle, &problem, &gradients, &options); });
        backend =
            problem.memory == OLACONV_MEMORY_DEVICE ? OLACONV_BACKEND_CUDA : OLACONV_BACKEND_CPU;
    }

    nb::str describe() const { return description(olaconv_gradient_plan_describe, handle); }

    size_t callers_workspace_size() const { return olaconv_gradient_plan_workspace_size(handle); }

    size_t filter_gradient_workspace_size() const {
        olaconv_candidate choice = OLACONV_CANDIDATE_INIT;
        if (olaconv_gradient_plan_candidate_count(handle) > 0)
            check(olaconv_gradient_plan_candidate(handle, 0, &choice));
        return choice.workspace_size;
    }

    void execute(Address input, Address values, Address output_gradient, Address input_gradient,
                 Address filter_gradient, Address bias_gradient, Address workspace,
                 Address stream) const {
        const olaconv_weights weights = to_weights(values, 0);
        olaconv_gradient_data data = OLACONV_GRADIENT_DATA_INIT;
        data.input = at(input);
        data.weights = &weights;
        data.output_gradient = at(output_gradient);
        data.input_gradient = at(input_gradient);
        data.filter_gradient = at(filter_gradient);
        data.bias_gradient = at(bias_gradient);
        call_without_gil([&] {
            return olaconv_gradient_execute(handle, &data, at(workspace), callers_workspace_size(),
                                            at<CUstream_st>(stream));
        });
    }
};

nb::bytes bytes_of(nb::handle their_problem) {
    const olaconv_problem problem = to_problem(their_problem);
    return nb::bytes(&problem, sizeof problem);
}

struct Streaming : Owner<olaconv_streaming, olaconv_streaming_destroy> {
    Streaming(nb::handle their_problem, nb::handle their_options, Address filter, Address stream) {
        const olaconv_streaming_problem problem = to_streaming_problem(their_problem);
        const olaconv_options options = to_options(their_options);
        const olaconv_weights weights = to_weights(filter, 0);
        call_without_gil([&] {
            return olaconv_streaming_create(&handle, &problem, &options, &weights,
                                            at<CUstream_st>(stream));
        });
        backend = query().backend;
    }

    olaconv_streaming_info query() const {
        olaconv_streaming_info info = OLACONV_STREAMING_INFO_INIT;
        check(olaconv_streaming_query(handle, &info));
        return info;
    }

    void process(nb::handle input_tensor, Address input, nb::handle output_tensor, Address output,
                 Address stream) {
        const olaconv_tensor from = to_tensor(input_tensor), to = to_tensor(output_tensor);
        call_without_gil([&] {
            return olaconv_streaming_process(handle, &from, at(input), &to, at(output),
                                             at<CUstream_st>(stream));
        });
    }

    void update(Address values, int64_t fade, Address stream) {
        const olaconv_weights weights = to_weights(values, 0);
        call_without_gil([&] {
            return olaconv_streaming_update(handle, &weights, fade, at<CUstream_st>(stream));
        });
    }

    int64_t output_length(int64_t count) const {
        return olaconv_streaming_output_length(handle, count);
    }

    void flush(nb::handle output_tensor, Address output, Address stream) {
        const olaconv_tensor to = to_tensor(output_tensor);
        call_without_gil([&] {
            return olaconv_streaming_flush(handle, &to, at(output), nullptr,
                                           at<CUstream_st>(stream));
        });
    }
};

std::atomic<uint64_t> graph_releases;

/* Learns when the graph that a stream is capturing can no longer run. */
struct GraphWatch {
    using Flag = std::shared_ptr<std::atomic<bool>>;
    Flag is_released = std::make_shared<std::atomic<bool>>();

    explicit GraphWatch(Address stream) {
        check(olaconv_on_graph_release(at<CUstream_st>(stream), release, new Flag(is_released)));
    }

    static void release(void *context) {
        const std::unique_ptr<Flag> flag(static_cast<Flag *>(context));
        **flag = true;
        graph_releases++;
    }
};

nb::tuple to_tuple(const int64_t *integers, int count) {
    nb::list list;
    for (int i = 0; i < count; i++)
        list.append(integers[i]);
    return nb::tuple(list);
}

nb::tuple output_geometry(nb::handle their_problem, nb::handle mode) {
    olaconv_problem problem = to_problem(their_problem);
    check(mode.is_none() ? olaconv_set_output(&problem)
                         : olaconv_set_mode(&problem, to_mode(mode)));
    const int rank = problem.output.rank;
    return nb::make_tuple(to_tuple(problem.pad_before, rank - 2),
                          to_tuple(problem.pad_after, rank - 2),
                          to_tuple(problem.output.shape, rank));
}

nb::object separate(nb::handle their_filter, Address values) {
    const olaconv_tensor filter = to_tensor(their_filter);
    int64_t shape[] = {filter.shape[0], filter.shape[1], 0};
    for (int axis = 2; axis < filter.rank; axis++)
        shape[2] += filter.shape[axis];
    const olaconv_tensor packed =
        olaconv_packed(static_cast<olaconv_dtype>(filter.dtype), 3, shape);
    const size_t size = olaconv_tensor_bytes(&packed);
    std::vector<double> factors(size / sizeof(double) + 1);
    int is_separable = 0;
    check(olaconv_separate(&filter, at(values), factors.data(), &is_separable));
    return is_separable ? nb::object(nb::bytes(factors.data(), size)) : nb::none();
}

void normalise(const nb::tuple &shape, const nb::tuple &taps, double scale, double least_variance,
               double least_divisor, bool is_double, Address samples, Address products) {
    Windows windows = {{}, {}, scale, least_variance, least_divisor};
    for (size_t axis = 0; axis < 3; axis++) {
        windows.samples[axis] = nb::cast<size_t>(shape[axis]);
        windows.taps[axis] = nb::cast<size_t>(taps[axis]);
    }
    const LibraryCall released;
    if (is_double)
        normalise_windows(windows, at<double>(samples), at<double>(products));
    else
        normalise_windows(windows, at<float>(samples), at<float>(products));
}

Address address_of(nb::handle array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0)
        throw nb::python_error();
    const auto address = reinterpret_cast<Address>(view.buf);
    PyBuffer_Release(&view);
    return address;
}

bool has_only(const nb::tuple &values, const nb::frozenset &types, bool may_nest) {
    for (const nb::handle value : values) {
        if (may_nest && PyTuple_CheckExact(value.ptr())
                ? !has_only(nb::borrow<nb::tuple>(value), types, false)
                : PySet_Contains(types.ptr(), value.type().ptr()) != 1)
            return false;
    }
    return true;
}

} // namespace

NB_MODULE(_olaconv, module) {
    /* Daemon threads may still hold plans at exit, and a library must not print. */
    nb::set_leak_warnings(false);
    watch_interpreter();

    nb::class_<Plan>(module, "Plan")
        .def(nb::init<nb::handle, nb::handle>())
        .def("describe", &Plan::describe)
        .def("execute", execute)
        .def_prop_ro("solver", [](const Plan &plan) { return plan.choice.name; })
        .def_prop_ro("backend", [](const Plan &plan) { return backend_name(plan.backend); })
        .def_prop_ro("algorithm",
                     [](const Plan &plan) { return algorithm_name(plan.choice.algorithm); })
        .def_prop_ro("estimated_seconds",
                     [](const Plan &plan) { return plan.choice.estimated_seconds; })
        .def_prop_ro("workspace_size", [](const Plan &plan) { return plan.choice.workspace_size; })
        .def_prop_ro("filter_size",
                     [](const Plan &plan) { return olaconv_plan_filter_size(plan.handle); })
        .def_prop_ro("callers_workspace_size",
                     [](const Plan &plan) { return olaconv_plan_workspace_size(plan.handle); });

    nb::class_<Filter>(module, "Filter")
        .def(nb::init<const Plan &, Address, Address, Address>())
        .def("update", &Filter::update);

    nb::class_<GradientPlan>(module, "GradientPlan")
        .def(nb::init<nb::handle, nb::handle, nb::handle>())
        .def("describe", &GradientPlan::describe)
        .def("execute", &GradientPlan::execute)
        .def_prop_ro("callers_workspace_size", &GradientPlan::callers_workspace_size)
        .def_prop_ro("filter_gradient_workspace_size",
                     &GradientPlan::filter_gradient_workspace_size);

    nb::class_<Streaming>(module, "Streaming")
        .def(nb::init<nb::handle, nb::handle, Address, Address>())
        .def("process", &Streaming::process)
        .def("update", &Streaming::update)
        .def("output_length", &Streaming::output_length)
        .def("flush", &Streaming::flush)
        .def("reset", [](Streaming &live) { check(olaconv_streaming_reset(live.handle)); })
        .def_prop_ro("backend", [](const Streaming &live) { return backend_name(live.backend); })
        .def_prop_ro("pending", [](const Streaming &live) { return live.query().pending; });

    nb::class_<GraphWatch>(module, "GraphWatch")
        .def(nb::init<Address>())
        .def_prop_ro("is_released",
                     [](const GraphWatch &watch) { return watch.is_released->load(); });
    module.def("graph_releases", [] { return graph_releases.load(); });
    module.def("capture_id",
               [](Address stream) { return olaconv_capture_id(at<CUstream_st>(stream)); });

    module.def("version", olaconv_version);
    module.def("check_backend", [](nb::handle name) {
        const olaconv_backend backend = to_backend(name);
        call_without_gil([&] { return olaconv_backend_check(backend); });
    });
    module.def("check_options", [](nb::handle options) { to_options(options); });
    module.def("output_geometry", output_geometry, nb::arg("problem"), nb::arg("mode").none());
    module.def("convolve", convolve);
    module.def("bytes_of", bytes_of);
    module.def("separate", separate);
    module.def("normalise_windows", normalise);
    module.def("address_of", address_of);
    module.def("has_only", [](const nb::tuple &values, const nb::frozenset &types) {
        return has_only(values, types, true);
    });
    module.def("fingerprint", [](Address start, size_t size, uint64_t seed) {
        return fingerprint(at<const char>(start), size, seed);
    });
    module.def("copy_of", [](Address start, size_t size) { return nb::bytes(at(start), size); });
    module.def("equals_copy", [](Address start, const nb::bytes &copy) {
        return std::memcmp(at(start), copy.c_str(), copy.size()) == 0;
    });
}
