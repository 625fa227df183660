// The stages of a live stream as kernels. Spectra are [line or pair][slot or partition][bin], and
// window k has slot k % count.
#ifndef OLACONV_FFT_PARTITIONED_CUDA_STAGES_CUH
#define OLACONV_FFT_PARTITIONED_CUDA_STAGES_CUH

#include "fft/partitioned/cuda/window.cuh"
#include "fft/partitioned/guard.h"
#include "runtime/cuda/launch.cuh"

// The launch bounds ask for only one such block on a multiprocessor, because with two the
// double-precision kernels spill registers.
constexpr int MAX_WINDOW_THREADS = 512;

// A Convolver's state, for one level.
template <class Real>
struct LevelState {
    using Bin = Complex<Real>;

    Partitioning partitioning;
    Level level;
    char *state;

    __device__ __forceinline__ Guard guard() const { return {&partitioning, state}; }

    __device__ __forceinline__ Bin *roots() const {
        return reinterpret_cast<Bin *>(state + partitioning.tables_at);
    }

    __device__ __forceinline__ Bin *spectrum(int64_t offset, int64_t index) const {
        return reinterpret_cast<Bin *>(state + offset) + index * level.points;
    }

    __device__ __forceinline__ Real *results(const Level &of, int64_t plane, int64_t time) const {
        return reinterpret_cast<Real *>(state + of.results_at) + plane * 2 * of.size +
               (time & (2 * of.size - 1));
    }

    __device__ __forceinline__ void keep(const Window<Real> &window, Bin *spectrum) const {
        window.forward();
        for (int index = threadIdx.x; index < level.points; index += blockDim.x)
            spectrum[index] = window.bin(index);
    }
};

// The terms of one output line's sum, for some of the partitions.
template <class Real>
class Terms {
  public:
    using Bin = Complex<Real>;

    __device__ __forceinline__ Terms(const LevelState<Real> &at, int64_t block, int64_t line,
                                     int64_t first, int64_t end)
        : delay_line(at.spectrum(at.level.delay_line_at,
                                 first_input_line(&at.partitioning.shape, line) * at.level.count)),
          filter(at.spectrum(at.level.filter_at,
                             first_pair(&at.partitioning.shape, line) * at.level.count + first)),
          inputs(at.partitioning.shape.inputs), partitions(end - first), slots(at.level.count),
          first_slot((block + slots - first) % slots), points(at.level.points) {}

    __device__ __forceinline__ Bin sum(int64_t bin) const {
        Bin total = {}, run = {};
        int added = 0;
        for (int64_t input = 0; input < inputs; input++) {
            const int64_t start = input * slots * points + bin;
            int64_t slot = first_slot;
#pragma unroll 4
            for (int64_t partition = 0; partition < partitions; partition++) {
                add_product(run, delay_line[start + slot * points],
                            filter[start + partition * points]);
                slot = (slot > 0 ? slot : slots) - 1;
                if (++added == PRODUCTS_IN_A_RUN) {
                    total = total + run;
                    run = {};
                    added = 0;
                }
            }
        }
        return total + run;
    }

  private:
    const Bin *delay_line, *filter;
    int64_t inputs, partitions, slots, first_slot, points;
};

template <class Real>
static __global__ void write_roots(const __grid_constant__ LevelState<Real> at) {
    for (int64_t node = first_in_grid(); node < 2 * at.level.size; node += grid_stride())
        at.roots()[node] = root_of_node<Real>(static_cast<int>(node));
}

// A block for each partition of each pair of channels.
template <class Real>
static __global__ void __launch_bounds__(MAX_WINDOW_THREADS, 1)
    transform_partitions(const __grid_constant__ LevelState<Real> at,
                         const __grid_constant__ Response response) {
    const Level &level = at.level;
    const Window<Real> window(level, at.roots());
    const Lines &lines = response.lines;
    const Real *taps =
        static_cast<const Real *>(lines.data) + line_offset(&lines, blockIdx.x / level.count);
    const int64_t first = level.first_tap + blockIdx.x % level.count * level.size;
    for (int part = 0; part < at.partitioning.parts; part++) {
        for (int n = threadIdx.x; n < level.size; n += blockDim.x) {
            const bool exists =
                part < at.partitioning.shape.filter_parts && first + n < at.partitioning.shape.taps;
            const Real tap = exists ? taps[(first + n) * lines.stride + part] : 0;
            window.sample(false, n, part) = part == 1 && response.conjugate ? -tap : tap;
            window.sample(true, n, part) = 0;
        }
    }
    at.keep(window, at.spectrum(level.filter_at, blockIdx.x));
}

// A block for each input channel, with a double of shared memory for each thread.
template <class Real>
static __global__ void prepare_guard(const __grid_constant__ LevelState<Real> at,
                                     const __grid_constant__ Response response) {
    const Guard guard = at.guard();
    double *gains = reinterpret_cast<double *>(dynamic_shared());
    gains[threadIdx.x] = keep_taps(&guard, &response, blockIdx.x, threadIdx.x,
                                   at.partitioning.shape.taps, blockDim.x);
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    double gain = 0;
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        gain += gains[thread];
    set_limit(&guard, blockIdx.x, gain);
}

// A block for each input line.
template <class Real>
static __global__ void __launch_bounds__(MAX_WINDOW_THREADS, 1)
    run_forward(const __grid_constant__ LevelState<Real> at,
                const __grid_constant__ StageTask task) {
    const Level &level = at.level;
    const Window<Real> window(level, at.roots());
    const int64_t line = task.first + blockIdx.x, length = at.partitioning.history_length;
    const int64_t later = task.block * level.size % length;
    const int64_t earlier = (later > 0 ? later : length) - level.size;
    const Real *input = static_cast<const Real *>(task.samples.data);
    if (input)
        input += line_offset(&task.samples, line);
    const Guard guard = at.guard();
    const Real limit = static_cast<Real>(limit_of(&guard, line));

    for (int part = 0; part < at.partitioning.parts; part++) {
        const int64_t plane = line * at.partitioning.parts + part;
        Real *history =
            reinterpret_cast<Real *>(at.state + at.partitioning.history_at) + plane * length;
        Census census = {};
        for (int n = threadIdx.x; n < level.size; n += blockDim.x) {
            const bool is_new = n >= task.from && n < task.to;
            const Real old = task.block > 0 ? history[earlier + n] : 0;
            const Real value = n < task.from ? history[later + n]
                               : is_new && input
                                   ? input[(n - task.from) * task.samples.stride + part]
                                   : 0;
            const bool is_outlier = !(fabs(value) <= limit);
            if (is_new) {
                history[later + n] = value;
                census.has_zero |= value == 0;
                census.has_nonzero |= value != 0;
                census.has_outlier |= is_outlier;
            }
            window.sample(false, n, part) = fabs(old) <= limit ? old : 0;
            window.sample(true, n, part) = is_outlier ? 0 : value;
        }
        if (task.level > 0)
            continue;
        // These barriers also show the whole block's new history to thread 0.
        census.has_zero = __syncthreads_or(census.has_zero);
        census.has_nonzero = __syncthreads_or(census.has_nonzero);
        census.has_outlier = __syncthreads_or(census.has_outlier);
        if (threadIdx.x == 0)
            note_samples(&guard, &task, plane, census, limit);
    }
    at.keep(window,
            at.spectrum(level.delay_line_at, line * level.count + task.block % level.count));
}

// A thread for each bin of each output line.
template <class Real>
static __global__ void run_sum(const __grid_constant__ LevelState<Real> at,
                               const __grid_constant__ StageTask task) {
    const Level &level = at.level;
    for (int64_t index = task.first + first_in_grid(); index < task.end; index += grid_stride()) {
        const Terms<Real> terms(at, task.block, index / level.points, 1,
                                live_partitions(&level, task.block));
        at.spectrum(level.sums_at, 0)[index] = terms.sum(index & (level.points - 1));
    }
}

// A block for each output line.
template <class Real>
static __global__ void __launch_bounds__(MAX_WINDOW_THREADS, 1)
    run_inverse(const __grid_constant__ LevelState<Real> at,
                const __grid_constant__ StageTask task) {
    const Partitioning &partitioning = at.partitioning;
    const Level &level = at.level;
    const Window<Real> window(level, at.roots());
    const int64_t line = task.first + blockIdx.x, time = task.block * level.size;
    const Terms<Real> terms(at, task.block, line, 0, 1);
    for (int index = threadIdx.x; index < level.points; index += blockDim.x) {
        const Complex<Real> older = live_partitions(&level, task.block) > 1
                                        ? at.spectrum(level.sums_at, line)[index]
                                        : Complex<Real>{};
        window.bin(index) = terms.sum(index) + older;
    }
    window.inverse();

    const Real scale = Real{1} / static_cast<Real>(level.points);
    for (int part = 0; part < partitioning.parts; part++) {
        const int64_t plane = line * partitioning.parts + part;
        if (task.level > 0) {
            for (int n = threadIdx.x; n < level.size; n += blockDim.x)
                at.results(level, plane, time)[n] = window.sample(true, n, part) * scale;
            continue;
        }
        Real *output = static_cast<Real *>(task.samples.data) + line_offset(&task.samples, line);
        for (int n = static_cast<int>(task.from + threadIdx.x); n < task.to; n += blockDim.x) {
            Real sum = window.sample(true, n, part) * scale;
            for (int index = 1; index < partitioning.levels; index++)
                if (time >= partitioning.level[index].first_tap)
                    sum += at.results(partitioning.level[index], plane, time)[n];
            output[(n - task.from) * task.samples.stride + part] = sum;
        }
    }

    // Each thread corrects the outputs that it wrote, so no barrier is needed.
    const Guard guard = at.guard();
    for (int part = 0; task.level == 0 && part < partitioning.parts; part++) {
        if (!needs_correction(&guard, &task, line, part))
            continue;
        for (int n = static_cast<int>(task.from + threadIdx.x); n < task.to; n += blockDim.x) {
            double value = 0;
            correct_outputs(&guard, &task, line, part, n, &value, 1);
        }
    }
}

#endif
