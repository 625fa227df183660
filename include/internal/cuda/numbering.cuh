// Numbers the results in the output's order, so that neighbouring threads share cache lines.
#ifndef OLACONV_INTERNAL_CUDA_NUMBERING_CUH
#define OLACONV_INTERNAL_CUDA_NUMBERING_CUH

#include "internal/cuda/divisor.cuh"
#include "internal/cuda/epilogue.cuh"
#include "internal/cuda/grid.cuh"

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

    __device__ __forceinline__ OutputIndex index_of(int64_t number) const {
        if (count > INT32_MAX)
            return take_apart(
                number, [&](int64_t &rest, int digit) { return take_digit(rest, radix[digit]); });
        return take_apart(static_cast<int>(number),
                          [&](int &rest, int digit) { return divisor[digit].take(rest); });
    }

    // For a kernel with a strided_grid.
    template <class Visit>
    __device__ __forceinline__ void for_each(Visit visit) const {
        for (int64_t number = first_in_grid(); number < count; number += grid_stride())
            visit(index_of(number));
    }

  private:
    static constexpr int CHANNEL = AXES;
    bool channels_last;
    int64_t radix[CHANNEL + 1];
    Divisor divisor[CHANNEL + 1];

    template <class Number, class Take>
    __device__ __forceinline__ OutputIndex take_apart(Number rest, Take take) const {
        OutputIndex place = {0, channels_last ? take(rest, CHANNEL) : 0, {}};
#pragma unroll
        for (int axis = X; axis >= Z; axis--)
            place.position[axis] = take(rest, axis);
        if (!channels_last)
            place.channel = take(rest, CHANNEL);
        place.item = rest;
        return place;
    }
};

#endif
