// Packs the weights as DirectSum reads them: [output channel][input channel][z][y][x].
#ifndef OLACONV_DIRECT_CUDA_PLAIN_TAPS_CUH
#define OLACONV_DIRECT_CUDA_PLAIN_TAPS_CUH

#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/launch.cuh"

template <class Tap>
static __device__ __forceinline__ Tap plain_tap(const Geometry &geometry,
                                                const Weights<Tap> &weights, int64_t index) {
    const int64_t x = take_digit(index, geometry.axis[X].taps);
    const int64_t y = take_digit(index, geometry.axis[Y].taps);
    const int64_t z = take_digit(index, geometry.axis[Z].taps);
    const int64_t input = take_digit(index, geometry.input_channels);
    return weights.at(index, input, z, y, x);
}

template <class Tap>
static __global__ void pack_plain_taps(Geometry geometry, Weights<Tap> weights, Tap *taps) {
    wait_for_previous_kernel();
    const int64_t count = channel_pair_count(&geometry) * tap_count(&geometry);
    for (int64_t index = first_in_grid(); index < count; index += grid_stride())
        taps[index] = plain_tap(geometry, weights, index);
}

// Integer sums are scaled afterwards, and other taps here.
template <class Tap>
static olaconv_status prepare_plain_taps(const FilterJob &job, Tap *taps) {
    const Geometry &geometry = *job.geometry;
    const Weights<Tap> weights(job);
    return launch(
        pack_plain_taps<Tap>,
        starting_early(strided_grid(channel_pair_count(&geometry) * tap_count(&geometry))),
        job.stream, geometry, geometry.quantisation.is_present ? weights.unscaled() : weights,
        taps);
}

#endif
