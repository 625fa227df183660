// Widens an input, or finishes a solver's sums. Threads take the results in the output's order.
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/epilogue.cuh"
#include "internal/cuda/launch.cuh"
#include "src/adapter/adapter.h"

// Takes a result's number apart.
class Numbering {
  public:
    const int64_t count;

    explicit Numbering(const Geometry &geometry)
        : count(result_count(&geometry)),
          channels_last(
              channels_interleave(geometry.output_channel_stride, geometry.axis[X].output_stride)),
          radix{pool_along(&geometry, Z).results, pool_along(&geometry, Y).results,
                pool_along(&geometry, X).results, geometry.groups * geometry.output_channels} {
        for (int digit = 0; digit <= CHANNEL; digit++)
            divisor[digit] = Divisor(smaller(radix[digit], INT32_MAX));
    }

    __device__ __forceinline__ Spot spot_of(int64_t number) const {
        if (count > INT32_MAX)
            return take_apart(
                number, [&](int64_t &rest, int digit) { return take_digit(rest, radix[digit]); });
        return take_apart(static_cast<int>(number),
                          [&](int &rest, int digit) { return divisor[digit].take(rest); });
    }

  private:
    static constexpr int CHANNEL = AXES;
    bool channels_last;
    int64_t radix[CHANNEL + 1];
    Divisor divisor[CHANNEL + 1];

    template <class Number, class Take>
    __device__ __forceinline__ Spot take_apart(Number rest, Take take) const {
        Spot spot = {0, channels_last ? take(rest, CHANNEL) : 0, {}};
#pragma unroll
        for (int axis = X; axis >= Z; axis--)
            spot.position[axis] = take(rest, axis);
        if (!channels_last)
            spot.channel = take(rest, CHANNEL);
        spot.item = rest;
        return spot;
    }
};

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
