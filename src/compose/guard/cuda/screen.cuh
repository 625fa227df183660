// Judges each block, and clears whole boxes of its outputs from a few of their samples.
//
// The outputs of a box about half the filter's size all read some *common* samples:
//
//     first output's samples   |--------------------|
//     last output's samples              |--------------------|
//     common                             |----------|
//
// Which taps those meet differs, but by the Cauchy-Schwarz inequality, for any taps,
//
//     A  >=  sum of |w| |x|  >=  (sum of sqrt|x|)^2 / (sum of 1 / |w|)
//
// The smallest taps would swamp the divisor. So they are left out, and as many of the largest
// samples with them. For n random taps about n^(3/4) samples suffice, a small part of the input.
// The bricks of a box that is not cleared are put in doubt.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_SCREEN_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_SCREEN_CUH

#include "src/compose/guard/cuda/judge.cuh"

constexpr int SCREEN_THREADS = 128;

static inline int power_of_two_within(int64_t limit) {
    int power = 1;
    while (power < WARP && 2 * power <= limit)
        power *= 2;
    return power;
}

// How the work is shared out. A *sheet* is some boxes of one block, in all the output channels of
// a group. A few lanes judge it, and if it is not cleared, their whole warp screens it.
struct Screening {
    static constexpr int CHANNEL = AXES, DIMENSIONS = AXES + 1, LOADS_AT_ONCE = 8;
    FftBlocks fft;
    Boxes boxes; // in a block
    WideDivisor sheets_in_block, groups;
    int64_t boxes_in_sheet, sheets;
    int lanes_per_sheet, lanes_per_box;

    // A lane reads the common samples in batches, which run along the `inner` dimension.
    float common_samples; // 0 if boxes are not screened
    Divisor batches_along[DIMENSIONS];
    int batches = 1, inner = X, spacing[DIMENSIONS] = {1, 1, 1, 1};

    Screening(const Geometry &geometry, const FftBlocks &blocks, int64_t blocks_in_map,
              int processors)
        : fft(blocks), groups(geometry.groups) {
        int64_t size[AXES], common[DIMENSIONS];
        common_samples = choose_boxes(geometry, size, common);
        boxes = Boxes(box_grid(fft.outputs, size));
        lanes_per_box = common_samples > 0 ? power_of_two_within(common[X]) : WARP;
        if (common_samples > 0)
            choose_batches(common);

        const int64_t all_blocks = geometry.batch * geometry.groups * blocks_in_map;
        const int64_t warps = int64_t{processors} * 64;
        boxes_in_sheet =
            round_up(smaller(divide_up(all_blocks * boxes.in_map, 2 * warps), boxes.in_map),
                     WARP / lanes_per_box);
        sheets_in_block = WideDivisor(divide_up(boxes.in_map, boxes_in_sheet));
        sheets = all_blocks * sheets_in_block.value;
        lanes_per_sheet = static_cast<int>(larger(WARP / power_of_two_within(sheets / warps),
                                                  power_of_two_within(geometry.output_channels)));
    }

    int64_t blocks_of_threads() const {
        return divide_up(sheets * lanes_per_sheet, SCREEN_THREADS);
    }

  private:
    // Returns the number of common samples, or 0 if reading them would cost more than it saves.
    float choose_boxes(const Geometry &geometry, int64_t (&size)[AXES],
                       int64_t (&common)[DIMENSIONS]) const {
        constexpr int64_t MAX_OUTPUTS = 1 << 15, MAX_COMMON = 1 << 24;
        for (int along = 0; along < AXES; along++) {
            // Padding of more than half the filter leaves the first box without common samples.
            const Axis &axis = geometry.axis[along];
            const int64_t parts = axis.pad <= axis.taps / 2 ? 2 : axis.taps < 4096 ? 4 : 8;
            size[along] = axis.dilation > 1
                              ? 1
                              : even_part(fft.outputs[along], axis.taps / parts / axis.step + 1);
        }
        while (saturating_product(size[Z] * size[Y], size[X]) > MAX_OUTPUTS) {
            int64_t &longest = size[X] >= larger(size[Y], size[Z]) ? size[X]
                               : size[Y] >= size[Z]                ? size[Y]
                                                                   : size[Z];
            longest = divide_up(longest, 2);
        }
        int64_t samples = common[CHANNEL] = geometry.input_channels;
        for (int along = 0; along < AXES; along++) {
            const Axis &axis = geometry.axis[along];
            common[along] = axis.dilation > 1 ? 1
                                              : smaller(axis.taps - (size[along] - 1) * axis.step,
                                                        MAX_COMMON / 2);
            samples = saturating_product(samples, common[along]);
        }
        const double likely_reads = 0.6 * pow(static_cast<double>(terms_in_sum(&geometry)), 0.75);
        const int64_t outputs = size[Z] * size[Y] * size[X] * geometry.output_channels;
        if (likely_reads < static_cast<double>(smaller(samples, 8 * outputs)) &&
            samples <= MAX_COMMON)
            return static_cast<float>(samples);
        size[Z] = 1;
        size[Y] = smaller(fft.outputs[Y], 64);
        size[X] = smaller(fft.outputs[X], 4096 / size[Y]);
        return 0;
    }

    void choose_batches(const int64_t (&common)[DIMENSIONS]) {
        spacing[X] = lanes_per_box;
        for (int dimension = 0; dimension < DIMENSIONS; dimension++)
            if (divide_up(common[inner], spacing[inner]) < LOADS_AT_ONCE &&
                common[dimension] > divide_up(common[inner], spacing[inner]) && dimension != X)
                inner = dimension;
        for (int dimension = 0; dimension < DIMENSIONS; dimension++) {
            batches_along[dimension] =
                Divisor(divide_up(common[dimension], int64_t{spacing[dimension]} *
                                                         (dimension == inner ? LOADS_AT_ONCE : 1)));
            batches *= batches_along[dimension].value;
        }
    }
};

// What a sheet's boxes must show: a sum of sqrt(scale |x|), where no term is above 1.
template <class Real>
struct Demand {
    float roots;
    Real scale;
};

// Leaves the limits of a sheet's block. All lanes of the warp must call this.
template <class T, class Tap>
static __device__ __forceinline__ auto judge_sheet(const Guarded<T, Tap> &guard,
                                                   const Screening &screening, int64_t sheet) {
    using Real = typename Guarded<T, Tap>::Real;
    Demand<Real> demand = {0, 0};
    if (sheet < screening.sheets) {
        const int64_t block = screening.sheets_in_block.quotient(sheet);
        const SampleReport samples = guard.reports.samples[block];
        if (samples.has_non_finite)
            guard.tally->has_non_finite = 1;
        const double largest = samples.largest.bound<Real>();
        demand.scale =
            static_cast<Real>(fmin(1 / largest, IS_SAME<Real, float> ? FLT_MAX : DBL_MAX));

        const auto blocks = static_cast<unsigned>(guard.blocks.in_map);
        const int64_t outputs = guard.geometry.output_channels;
        const unsigned map = static_cast<unsigned>(block) / blocks;
        int64_t item = map;
        const int64_t group = screening.groups.take(item);
        for (int64_t output = lane_index() % screening.lanes_per_sheet; output < outputs;
             output += screening.lanes_per_sheet) {
            const int64_t report = block + (map * (outputs - 1) + output) * blocks;
            const int64_t channel = group * outputs + output;
            const double limit =
                limit_of(guard, screening.fft, samples, guard.reports.sums[report], channel);
            guard.limits[report] = limit;
            if (limit == ALL_CLEARED)
                continue;
            const TapFacts &taps = guard.facts[channel];
            const auto roots = static_cast<float>(
                1.01 * (sqrt(limit * demand.scale * taps.reciprocals) + taps.negligible));
            demand.roots = fmaxf(demand.roots, roots > 0 ? roots : INFINITY);
        }
    }
    for (int distance = screening.lanes_per_sheet / 2; distance > 0; distance /= 2)
        demand.roots = fmaxf(demand.roots, __shfl_xor_sync(ALL_LANES, demand.roots, distance));
    return demand;
}

// Whether the samples that are common to a box meet the demand. All lanes of the warp must call
// this, and those of a box that does not exist are told yes.
template <class T, class Tap, class Real>
static __device__ __forceinline__ bool
meets_demand(const Guarded<T, Tap> &guard, const Screening &screening, const OutputBox &box,
             bool exists, Demand<Real> demand) {
    constexpr int DIMENSIONS = Screening::DIMENSIONS, CHANNEL = Screening::CHANNEL;
    const int lane = lane_index() % screening.lanes_per_box;
    int count[DIMENSIONS];
    int64_t stride[DIMENSIONS], start = 0;
    count[CHANNEL] = static_cast<int>(guard.geometry.input_channels);
    stride[CHANNEL] = guard.source.channel_stride;
    auto samples = static_cast<float>(count[CHANNEL]);
#pragma unroll
    for (int along = 0; along < AXES; along++) {
        const Axis &axis = guard.geometry.axis[along];
        const int64_t begin = larger(box.last[along] * axis.step - axis.pad, 0);
        const int64_t end =
            smaller(box.first[along] * axis.step - axis.pad + (axis.dilation > 1 ? 1 : axis.taps),
                    axis.input);
        count[along] = static_cast<int>(smaller(larger(end - begin, 0), INT32_MAX));
        samples *= static_cast<float>(count[along]);
        stride[along] = axis.input_stride;
        start += (smaller(begin, axis.input) + (along == X ? lane : 0)) * stride[along];
    }
    count[X] -= lane;

    const T *const map = guard.input_map(box, 0);
    float roots = 0;
    const auto lacks = [&] { return exists && roots < demand.roots && samples >= demand.roots; };
    for (int batch = 0; batch < screening.batches && __any_sync(ALL_LANES, lacks()); batch++) {
        int rest = batch, left = 0;
        int64_t offset = start, pitch = 0;
        bool is_inside = lacks();
#pragma unroll
        for (int turn = 0; turn < DIMENSIONS; turn++) {
            const int dimension = turn < AXES ? X - turn : CHANNEL;
            const bool is_inner = dimension == screening.inner;
            const int place = screening.batches_along[dimension].take(rest) *
                              screening.spacing[dimension] *
                              (is_inner ? Screening::LOADS_AT_ONCE : 1);
            is_inside &= place < count[dimension];
            offset += place * stride[dimension];
            left = is_inner ? count[dimension] - place : left;
            pitch = is_inner ? screening.spacing[dimension] * stride[dimension] : pitch;
        }
        T values[Screening::LOADS_AT_ONCE] = {};
#pragma unroll
        for (int i = 0; i < Screening::LOADS_AT_ONCE; i++)
            if (is_inside && i * screening.spacing[screening.inner] < left)
                values[i] = map[offset + i * pitch];
        // NaN counts as zero. An infinity decides the output, unless its tap is negligible.
        float own = 0;
#pragma unroll
        for (const T &value : values)
            own += quick_root(
                __saturatef(static_cast<float>(size_of(guard.value_of(value)) * demand.scale)));
        roots += sum_over_lanes(own, screening.lanes_per_box);
    }
    return !exists || roots >= demand.roots;
}

template <class T, class Tap, class Real>
static __device__ __forceinline__ void screen_sheet(const Guarded<T, Tap> &guard,
                                                    const Screening &screening, int64_t sheet,
                                                    Demand<Real> demand) {
    const int64_t begin = screening.sheets_in_block.take(sheet) * screening.boxes_in_sheet;
    const int64_t end = smaller(begin + screening.boxes_in_sheet, screening.boxes.in_map);
    const int64_t outputs = guard.geometry.output_channels;
    const auto blocks = static_cast<unsigned>(guard.blocks.in_map);
    const OutputBox block = guard.output_box(
        guard.blocks, sheet + static_cast<unsigned>(sheet) / blocks * (outputs - 1) * blocks);
    const int lanes = screening.lanes_per_box, lane = lane_index();
    bool has_doubts = false;
    for (int64_t first = begin; first < end; first += WARP / lanes) {
        int64_t number = first + lane / lanes;
        bool exists = number < end;
        const Box within = screening.boxes.take(number);
        OutputBox box = block;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            box.first[axis] += within.first[axis];
            box.last[axis] = smaller(block.first[axis] + within.last[axis], block.last[axis]);
            exists &= box.first[axis] <= box.last[axis];
        }
        if (demand.roots <= screening.common_samples
                ? meets_demand(guard, screening, box, exists, demand)
                : !exists)
            continue;
        has_doubts = true;
        const Overlap bricks(guard.bricks, box);
        for (int index = lane % lanes; index < bricks.count; index += lanes) {
            const int64_t brick = bricks.number(block.map, index);
            for (int64_t output = 0; output < outputs; output++)
                guard.doubts[brick + output * guard.bricks.in_map] = true;
        }
    }
    if (has_doubts && !guard.tally->has_doubts)
        guard.tally->has_doubts = 1;
}

template <class T, class Tap>
static __global__ void __launch_bounds__(SCREEN_THREADS)
    screen_blocks(const __grid_constant__ Guarded<T, Tap> guard,
                  const __grid_constant__ Screening screening) {
    const int lanes = screening.lanes_per_sheet, lane = lane_index();
    const int64_t first_sheet = first_in_grid() / WARP * (WARP / lanes);
    wait_for_previous_kernel();
    const auto demand = judge_sheet(guard, screening, first_sheet + lane / lanes);
    for_each_bit(__ballot_sync(ALL_LANES, demand.roots > 0 && lane % lanes == 0), [&](int judge) {
        screen_sheet(guard, screening, first_sheet + judge / lanes,
                     decltype(demand){__shfl_sync(ALL_LANES, demand.roots, judge),
                                      __shfl_sync(ALL_LANES, demand.scale, judge)});
    });
}

#endif
