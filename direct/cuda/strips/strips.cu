// Depthwise filters on any real type and layout, with separable ones in one pass over memory.
//
// A block walks down its band RUN rows at a time. Each thread loads those rows of its column,
// widens them once, and adds them to the column's ring in shared memory. A tap down is then the
// next element, and a tap across is the same lane's next column, however many colours lie between:
//
//     memory   R G B R G B R G B ..         ring of column 0   [ run ][ run ]
//     thread   0 1 2 3 4 5 6 7 8            ring of column 1   [ run ][ run ]
//
// A separable filter's rows first go through the same sums across, and those fill the rings.
// strips.h says how a problem is cut. Small filters on integers have a faster way, in packed.cu.
#include "direct/cuda/line_sums.cuh"
#include "direct/cuda/strips/column.cuh"
#include "direct/cuda/strips/packed.h"
#include "direct/cuda/sums_epilogue.h"
#include "internal/cuda/tensors.cuh"

// Returns true if zero taps must be skipped and the block has one. It ends with a barrier.
template <class T>
static __device__ __forceinline__ bool stage_taps(const StripArguments<T> &strips,
                                                  const Strip &strip) {
    const Strips &plan = strips.plan;
    const int sets = min(plan.tap_sets, strips.axis[LANE].output - strip.at[LANE]);
    const T *const taps = strips.taps + int64_t{strip.channel} * plan.channel_slots;
    bool has_zero = false;
    for_each_in_block(sets * plan.channel_slots, [&](int slot) {
        const T tap = taps[slot];
        shared_at<T>(plan.taps_at)[slot] = tap;
        has_zero |= tap == 0;
    });
    return __syncthreads_or(has_zero && strips.skips_zero_taps);
}

template <class T>
static __device__ __forceinline__ const T *taps_of_lane(const Strips &plan, int lane) {
    return shared_at<T>(plan.taps_at) + (plan.tap_sets > 1 ? lane * plan.channel_slots : 0);
}

// Zero taps that must be skipped matter only to a sum that is not finite.
template <StripKernel KERNEL, class T>
static __device__ __forceinline__ void sum_lines(T (&sums)[RUN], const Lines<T> &lines,
                                                 const LineTaps &line, bool skips) {
    clear(sums);
    add_lines<most_taps_in_part(KERNEL), KERNEL == SHORT_IN_PLANES>(sums, lines, line);
    if (skips && !are_finite(sums)) {
        clear(sums);
        add_chosen_taps(sums, lines, line, [](int, int, T tap) { return tap != 0; });
    }
}

// A warp sums as a whole or not at all, so that its loops can count in uniform registers.
template <class T, StripKernel KERNEL>
static __global__ void __launch_bounds__(strip_threads(KERNEL, sizeof(T)), 1)
    filter_strips(const __grid_constant__ StripArguments<T> strips) {
    const Strips &plan = strips.plan;
    const int lead = plan.down.lead_runs;
    const Strip strip(strips);
    ColumnReader<T> reader(strips, strip);
    wait_for_previous_kernel();
    reader.start(-lead * RUN);
    const ColumnWriter<T> writer(strips, strip);
    T *const staged = shared_at<T>(reader.column.ring_at(plan));
    const T *const ring = shared_at<T>(writer.column.ring_at(plan));
    const T *const taps = taps_of_lane<T>(plan, writer.column.at[LANE]);
    const bool skips = stage_taps(strips, strip), is_busy = __any_sync(~0U, writer.rows > 0);

#pragma unroll 1
    for (int output = -lead * RUN, newest = 0; output < strip.rows; output += RUN) {
        T values[RUN];
        reader.finish(values);
        __syncthreads(); // all have left the run that is replaced
        if (thread_index() < plan.columns)
            store_vectors(staged + newest * RUN, values);
        reader.start(output + RUN);
        __syncthreads();
        newest = newest == lead ? 0 : newest + 1;
        if (is_busy && output >= 0) {
            sum_lines<KERNEL>(values,
                              {ring, taps, newest, plan.across.count, plan.pixel_pitch,
                               KERNEL == SHORT_IN_PLANES ? strips.axis[DEPTH].taps : 1,
                               plan.plane_pitch},
                              plan.down, skips);
            writer.write(values, output);
        }
    }
}

// For the pass across, rows are staged as [row][lane][pixel], and a thread takes a *segment* of RUN
// pixels in one lane of one row. Each segment's rings start RUN further on, so that the two
// segments of a warp store to different banks.
template <class T, StripKernel KERNEL>
static __global__ void __launch_bounds__(strip_threads(KERNEL, sizeof(T)), 1)
    filter_strips_in_two_passes(const __grid_constant__ StripArguments<T> strips) {
    const Strips &plan = strips.plan;
    const int lead = plan.down.lead_runs;
    const Strip strip(strips);
    ColumnReader<T> reader(strips, strip);
    wait_for_previous_kernel();
    reader.start(-lead * RUN);
    const ColumnWriter<T> writer(strips, strip);
    const auto row_at = [&](int row, int lane) {
        return shared_at<T>(plan.rows_at + row * plan.row_pitch + lane * plan.lane_pitch);
    };
    T *const staged = row_at(0, reader.column.at[LANE]) + reader.column.at[ACROSS] +
                      (plan.across.lead_runs * RUN - (plan.across.count - 1));
    int lane = writer.number / RUN;
    const int row = writer.number % RUN, segment = strips.segments.take(lane) * RUN;
    const Lines<T> across = {row_at(row, lane) + segment, taps_of_lane<T>(plan, lane)};
    T *const passed =
        shared_at<T>(segment * plan.pixel_pitch + lane * plan.column_pitch) + segment + row;
    const T *const ring =
        shared_at<T>(writer.column.ring_at(plan)) + writer.column.at[ACROSS] / RUN * RUN;
    const T *const taps_down = taps_of_lane<T>(plan, writer.column.at[LANE]) + plan.across.slots;
    const bool skips = stage_taps(strips, strip),
               is_busy = __any_sync(~0U, writer.number == thread_index());

#pragma unroll 1
    for (int output = -lead * RUN, newest = 0; output < strip.rows; output += RUN) {
        T values[RUN];
        reader.finish(values);
        if (thread_index() < plan.columns)
            for_each_in_run([&](int i) { *bytes_after(staged, i * plan.row_pitch) = values[i]; });
        reader.start(output + RUN);
        __syncthreads();
        if (is_busy) {
            sum_lines<KERNEL>(values, across, plan.across, skips);
            if (thread_index() < strip_outputs(&plan))
                for_each_in_run([&](int i) {
                    *bytes_after(passed + newest * RUN, i * plan.pixel_pitch) = values[i];
                });
        }
        __syncthreads();
        newest = newest == lead ? 0 : newest + 1;
        if (is_busy && output >= 0) {
            sum_lines<KERNEL>(values, {ring, taps_down, newest}, plan.down, skips);
            writer.write(values, output);
        }
    }
}

// The product of a separable filter's factors along some axes, a bit for each. Of any other filter,
// the axes have the tap itself if they include the one across, and otherwise 1.
template <class T>
static __device__ __forceinline__ T tap_along(const Geometry &geometry, const Strips &plan,
                                              const Weights<T> &weights, int64_t channel,
                                              const int (&tap)[DIMENSIONS], int axes) {
    if (!geometry.is_separable)
        return axes >> plan.dimension[ACROSS] & 1 ? weights.at(channel, 0, tap[Z], tap[Y], tap[X])
                                                  : 1;
    double product = 1;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++)
        if (axes >> axis & 1 && weights.view.factor_offset[axis] != NO_FACTOR) {
            Weights<T> factor = weights;
            factor.view = factor_view(&weights.view, axis);
            product *= factor.at(channel, 0, tap[Z], tap[Y], tap[X]);
        }
    return static_cast<T>(product);
}

// A slot without a tap holds 1, so that stage_taps does not take it for a zero tap.
template <class T>
static __global__ void pack_lines(const __grid_constant__ Geometry geometry,
                                  const __grid_constant__ Strips plan, Weights<T> weights,
                                  T *taps) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < geometry.groups * plan.channel_slots;
         index += grid_stride()) {
        int64_t channel = index;
        const auto slot = static_cast<int>(take_digit(channel, plan.channel_slots));
        int across = 0, down = 0, plane = 0, axes = ~0;
        if (!has_two_passes(&plan)) {
            down = tap_in_slot(&plan.down, slot % plan.down.slots);
            across = slot / plan.down.slots % plan.across.count;
            plane = slot / plan.down.slots / plan.across.count;
        } else if (slot < plan.across.slots) {
            across = tap_in_slot(&plan.across, slot);
            axes = ~(1 << plan.dimension[DOWN]);
        } else {
            down = tap_in_slot(&plan.down, slot - plan.across.slots);
            axes = 1 << plan.dimension[DOWN];
        }
        int tap[DIMENSIONS];
#pragma unroll
        for (int along = 0; along < DIMENSIONS; along++)
            tap[along] = along == plan.dimension[ACROSS]  ? across
                         : along == plan.dimension[DOWN]  ? down
                         : along == plan.dimension[DEPTH] ? plane
                                                          : 0;
        const int depth = plan.dimension[DEPTH];
        const bool is_tap =
            across >= 0 && down >= 0 && plane < (depth < AXES ? geometry.axis[depth].taps : 1);
        taps[index] = is_tap ? tap_along(geometry, plan, weights, channel, tap, axes) : 1;
    }
}

template <class T>
static olaconv_status prepare_as(const FilterJob &job) {
    return launch(pack_lines<T>,
                  starting_early(strided_grid(job.candidate->filter_bytes / int64_t{sizeof(T)})),
                  job.stream, *job.geometry, parameters_of<Strips>(job.candidate), Weights<T>(job),
                  static_cast<T *>(job.prepared));
}

static olaconv_status prepare_filter(const FilterJob *job) {
    return is_double(job->geometry->sum_dtype) ? prepare_as<double>(*job) : prepare_as<float>(*job);
}

template <class T>
static olaconv_status run_as(const Job &job) {
    const StripArguments<T> strips(job, *job.geometry);
    const Strips &plan = strips.plan;
    constexpr void (*KERNELS[STRIP_KERNELS])(StripArguments<T>) = {
        filter_strips<T, SHORT_IN_A_PLANE>, filter_strips<T, LONG_IN_A_PLANE>,
        filter_strips<T, SHORT_IN_PLANES>, filter_strips_in_two_passes<T, SHORT_TWO_PASSES>,
        filter_strips_in_two_passes<T, LONG_TWO_PASSES>};
    return launch(KERNELS[plan.kernel],
                  {strip_blocks(&plan), plan.threads, plan.shared_bytes, true}, job.stream, strips);
}

static olaconv_status run(const Job *job) {
    if (runs_packed(job))
        return run_packed(job);
    return is_double(job->geometry->sum_dtype) ? run_as<double>(*job) : run_as<float>(*job);
}

extern "C" const Solver cuda_strips_solver = {
    .name = "cuda-strips",
    .summary = "depthwise and separable filters on any real type, with a thread for each column",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = suits_sums_epilogue,
    .propose = propose_strips,
    .price = price_strips,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features =
        FEATURE_MIXED_TYPES | FEATURE_SEPARABLE | FEATURE_SKIPPED_TERMS | FEATURE_SMOOTH_ACTIVATION,
};
