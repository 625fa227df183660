// Long rows. A sheet's 16 segments are the rows of a matrix of samples, so a lane loads and stores
// whole vectors, and its neighbour has the next. Each step moves one segment on:
//
//     outputs of segment m  =  sum over s of  [ samples of segment m + s ] x [ 32 x 32 band s ]
//
// The samples and the outputs of a row may be misaligned in different ways. Both move in aligned
// vectors all the same, since shifting the band costs nothing.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_BANDS_LINES_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_BANDS_LINES_CUH

#include "direct/cuda/matrix/bands/arguments.cuh"

struct LineArguments : BandArguments {
    Divisor tiles, lines, planes, items;
    int count, inputs, outputs, pad, extent;
    bool has_zeros;

    LineArguments(const Job &job, const Geometry &geometry)
        : BandArguments(job), tiles(plan.tiles), lines(geometry.axis[Y].output),
          planes(geometry.axis[Z].output), items(geometry.batch),
          count(static_cast<int>(output_count(&geometry) / geometry.axis[X].output) * plan.tiles),
          inputs(static_cast<int>(geometry.axis[X].input)),
          outputs(static_cast<int>(geometry.axis[X].output)),
          pad(static_cast<int>(geometry.axis[X].pad)),
          extent(static_cast<int>(filter_extent(&geometry.axis[X]))),
          has_zeros(has_zeros_outside(&geometry)) {}
};

template <olaconv_dtype DTYPE>
class LineTile {
    static constexpr int LENGTH = VECTOR_LENGTH<Half>, BLOCKS = SEGMENT / 8;

  public:
    // Neighbouring warps have the same channel, and so find its table in the cache.
    __device__ __forceinline__ LineTile(const LineArguments &arguments, int number)
        : arguments(arguments), lane(thread_index() % WARP),
          table(shared_at<unsigned>(thread_index() / WARP * arguments.plan.warp_bytes)),
          window(reinterpret_cast<Vector<unsigned> *>(table + arguments.plan.table_words)) {
        const Source<Half> &source = arguments.definition.source;
        const Axis(&axis)[AXES] = arguments.definition.geometry.axis;
        const int tile = arguments.tiles.take(number);
        y = arguments.lines.take(number);
        z = arguments.planes.take(number);
        item = arguments.items.take(number);
        channel = number;
        line = source.map(item, arguments.multiplier.quotient(channel));
        line = source.along(line, Z, z * axis[Z].step - axis[Z].pad);
        line = source.along(line, Y, y * axis[Y].step - axis[Y].pad);
        outputs = settled(arguments.sink.at(item, channel, z, y, 0));
        first = tile * LINE_TILE - misalignment(outputs);
        shift = (misalignment(line) + first - arguments.pad) & (LENGTH - 1);
        start = first - arguments.pad - shift;
        sheets = min((arguments.outputs - first + SHEET - 1) / SHEET, int{LINE_SHEETS});
        steps = segments_read(arguments.extent, shift);
    }

    // Returns whether one of the lane's results is NaN.
    __device__ __forceinline__ bool run() const {
        if (sheets <= 0)
            return false;
        stage();
        const float bias = arguments.bias_of(channel);
        wait_for_copies();
        __syncwarp();
        float sums[LINE_SHEETS][BLOCKS][4] = {};
        multiply(sums);
        float probe = 0;
#pragma unroll
        for (int sheet = 0; sheet < LINE_SHEETS; sheet++)
            if (sheet < sheets) {
                probe = larger_or_nan(probe, arguments.finish(sums[sheet], bias));
                store(sums[sheet], 0, first + sheet * SHEET + lane * LENGTH);
                store(sums[sheet], 2, first + sheet * SHEET + (lane + WARP) * LENGTH);
            }
        return isnan(probe);
    }

    __device__ __forceinline__ void repair() const {
#pragma unroll 1
        for (int i = 0; i < LINE_SHEETS * 2 * LENGTH; i++) {
            const int x = first + (i / LENGTH * WARP + lane) * LENGTH + i % LENGTH;
            if (x >= 0 && x < arguments.outputs && is_nan<DTYPE>(outputs[x]))
                write_by_definition(arguments, item, channel, z, y, x);
        }
    }

  private:
    const LineArguments &arguments;
    int lane;
    unsigned *table;
    Vector<unsigned> *window;
    const Half *line; // or null, where the fill value stands
    Half *outputs;
    int item, channel, z, y;
    int first, start; // the coordinates of the first output, and of the window's first sample
    int shift;        // from there to the first sample that is needed
    int sheets, steps;

    static __device__ __forceinline__ int misalignment(const Half *data) {
        return static_cast<int>(reinterpret_cast<uintptr_t>(data) / sizeof(Half) % LENGTH);
    }

    __device__ __forceinline__ void stage() const {
        const unsigned *const prepared =
            arguments.tables + int64_t{channel} * arguments.plan.table_words;
#pragma unroll 1
        for (int word = 4 * lane; word < LINE_ORIGIN + steps * SEGMENT; word += 4 * WARP)
            copy_async<VECTOR_BYTES>(table + word, prepared + word);
        const int inputs = line ? arguments.inputs : 0;
        const int end = arguments.outputs - arguments.pad + arguments.extent - 1;
#pragma unroll 1
        for (int vector = lane; vector * LENGTH < sheets * SHEET + (steps - 1) * SEGMENT;
             vector += WARP) {
            const int x = start + vector * LENGTH;
            if (x >= 0 && x + LENGTH <= inputs)
                copy_async<VECTOR_BYTES>(window + vector, line + x);
            else if (x >= end || (arguments.has_zeros && (x <= -LENGTH || x >= inputs)))
                window[vector] = {};
            else
                stage_edge(reinterpret_cast<Vector<Half> *>(window + vector), x, inputs);
        }
    }

    __device__ __forceinline__ void stage_edge(Vector<Half> *to, int x, int inputs) const {
        const Source<Half> &source = arguments.definition.source;
        if (source.boundary == OLACONV_BOUNDARY_CONSTANT) {
            Vector<Half> samples;
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                samples.at[i] = x + i >= 0 && x + i < inputs ? line[x + i] : source.fill;
            *to = samples;
        } else {
#pragma unroll 1
            for (int i = 0; i < LENGTH; i++)
                to->at[i] = source.read(source.along(line, X, x + i));
        }
    }

    // Lane 4 g + t has the samples and the outputs from 8 t on, in segments g and g + 8. Column j
    // of block n of the band is then output 8 (j / 2) + 2 n + j % 2, and in half h of a step the
    // lane's samples start at 8 t + 4 h. So its eight fragments of the band have only seven
    // distinct words.
    __device__ __forceinline__ void multiply(float (&sums)[LINE_SHEETS][BLOCKS][4]) const {
        const int g = lane / 4, t = lane % 4;
        const unsigned *words = table + LINE_ORIGIN + 8 * (t - g / 2) - g % 2 - shift;
        // The part of the window that may hold anything but zeros.
        const int low = arguments.has_zeros ? -start : INT32_MIN;
        const int high = arguments.has_zeros ? arguments.inputs - start : INT32_MAX;
#pragma unroll 1
        for (int step = 0; step < steps; step++, words += SEGMENT) {
            unsigned band[7];
#pragma unroll
            for (int i = 0; i < 7; i++)
                band[i] = words[2 * (i - 3)];
#pragma unroll
            for (int sheet = 0; sheet < LINE_SHEETS; sheet++) {
                const int at = sheet * SHEET + step * SEGMENT;
                if (sheet >= sheets || at >= high || at + SHEET <= low)
                    continue;
                const Vector<unsigned> upper = window[at / LENGTH + lane],
                                       lower = window[at / LENGTH + lane + WARP];
#pragma unroll
                for (int h = 0; h < 2; h++)
#pragma unroll
                    for (int n = 0; n < BLOCKS; n++)
                        add_narrow_product<OPERANDS_OF<DTYPE>>(
                            sums[sheet][n],
                            {upper.at[2 * h], lower.at[2 * h], upper.at[2 * h + 1],
                             lower.at[2 * h + 1]},
                            {band[3 + 2 * h - n], band[4 + 2 * h - n]});
            }
        }
    }

    // Of each block's four sums, it takes the two from `pair` on.
    __device__ __forceinline__ void store(const float (&results)[BLOCKS][4], int pair,
                                          int x) const {
        Vector<unsigned> pairs;
#pragma unroll
        for (int n = 0; n < BLOCKS; n++)
            pairs.at[n] =
                pack_halves<(DTYPE == OLACONV_BF16)>(results[n][pair], results[n][pair + 1]);
        if (x >= 0 && x + LENGTH <= arguments.outputs) {
            *reinterpret_cast<Vector<unsigned> *>(outputs + x) = pairs;
        } else if (x < arguments.outputs) {
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                if (x + i >= 0 && x + i < arguments.outputs)
                    outputs[x + i] = {static_cast<uint16_t>(pairs.at[i / 2] >> i % 2 * 16)};
        }
    }
};

template <olaconv_dtype DTYPE>
static __global__ void __launch_bounds__(int{LINE_WARPS} * WARP, LINE_BLOCKS)
    filter_lines(const __grid_constant__ LineArguments arguments) {
    const int number = static_cast<int>(blockIdx.x) * LINE_WARPS + thread_index() / WARP;
    wait_for_previous_kernel();
    // A repair finds its place anew, which spares the registers to keep it.
    if (number < arguments.count && LineTile<DTYPE>(arguments, number).run())
        LineTile<DTYPE>(arguments, unhoisted(number)).repair();
}

#endif
