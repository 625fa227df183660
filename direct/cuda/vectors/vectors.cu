// Filters of a few taps an output, which memory bounds: short causal signals, and upsampling by 2.
//
// A thread computes one aligned vector of a row's outputs, and stores it whole. It reads its
// samples through the first cache, which serves what neighbours share. So there is no tile to set
// up and no barrier, and maps of any size keep every lane busy. With upsampling, outputs take turns
// between the even taps and the odd ones:
//
//     places    x0 .  x1 .  x2
//     output 0  a     c               taps a b c d
//     output 1        b     d
#include "direct/cuda/line_sums.cuh"
#include "direct/cuda/vectors/vectors.h"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/smooth.cuh"
#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/launch.cuh"

// An axis in ints.
struct NarrowAxis {
    int taps, step, dilation, pad;
    Divisor upsampling, outputs;

    NarrowAxis() = default;
    explicit NarrowAxis(const Axis &axis)
        : taps(static_cast<int>(axis.taps)), step(static_cast<int>(axis.step)),
          dilation(static_cast<int>(axis.dilation)), pad(static_cast<int>(axis.pad)),
          upsampling(axis.gaps + 1), outputs(axis.output) {}

    // The first tap of an output that meets a sample, and that sample's coordinate. Later ones are
    // `upsampling` taps and `dilation` samples on.
    __device__ __forceinline__ void start(int output, int &tap, int &sample) const {
        const int place = output * step - pad;
        sample = upsampling.value == 1 ? place
                 : place > 0           ? upsampling.quotient(place - 1) + 1
                                       : -upsampling.quotient(-place);
        tap = sample * upsampling.value - place;
    }
};

template <class T>
struct VectorArguments {
    Source<T> source;
    Sink<T> sink;
    NarrowAxis z, y, x;
    const float *taps; // as [channel][z][y][VECTOR_ROW_TAPS]
    const float *bias;
    float floor; // of the results
    int smooth;
    Divisor vectors, channels, multiplier;
    int count;

    VectorArguments(const Job &job, const Geometry &geometry)
        : source(job), sink(job), z(geometry.axis[Z]), y(geometry.axis[Y]), x(geometry.axis[X]),
          taps(static_cast<const float *>(job.filter)),
          bias(geometry.epilogue.has_bias ? static_cast<const float *>(job.bias) : nullptr),
          floor(geometry.epilogue.rectifies ? 0 : -INFINITY), smooth(geometry.epilogue.smooth),
          vectors(vectors_in_row(&geometry, output_rows_align(&geometry, VECTOR_LENGTH<T>) &&
                                                aligned_length(sink.data, VECTOR_LENGTH<T>) ==
                                                    VECTOR_LENGTH<T>)),
          channels(channel_pair_count(&geometry)), multiplier(geometry.output_channels),
          count(static_cast<int>(output_count(&geometry) / geometry.axis[X].output) *
                vectors.value) {}
};

// As Source::along. The constant boundary takes only a comparison.
template <bool IS_PLAIN, class T>
static __device__ __forceinline__ const T *moved(const Source<T> &source, const T *from, int axis,
                                                 int coordinate) {
    if constexpr (!IS_PLAIN)
        return source.along(from, axis, coordinate);
    else
        return from && static_cast<unsigned>(coordinate) <
                           static_cast<unsigned>(source.length[axis])
                   ? from + coordinate * source.stride[axis]
                   : nullptr;
}

// `inside` has a bit for each sample that lies within a row.
template <olaconv_dtype DTYPE, int COUNT, class T>
static __device__ __forceinline__ void load_line(float (&samples)[COUNT], const Source<T> &source,
                                                 const T *line, int first, unsigned inside) {
    inside = line ? inside : 0;
    const T *const start = settled(displaced(line, first));
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        samples[i] = carried(source.fill);
        load_if(inside & 1U << i, samples[i], displaced(start, i));
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        samples[i] = widened(uncarried<T>(samples[i]), DTYPE);
}

struct Row {
    int item, channel, z, y;
};

// Calls `add(line, taps)` for each line of the filter that meets a line of samples.
template <bool IS_PLAIN, class T, class Add>
static __device__ __forceinline__ void for_each_line(const VectorArguments<T> &arguments, Row row,
                                                     Add add) {
    const Source<T> &source = arguments.source;
    const NarrowAxis &z = arguments.z, &y = arguments.y;
    const T *const map = source.map(row.item, arguments.multiplier.quotient(row.channel));
    int plane_tap, plane, first_tap, first_line;
    z.start(row.z, plane_tap, plane);
    y.start(row.y, first_tap, first_line);
#pragma unroll 1
    for (; plane_tap < z.taps; plane_tap += z.upsampling.value, plane += z.dilation) {
        const T *const lines = moved<IS_PLAIN>(source, map, Z, plane);
        const float *const filter = arguments.taps + (int64_t{row.channel} * z.taps + plane_tap) *
                                                         (y.taps * VECTOR_ROW_TAPS);
#pragma unroll 1
        for (int tap = first_tap, line = first_line; tap < y.taps;
             tap += y.upsampling.value, line += y.dilation)
            add(moved<IS_PLAIN>(source, lines, Y, line), filter + tap * VECTOR_ROW_TAPS);
    }
}

// The first output's first tap is LEAD places before the sample `first`.
template <olaconv_dtype DTYPE, Pace PACE, int WIDTH, int LEAD, int LENGTH, class T>
static __device__ __forceinline__ void
add_lines(float (&sums)[LENGTH], const VectorArguments<T> &arguments, Row row, int first) {
    constexpr int STEP = PACE == STEPPED ? 2 : 1, UPSAMPLING = PACE == DOUBLED ? 2 : 1;
    constexpr int SAMPLES = ((LENGTH - 1) * STEP + WIDTH - 1 - LEAD) / UPSAMPLING + 1;
    const auto bits_below = [](int count) { return (1U << min(max(count, 0), SAMPLES)) - 1; };
    const unsigned inside =
        bits_below(static_cast<int>(arguments.source.length[X]) - first) & ~bits_below(-first);
    for_each_line<true>(arguments, row, [&](const T *line, const float *filter) {
        float samples[SAMPLES], taps[whole_vectors(WIDTH, VECTOR_LENGTH<float>)];
        load_vectors(taps, filter);
        load_line<DTYPE>(samples, arguments.source, line, first, inside);
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                if (const int place = i * STEP + k - LEAD; place % UPSAMPLING == 0)
                    add_product(sums[i], samples[place / UPSAMPLING], taps[k]);
    });
}

template <olaconv_dtype DTYPE, int LENGTH, class T>
static __device__ __forceinline__ void
add_elements(float (&sums)[LENGTH], const VectorArguments<T> &arguments, Row row, int x) {
    const Source<T> &source = arguments.source;
    const NarrowAxis &along = arguments.x;
    for_each_line<false>(arguments, row, [&](const T *line, const float *taps) {
#pragma unroll 1
        for (int i = 0; i < LENGTH; i++) {
            int tap, sample;
            along.start(x + i, tap, sample);
            for (; tap < along.taps; tap += along.upsampling.value, sample++)
                add_product(sums[i], widened(source.read(source.along(line, X, sample)), DTYPE),
                            taps[tap]);
        }
    });
}

template <olaconv_dtype DTYPE, Pace PACE, class T>
static __global__ void __launch_bounds__(VECTOR_THREADS, PACE == ANY_PACE  ? 2
                                                         : PACE != DOUBLED ? 4
                                                                           : 5)
    filter_vectors(const __grid_constant__ VectorArguments<T> arguments) {
    constexpr int LENGTH = VECTOR_LENGTH<T>;
    auto number = static_cast<int>(first_in_grid());
    wait_for_previous_kernel();
    if (number >= arguments.count)
        return;
    const int vector = arguments.vectors.take(number), y = arguments.y.outputs.take(number);
    const int z = arguments.z.outputs.take(number), channel = arguments.channels.take(number);
    const Row row = {number, channel, z, y};
    const float bias = arguments.bias ? arguments.bias[channel] : 0;
    T *const outputs = settled(arguments.sink.at(row.item, channel, z, y, 0));
    const auto misalignment =
        static_cast<int>(reinterpret_cast<uintptr_t>(outputs) / sizeof(T) % LENGTH);
    const int x = vector * LENGTH - misalignment,
              place = (PACE == STEPPED ? 2 * x : x) - arguments.x.pad;

    float sums[LENGTH] = {};
    if constexpr (PACE == ANY_PACE)
        add_elements<DTYPE>(sums, arguments, row, x);
    else
        with_count<1, VECTOR_ROW_TAPS>(arguments.x.taps, [&]<int WIDTH>() {
            if constexpr (PACE != DOUBLED)
                add_lines<DTYPE, PACE, WIDTH, 0>(sums, arguments, row, place);
            else if (place % 2 == 0)
                add_lines<DTYPE, PACE, WIDTH, 0>(sums, arguments, row, place / 2);
            else
                add_lines<DTYPE, PACE, WIDTH, 1>(sums, arguments, row, (place + 1) / 2);
        });

#pragma unroll
    for (int i = 0; i < LENGTH; i++)
        sums[i] = larger_or_nan(sums[i] + bias, arguments.floor);
    smooth_all(arguments.smooth, sums);
    Vector<T> results;
#pragma unroll
    for (int i = 0; i < LENGTH; i++) {
        if constexpr (IS_SAME<T, Half>)
            results.at[i] = narrowed(sums[i], DTYPE);
        else
            results.at[i] = sums[i];
    }
    const auto length = static_cast<int>(arguments.sink.length[X]);
    const int64_t stride = PACE == ANY_PACE ? arguments.sink.stride[X] : 1;
    if (x >= 0 && x + LENGTH <= length && stride == 1)
        *reinterpret_cast<Vector<T> *>(outputs + x) = results;
    else
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            if (x + i >= 0 && x + i < length)
                outputs[(x + i) * stride] = results.at[i];
}

static __global__ void pack_lines(Geometry geometry, Weights<float> weights, float *taps,
                                  int64_t count) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t channel = index;
        const int64_t x = take_digit(channel, VECTOR_ROW_TAPS);
        const int64_t y = take_digit(channel, geometry.axis[Y].taps);
        const int64_t z = take_digit(channel, geometry.axis[Z].taps);
        taps[index] = x < geometry.axis[X].taps ? weights.at(channel, 0, z, y, x) : 0;
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int64_t count = job->candidate->filter_bytes / int64_t{sizeof(float)};
    return launch(pack_lines, starting_early(strided_grid(count)), job->stream, *job->geometry,
                  Weights<float>(*job), static_cast<float *>(job->prepared), count);
}

template <olaconv_dtype DTYPE, class T>
static olaconv_status run_as(const Job &job) {
    static constexpr void (*kernels[])(VectorArguments<T>) = {
        filter_vectors<DTYPE, SAME_PACE, T>, filter_vectors<DTYPE, STEPPED, T>,
        filter_vectors<DTYPE, DOUBLED, T>, filter_vectors<DTYPE, ANY_PACE, T>};
    const VectorArguments<T> arguments(job, *job.geometry);
    return launch(kernels[pace_of(job.geometry)],
                  {divide_up(arguments.count, VECTOR_THREADS), VECTOR_THREADS, 0, true}, job.stream,
                  arguments);
}

static olaconv_status run(const Job *job) {
    const olaconv_dtype dtype = job->geometry->input_dtype;
    return dtype == OLACONV_F16    ? run_as<OLACONV_F16, Half>(*job)
           : dtype == OLACONV_BF16 ? run_as<OLACONV_BF16, Half>(*job)
                                   : run_as<OLACONV_F32, float>(*job);
}

extern "C" const Solver cuda_vectors_solver = {
    .name = "cuda-vectors",
    .summary = "a thread for each vector of outputs, for a few taps each",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = vectors_take,
    .propose = propose_vectors,
    .price = price_vectors,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_UPSAMPLING | FEATURE_SMOOTH_ACTIVATION,
};
