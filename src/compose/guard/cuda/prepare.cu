// Prepares the guard's part of a filter: the plain taps, and the TapFacts of each output channel.
// One kernel runs before the solver prepares its spectra, and one after.
#include "direct/cuda/plain_taps.cuh"
#include "internal/children.h"
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/reports.cuh"
#include "src/compose/guard/cuda/tap_facts.cuh"

constexpr int THREADS = 128;

struct PreparedGuard {
    unsigned *has_whole_taps;
    Largest *gains;
    TapFacts *facts, *slice_facts;
    int64_t inputs, slices;
};

// Merges every thread's facts in a fixed order, and gives all of them the result.
static __device__ TapFacts merged_in_block(const TapFacts &own) {
    TapFacts *const all = shared_at<TapFacts>(0);
    const int thread = thread_index();
    __syncthreads();
    all[thread] = own;
    for (int distance = THREADS / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (thread < distance)
            all[thread].merge(all[thread + distance]);
    }
    __syncthreads();
    return all[0];
}

// Where the taps lie that one window of samples meets.
struct TapWindows {
    WideDivisor period; // of the axis, in packed taps
    int64_t spacing;    // 0 if there are none

    TapWindows(const Geometry &geometry, const FftBlocks &blocks) {
        const Axis &axis = geometry.axis[blocks.window_axis];
        const int64_t stride = blocks.window_axis == X ? 1 : geometry.axis[X].taps;
        period = WideDivisor(axis.taps * stride);
        spacing = axis.dilation == 1 ? blocks.window_spacing * stride : 0;
    }

    // Each tap is in up to WINDOW_SAMPLES windows, so each of those gets that share of the least.
    template <class Tap>
    __device__ double weight_from(const Tap *taps, int64_t index, int64_t end) const {
        const int64_t reach = (WINDOW_SAMPLES - 1) * spacing;
        int64_t rest = index;
        if (spacing == 0 || index + reach >= end || period.take(rest) + reach >= period.value)
            return 0;
        double least = INFINITY;
#pragma unroll
        for (int i = 0; i < WINDOW_SAMPLES; i++)
            least = fmin(least, double{size_of(taps[index + i * spacing])});
        return least / WINDOW_SAMPLES;
    }
};

static __device__ double square(double value) {
    return value * value;
}

template <class Tap>
static __device__ void note_tap(TapFacts &facts, Tap tap, int64_t index) {
    const auto parts = as_complex(tap);
    const double size = size_of(tap);
    facts.sizes += size;
    facts.largest_index = size > facts.largest ? index : facts.largest_index;
    facts.largest = fmax(facts.largest, size);
    if (size > 0)
        facts.least = fmin(facts.least, Traits<Tap>::COMPLEX ? 0.0 : parts.re);
    facts.has_fraction |= parts.re != rint(parts.re) || parts.im != rint(parts.im);
    facts.has_zero |= is_zero(tap);
    facts.has_non_finite |= !is_finite(tap);
    facts.has_nan |= isnan(parts.re) || isnan(parts.im);
}

// A block packs one slice and finds its facts. Those that need its largest or its mean tap take a
// second look. It also clears what the solver's kernels and merge_slices will raise.
template <class Tap>
static __global__ void __launch_bounds__(THREADS)
    pack_slices(const __grid_constant__ Geometry geometry,
                const __grid_constant__ Weights<Tap> weights, TapWindows windows,
                double negligible_share, PreparedGuard prepared, Tap *all_taps) {
    const int64_t channel = blockIdx.x / prepared.slices, terms = terms_in_sum(&geometry);
    const int64_t begin = blockIdx.x % prepared.slices * SLICE_TAPS;
    const int64_t end = smaller(begin + SLICE_TAPS, terms);
    Tap *const taps = all_taps + channel * terms;
    if (first_in_grid() == 0)
        *prepared.has_whole_taps = 0;
    for (int64_t input = thread_index(); begin == 0 && input < prepared.inputs; input += THREADS)
        prepared.gains[channel * prepared.inputs + input] = {};

    TapFacts first;
    for (int64_t index = begin + thread_index(); index < end; index += THREADS) {
        taps[index] = plain_tap(geometry, weights, channel * terms + index);
        note_tap(first, taps[index], index);
    }
    first = merged_in_block(first);

    TapFacts second;
    const double negligible = negligible_share * first.sizes / static_cast<double>(end - begin);
    double squares = 0;
    for (int64_t index = begin + thread_index(); index < end; index += THREADS) {
        const auto parts = as_complex(taps[index]);
        const double size = size_of(parts);
        if (size > 0)
            squares += square(parts.re / first.largest) + square(parts.im / first.largest);
        if (size > negligible)
            second.reciprocals += 1 / size;
        else
            second.negligible++;
        second.window_weight += windows.weight_from(taps, index, end);
    }
    second.norm = first.largest * sqrt(squares);
    first.merge(merged_in_block(second));
    if (thread_index() == 0)
        prepared.slice_facts[blockIdx.x] = first;
}

// A block for each output channel.
static __global__ void __launch_bounds__(THREADS) merge_slices(PreparedGuard prepared) {
    const int64_t channel = blockIdx.x;
    TapFacts facts;
    for (int64_t slice = thread_index(); slice < prepared.slices; slice += THREADS)
        facts.merge(prepared.slice_facts[channel * prepared.slices + slice]);
    for (int64_t input = thread_index(); input < prepared.inputs; input += THREADS)
        facts.gain += prepared.gains[channel * prepared.inputs + input].bound<double>();
    facts = merged_in_block(facts);
    if (thread_index() > 0)
        return;
    prepared.facts[channel] = facts;
    if (!facts.has_fraction)
        *prepared.has_whole_taps = 1;
}

olaconv_status prepare_guard_on_gpu(const FilterJob *job) {
    constexpr int SHARED_BYTES = THREADS * sizeof(TapFacts);
    const Geometry &geometry = *job->geometry;
    const GuardFilterLayout layout = guard_filter_layout(&geometry);
    char *const start = static_cast<char *>(job->prepared);
    const PreparedGuard prepared = {reinterpret_cast<unsigned *>(start),
                                    reinterpret_cast<Largest *>(start + layout.gains),
                                    reinterpret_cast<TapFacts *>(start + layout.facts),
                                    reinterpret_cast<TapFacts *>(start + layout.slice_facts),
                                    geometry.input_channels,
                                    layout.slices};
    const int64_t channels = geometry.groups * geometry.output_channels;
    // For random taps, this balances the two terms of what screen.cuh needs.
    const double negligible_share = 0.2 / sqrt(sqrt(static_cast<double>(terms_in_sum(&geometry))));
    TRY(with_sum_type(geometry.tap_dtype, [&]<class Tap>(Tap) {
        return launch(pack_slices<Tap>, {channels * layout.slices, THREADS, SHARED_BYTES},
                      job->stream, geometry, Weights<Tap>(*job),
                      TapWindows(geometry, job->candidate->children.node[0]->candidate.blocks),
                      negligible_share, prepared, reinterpret_cast<Tap *>(start + layout.taps));
    }));
    const GainReports gains = {prepared.gains};
    FilterJob reporting = *job;
    reporting.gains = &gains;
    TRY(prepare_child(&reporting, 0));
    return launch(merge_slices, {channels, THREADS, SHARED_BYTES}, job->stream, prepared);
}
