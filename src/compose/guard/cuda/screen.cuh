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
#include "src/compose/guard/cuda/samples.cuh"

constexpr int SCREEN_THREADS = 256, SCREEN_WARPS = SCREEN_THREADS / WARP;
constexpr int SCREEN_BLOCKS = 4; // in a multiprocessor

// How the work is shared out. A *team* is one block of threads. It judges some blocks of outputs, a
// thread for each channel, and then its warps share the boxes of those that are not cleared. Where
// blocks are few, several teams judge the same one and each screens a part.
struct Screening {
    FftBlocks fft;
    Boxes boxes;                   // in a block
    Divisor turns;                 // in a block; a warp screens a few boxes in each
    Divisor blocks_in_team, parts; // one of which is 1
    int blocks, teams;             // of a group; and those that differ in their blocks
    int lane_bits = 0;             // the lanes that share a box lie side by side along X

    // A lane reads common samples along two dimensions, in batches that run along the inner one.
    struct Sweep {
        int dimension, length;
        int64_t pitch;
    } inner = {}, outer = {};
    float readable = 0; // samples in a box; 0 if boxes are not screened

    Screening(const Geometry &geometry, const FftBlocks &fft, const BoxGrid &blocks_in_map,
              int processors)
        : fft(fft), boxes(BoxGrid{}),
          blocks(static_cast<int>(geometry.batch * geometry.groups * blocks_in_map.total)) {
        const ScreenShape shape = choose_screen(&geometry, &blocks_in_map);
        if (shape.likely_reads > 0) {
            boxes = Boxes(box_grid(blocks_in_map.size, shape.box));
            choose_sweeps(geometry, shape);
            turns = Divisor(divide_up(boxes.total.value, WARP >> lane_bits));
        }
        const int resident = processors * SCREEN_BLOCKS;
        blocks_in_team = Divisor(smaller(divide_up(blocks, resident), SCREEN_THREADS));
        teams = static_cast<int>(divide_up(blocks, blocks_in_team.value));
        parts =
            Divisor(larger(smaller(resident / blocks, divide_up(turns.value, SCREEN_WARPS)), 1));
    }

  private:
    // A lane should have a dozen samples to read, but a box at least a sector's worth of lanes.
    void choose_sweeps(const Geometry &geometry, const ScreenShape &shape) {
        constexpr int64_t MAX_LOADS = 1 << 16; // keeps a float's sum of roots accurate
        lane_bits = bits_within(
            smaller(shape.common[X], larger(static_cast<int64_t>(shape.likely_reads / 12), 8)));
        for (int dimension = 0; dimension < DIMENSIONS; dimension++) {
            const int spacing = dimension == X ? 1 << lane_bits : 1;
            const Sweep sweep = {
                dimension,
                static_cast<int>(smaller(divide_up(shape.common[dimension], spacing), MAX_SPAN)),
                spacing * (dimension == CHANNEL ? geometry.input_channel_stride
                                                : geometry.axis[dimension].input_stride)};
            if (sweep.length > inner.length) {
                outer = inner;
                inner = sweep;
            } else if (sweep.length > outer.length) {
                outer = sweep;
            }
        }
        inner.length = static_cast<int>(smaller(inner.length, MAX_LOADS));
        outer.length = static_cast<int>(smaller(outer.length, MAX_LOADS / inner.length));
        readable = static_cast<float>(inner.length * outer.length << lane_bits);
    }
};

// A block that is not cleared, in all the output channels of its group. Each box must show a sum
// of sqrt(scale |x|), where no term is above 1, that reaches the demand.
struct alignas(VECTOR_BYTES) Suspect {
    Inside inside;
    int size[AXES], block;
    double scale;
    float demand;
};

// A team's shared memory.
struct Docket {
    int count;
    unsigned demands[SCREEN_THREADS]; // a float's bits, for each block
    Suspect suspects[SCREEN_THREADS];
};

template <class T, class Tap>
class Screener {
  public:
    using Real = typename Guarded<T, Tap>::Real;

    __device__ __forceinline__ Screener(const Guarded<T, Tap> &guard, const Screening &screening)
        : guard(guard), screening(screening), docket(*shared_at<Docket>(0)),
          team(static_cast<int>(blockIdx.x)), part(screening.parts.take(team)) {}

    // All threads must call this.
    __device__ __forceinline__ void run() const {
        docket.demands[thread_index()] = 0;
        if (thread_index() == 0)
            docket.count = 0;
        __syncthreads();
        wait_for_previous_kernel();
        for_each_in_block(screening.blocks_in_team.value * guard.channels_in_group.value,
                          [&](int output) {
                              const int entry = screening.blocks_in_team.take(output);
                              if (block_at(entry) < screening.blocks)
                                  judge_channel(entry, output);
                          });
        __syncthreads();
        if (docket.demands[thread_index()] != 0)
            docket.suspects[atomicAdd(&docket.count, 1)] = suspect_at(thread_index());
        __syncthreads();
#pragma unroll 1
        for (int task = part * SCREEN_WARPS + warp_index();
             task < docket.count * screening.turns.value;
             task += screening.parts.value * SCREEN_WARPS) {
            int entry = task;
            const int turn = screening.turns.take(entry);
            screen_boxes(docket.suspects[entry], turn);
        }
    }

  private:
    static constexpr int LOADS = sizeof(T) > sizeof(double) ? 4 : 8; // that a lane has in flight
    const Guarded<T, Tap> &guard;
    const Screening &screening;
    Docket &docket;
    int team, part;

    // A team's blocks lie far apart, since those that need screening tend to be neighbours.
    __device__ __forceinline__ int block_at(int entry) const {
        return entry * screening.teams + team;
    }

    __device__ __forceinline__ int block_of_channel(int block, int output) const {
        const int in_map = guard.blocks.total.take(block);
        return (block * guard.channels_in_group.value + output) * guard.blocks.total.value + in_map;
    }

    static __device__ __forceinline__ Real scale_for(const SampleReport &samples) {
        return fmin(1 / static_cast<Real>(samples.largest.bound<Real>()),
                    static_cast<Real>(IS_SAME<Real, float> ? FLT_MAX : DBL_MAX));
    }

    __device__ __forceinline__ void judge_channel(int entry, int output) const {
        const int block = block_of_channel(block_at(entry), output);
        int map = guard.blocks.total.quotient(block);
        const int channel = guard.channels.take(map);
        const SampleReport samples = guard.samples_report(block_at(entry));
        const SumReport sums = guard.reports.sums[guard.blocks_per_report.quotient(block)];
        const TapFacts taps = guard.facts[channel];
        Verdict verdict =
            judge(guard, screening.fft, samples, sums, taps, guard.activations.of(channel).bias);
        if (verdict.ruling == Ruling::DOUBTED) {
            const auto square =
                static_cast<float>(verdict.limit * scale_for(samples) * taps.reciprocals);
            const float demand = 1.01F * (quick_root(square) + static_cast<float>(taps.negligible));
            if (demand > 0 && demand <= screening.readable) {
                verdict.ruling = Ruling::SCREENED;
                atomicMax(&docket.demands[entry], __float_as_uint(demand));
            }
        }
        if (part > 0)
            return;
        guard.verdicts[block] = verdict;
        if (verdict.ruling != Ruling::CLEARED && verdict.ruling != Ruling::SCREENED)
            MANY_WARPS.raise(guard.tally->has_doubts);
        if (samples.has_non_finite)
            MANY_WARPS.raise(guard.tally->has_non_finite);
    }

    __device__ __forceinline__ Suspect suspect_at(int entry) const {
        const int block = block_at(entry);
        const Region region = guard.region_of(guard.blocks, block_of_channel(block, 0));
        return {Samples<T>(guard.source, guard.geometry, region),
                {region.size[Z], region.size[Y], region.size[X]},
                block,
                scale_for(guard.samples_report(block)),
                __uint_as_float(docket.demands[entry])};
    }

    // The samples that one lane may read.
    struct Common {
        int64_t offset;
        int inner, outer; // their counts
    };

    // All lanes of the warp must call this.
    __device__ __forceinline__ void screen_boxes(const Suspect &suspect, int turn) const {
        const int lanes = 1 << screening.lane_bits, lane = lane_index() & (lanes - 1);
        int rest = (turn * WARP + lane_index()) >> screening.lane_bits;
        int first[AXES], last[AXES], count[DIMENSIONS];
        screening.boxes.take(rest, first);
        bool exists = rest == 0, has_samples = true;
        Common common = {suspect.inside.origin, 0, 0};
        count[CHANNEL] = static_cast<int>(guard.geometry.input_channels);
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const FilterAxis &filter = guard.filter[axis];
            first[axis] *= screening.boxes.size[axis];
            last[axis] = min(first[axis] + screening.boxes.size[axis], suspect.size[axis]) - 1;
            exists &= first[axis] <= last[axis];
            const int begin =
                max(last[axis] * filter.step, suspect.inside.begin[axis]) + (axis == X ? lane : 0);
            const int reach = filter.dilation.value > 1 ? 1 : filter.extent;
            count[axis] = min(first[axis] * filter.step + reach, suspect.inside.end[axis]) - begin;
            has_samples &= count[axis] > 0;
            common.offset += begin * guard.source.stride[axis];
        }
        count[X] = (count[X] + lanes - 1) >> screening.lane_bits;
#pragma unroll
        for (int dimension = 0; dimension < DIMENSIONS; dimension++) {
            common.inner = dimension == screening.inner.dimension ? count[dimension] : common.inner;
            common.outer = dimension == screening.outer.dimension ? count[dimension] : common.outer;
        }
        if (!exists || !has_samples)
            common.outer = 0;
        if (!meets_demand(common, exists ? suspect.demand : 0, static_cast<Real>(suspect.scale)))
            doubt_bricks(suspect.block, first, last, lane);
    }

    __device__ __forceinline__ bool meets_demand(Common common, float demand, Real scale) const {
        const int batch = screening.inner.length > LOADS ? 2 * LOADS : LOADS;
        float roots = 0;
        int outer = 0, inner = 0;
        while (__any_sync(ALL_LANES, roots < demand && outer < common.outer) &&
               outer < screening.outer.length) {
            const int count = roots < demand && outer < common.outer ? common.inner - inner : 0;
            const int64_t offset =
                common.offset + outer * screening.outer.pitch + inner * screening.inner.pitch;
            const float own = batch > LOADS ? sum_roots<2 * LOADS>(offset, count, scale)
                                            : sum_roots<LOADS>(offset, count, scale);
            roots += sum_over_lanes(own, 1 << screening.lane_bits);
            inner += batch;
            if (inner >= screening.inner.length) {
                inner = 0;
                outer++;
            }
        }
        return roots >= demand;
    }

    // NaN counts as zero. An infinity decides the output, unless its tap is negligible.
    template <int MOST>
    __device__ __forceinline__ float sum_roots(int64_t offset, int count, Real scale) const {
        T values[MOST] = {};
#pragma unroll
        for (int i = 0; i < MOST; i++, offset += screening.inner.pitch)
            if (i < count)
                values[i] = guard.source.data[offset];
        float sum = 0;
#pragma unroll
        for (const T &value : values)
            sum +=
                quick_root(__saturatef(static_cast<float>(size_of(guard.value_of(value)) * scale)));
        return sum;
    }

    __device__ __forceinline__ void doubt_bricks(int block, const int (&first)[AXES],
                                                 const int (&last)[AXES], int lane) const {
        const int x_bits = guard.brick_width_bits, y_bits = BRICK_BITS - x_bits;
        MANY_WARPS.raise(guard.tally->has_doubts);
#pragma unroll 1
        for (int z = first[Z]; z <= last[Z]; z++)
#pragma unroll 1
            for (int y = first[Y] >> y_bits; y <= last[Y] >> y_bits; y++)
#pragma unroll 1
                for (int x = (first[X] >> x_bits) + lane; x <= last[X] >> x_bits;
                     x += 1 << screening.lane_bits)
                    guard.doubts[guard.bricks.number_of(block, {z, y, x})] = true;
    }
};

template <class T, class Tap>
static __global__ void __launch_bounds__(SCREEN_THREADS, SCREEN_BLOCKS)
    screen_blocks(const __grid_constant__ Guarded<T, Tap> guard,
                  const __grid_constant__ Screening screening) {
    Screener<T, Tap>(guard, screening).run();
}

#endif
