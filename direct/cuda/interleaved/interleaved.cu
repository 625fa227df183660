// Depthwise filters on channels-last data, as networks are trained: in f32 or halves, with steps,
// dilation or upsampling.
//
// Each lane of a warp takes two neighbouring channels, so a warp reads one pixel of a slab at a
// time, without bank conflicts and at offsets that are constants. It sums a patch of outputs in
// registers. Each row of samples is widened once, and serves every row of the patch that it
// reaches:
//
//     samples of one row    s0 s1 s2 s3 s4 s5 s6 s7 s8
//     patch row 0           [ its 7 outputs ]   with the filter's row 2
//     patch row 1           [ its 7 outputs ]   with the filter's row 1
//
// interleaved.h says how a problem is cut.
#include "direct/cuda/interleaved/tile.cuh"
#include "direct/cuda/line_sums.cuh"
#include "internal/cuda/smooth.cuh"

// Of two neighbouring channels.
struct alignas(8) Pair {
    float first, second;
};

template <olaconv_dtype DTYPE>
struct Stored {
    using Type = Half;

    static __device__ __forceinline__ Pair load(const Half *from) {
        const unsigned bits = *reinterpret_cast<const unsigned *>(from);
        if constexpr (DTYPE == OLACONV_BF16)
            return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000)};
        else
            return {widen_half<false>({static_cast<uint16_t>(bits)}),
                    widen_half<false>({static_cast<uint16_t>(bits >> 16)})};
    }

    static __device__ __forceinline__ void store(Half *to, Pair pair) {
        *reinterpret_cast<unsigned *>(to) =
            pack_halves < DTYPE == OLACONV_BF16 > (pair.first, pair.second);
    }
};

template <>
struct Stored<OLACONV_F32> {
    using Type = float;

    static __device__ __forceinline__ Pair load(const float *from) {
        return *reinterpret_cast<const Pair *>(from);
    }

    static __device__ __forceinline__ void store(float *to, Pair pair) {
        *reinterpret_cast<Pair *>(to) = pair;
    }
};

// The compiler would otherwise widen a sample again for each row of a patch.
static __device__ __forceinline__ Pair widened_once(Pair pair) {
    const auto kept = [](float value) {
        return __uint_as_float(
            static_cast<unsigned>(unhoisted(static_cast<int>(__float_as_uint(value)))));
    };
    return {kept(pair.first), kept(pair.second)};
}

template <olaconv_dtype DTYPE, int STEP, int COLUMNS>
class Patch {
    using T = typename Stored<DTYPE>::Type;

  public:
    // Its first output is at this row and column of the tile.
    __device__ __forceinline__ Patch(const InterleavedArguments<T> &arguments, const TileSide &y,
                                     const TileSide &x, int row, int column)
        : arguments(arguments), y(y), x(x), row(row), column(column),
          rows(min(arguments.plan.y.patch, y.outputs - row)), sums() {}

    __device__ __forceinline__ void sum() {
#pragma unroll 1
        for (int first = 0; first < x.taps && y.taps > 0; first += WIDEST_PART)
            with_count<1, WIDEST_PART>(min(x.taps - first, int{WIDEST_PART}),
                                       [&]<int WIDTH>() { add_part<WIDTH>(first); });
    }

    __device__ __forceinline__ void store(const Lane &lane, Pair bias) {
        const Sink<T> &sink = arguments.sink;
        const Interleaving &plan = arguments.plan;
        const int64_t origin =
            sink.offset_of(lane.item, lane.channel, 0, y.first + row * plan.y.phases,
                           x.first + column * plan.x.phases);
        const auto down = static_cast<int>(sink.stride[Y] * plan.y.phases);
        const auto across = static_cast<int>(sink.stride[X] * plan.x.phases);
        const int columns = x.outputs - column;
        for_each_sum([&](Pair &sum) { sum = {sum.first + bias.first, sum.second + bias.second}; });
        if (arguments.rectifies)
            for_each_sum([](Pair &sum) {
                sum = {larger_or_nan(sum.first, 0), larger_or_nan(sum.second, 0)};
            });
        smooth_each(arguments.smooth, [&](auto change) {
            for_each_sum([&](Pair &sum) { change(sum.first), change(sum.second); });
        });
        const auto for_each_result = [&](int count, auto write) {
#pragma unroll
            for (int r = 0; r < PATCH_ROWS; r++)
                if (r < rows)
#pragma unroll
                    for (int i = 0; i < COLUMNS; i++)
                        if (i < count)
                            write(r * down + i * across, sums[r][i]);
        };
        T *const first = settled(sink.data + (arguments.stores_pairs ? origin : 0));
        const auto store_pair = [&](int at, Pair pair) { Stored<DTYPE>::store(first + at, pair); };
        const bool has_second = lane.channel + 1 < arguments.channels;
        if (!arguments.stores_pairs)
            for_each_result(columns, [&](int at, Pair pair) {
                store_apart(arguments, origin + at, pair, has_second);
            });
        else if (columns >= COLUMNS)
            for_each_result(COLUMNS, store_pair);
        else
            for_each_result(columns, store_pair);
    }

  private:
    const InterleavedArguments<T> &arguments;
    const TileSide &y, &x;
    int row, column, rows;
    Pair sums[PATCH_ROWS][COLUMNS];

    template <class Change>
    __device__ __forceinline__ void for_each_sum(Change change) {
#pragma unroll
        for (int i = 0; i < PATCH_ROWS * COLUMNS; i++)
            change(sums[i / COLUMNS][i % COLUMNS]);
    }

    static __device__ __noinline__ void store_apart(const InterleavedArguments<T> &arguments,
                                                    int64_t at, Pair pair, bool has_second) {
        const olaconv_dtype dtype = arguments.stores_floats ? OLACONV_F32 : DTYPE;
        write_float(arguments.sink.data, dtype, at, pair.first);
        if (has_second)
            write_float(arguments.sink.data, dtype, at + arguments.sink.channel_stride,
                        pair.second);
    }

    // Adds WIDTH columns of the filter, from its column `first` on.
    template <int WIDTH>
    __device__ __forceinline__ void add_part(int first) {
        constexpr int SAMPLES = (COLUMNS - 1) * STEP + WIDTH;
        const Interleaving &plan = arguments.plan;
        const int place = 2 * (thread_index() % WARP), step = plan.y.step;
        const int line_pitch = plan.x.samples * SLAB_CHANNELS, tap_pitch = x.taps * SLAB_CHANNELS;
        const T *line = shared_at<T>(0) +
                        (row * step * line_pitch + (column * STEP + first) * SLAB_CHANNELS + place);
        const float *const filter =
            shared_at<float>(plan.taps_at) + (first * SLAB_CHANNELS + place);
#pragma unroll 1
        for (int number = 0; number < (rows - 1) * step + y.taps; number++, line += line_pitch) {
            Pair samples[SAMPLES];
#pragma unroll
            for (int i = 0; i < SAMPLES; i++)
                samples[i] = widened_once(Stored<DTYPE>::load(line + i * SLAB_CHANNELS));
#pragma unroll
            for (int r = 0; r < PATCH_ROWS; r++) {
                const int tap_row = number - r * step;
                if (r >= rows || tap_row < 0 || tap_row >= y.taps)
                    continue;
#pragma unroll
                for (int k = 0; k < WIDTH; k++) {
                    const Pair tap =
                        Stored<OLACONV_F32>::load(filter + tap_row * tap_pitch + k * SLAB_CHANNELS);
#pragma unroll
                    for (int i = 0; i < COLUMNS; i++) {
                        add_product(sums[r][i].first, samples[i * STEP + k].first, tap.first);
                        add_product(sums[r][i].second, samples[i * STEP + k].second, tap.second);
                    }
                }
            }
        }
    }
};

template <olaconv_dtype DTYPE, int STEP, int COLUMNS, class T = typename Stored<DTYPE>::Type>
static __global__ void __launch_bounds__(MOST_INTERLEAVED_THREADS,
                                         INTERLEAVED_RESIDENT_THREADS / MOST_INTERLEAVED_THREADS)
    filter_slabs(const __grid_constant__ InterleavedArguments<T> arguments) {
    const Interleaving &plan = arguments.plan;
    auto block = static_cast<int>(blockIdx.x);
    const int neighbour = arguments.neighbours.take(block);
    const int x_phase = arguments.x_phases.take(block), y_phase = arguments.y_phases.take(block);
    const TileSide x(arguments.x, plan.x, x_phase, arguments.x_tiles.take(block));
    const TileSide y(arguments.y, plan.y, y_phase, arguments.y_tiles.take(block));
    const int64_t slab = int64_t{block} * plan.neighbours + neighbour;
    write_offsets(shared_at<int>(plan.offsets_at), arguments.source, Y, y, plan.y.samples);
    write_offsets(shared_at<int>(plan.offsets_at) + plan.y.samples, arguments.source, X, x,
                  plan.x.samples);
    __syncthreads();
    wait_for_previous_kernel();
    if (slab >= plan.slabs || x.outputs == 0 || y.outputs == 0)
        return;

    stage_samples(arguments, slab, y);
    stage_taps(arguments, slab, y, x);
    const Lane lane(arguments, slab, 2 * (thread_index() % WARP));
    Pair bias = {};
    if (arguments.bias && lane.exists(arguments))
        bias = {arguments.bias[lane.channel],
                arguments.bias[min(lane.channel + 1, arguments.channels - 1)]};
    wait_for_copies();
    __syncthreads();

    const int across = (x.outputs + COLUMNS - 1) / COLUMNS;
    const int patches = across * ((y.outputs + plan.y.patch - 1) / plan.y.patch);
#pragma unroll 1
    for (int number = thread_index() / WARP; number < patches; number += plan.threads / WARP) {
        Patch<DTYPE, STEP, COLUMNS> patch(arguments, y, x, number / across * plan.y.patch,
                                          number % across * COLUMNS);
        patch.sum();
        if (lane.exists(arguments))
            patch.store(lane, bias);
    }
}

static __global__ void pack_channels(Geometry geometry, Weights<float> weights, float *taps,
                                     int64_t count) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t y = index;
        const int64_t channel = take_digit(y, round_up(geometry.groups, CHUNK_CHANNELS));
        const int64_t x = take_digit(y, geometry.axis[X].taps);
        taps[index] = channel < geometry.groups ? weights.at(channel, 0, 0, y, x) : 0;
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int64_t count = job->candidate->filter_bytes / int64_t{sizeof(float)};
    return launch(pack_channels, starting_early(strided_grid(count)), job->stream, *job->geometry,
                  Weights<float>(*job), static_cast<float *>(job->prepared), count);
}

template <olaconv_dtype DTYPE>
static olaconv_status run_as(const Job &job) {
    using Arguments = InterleavedArguments<typename Stored<DTYPE>::Type>;
#define AS_KERNEL(STEP, COLUMNS) filter_slabs<DTYPE, STEP, COLUMNS>,
    static constexpr void (*kernels[])(Arguments) = {INTERLEAVED_KERNELS(AS_KERNEL)};
    const Arguments arguments(job, *job.geometry);
    const Interleaving &plan = arguments.plan;
    return launch(kernels[plan.kernel],
                  {interleaved_blocks(&plan), plan.threads, plan.shared_bytes, true}, job.stream,
                  arguments);
}

static olaconv_status run(const Job *job) {
    const olaconv_dtype dtype = job->geometry->input_dtype;
    return dtype == OLACONV_F16    ? run_as<OLACONV_F16>(*job)
           : dtype == OLACONV_BF16 ? run_as<OLACONV_BF16>(*job)
                                   : run_as<OLACONV_F32>(*job);
}

extern "C" const Solver cuda_interleaved_solver = {
    .name = "cuda-interleaved",
    .summary = "depthwise filters with a lane for each pair of channels",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = interleaved_takes,
    .propose = propose_interleavings,
    .price = price_interleaving,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_UPSAMPLING | FEATURE_SMOOTH_ACTIVATION,
};
