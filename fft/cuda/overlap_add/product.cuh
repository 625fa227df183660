// The middle step of overlap-add: products with the filter's spectrum, summed over input channels.
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_PRODUCT_CUH
#define OLACONV_FFT_CUDA_OVERLAP_ADD_PRODUCT_CUH

#include "fft/cuda/overlap_add/cost.h"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/numbers.cuh"
#include "runtime/cuda/launch.cuh"

constexpr int PRODUCT_THREADS = 256;

// One channel to one channel, in place. A thread takes one bin of PRODUCT_TILE transforms.
struct ScaleShape {
    Divisor points, transform_tiles;
    int transforms, threads;

    ScaleShape(const ChunkSizes &sizes, int64_t groups)
        : points(sizes.points), transform_tiles(divide_up(sizes.transforms, PRODUCT_TILE)),
          transforms(static_cast<int>(sizes.transforms)),
          threads(static_cast<int>(groups) * transform_tiles.value * points.value) {}

    Grid grid() const { return {divide_up(threads, PRODUCT_THREADS), PRODUCT_THREADS}; }
};

template <class Real>
static __global__ void __launch_bounds__(PRODUCT_THREADS)
    scale_spectra(Complex<Real> *spectra, const Complex<Real> *filter, ScaleShape shape) {
    int group = static_cast<int>(first_in_grid());
    if (group >= shape.threads)
        return;
    const int64_t points = shape.points.value, bin = shape.points.take(group);
    const int first = shape.transform_tiles.take(group) * PRODUCT_TILE;
    const Complex<Real> factor = filter[group * points + bin];
    spectra += (group * shape.transforms + first) * points + bin;

    Complex<Real> values[PRODUCT_TILE] = {};
#pragma unroll
    for (int i = 0; i < PRODUCT_TILE; i++)
        if (first + i < shape.transforms)
            values[i] = spectra[i * points];
#pragma unroll
    for (int i = 0; i < PRODUCT_TILE; i++)
        if (first + i < shape.transforms)
            spectra[i * points] = values[i] * factor;
}

// For each bin, a matrix product: [transform][input] times [input][output]. A warp takes 32 bins
// of a PRODUCT_TILE square, and all the squares of those bins run together, to share the cache.
struct MixShape {
    static constexpr int BINS = 32, THREADS = 128; // few, since each needs many registers
    Divisor output_tiles, transform_tiles, bin_tiles;
    int points, transforms, inputs, outputs, groups;

    MixShape(const Geometry &geometry, const ChunkSizes &sizes, int64_t chunk_groups)
        : output_tiles(divide_up(geometry.output_channels, PRODUCT_TILE)),
          transform_tiles(divide_up(sizes.transforms, PRODUCT_TILE)),
          bin_tiles(divide_up(sizes.points, BINS)), points(static_cast<int>(sizes.points)),
          transforms(static_cast<int>(sizes.transforms)),
          inputs(static_cast<int>(geometry.input_channels)),
          outputs(static_cast<int>(geometry.output_channels)),
          groups(static_cast<int>(chunk_groups)) {}

    Grid grid() const {
        const int64_t warps =
            int64_t{groups} * bin_tiles.value * transform_tiles.value * output_tiles.value;
        return {divide_up(warps, THREADS / BINS), THREADS};
    }
};

template <class Visit>
static __device__ __forceinline__ void for_each_cell(Visit visit) {
#pragma unroll
    for (int row = 0; row < PRODUCT_TILE; row++)
#pragma unroll
        for (int column = 0; column < PRODUCT_TILE; column++)
            visit(row, column);
}

template <class Real>
static __global__ void __launch_bounds__(MixShape::THREADS)
    mix_spectra(const Complex<Real> *__restrict__ inputs, const Complex<Real> *__restrict__ filter,
                Complex<Real> *__restrict__ outputs, MixShape shape) {
    constexpr int CHANNEL_BLOCK = 16;
    int group = static_cast<int>(first_in_grid() / MixShape::BINS);
    const int first_output = shape.output_tiles.take(group) * PRODUCT_TILE;
    const int first_transform = shape.transform_tiles.take(group) * PRODUCT_TILE;
    const int bin = shape.bin_tiles.take(group) * MixShape::BINS +
                    static_cast<int>(threadIdx.x) % MixShape::BINS;
    if (group >= shape.groups || bin >= shape.points)
        return;

    // Rows and columns past the edge repeat the last one, and are not stored.
    const int64_t points = shape.points, channel_points = shape.transforms * points;
    const int last_row = shape.transforms - 1 - first_transform;
    const int last_column = shape.outputs - 1 - first_output;
    const int64_t output_channel = int64_t{group} * shape.outputs + first_output;
    inputs += group * channel_points * shape.inputs + first_transform * points + bin;
    filter += output_channel * shape.inputs * points + bin;
    outputs += output_channel * channel_points + first_transform * points + bin;

    // A plain sum over many channels would drift. So short sums go into totals, and what each total
    // fails to take in stays behind as the start of the next short sum (Kahan's method).
    Complex<Real> sums[PRODUCT_TILE][PRODUCT_TILE] = {}, totals[PRODUCT_TILE][PRODUCT_TILE] = {};
#pragma unroll 1
    for (int first = 0; first < shape.inputs; first += CHANNEL_BLOCK) {
#pragma unroll 1
        for (int left = min(shape.inputs - first, CHANNEL_BLOCK); left > 0; left--) {
            Complex<Real> values[PRODUCT_TILE], factors[PRODUCT_TILE];
#pragma unroll
            for (int i = 0; i < PRODUCT_TILE; i++) {
                values[i] = inputs[min(i, last_row) * points];
                factors[i] = filter[min(i, last_column) * points * shape.inputs];
            }
            for_each_cell([&](int row, int column) {
                add_product(sums[row][column], values[row], factors[column]);
            });
            inputs += channel_points;
            filter += points;
        }
        for_each_cell([&](int row, int column) {
            const Complex<Real> before = totals[row][column];
            totals[row][column] = before + sums[row][column];
            sums[row][column] = sums[row][column] - (totals[row][column] - before);
        });
    }
    for_each_cell([&](int row, int column) {
        if (row <= last_row && column <= last_column)
            outputs[column * channel_points + row * points] = totals[row][column];
    });
}

#endif
