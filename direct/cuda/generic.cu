// The definition, one thread an output. It takes every problem and needs no workspace, and is slow:
// each product costs two loads from memory.
#include "internal/cuda/launch.cuh"
#include "internal/cuda/tensors.cuh"
#include "internal/gpu_cost.h"

// A sum of any length: products go into a short running sum, and those into a total whose rounding
// errors are carried along (Kahan's method).
template <class T>
struct LongSum {
    T running = {}, total = {}, excess = {};
    int terms = 0;

    template <class Tap>
    __device__ void add(T sample, Tap tap) {
        add_product(running, sample, tap);
        if (++terms == SUM_BLOCK / 4)
            settle();
    }

    __device__ T settle() {
        const T addend = running - excess, sum = total + addend;
        excess = finite_part((sum - total) - addend); // an infinite total must not turn to NaN
        running = {};
        terms = 0;
        return total = sum;
    }

    template <class Value>
    static __device__ Value finite_part(Value value) {
        if constexpr (Traits<Value>::COMPLEX)
            return {finite_part(value.re), finite_part(value.im)};
        else
            return isfinite(value) ? value : 0;
    }
};

template <class T, class Tap>
static __device__ void add_channel(LongSum<T> &sum, const Source<T> &source, const T *map,
                                   const Axis (&axes)[AXES], const int64_t (&start)[AXES],
                                   const Tap *taps) {
    for (int64_t z = 0; z < axes[Z].taps; z++) {
        const T *plane = source.along(map, Z, start[Z] + z * axes[Z].dilation);
        for (int64_t y = 0; y < axes[Y].taps; y++) {
            const T *row = source.along(plane, Y, start[Y] + y * axes[Y].dilation);
            for (int64_t x = 0; x < axes[X].taps; x++)
                sum.add(source.read(source.along(row, X, start[X] + x * axes[X].dilation)),
                        *taps++);
        }
    }
}

template <class T, class Tap>
static __global__ void correlate(const __grid_constant__ Geometry geometry,
                                 const __grid_constant__ Source<T> source, const Tap *taps,
                                 Sink<T> sink) {
    const int64_t channels = geometry.input_channels;
    for (int64_t index = first_in_grid(); index < output_count(&geometry); index += grid_stride()) {
        int64_t item = index, position[AXES], start[AXES];
#pragma unroll
        for (int axis = X; axis >= Z; axis--) {
            position[axis] = take_digit(item, geometry.axis[axis].output);
            start[axis] = position[axis] * geometry.axis[axis].step - geometry.axis[axis].pad;
        }
        const int64_t output = take_digit(item, geometry.groups * geometry.output_channels);
        const int64_t first_input = output / geometry.output_channels * channels;

        LongSum<T> sum;
        for (int64_t channel = 0; channel < channels; channel++)
            add_channel(sum, source, source.map(item, first_input + channel), geometry.axis, start,
                        taps + (output * channels + channel) * tap_count(&geometry));
        *sink.at(item, output, position[Z], position[Y], position[X]) = sum.settle();
    }
}

template <class Tap>
static __global__ void pack_taps(Geometry geometry, Weights<Tap> weights, Tap *taps) {
    const int64_t count = channel_pair_count(&geometry) * tap_count(&geometry);
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t output = index;
        const int64_t x = take_digit(output, geometry.axis[X].taps);
        const int64_t y = take_digit(output, geometry.axis[Y].taps);
        const int64_t z = take_digit(output, geometry.axis[Z].taps);
        const int64_t input = take_digit(output, geometry.input_channels);
        taps[index] = weights.at(output, input, z, y, x);
    }
}

static const char *propose(const Request *request) {
    // Counted in the machine code, where most instructions are integer ones at half the rate.
    constexpr double SLOTS_PER_OUTPUT = 600, SLOTS_PER_PRODUCT = 70, CYCLES_PER_PRODUCT = 250;
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const auto products = static_cast<double>(geometry->input_channels * tap_count(geometry));
    const double slots = SLOTS_PER_PRODUCT + operations_per_product(geometry) *
                                                 arithmetic_slots(facts, geometry->dtype);
    const double all_threads = issue_seconds(facts, static_cast<double>(output_count(geometry)) *
                                                        (SLOTS_PER_OUTPUT + products * slots));
    const double one_thread = products * CYCLES_PER_PRODUCT / facts->cycles_per_second;

    Candidate candidate = {};
    candidate.seconds = LAUNCH_SECONDS + overlapped(fmax(all_threads, one_thread),
                                                    memory_seconds(facts, least_bytes(geometry)));
    candidate.filter_bytes =
        channel_pair_count(geometry) * tap_count(geometry) * element_bytes(geometry->filter_dtype);
    request->offer(request, &candidate);
    return nullptr;
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const Geometry &geometry = *job->geometry;
    return with_type(geometry.filter_dtype, [&](auto tap) {
        using Tap = decltype(tap);
        return launch(pack_taps<Tap>,
                      strided_grid(channel_pair_count(&geometry) * tap_count(&geometry)),
                      job->stream, geometry, Weights<Tap>(*job), static_cast<Tap *>(job->prepared));
    });
}

static olaconv_status run(const Job *job) {
    const Geometry &geometry = *job->geometry;
    return with_types(geometry, [&](auto sample, auto tap) {
        using T = decltype(sample);
        using Tap = decltype(tap);
        return launch(correlate<T, Tap>, strided_grid(output_count(&geometry)), job->stream,
                      geometry, Source<T>(*job), static_cast<const Tap *>(job->filter),
                      Sink<T>(*job));
    });
}

extern "C" const Solver cuda_generic_solver = {
    .name = "cuda-generic",
    .summary = "one thread an output; takes every problem",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .splits_products = false,
    .propose = propose,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
