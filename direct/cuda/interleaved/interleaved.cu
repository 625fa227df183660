// Depthwise filters on channels-last data: CNN layers, and interleaved colour images.
//
// Neighbouring lanes take neighbouring channels, so loads and stores coalesce as they stand and
// nothing goes through shared memory. Each lane holds its channel's taps in registers, and slides a
// column of 4 outputs down a band of rows as in rolling.cu. With 3 channels:
//
//     pixel   0     1     2     3     4     5     6     7
//     memory  R G B R G B R G B R G B R G B R G B R G B R G B
//     lane    0 1 2 0 1 2 0 1 2 0 1 2 3 4 5 3 4 5 3 4 5 3 4 5
#include "direct/cuda/interleaved/interleaved.h"
#include "direct/cuda/rolling/roll_row.cuh"
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/launch.cuh"

struct InterleavedArguments {
    Interleaving plan;
    Source<float> source;
    Sink<float> sink;
    const float *taps; // as [y from the last][x][group]
    int height, pad_y, pad_x;
    Divisor groups, columns, bands;

    InterleavedArguments(const Job &job, const Geometry &geometry)
        : plan(parameters_of<Interleaving>(job.candidate)), source(job), sink(job),
          taps(static_cast<const float *>(job.filter)),
          height(static_cast<int>(geometry.axis[Y].taps)),
          pad_y(static_cast<int>(geometry.axis[Y].pad)),
          pad_x(static_cast<int>(geometry.axis[X].pad)), groups(geometry.groups),
          columns(plan.columns), bands(plan.bands) {}
};

// The samples that one lane's column reads.
template <int SAMPLES>
class Window {
  public:
    __device__ __forceinline__ Window(const Source<float> &source, const float *map, int left)
        : source(source), map(settled(map)) {
#pragma unroll
        for (int i = 0; i < SAMPLES; i++)
            offsets[i] = offset_along(source, X, left + i);
        ahead = offset_along(source, X, left + (SAMPLES - COLUMN) / 2 + thread_index() % COLUMN);
    }

    __device__ __forceinline__ void load(float (&samples)[SAMPLES], int y) const {
        const int row = offset_along(source, Y, y);
#pragma unroll
        for (int i = 0; i < SAMPLES; i++) {
            samples[i] = source.fill;
            load_if(is_present(row + offsets[i]), samples[i], map + (row + offsets[i]));
        }
    }

    // Registers hold only the next row, which is too little to cover the latency of memory.
    __device__ __forceinline__ void prefetch(int y) const {
        if (source.holds(Y, y, y) && is_present(ahead))
            prefetch_line(map + (y * static_cast<int>(source.stride[Y]) + ahead));
    }

  private:
    const Source<float> &source;
    const float *map;
    int offsets[SAMPLES];
    int ahead; // between them, the lanes of a sector prefetch the middle of the window
};

template <int WIDTH, int RESIDENT_THREADS>
static __global__ void __launch_bounds__(INTERLEAVED_THREADS,
                                         RESIDENT_THREADS / INTERLEAVED_THREADS)
    roll_channels(const __grid_constant__ InterleavedArguments roll) {
    constexpr int SAMPLES = COLUMN + WIDTH - 1, PREFETCH_ROWS = 6;
    const Sink<float> &sink = roll.sink;
    auto item = static_cast<int>(first_in_grid());
    wait_for_previous_kernel();
    if (item >= roll.plan.lanes)
        return;
    const int group = roll.groups.take(item), x = roll.columns.take(item) * COLUMN;
    const int y = roll.bands.take(item) * roll.plan.band;
    const int rows = min(roll.plan.band, static_cast<int>(sink.length[Y]) - y);
    const int columns = static_cast<int>(sink.length[X]) - x;

    const Window<SAMPLES> window(roll.source, roll.source.map(item, group), x - roll.pad_x);
    float taps[WIDTH][WIDTH], coming[SAMPLES];
    int input_row = y - roll.pad_y;
    window.load(coming, input_row);
#pragma unroll 1
    for (int i = 1; i < PREFETCH_ROWS; i++)
        window.prefetch(input_row + i);
#pragma unroll
    for (int tap = 0; tap < WIDTH * WIDTH; tap++)
        taps[tap / WIDTH][tap % WIDTH] = roll.taps[tap * roll.groups.value + group];

    Vector<float> sums[WIDTH + 1] = {};
    float *output = settled(sink.at(item, group, 0, y, x));
#pragma unroll 1
    for (int next = 1 - roll.height; next < rows; next++) {
        float samples[SAMPLES];
#pragma unroll
        for (int i = 0; i < SAMPLES; i++)
            samples[i] = coming[i];
        window.prefetch(input_row + PREFETCH_ROWS);
        window.load(coming, ++input_row);
        if (roll.height == WIDTH) // with no test between the filter's rows
            roll_row<WIDTH, 0>(sums, samples, taps, true, 0, WIDTH);
        else
            roll_row<WIDTH, 0>(sums, samples, taps, true, 0, roll.height);
        if (next < 0)
            continue;
#pragma unroll
        for (int i = 0; i < COLUMN; i++)
            store_if(i < columns, output + i * static_cast<int>(sink.stride[X]), sums[0].at[i]);
        output += sink.stride[Y];
    }
}

// A filter that is wider than it is high has rows of zeros at its end, which are never multiplied.
static __global__ void pack_channels(Geometry geometry, Weights<float> weights, float *taps,
                                     int64_t count) {
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t row = index;
        const int64_t group = take_digit(row, geometry.groups),
                      x = take_digit(row, geometry.axis[X].taps);
        const int64_t y = geometry.axis[Y].taps - 1 - row;
        taps[index] = y >= 0 ? weights.at(group, 0, 0, y, x) : 0;
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int64_t count = job->candidate->filter_bytes / int64_t{sizeof(float)};
    return launch(pack_channels, strided_grid(count), job->stream, *job->geometry,
                  Weights<float>(*job), static_cast<float *>(job->prepared), count);
}

static olaconv_status run(const Job *job) {
#define AS_KERNEL(WIDTH, THREADS) roll_channels<WIDTH, THREADS>,
    static constexpr void (*kernels[])(InterleavedArguments) = {INTERLEAVED_KERNELS(AS_KERNEL)};
    const InterleavedArguments roll(*job, *job->geometry);
    return launch(kernels[roll.plan.kernel],
                  {divide_up(roll.plan.lanes, INTERLEAVED_THREADS), INTERLEAVED_THREADS, 0, true},
                  job->stream, roll);
}

extern "C" const Solver cuda_interleaved_solver = {
    .name = "cuda-interleaved",
    .summary = "depthwise filters with a lane for each channel",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = nullptr,
    .propose = propose_interleavings,
    .price = price_interleaving,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
