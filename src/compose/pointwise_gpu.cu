// A pointwise pass on a GPU. Threads take the results in the output's order.
#include "internal/cuda/block.cuh"
#include "internal/cuda/numbering.cuh"
#include "internal/gpu_constants.h"
#include "internal/gpu_cost.h"
#include "internal/runs.h"
#include "runtime/cuda/launch.cuh"
#include "src/compose/copying.h"
#include "src/compose/passes.h"

// A thread loads for two results before it stores either, to keep more bytes in flight.
constexpr int RESULTS = 2;

template <class T>
static __global__ void pass(const __grid_constant__ Numbering numbering,
                            const __grid_constant__ Source<T> source, olaconv_dtype dtype,
                            const __grid_constant__ Finisher<SumOf<T>> finisher) {
    wait_for_previous_kernel();
    const auto sample_at = [&](const OutputIndex &place) {
        const int64_t(&at)[AXES] = place.position, (&stride)[AXES] = source.stride;
        return widened(
            source.map(place.item,
                       place.channel)[at[Z] * stride[Z] + at[Y] * stride[Y] + at[X] * stride[X]],
            dtype);
    };
    for (int64_t first = first_in_grid(); first < numbering.count;
         first += RESULTS * grid_stride()) {
        OutputIndex places[RESULTS] = {};
        SumOf<T> results[RESULTS] = {};
#pragma unroll
        for (int i = 0; i < RESULTS; i++)
            if (first + i * grid_stride() < numbering.count) {
                places[i] = numbering.index_of(first + i * grid_stride());
                results[i] = finisher.result_at(places[i], sample_at);
            }
#pragma unroll
        for (int i = 0; i < RESULTS; i++)
            if (first + i * grid_stride() < numbering.count)
                finisher.write(places[i], results[i]);
    }
}

// The pass that takes every type, boundary and Reading. T is the sum's type.
template <class T>
struct GeneralPass {
    Geometry geometry;
    Reading reading;
    const void *input;
    Sink<T> sink; // only its offsets and its address, since the output may be of another type
    Finisher<T> finisher;

    __device__ __forceinline__ double read(const OutputIndex &place, int64_t item, int part) const {
        int64_t offset =
            item * geometry.input_batch_stride + place.channel * geometry.input_channel_stride;
        bool is_outside = false;
#pragma unroll
        for (int along = 0; along < AXES; along++) {
            const Axis &axis = geometry.axis[along];
            const int64_t index =
                extended_index(place.position[along] - axis.pad, axis.input, geometry.boundary);
            is_outside |= index < 0;
            offset += index * axis.input_stride;
        }
        return is_outside ? geometry.fill[part]
                          : read_real(input, geometry.input_dtype,
                                      Traits<T>::COMPLEX ? 2 * offset + part : offset);
    }

    __device__ __forceinline__ T sum_at(const OutputIndex &place) const {
        const double sample = read(place, place.item, 0);
        if constexpr (Traits<T>::COMPLEX)
            return {static_cast<RealOf<T>>(sample),
                    static_cast<RealOf<T>>(read(place, place.item, 1))};
        else if (reading == READ_QUOTIENTS)
            return static_cast<T>(
                quotient_or_nan(sample, read(place, place.item + geometry.batch, 0)));
        else
            return static_cast<T>(reading == READ_SAMPLES
                                      ? sample
                                      : unless_missing(reading, &geometry.missing, sample));
    }

    __device__ __forceinline__ void write(const OutputIndex &place, T result) const {
        const int64_t(&at)[AXES] = place.position;
        const int64_t offset = sink.offset_of(place.item, place.channel, at[Z], at[Y], at[X]);
        if constexpr (Traits<T>::COMPLEX) {
            write_real(sink.data, geometry.output_dtype, 2 * offset, result.re);
            write_real(sink.data, geometry.output_dtype, 2 * offset + 1, result.im);
        } else {
            write_rounded(sink.data, geometry.output_dtype, offset, result, rounding_of(&geometry));
        }
    }
};

template <class T>
static __global__ void general_pass(const __grid_constant__ Numbering numbering,
                                    const __grid_constant__ GeneralPass<T> general) {
    wait_for_previous_kernel();
    numbering.for_each([&](const OutputIndex &place) {
        general.write(place, general.finisher.result_at(place, [&](const OutputIndex &member) {
            return general.sum_at(member);
        }));
    });
}

// The other two kernels read only the input itself, and convert only between halves and floats.
static bool needs_general_pass(const Geometry *pass, Reading reading) {
    const auto is_usual = [&](olaconv_dtype dtype) {
        return !is_integer(dtype) && sum_dtype_of(dtype) == pass->sum_dtype;
    };
    return meets_boundary(pass) || reading != READ_SAMPLES || !is_usual(pass->input_dtype) ||
           !is_usual(pass->output_dtype);
}

static olaconv_status run_general_pass(const Job &job) {
    return with_sum_type(job.geometry->sum_dtype, [&]<class T>(T) {
        const Numbering numbering(*job.geometry);
        return launch(general_pass<T>, starting_early(strided_grid(numbering.count)), job.stream,
                      numbering,
                      GeneralPass<T>{*job.geometry, reading_of(job.candidate), job.input,
                                     Sink<T>(job), Finisher<T>(job)});
    });
}

// Where the two tensors lie alike, a sample's number is its address, and gives its channel.
struct FlatPass {
    const void *input;
    void *output;
    olaconv_dtype input_dtype, output_dtype;
    int count;
    Divisor channel_stride, channels;
    Activations activations;
    int smooth;
};

constexpr int FLAT_THREADS = 256, FLAT_RESULTS = 8;

template <class From, class To>
static __global__ void flat_pass(const __grid_constant__ FlatPass flat) {
    const int first = static_cast<int>(blockIdx.x) * FLAT_THREADS * FLAT_RESULTS + thread_index();
    From samples[FLAT_RESULTS] = {};
    wait_for_previous_kernel();
#pragma unroll
    for (int i = 0; i < FLAT_RESULTS; i++)
        if (i * FLAT_THREADS < flat.count - first)
            samples[i] = static_cast<const From *>(flat.input)[first + i * FLAT_THREADS];
#pragma unroll
    for (int i = 0; i < FLAT_RESULTS; i++) {
        if (i * FLAT_THREADS >= flat.count - first)
            return;
        const int number = first + i * FLAT_THREADS;
        float result = widened(samples[i], flat.input_dtype);
        if (flat.activations.has_effect()) {
            int map = flat.channel_stride.quotient(number);
            result = flat.activations.of(flat.channels.take(map))(result);
        }
        result = smooth_one(flat.smooth, result);
        if constexpr (IS_SAME<To, Half>)
            static_cast<To *>(flat.output)[number] = narrowed(result, flat.output_dtype);
        else
            static_cast<To *>(flat.output)[number] = result;
    }
}

static bool is_float_or_half(olaconv_dtype dtype) {
    return dtype == OLACONV_F32 || is_half(dtype);
}

// True if a pass between floats and halves pools nothing, and its tensors lie alike, forwards and
// without gaps.
static bool is_flat_pass(const Geometry *pass) {
    const Layout from = input_layout(pass), to = output_layout(pass);
    const int64_t count = result_count(pass);
    const int64_t digits[][3] = {
        {pass->batch, from.batch_stride, to.batch_stride},
        {pass->groups * pass->output_channels, from.channel_stride, to.channel_stride},
        {pass->axis[Z].output, from.stride[Z], to.stride[Z]},
        {pass->axis[Y].output, from.stride[Y], to.stride[Y]},
        {pass->axis[X].output, from.stride[X], to.stride[X]},
    };
    // One of the two is an output, whose elements are distinct, so they fill that span.
    int64_t span = 1;
    for (int i = 0; i < LENGTH_OF(digits); i++) {
        if (digits[i][0] > 1 && (digits[i][1] != digits[i][2] || digits[i][1] < 0))
            return false;
        span += (digits[i][0] - 1) * digits[i][1];
    }
    return span == count && count <= INT32_MAX / 2 && !pass->epilogue.pooling &&
           is_float_or_half(pass->input_dtype) && is_float_or_half(pass->output_dtype) &&
           !(is_half(pass->input_dtype) && is_half(pass->output_dtype));
}

static olaconv_status run_flat_pass(const Job &job) {
    const Geometry &geometry = *job.geometry;
    const int64_t count = result_count(&geometry),
                  channels = geometry.groups * geometry.output_channels;
    const FlatPass flat = {job.input,
                           job.output,
                           geometry.input_dtype,
                           geometry.output_dtype,
                           static_cast<int>(count),
                           Divisor(channels > 1 ? geometry.output_channel_stride : 1),
                           Divisor(channels),
                           Activations(job),
                           geometry.epilogue.smooth};
    const Grid grid = {divide_up(count, FLAT_THREADS * FLAT_RESULTS), FLAT_THREADS, 0, true};
    return is_half(geometry.input_dtype) ? launch(flat_pass<Half, float>, grid, job.stream, flat)
           : is_half(geometry.output_dtype)
               ? launch(flat_pass<float, Half>, grid, job.stream, flat)
               : launch(flat_pass<float, float>, grid, job.stream, flat);
}

static bool is_copy(const Geometry *pass, Reading reading, Copying *copying) {
    return reading == READ_SAMPLES && !meets_boundary(pass) && !has_epilogue(pass) &&
           plan_copying(copying, pass);
}

static olaconv_status run(const Job *job) {
    const Geometry &geometry = *job->geometry;
    if (Copying copying; is_copy(&geometry, reading_of(job->candidate), &copying))
        return copy_on_gpu(job, &copying);
    if (needs_general_pass(&geometry, reading_of(job->candidate)))
        return run_general_pass(*job);
    if (is_flat_pass(&geometry))
        return run_flat_pass(*job);
    const auto run_as = [&]<class T>(T, auto) {
        const Numbering numbering(geometry);
        return launch(pass<T>, starting_early(strided_grid(divide_up(numbering.count, RESULTS))),
                      job->stream, numbering, Source<T>(*job), geometry.input_dtype,
                      Finisher<SumOf<T>>(*job));
    };
    return with_input_and_tap_types(geometry, run_as);
}

static void price(const Request *request, Candidate *candidate) {
    const PointwiseConstants *fitted = &request->constants->pointwise;
    const Geometry *pass = request->geometry;
    Copying copying;
    const double slots =
        is_copy(pass, reading_of(candidate), &copying)
            ? static_cast<double>(copying.blocks * copying.lanes * copying.stretch * RUN) *
                  fitted->slots_per_copied_result
            : static_cast<double>(result_count(pass)) *
                  (is_flat_pass(pass) ? fitted->slots_per_flat_result : fitted->slots_per_result);
    candidate->seconds =
        LAUNCH_SECONDS + overlapped(memory_seconds(request->facts, least_bytes(pass)),
                                    issue_seconds(request->facts, slots));
}

static const char *propose(const Request *request) {
    Candidate candidate = {};
    price(request, &candidate);
    request->offer(request, &candidate);
    return nullptr;
}

extern "C" const Solver cuda_pointwise_solver = {
    .name = "cuda-pointwise",
    .summary = "converts and applies the epilogue; only as a child",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = takes_everything,
    .propose = propose,
    .price = price,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = nullptr,
    .run = run,
    .features = FEATURE_MIXED_TYPES | FEATURE_SMOOTH_ACTIVATION,
};
