// Widens an input, or finishes a solver's sums. Threads take the results in the output's order.
#include "internal/cuda/block.cuh"
#include "internal/cuda/launch.cuh"
#include "internal/cuda/numbering.cuh"
#include "src/adapter/adapter.h"

// A thread loads for two results before it stores either, to keep more bytes in flight.
constexpr int RESULTS = 2;

template <class T>
static __global__ void pass(const __grid_constant__ Numbering numbering,
                            const __grid_constant__ Source<T> source, olaconv_dtype dtype,
                            const __grid_constant__ Finisher<WideOf<T>> finisher) {
    const auto sample_at = [&](const Spot &spot) {
        const int64_t(&at)[AXES] = spot.position, (&stride)[AXES] = source.stride;
        return widened(
            source.map(spot.item,
                       spot.channel)[at[Z] * stride[Z] + at[Y] * stride[Y] + at[X] * stride[X]],
            dtype);
    };
    for (int64_t first = first_in_grid(); first < numbering.count;
         first += RESULTS * grid_stride()) {
        Spot spots[RESULTS] = {};
        WideOf<T> results[RESULTS] = {};
#pragma unroll
        for (int i = 0; i < RESULTS; i++)
            if (first + i * grid_stride() < numbering.count) {
                spots[i] = numbering.spot_of(first + i * grid_stride());
                results[i] = finisher.result_at(spots[i], sample_at);
            }
#pragma unroll
        for (int i = 0; i < RESULTS; i++)
            if (first + i * grid_stride() < numbering.count)
                finisher.write(spots[i], results[i]);
    }
}

// Where the two tensors lie alike, a sample's number is its address, and gives its channel.
struct FlatPass {
    const void *input;
    void *output;
    olaconv_dtype input_dtype, output_dtype;
    int count;
    Divisor channel_stride, channels;
    Activations activations;
};

constexpr int FLAT_THREADS = 256, FLAT_RESULTS = 8;

template <class From, class To>
static __global__ void flat_pass(const __grid_constant__ FlatPass flat) {
    const int first = static_cast<int>(blockIdx.x) * FLAT_THREADS * FLAT_RESULTS + thread_index();
    From samples[FLAT_RESULTS] = {};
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
        if constexpr (IS_SAME<To, Half>)
            static_cast<To *>(flat.output)[number] = narrowed(result, flat.output_dtype);
        else
            static_cast<To *>(flat.output)[number] = result;
    }
}

static olaconv_status run_flat_pass(const Job &job) {
    const Geometry &geometry = *job.geometry;
    const int64_t count = result_count(&geometry),
                  channels = geometry.groups * geometry.output_channels;
    const FlatPass flat = {job.input,
                           job.output,
                           geometry.dtype,
                           geometry.output_dtype,
                           static_cast<int>(count),
                           Divisor(channels > 1 ? geometry.output_channel_stride : 1),
                           Divisor(channels),
                           Activations(job)};
    const Grid grid = {divide_up(count, FLAT_THREADS * FLAT_RESULTS), FLAT_THREADS};
    return is_half(geometry.dtype) ? launch(flat_pass<Half, float>, grid, job.stream, flat)
           : is_half(geometry.output_dtype)
               ? launch(flat_pass<float, Half>, grid, job.stream, flat)
               : launch(flat_pass<float, float>, grid, job.stream, flat);
}

olaconv_status run_pass_on_gpu(const Job *job) {
    const Geometry &geometry = *job->geometry;
    if (is_flat_pass(&geometry))
        return run_flat_pass(*job);
    const auto run_as = [&]<class T>(T) {
        const Numbering numbering(geometry);
        return launch(pass<T>, strided_grid(divide_up(numbering.count, RESULTS)), job->stream,
                      numbering, Source<T>(*job), geometry.dtype, Finisher<WideOf<T>>(*job));
    };
    return is_half(geometry.dtype) ? run_as(Half{}) : with_type(geometry.dtype, run_as);
}
