// Layers that fan a few samples out into many channels, such as the first of an audio network.
//
// Writing the output bounds them, so all else must be cheap. A thread loads every sample of its
// positions into registers once, and then walks through the output channels. All lanes read the
// same taps, and neighbouring lanes store neighbouring outputs, whatever the rows' alignment:
//
//     lane          0  1 .. 31   0  1 .. 31   ..
//     position      0  1 .. 31  32 33 .. 63   ..      x terms of samples, in registers
//     channel c     y  y ..  y   y  y ..  y   ..      then c + 1, from the same registers
#include "direct/cuda/fan/fan.h"
#include "direct/cuda/plain_taps.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/epilogue.cuh"

// Where a term's sample lies, from the first term's.
struct TermShift {
    int offset, channel, along[AXES];
};

template <class T>
struct FanArguments {
    Fan fan;
    Source<T> source;
    Sink<T> sink;
    Activations activations;
    const float *taps; // as [output channel][term]
    olaconv_dtype dtype;
    int smooth;
    int inputs, outputs; // in a group
    Divisor tiles, shares, lengths[AXES];
    int step[AXES] = {}, pad[AXES] = {}, stride[AXES] = {};
    TermShift shifts[MAX_FAN_TERMS] = {};

    FanArguments(const Job &job, const Geometry &geometry)
        : fan(parameters_of<Fan>(job.candidate)), source(job), sink(job), activations(job),
          taps(static_cast<const float *>(job.filter)), dtype(geometry.input_dtype),
          smooth(geometry.epilogue.smooth), inputs(static_cast<int>(geometry.input_channels)),
          outputs(static_cast<int>(geometry.output_channels)), tiles(fan.tiles),
          shares(fan.shares) {
        for (int axis = 0; axis < AXES; axis++) {
            lengths[axis] = Divisor(geometry.axis[axis].output);
            step[axis] = static_cast<int>(geometry.axis[axis].step);
            pad[axis] = static_cast<int>(geometry.axis[axis].pad);
            stride[axis] = static_cast<int>(source.stride[axis]);
        }
        for (int term = 0; term < fan.terms; term++) {
            TermShift &shift = shifts[term];
            int64_t rest = term;
            for (int axis = X; axis >= Z; rest /= geometry.axis[axis--].taps) {
                const Axis &along = geometry.axis[axis];
                shift.along[axis] = static_cast<int>(rest % along.taps * along.dilation);
                shift.offset += shift.along[axis] * stride[axis];
            }
            shift.channel = static_cast<int>(rest);
            shift.offset += static_cast<int>(rest * source.channel_stride);
        }
    }
};

// By the definition. Registers cannot be indexed, so each takes the sample in its turn.
template <int CAPACITY, class T>
static __device__ __forceinline__ void
fetch_through_boundary(float (&samples)[CAPACITY], const FanArguments<T> &arguments, const T *map,
                       const int (&start)[AXES]) {
    const Source<T> &source = arguments.source;
#pragma unroll 1
    for (int term = 0; term < arguments.fan.terms; term++) {
        const TermShift &shift = arguments.shifts[term];
        const T *at = map + shift.channel * source.channel_stride;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            at = source.along(at, axis, start[axis] + shift.along[axis]);
        const float sample = carried(source.read(at));
#pragma unroll
        for (int k = 0; k < CAPACITY; k++)
            samples[k] = k == term ? sample : samples[k];
    }
}

// Starts the loads of a position's samples, and returns its output in `channel`.
template <int CAPACITY, class T>
static __device__ __forceinline__ T *fetch_position(float (&samples)[CAPACITY],
                                                    const FanArguments<T> &arguments, int position,
                                                    int group, int channel) {
    const Source<T> &source = arguments.source;
    const TermShift &last = arguments.shifts[arguments.fan.terms - 1];
    int at[AXES], start[AXES], origin = 0;
    bool is_whole = true;
#pragma unroll
    for (int axis = X; axis >= Z; axis--) {
        at[axis] = arguments.lengths[axis].take(position);
        start[axis] = at[axis] * arguments.step[axis] - arguments.pad[axis];
        origin += start[axis] * arguments.stride[axis];
        is_whole &= source.holds(axis, start[axis], start[axis] + last.along[axis]);
    }
    const T *const map = source.map(position, int64_t{group} * arguments.inputs);
#pragma unroll
    for (int term = 0; term < CAPACITY; term++) {
        const TermShift &shift = arguments.shifts[term];
        bool is_inside = term < arguments.fan.terms;
        samples[term] = is_inside ? carried(source.fill) : 0;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            is_inside &= static_cast<unsigned>(start[axis] + shift.along[axis]) <
                         static_cast<unsigned>(source.length[axis]);
        load_if(is_inside, samples[term], displaced(map, origin + shift.offset));
    }
    if (!is_whole && source.boundary != OLACONV_BOUNDARY_CONSTANT)
        fetch_through_boundary(samples, arguments, map, start);
    return arguments.sink.at(position, channel, at[Z], at[Y], at[X]);
}

template <int CAPACITY, class T>
static __global__ void __launch_bounds__(FAN_THREADS, resident_fan_blocks(CAPACITY))
    fan_out(const __grid_constant__ FanArguments<T> arguments) {
    const Fan &fan = arguments.fan;
    auto group = static_cast<int>(blockIdx.x);
    const int tile = arguments.tiles.take(group),
              skipped = arguments.shares.take(group) * fan.share;
    const int first = group * arguments.outputs + skipped,
              end = first + min(fan.share, arguments.outputs - skipped);
    const auto thread = static_cast<int>(threadIdx.x);
    const int position = tile * FAN_TILE + thread / WARP * WARP * FAN_POSITIONS + thread % WARP;
    wait_for_previous_kernel();

    // Positions beyond the last repeat it, and store what it stores.
    float samples[FAN_POSITIONS][CAPACITY];
    T *outputs[FAN_POSITIONS];
#pragma unroll
    for (int i = 0; i < FAN_POSITIONS; i++)
        outputs[i] = fetch_position(samples[i], arguments,
                                    min(position + i * WARP, fan.positions - 1), group, first);
#pragma unroll
    for (auto &line : samples)
#pragma unroll
        for (float &sample : line)
            sample = widened(uncarried<T>(sample), arguments.dtype);

#pragma unroll 1
    for (int channel = first; channel < end; channel++) {
        float taps[CAPACITY], sums[FAN_POSITIONS] = {};
        load_vectors(taps, arguments.taps + int64_t{channel} * CAPACITY);
        const Activation activation = arguments.activations.of(channel);
#pragma unroll
        for (int term = 0; term < CAPACITY; term++)
#pragma unroll
            for (int i = 0; i < FAN_POSITIONS; i++)
                add_product(sums[i], samples[i][term], taps[term]);
#pragma unroll
        for (float &sum : sums)
            sum = activation(sum);
        smooth_all(arguments.smooth, sums);
#pragma unroll
        for (int i = 0; i < FAN_POSITIONS; i++) {
            if constexpr (IS_SAME<T, Half>)
                *outputs[i] = narrowed(sums[i], arguments.dtype);
            else
                *outputs[i] = sums[i];
            outputs[i] += arguments.sink.channel_stride;
        }
    }
}

static __global__ void pack_terms(Geometry geometry, Weights<float> weights, Fan fan, float *taps,
                                  int64_t count) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t channel = index;
        const int64_t term = take_digit(channel, fan_capacity(fan.kernel));
        taps[index] =
            term < fan.terms ? plain_tap(geometry, weights, channel * fan.terms + term) : 0;
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int64_t count = job->candidate->filter_bytes / int64_t{sizeof(float)};
    return launch(pack_terms, starting_early(strided_grid(count)), job->stream, *job->geometry,
                  Weights<float>(*job), parameters_of<Fan>(job->candidate),
                  static_cast<float *>(job->prepared), count);
}

template <class T>
static olaconv_status run_as(const Job &job) {
    static constexpr void (*kernels[FAN_KERNELS])(FanArguments<T>) = {
        fan_out<fan_capacity(0), T>, fan_out<fan_capacity(1), T>, fan_out<fan_capacity(2), T>,
        fan_out<fan_capacity(3), T>};
    const FanArguments<T> arguments(job, *job.geometry);
    const Fan &fan = arguments.fan;
    return launch(kernels[fan.kernel],
                  {job.geometry->groups * fan.shares * fan.tiles, FAN_THREADS, 0, true}, job.stream,
                  arguments);
}

static olaconv_status run(const Job *job) {
    return is_half(job->geometry->input_dtype) ? run_as<Half>(*job) : run_as<float>(*job);
}

extern "C" const Solver cuda_fan_solver = {
    .name = "cuda-fan",
    .summary = "a few samples in registers, fanned out into many channels",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = fan_takes,
    .propose = propose_fans,
    .price = price_fan,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_SMOOTH_ACTIVATION,
};
