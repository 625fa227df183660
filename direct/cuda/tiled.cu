// Register-tiled direct convolution, for images, volumes, signals and layers alike.
//
// A block stages its samples and taps in shared memory, a few input channels at a time, and each
// thread sweeps them into sums that never leave its registers. tiling.h says how a problem is cut,
// and sweep.cuh why this is fast.
#include "direct/cuda/sweep.cuh"
#include "direct/cuda/tile_load.cuh"
#include "direct/cuda/tile_store.cuh"
#include "internal/cuda/launch.cuh"

template <class T>
static __device__ __forceinline__ void add_vector(Vector<T> &sum, const Vector<T> &addend) {
    Vector<T> result = sum;
    const Vector<T> other = addend;
#pragma unroll
    for (int i = 0; i < VECTOR_LENGTH<T>; i++)
        result.at[i] = result.at[i] + other.at[i];
    sum = result;
}

// A thread's sums, with the count that keeps each run of additions within SUM_BLOCK.
template <class T, class Tap, int ROWS, int CHANNELS>
struct Accumulator {
    const TileArguments<T, Tap> &tile;
    Sums<T, ROWS, CHANNELS> sums = {};
    int terms = 0;

    template <class Action>
    __device__ __forceinline__ void with_shared(Action action) {
        sums.with_shared(tile.tiling, ThreadPlace(tile.radices), action);
    }

    __device__ __forceinline__ void add_strip(const Strip<T, Tap> &strip, int lead, int width) {
        if (terms + strip.height * width > SUM_BLOCK) {
            with_shared([](Vector<T> &sum, Vector<T> &total) {
                add_vector<T>(total, sum);
                sum = {};
            });
            terms = 0;
        }
        terms += strip.height * width;
        sweep_any(sums.at, strip, lead, width);
    }

    // One tap phase of one slice of the filter, cut into strips.
    __device__ __forceinline__ void add_plane(const T *samples, const Tap *taps, int tap_pitch,
                                              int height, int width) {
        constexpr int MAX_HEIGHT = SUM_BLOCK / SWEEP_WIDTH;
        const int pitch = tile.tiling.axis[X].staged, end = tile.tiling.lead + width;
#pragma unroll 1
        for (int top = 0; top < height; top += MAX_HEIGHT)
#pragma unroll 1
            for (int left = 0; left < end; left += SWEEP_WIDTH) {
                const int lead = left == 0 ? tile.tiling.lead : 0;
                add_strip({samples + (top * pitch + left),
                           taps + (top * tap_pitch + left * CHANNELS), pitch, tap_pitch,
                           min(height - top, MAX_HEIGHT)},
                          lead, min(end - left, int{SWEEP_WIDTH}) - lead);
            }
    }

    __device__ __forceinline__ int taps_in_phase(int axis, int phase) const {
        const Divisor &period = tile.radices.tap_period[axis];
        return period.quotient(static_cast<int>(tile.geometry.axis[axis].taps) - phase +
                               period.value - 1);
    }

    // Every staged plane that lies under the thread's outputs, in one flat loop to spare registers.
    __device__ __forceinline__ void add_stage(const T *samples, const Tap *taps, int channels) {
        const Tiling &tiling = tile.tiling;
        const Radices &radices = tile.radices;
        const int phases_x = tiling.axis[X].tap_phases, phases_y = tiling.axis[Y].tap_phases;
        const int taps_y = static_cast<int>(tile.geometry.axis[Y].taps);
        const int slice_planes =
            tiling.choice.items * tiling.choice.stage_channels * tiling.tap_phases;
        const int phase_taps = tiling.tap_slots * CHANNELS, row_taps = phases_x * phase_taps;
        const int count = channels * radices.depth_taps.value * phases_y * phases_x;
#pragma unroll 1
        for (int index = 0; index < count; index++) {
            int channel = index;
            const int x = radices.tap_phases[X].take(channel),
                      y = radices.tap_phases[Y].take(channel);
            const int depth = radices.depth_taps.take(channel);
            int slice = depth;
            const int z = radices.tap_period[Z].take(slice);
            const int plane = slice * slice_planes + channel * tiling.tap_phases +
                              (z * phases_y + y) * phases_x + x;
            add_plane(samples + plane * tiling.input_plane,
                      taps + (channel * tiling.channel_taps + (depth * taps_y + y) * row_taps +
                              x * phase_taps),
                      row_taps * tiling.axis[Y].tap_period, taps_in_phase(Y, y),
                      taps_in_phase(X, x));
        }
    }
};

// False for a thread whose sums would all fall outside the output.
template <int ROWS, int CHANNELS, class T, class Tap>
static __device__ __forceinline__ bool has_outputs(const TileArguments<T, Tap> &tile,
                                                   const ThreadPlace &thread) {
    if (thread.item >= tile.tiling.choice.items)
        return false;
    const ItemRecord<T> item = item_table<T>()[thread.item];
    return thread.set * CHANNELS < item.channels && thread.at[Z] < item.outputs[Z] &&
           is_output(tile.tiling, item, thread.at[Y] * ROWS, thread.at[X] * VECTOR_LENGTH<T>);
}

template <class T, class Tap, int ROWS, int CHANNELS, int RESIDENT_THREADS>
static __global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    correlate_tile(const __grid_constant__ TileArguments<T, Tap> tile) {
    const Tiling &tiling = tile.tiling;
    const TileChoice &choice = tiling.choice;
    const int channels = static_cast<int>(tile.geometry.input_channels);
    Accumulator<T, Tap, ROWS, CHANNELS> accumulator{tile};
    bool active = false;

    describe_items(tile);
#pragma unroll 1
    for (int first = 0; first < channels; first += choice.stage_channels) {
        describe_planes(tile, first);
        __syncthreads(); // the tables are written, and the last stage has been swept
        stage_samples(tile);
        stage_taps(tile, first, [](int item) { return item_table<T>()[item].group; });

        const ThreadPlace thread(tile.radices);
        active = has_outputs<ROWS, CHANNELS>(tile, thread);
        if (active && tiling.long_sum && first == 0)
            accumulator.with_shared([](Vector<T> &, Vector<T> &total) { total = {}; });
        const int plane =
            (thread.at[Z] * choice.items + thread.item) * choice.stage_channels * tiling.tap_phases;
        const int sample = plane * tiling.input_plane +
                           thread.at[Y] * ROWS * tiling.axis[X].staged +
                           thread.at[X] * VECTOR_LENGTH<T>;
        const int bank = (tiling.tap_items > 1 ? thread.item * choice.sets : 0) + thread.set;
        wait_for_copies();
        __syncthreads();
        if (active)
            accumulator.add_stage(shared_at<T>(tiling.samples_at) + sample,
                                  shared_at<Tap>(tiling.taps_at) +
                                      bank * choice.stage_channels * tiling.channel_taps,
                                  min(choice.stage_channels, channels - first));
    }
    if (active && tiling.long_sum)
        accumulator.with_shared(
            [](Vector<T> &sum, Vector<T> &total) { add_vector<T>(sum, total); });

    // All of a block's items end at the same column, since vectors rule out phases along X.
    if (tile.stores_vectors && ends_at_vector(item_table<T>()[0])) {
        if (active)
            store_vectors(tile, ThreadPlace(tile.radices), accumulator.sums);
        return;
    }
    __syncthreads(); // the outputs may take the samples' place
    if (active)
        accumulator.with_shared([](Vector<T> &sum, Vector<T> &place) { place = sum; });
    __syncthreads();
    store_from_shared(tile);
}

// Writes the layout that Tiling describes, with zeros in the slots and channels that no tap fills.
template <class Tap>
static __global__ void pack_taps(Geometry geometry, Tiling tiling, Weights<Tap> weights, Tap *taps,
                                 int64_t count) {
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t group = index;
        const int64_t member = take_digit(group, tiling.shape.channels);
        const int64_t slot = take_digit(group, tiling.tap_slots) - tiling.lead;
        const int64_t x =
            slot * tiling.axis[X].tap_period + take_digit(group, tiling.axis[X].tap_phases);
        const int64_t y = take_digit(group, geometry.axis[Y].taps);
        const int64_t z = take_digit(group, geometry.axis[Z].taps);
        const int64_t input = take_digit(group, geometry.input_channels);
        const int64_t output = take_digit(group, tiling.sets) * tiling.shape.channels + member;
        const bool real =
            slot >= 0 && x < geometry.axis[X].taps && output < geometry.output_channels;
        taps[index] =
            real ? weights.at(group * geometry.output_channels + output, input, z, y, x) : Tap{};
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const Tiling tiling = tiling_of(job->geometry, job->candidate);
    return with_type(job->geometry->filter_dtype, [&](auto tap) {
        using Tap = decltype(tap);
        const int64_t count = job->candidate->filter_bytes / int64_t{sizeof tap};
        return launch(pack_taps<Tap>, strided_grid(count), job->stream, *job->geometry, tiling,
                      Weights<Tap>(*job), static_cast<Tap *>(job->prepared), count);
    });
}

template <class T, class Tap, int ROWS, int CHANNELS, int RESIDENT_THREADS>
static olaconv_status run_shape(const Job &job, const Tiling &tiling) {
    return launch(correlate_tile<T, Tap, ROWS, CHANNELS, RESIDENT_THREADS>,
                  {tiling.blocks, tiling.threads, tiling.shared_bytes}, job.stream,
                  TileArguments<T, Tap>(job, tiling));
}

static olaconv_status run(const Job *job) {
    using F32 = float;
    using F64 = double;
    using C64 = Complex<float>;
    using C128 = Complex<double>;
#define LAUNCHER(...) run_shape<__VA_ARGS__>,
    static constexpr olaconv_status (*launchers[])(const Job &,
                                                   const Tiling &) = {THREAD_SHAPES(LAUNCHER)};
    const Tiling tiling = tiling_of(job->geometry, job->candidate);
    return launchers[tiling.choice.shape](*job, tiling);
}

extern "C" const Solver cuda_tiled_solver = {
    .name = "cuda-tiled",
    .summary = "register tiles over shared memory",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .propose = propose_tilings,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
