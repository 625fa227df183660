// How the tensor-core kernel sees a filter: as a matrix for each tap along X.
//
// A matrix has a column for each *line*, a staged row of one input channel, and 16 rows, one for
// each of a worker's channels. With fewer channels, the same taps stand in it several times,
// shifted: down by a line for each of the worker's rows and, if the worker is two vectors wide,
// along by one tap in the lower half, which so gives the odd pixels where the upper half gives the
// even ones.
#ifndef OLACONV_DIRECT_CUDA_TENSOR_LINES_CUH
#define OLACONV_DIRECT_CUDA_TENSOR_LINES_CUH

#include "direct/cuda/tile.cuh"
#include "internal/cuda/launch.cuh"

// Marks the places in a matrix that hold no tap. A tap of -0 is stored as +0.
constexpr unsigned NO_TAP = 0x80000000;

// One product's part of a matrix, as the lanes of a warp hold it. Lane 4 * g + t has rows g and
// g + 8 of line t, then the same of line t + 4.
struct TapMatrix {
    Vector<float> lane[WARP];

    __device__ __forceinline__ float at(int row, int line) const {
        return lane[row % 8 * 4 + line % 4].at[row / 8 + line / 4 * 2];
    }
};
static_assert(sizeof(TapMatrix) == TAP_MATRIX_BYTES);

// One of a stage's lines.
struct Line {
    int row, phase_x, phase_y, depth, channel;

    __device__ __forceinline__ Line(const Tiling &tiling, int depth_taps, int index)
        : row(take_small_digit(index, tiling.axis[Y].taps + tiling.shape.rows - 1)),
          phase_x(take_small_digit(index, tiling.axis[X].tap_phases)),
          phase_y(take_small_digit(index, tiling.axis[Y].tap_phases)),
          depth(take_small_digit(index, depth_taps)), channel(index) {}
};

// Writes [group][set][stage][batch of lines][tap along X] matrices.
static __global__ void pack_matrices(Geometry geometry, Tiling tiling, Weights<float> weights,
                                     float *taps, int64_t count) {
    const int channels = tiling.shape.channels;
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t group = index;
        const int64_t part = take_digit(group, 4), lane = take_digit(group, WARP);
        const int64_t slot = take_digit(group, tiling.matrices);
        const int64_t line_index =
            take_digit(group, divide_up(tiling.lines, LINE_BATCH)) * LINE_BATCH + lane % 4 +
            part / 2 * 4;
        const int64_t shift = tiling.shape.vectors == 2 ? part % 2 : 0;
        const int64_t matrix_row = lane / 4 + (part % 2 - shift) * 8;
        const Line line(tiling, static_cast<int>(geometry.axis[Z].taps),
                        static_cast<int>(line_index));
        const int64_t input =
            take_digit(group, tiling.stages) * tiling.choice.stage_channels + line.channel;
        const int64_t output = take_digit(group, tiling.sets) * channels + matrix_row % channels;
        const int64_t y =
            (line.row - matrix_row / channels) * tiling.axis[Y].tap_period + line.phase_y;
        const int64_t x = (slot - shift) * tiling.axis[X].tap_period + line.phase_x;

        taps[index] = __uint_as_float(NO_TAP);
        if (line_index < tiling.lines && output < geometry.output_channels && y >= 0 &&
            y < geometry.axis[Y].taps && x >= 0 && x < geometry.axis[X].taps)
            taps[index] =
                weights.at(group * geometry.output_channels + output, input, line.depth, y, x) +
                0.0F;
    }
}

#endif
