// Widens an input, or finishes a solver's sums. Threads take the results in the output's order.
#include "internal/cuda/launch.cuh"
#include "src/adapter/adapter.h"
#include "src/adapter/numbering.cuh"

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

olaconv_status run_pass_on_gpu(const Job *job) {
    const Geometry &geometry = *job->geometry;
    const auto run_as = [&]<class T>(T) {
        const Numbering numbering(geometry);
        return launch(pass<T>, strided_grid(divide_up(numbering.count, RESULTS)), job->stream,
                      numbering, Source<T>(*job), geometry.dtype, Finisher<WideOf<T>>(*job));
    };
    return is_half(geometry.dtype) ? run_as(Half{}) : with_type(geometry.dtype, run_as);
}
