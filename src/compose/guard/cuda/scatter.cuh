// Sums over the few samples that matter: those that are not zero, or those that are not finite.
//
// A warp visits the segments in which the survey found such samples, and adds each sample's term to
// all of a brick's outputs. So black areas, stars and a few NaNs cost little, whatever the filter's
// size.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_SCATTER_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_SCATTER_CUH

#include "src/compose/guard/cuda/brick.cuh"
#include "src/compose/guard/cuda/survey.cuh"

// One warp's sums for a brick, over either the finite samples or the rest. The taps must be finite.
template <class T, class Tap, bool ONLY_NON_FINITE>
class Scatter {
  public:
    using Sum = SumOf<T>;
    Sum sums[BRICK_RUNS] = {};

    __device__ __forceinline__ Scatter(const Guarded<T, Tap> &guard, const CellShape &shape,
                                       const Brick<T, Tap> &brick)
        : guard(guard), shape(shape), brick(brick),
          count(shape.under_brick.total.value * static_cast<int>(guard.geometry.input_channels)),
          skips_zeros(ONLY_NON_FINITE && guard.geometry.skips_zero_taps &&
                      guard.facts[brick.channel].has_zero),
          has_positive_taps(guard.facts[brick.channel].least > 0 &&
                            !guard.facts[brick.channel].has_zero) {
        int place[AXES];
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const int64_t first = brick.first[axis] * guard.geometry.axis[axis].step;
            place[axis] = static_cast<int>(first >> shape.bits[axis]);
            skew[axis] = static_cast<int>(first & (shape.cells.size[axis] - 1));
            span[axis] = guard.filter[axis].span(brick.size[axis]);
        }
        first_cell =
            shape.cells.number_of(brick.item * shape.inputs.value +
                                      brick.group * static_cast<int>(guard.geometry.input_channels),
                                  place);
    }

    // About how long add_terms would take, counted in samples, or more than `most`. The rounding
    // errors of more than MAX_SEGMENTS partial sums could break the promise.
    __device__ __forceinline__ float work(float most) const {
        constexpr float MAX_SEGMENTS = 1024, SAMPLES_PER_SEGMENT = 3; // that finding one costs
        float samples = 0, segments = 0;
#pragma unroll 1
        for (int first = 0; first < count && samples <= most && segments <= MAX_SEGMENTS;
             first += WARP) {
            const Found found = find(first + lane_index());
            if (!__any_sync(ALL_LANES, found.segments != 0))
                continue;
            const auto own = static_cast<float>(__popcll(found.segments));
            segments += sum_over_lanes(own, WARP);
            samples += sum_over_lanes(own * (found.samples_in_segment + SAMPLES_PER_SEGMENT), WARP);
        }
        return segments <= MAX_SEGMENTS ? samples : INFINITY;
    }

    // Returns whether there were any.
    __device__ __forceinline__ bool add_terms() {
        bool has_terms = false, is_done = false;
#pragma unroll 1
        for (int first = 0; first < count && !is_done; first += WARP) {
            const unsigned long long own = find(first + lane_index()).segments;
            const unsigned lanes = __ballot_sync(ALL_LANES, own != 0);
            if (lanes == 0)
                continue;
            has_terms = true;
            const Samples<T> samples(guard.source, guard.geometry, brick);
            for_each_bit(lanes, [&](int lane) {
                int input = first + lane, corner[AXES];
                shape.under_brick.take(input, corner);
#pragma unroll 1
                for (auto left = __shfl_sync(ALL_LANES, own, lane); left != 0 && !is_done;
                     left &= left - 1) {
                    const int segment = __ffsll(static_cast<long long>(left)) - 1;
                    int place[AXES];
#pragma unroll
                    for (int axis = 0; axis < AXES; axis++)
                        place[axis] =
                            corner_of(corner[axis], axis) + shape.offset_of(segment, axis);
                    add_segment(samples, input, place);
                    is_done = ONLY_NON_FINITE && are_all_nan();
                }
            });
        }
        return has_terms;
    }

  private:
    const Guarded<T, Tap> &guard;
    const CellShape &shape;
    const Brick<T, Tap> &brick;
    const int count; // of cells, in all the input channels
    const bool skips_zeros, has_positive_taps;
    // Coordinates count from the brick's first sample, which lies `skew` inside the first cell.
    int first_cell, skew[AXES], span[AXES];

    __device__ __forceinline__ int corner_of(int cell, int axis) const {
        return (cell << shape.bits[axis]) - skew[axis];
    }

    struct Found {
        unsigned long long segments;
        float samples_in_segment;
    };

    __device__ __forceinline__ Found find(int index) const {
        int input = index, place[AXES], corner[AXES];
        shape.under_brick.take(input, place);
        bool is_read = index < count;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            corner[axis] = corner_of(place[axis], axis);
            is_read &= corner[axis] < span[axis];
        }
        if (!is_read)
            return {};
        const Cell &cell = guard.cell_states[first_cell + shape.cells.number_of(input, place)];
        const unsigned long long segments = ONLY_NON_FINITE ? cell.non_finite : cell.nonzero;
        const auto samples = static_cast<float>(cell.nonzero_samples);
        if (segments == 0)
            return {};
        return {segments & shape.segments_in(corner, span),
                __fdividef(samples, static_cast<float>(__popcll(segments)))};
    }

    __device__ __forceinline__ bool are_all_nan() const {
        unsigned numbers = 0;
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++)
            if (!isnan(as_complex(sums[run]).re) ||
                (Traits<Sum>::COMPLEX && !isnan(as_complex(sums[run]).im)))
                numbers |= 1U << run;
        return !__any_sync(ALL_LANES, (numbers & brick.own_runs) != 0);
    }

    __device__ __forceinline__ void add_segment(const Samples<T> &samples, int input,
                                                const int (&place)[AXES]) {
        const FilterAxis(&filter)[AXES] = guard.filter;
        const int z = filter[Z].tap_at(place[Z]), x = place[X] + lane_index();
        if (z < 0)
            return;
        const T stored = x >= 0 && x < span[X] ? samples.at(input, {place[Z], place[Y], x}) : T{};
        Sum own = with_parts(guard.value_of(stored), [](RealOf<Sum> part) {
            return static_cast<bool>(isfinite(part)) != ONLY_NON_FINITE ? part : 0;
        });
        if constexpr (ONLY_NON_FINITE && !Traits<Sum>::COMPLEX)
            if (spread_alike(own, place))
                return;
        const Tap *const plane =
            guard.taps_of(brick.channel) +
            int64_t{(input * filter[Z].taps.value + z) * filter[Y].taps.value} *
                filter[X].taps.value;
        if (filter[Y].dilation.value > 1 || filter[X].dilation.value > 1)
            add_samples<true>(own, plane, place);
        else
            add_samples<false>(own, plane, place);
    }

    // How one output sees a segment.
    struct View {
        int row;      // the first tap of the row that meets it
        int distance; // from the output's first sample to the segment's; far off if no row does
    };

    template <bool IS_DILATED>
    __device__ __forceinline__ void add_samples(Sum own, const Tap *plane,
                                                const int (&place)[AXES]) {
        const FilterAxis &rows = guard.filter[Y], &columns = guard.filter[X];
        const Position position = brick.position_at(lane_index());
        View views[BRICK_RUNS];
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++) {
            const int y = rows.tap_at<IS_DILATED>(
                place[Y] - (position.y + run * guard.run_advance[Y]) * rows.step);
            views[run] = {y * columns.taps.value,
                          y < 0 ? -WARP
                                : place[X] -
                                      (position.x + run * guard.run_advance[X]) * columns.step};
        }
        const unsigned lanes = __ballot_sync(ALL_LANES, !is_zero(own));
        Sum partial[BRICK_RUNS] = {};
        Sum(&target)[BRICK_RUNS] = ONLY_NON_FINITE ? sums : partial;
        for_each_bit(lanes, [&](int lane) {
            const Sum sample = with_parts(
                own, [&](RealOf<Sum> part) { return __shfl_sync(ALL_LANES, part, lane); });
            Tap taps[BRICK_RUNS] = {};
            unsigned meets = 0;
#pragma unroll
            for (int run = 0; run < BRICK_RUNS; run++) {
                const int x = columns.tap_at<IS_DILATED>(views[run].distance + lane);
                if (x >= 0) {
                    taps[run] = plane[views[run].row + x];
                    meets |= 1U << run;
                }
            }
#pragma unroll
            for (int run = 0; run < BRICK_RUNS; run++)
                if (!ONLY_NON_FINITE || (meets >> run & 1 && !(skips_zeros && is_zero(taps[run]))))
                    add_product(target[run], sample, taps[run]);
        });
#pragma unroll
        for (int run = 0; run < BRICK_RUNS && !ONLY_NON_FINITE; run++)
            sums[run] = sums[run] + partial[run];
    }

    // Any tap leaves a NaN as it is, and a positive one an infinity. So all of a segment's samples
    // of one such value take one test, unless the filter has gaps. Takes them out of `own`, and
    // returns whether nothing is left.
    __device__ __forceinline__ bool spread_alike(Sum &own, const int (&place)[AXES]) {
        if (skips_zeros || guard.filter[Y].dilation.value > 1 || guard.filter[X].dilation.value > 1)
            return false;
#pragma unroll 1
        for (int kind = 0; kind < (has_positive_taps ? 3 : 1); kind++) {
            const Sum value = kind == 0 ? NAN : kind == 1 ? INFINITY : -INFINITY;
            const bool is_alike = kind == 0 ? static_cast<bool>(isnan(own)) : own == value;
            spread(value, __ballot_sync(ALL_LANES, is_alike), place);
            own = is_alike ? 0 : own;
            if (!__any_sync(ALL_LANES, own != 0))
                return true;
        }
        return false;
    }

    // Adds a value to the outputs that read any of some lanes' samples.
    __device__ __forceinline__ void spread(Sum value, unsigned lanes, const int (&place)[AXES]) {
        const FilterAxis &rows = guard.filter[Y], &columns = guard.filter[X];
        if (lanes == 0)
            return;
        const auto reads_any = [&](int x) {
            const int distance = place[X] - x * columns.step;
            const unsigned later = distance > -WARP ? lanes >> max(-distance, 0) : 0;
            return later != 0 &&
                   max(distance, 0) + __ffs(static_cast<int>(later)) <= columns.extent;
        };
        const Position position = brick.position_at(lane_index());
        if (guard.run_advance[X] > 0) {
#pragma unroll
            for (int run = 0; run < BRICK_RUNS; run++)
                sums[run] += reads_any(position.x + run * WARP) ? value : 0;
        } else if (reads_any(position.x)) {
#pragma unroll
            for (int run = 0; run < BRICK_RUNS; run++)
                if (rows.tap_at<false>(place[Y] -
                                       (position.y + run * guard.run_advance[Y]) * rows.step) >= 0)
                    sums[run] += value;
        }
    }
};

#endif
