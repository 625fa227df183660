// Sums over the few samples that matter: those that are not zero, or those that are not finite.
//
// A survey notes which segments of the input hold such samples. A warp then visits those that its
// brick reads, and adds each sample's term to all of the brick's outputs. So black areas, stars and
// a few NaNs cost little, whatever the filter's size.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_SCATTER_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_SCATTER_CUH

#include "src/compose/guard/cuda/state.cuh"

// A cell's segments are numbered as [z][y][x].
struct CellShape {
    int shift[AXES], segments[AXES];
    unsigned long long first_of_each[AXES] = {}; // a bit for each segment along the axis alone

    explicit CellShape(const BoxGrid &cells) {
        for (int axis = X, bits = 0; axis >= Z; axis--) {
            shift[axis] = bits;
            segments[axis] = static_cast<int>(cells.size[axis] / (axis == X ? WARP : 1));
            for (int segment = 0; segment < segments[axis]; segment++)
                first_of_each[axis] |= 1ULL << (segment << bits);
            while (1 << (bits - shift[axis]) < segments[axis])
                bits++;
        }
    }

    // Of the segment's first sample, given the cell's.
    __device__ __forceinline__ void move_to(int64_t (&place)[AXES], int segment) const {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            place[axis] += (segment >> shift[axis] & (segments[axis] - 1)) * (axis == X ? WARP : 1);
    }

    // A bit for each of a cell's segments that meets a region.
    __device__ __forceinline__ unsigned long long segments_in(const Box &cell,
                                                              const Box &region) const {
        unsigned long long mask = 1;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const auto bit_of = [&](int64_t coordinate) {
                return static_cast<int>(coordinate - cell.first[axis]) / (axis == X ? WARP : 1)
                       << shift[axis];
            };
            mask *= first_of_each[axis] &
                    ~0ULL << bit_of(larger(region.first[axis], cell.first[axis])) &
                    ~0ULL >> (63 - bit_of(smaller(region.last[axis], cell.last[axis])));
        }
        return mask;
    }
};

// A warp surveys one cell.
template <class T, class Tap>
static __device__ __forceinline__ void survey_cell(const Guarded<T, Tap> &guard,
                                                   const CellShape &shape, int64_t number) {
    constexpr int AT_ONCE = 8;
    int64_t channel = number;
    const Box box = guard.cells.take(channel);
    const int64_t inputs = guard.geometry.groups * guard.geometry.input_channels;
    const T *const map = guard.source.map(channel / inputs, channel % inputs);
    Cell cell = {};
#pragma unroll 1
    for (int first = 0; first < CELL_SEGMENTS; first += AT_ONCE) {
        SumOf<T> samples[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            int64_t place[AXES] = {box.first[Z], box.first[Y], box.first[X] + lane_index()};
            shape.move_to(place, first + i);
            samples[i] = guard.extended_sample(map, place);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const unsigned nonzero = __ballot_sync(ALL_LANES, !is_zero(samples[i]));
            cell.nonzero_samples += __popc(nonzero);
            cell.nonzero |= (nonzero ? 1ULL : 0) << (first + i);
            cell.non_finite |= (__any_sync(ALL_LANES, !is_finite(samples[i])) ? 1ULL : 0)
                               << (first + i);
        }
    }
    if (lane_index() == 0)
        guard.cell_states[number] = cell;
}

// One warp's sums for a brick: a lane has one column of each run. The taps must be finite.
template <class T, class Tap, bool ONLY_NON_FINITE>
class Scatter {
  public:
    using Sum = SumOf<T>;
    Sum sums[BRICK_RUNS] = {};

    __device__ __forceinline__ Scatter(const Guarded<T, Tap> &guard, const CellShape &shape,
                                       const OutputBox &brick)
        : guard(guard), shape(shape), brick(brick), region(samples_of(guard, brick)),
          cells(guard.cells, region), first_map((brick.item * guard.geometry.groups + brick.group) *
                                                guard.geometry.input_channels),
          count(cells.count * static_cast<int>(guard.geometry.input_channels)) {}

    // About how many samples add_terms would visit, or more than `most` if they are too many. The
    // rounding errors of more than MAX_SEGMENTS partial sums could break the promise.
    __device__ __forceinline__ float samples_to_visit(float most) const {
        constexpr float MAX_SEGMENTS = 1024;
        float samples = 0, segments = 0;
        for (int first = 0; first < count && samples <= most && segments <= MAX_SEGMENTS;
             first += WARP) {
            const Found found = find(first + lane_index());
            const auto own = static_cast<float>(__popcll(found.segments));
            segments += sum_over_lanes(own, WARP);
            samples += sum_over_lanes(own * found.samples_in_segment, WARP);
        }
        return segments <= MAX_SEGMENTS ? samples : INFINITY;
    }

    // Returns whether there were any.
    __device__ __forceinline__ bool add_terms() {
        bool has_terms = false, is_done = false;
        for (int first = 0; first < count && !is_done; first += WARP) {
            const unsigned long long own = find(first + lane_index()).segments;
            for_each_bit(__ballot_sync(ALL_LANES, own != 0), [&](int lane) {
                int64_t map = cells.number(first_map, first + lane);
                const Box cell = guard.cells.take(map);
                has_terms = true;
                for (auto left = __shfl_sync(ALL_LANES, own, lane); left != 0 && !is_done;
                     left &= left - 1) {
                    int64_t place[AXES] = {cell.first[Z], cell.first[Y], cell.first[X]};
                    shape.move_to(place, __ffsll(static_cast<long long>(left)) - 1);
                    add_segment(map - first_map, place);
                    is_done = ONLY_NON_FINITE && are_all_nan();
                }
            });
        }
        return has_terms;
    }

  private:
    const Guarded<T, Tap> &guard;
    const CellShape &shape;
    const OutputBox &brick;
    const Box region;
    const Overlap cells;
    const int64_t first_map;
    const int count; // of cells, in all the input channels

    static __device__ __forceinline__ Box samples_of(const GuardState &guard, const Box &outputs) {
        Box region;
#pragma unroll
        for (int along = 0; along < AXES; along++) {
            const Axis &axis = guard.geometry.axis[along];
            region.first[along] = outputs.first[along] * axis.step;
            region.last[along] = outputs.last[along] * axis.step + filter_extent(&axis) - 1;
        }
        return region;
    }

    struct Found {
        unsigned long long segments;
        float samples_in_segment;
    };

    __device__ __forceinline__ Found find(int index) const {
        if (index >= count)
            return {};
        int64_t number = cells.number(first_map, index);
        const Cell &cell = guard.cell_states[number];
        const unsigned long long segments = ONLY_NON_FINITE ? cell.non_finite : cell.nonzero;
        if (segments == 0)
            return {};
        return {segments & shape.segments_in(guard.cells.take(number), region),
                static_cast<float>(cell.nonzero_samples) / static_cast<float>(__popcll(segments))};
    }

    __device__ __forceinline__ bool are_all_nan() const {
        bool has_number = false;
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++)
            has_number |= guard.holds(brick, guard.output_in(brick, run, lane_index())) &&
                          !(isnan(as_complex(sums[run]).re) &&
                            (!Traits<Sum>::COMPLEX || isnan(as_complex(sums[run]).im)));
        return !__any_sync(ALL_LANES, has_number);
    }

    // How one output sees a segment.
    struct View {
        const Tap *row; // null if no row of taps meets it
        int distance;   // from the output's first sample to the segment's
    };

    __device__ __forceinline__ View view_of(const OutputIndex &output, const Tap *plane,
                                            const int64_t (&place)[AXES]) const {
        const Axis(&axes)[AXES] = guard.geometry.axis;
        const int64_t y = guard.tap_at(Y, place[Y] - output.position[Y] * axes[Y].step);
        const int64_t distance = place[X] - output.position[X] * axes[X].step;
        const bool meets = y >= 0 && distance > -WARP && distance < filter_extent(&axes[X]);
        return {meets ? plane + y * axes[X].taps : nullptr, meets ? static_cast<int>(distance) : 0};
    }

    __device__ __forceinline__ void add_segment(int64_t input, const int64_t (&place)[AXES]) {
        const Axis(&axes)[AXES] = guard.geometry.axis;
        const int64_t z = guard.tap_at(Z, place[Z] - region.first[Z]);
        if (z < 0)
            return;
        const int64_t x = place[X] + lane_index();
        Sum own =
            x >= region.first[X] && x <= region.last[X]
                ? guard.extended_sample(guard.input_map(brick, input), {place[Z], place[Y], x})
                : Sum{};
        if constexpr (ONLY_NON_FINITE)
            own = with_parts(own, [](RealOf<Sum> part) { return isfinite(part) ? 0 : part; });
        unsigned lanes = __ballot_sync(ALL_LANES, !is_zero(own));

        const Tap *const plane =
            guard.taps_of(brick.channel) + (input * axes[Z].taps + z) * axes[Y].taps * axes[X].taps;
        View views[BRICK_RUNS];
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++)
            views[run] = view_of(guard.output_in(brick, run, lane_index()), plane, place);
        const bool skips_zeros =
            guard.geometry.skips_zero_taps && guard.facts[brick.channel].has_zero;
        if constexpr (!Traits<Sum>::COMPLEX)
            if (!skips_zeros && axes[X].dilation == 1)
                lanes &= ~spread_nans(views, __ballot_sync(ALL_LANES, isnan(own)));

        Sum partial[BRICK_RUNS] = {};
        for_each_bit(lanes, [&](int lane) {
            const Sum sample = with_parts(
                own, [&](RealOf<Sum> part) { return __shfl_sync(ALL_LANES, part, lane); });
#pragma unroll
            for (int run = 0; run < BRICK_RUNS; run++) {
                const int tap = tap_at(views[run].distance + lane);
                if (views[run].row && tap >= 0 && !(skips_zeros && is_zero(views[run].row[tap])))
                    add_product(partial[run], sample, views[run].row[tap]);
            }
        });
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++)
            sums[run] = sums[run] + partial[run];
    }

    // An FFT's filter spans less than 2^31 samples.
    __device__ __forceinline__ int tap_at(int distance) const {
        const Axis &axis = guard.geometry.axis[X];
        if (distance < 0 || (axis.dilation > 1 && guard.dilations[X].narrow.take(distance) != 0))
            return -1;
        return distance < static_cast<int>(axis.taps) ? distance : -1;
    }

    // Any tap makes a NaN of a NaN, so a whole segment of them takes one test. Returns `nans`.
    __device__ __forceinline__ unsigned spread_nans(const View (&views)[BRICK_RUNS],
                                                    unsigned nans) {
        const auto taps = static_cast<int>(guard.geometry.axis[X].taps);
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++) {
            const int distance = views[run].distance;
            if (views[run].row && (nans & ALL_LANES << max(-distance, 0) &
                                   ALL_LANES >> max(WARP - (taps - distance), 0)))
                sums[run] = NAN;
        }
        return nans;
    }
};

#endif
