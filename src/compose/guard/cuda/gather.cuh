// The last resort: direct sums, for marked outputs among dense samples.
//
// With a small filter, each lane takes one output of a run. With a large one, several lanes share
// an output and several warps a brick, so that a lone mark does not keep the whole GPU waiting.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_GATHER_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_GATHER_CUH

#include "internal/cuda/direct_sum.cuh"
#include "src/compose/guard/cuda/state.cuh"

struct Gathering {
    int lanes = 1; // that share an output, by taking turns along each row of taps
    int parts = 1; // of a brick

    explicit Gathering(const Geometry &geometry) {
        constexpr int TERMS_PER_LANE = 512, TERMS_PER_PART = 4096;
        const int64_t terms = terms_in_sum(&geometry);
        while (lanes < WARP && 16 * lanes <= geometry.axis[X].taps &&
               terms / lanes > TERMS_PER_LANE)
            lanes *= 2;
        while (parts < BRICK_RUNS * lanes && terms * BRICK_RUNS / parts > TERMS_PER_PART)
            parts *= 2;
    }
};

template <class T, class Tap>
class Gather {
  public:
    using Sum = SumOf<T>;

    __device__ __forceinline__ Gather(const Guarded<T, Tap> &guard, const Gathering &gathering,
                                      int64_t number)
        : guard(guard), brick(guard.output_box(guard.bricks, number)), lanes(gathering.lanes),
          lane(lane_index() % lanes), outputs(BRICK_OUTPUTS / gathering.parts) {}

    // All lanes of the warp must call this.
    __device__ __forceinline__ void sum_part(int part) const {
#pragma unroll 1
        for (int first = part * outputs; first < (part + 1) * outputs; first += WARP / lanes) {
            const OutputIndex place =
                guard.output_in(brick, first / WARP, first % WARP + lane_index() / lanes);
            const bool is_marked =
                guard.holds(brick, place) && guard.is_mark(guard.result_at(place));
            if (!__any_sync(ALL_LANES, is_marked))
                continue;
            const Sum sum = sum_over_lanes(is_marked ? own_terms(place) : Sum{}, lanes);
            if (is_marked && lane == 0)
                guard.store_sum(place, sum);
        }
    }

  private:
    const Guarded<T, Tap> &guard;
    const OutputBox brick;
    const int lanes, lane, outputs;

    __device__ __forceinline__ Sum own_terms(const OutputIndex &place) const {
        const Geometry &geometry = guard.geometry;
        const Axis(&axes)[AXES] = geometry.axis;
        // The zeros outside add nothing, unless a tap makes NaN of them.
        const bool skips_outside =
            guard.has_zeros_outside &&
            (geometry.skips_padding || !guard.facts[brick.channel].has_non_finite);
        TapRange range[AXES];
        int64_t start[AXES];
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            range[axis] = skips_outside ? guard.taps_inside(axis, place.position[axis])
                                        : TapRange{0, axes[axis].taps};
            start[axis] = place.position[axis] * axes[axis].step - axes[axis].pad;
        }
        const TapRange inside = guard.taps_inside(X, place.position[X]);
        LongSum<Sum> sum;
        for (int64_t input = 0; input < geometry.input_channels; input++)
            for (int64_t z = range[Z].begin; z < range[Z].end; z++) {
                const T *const plane = guard.source.along(guard.input_map(brick, input), Z,
                                                          start[Z] + z * axes[Z].dilation);
                const Tap *taps =
                    guard.taps_of(brick.channel) +
                    ((input * axes[Z].taps + z) * axes[Y].taps + range[Y].begin) * axes[X].taps;
                for (int64_t y = range[Y].begin; y < range[Y].end && !sum.is_nan();
                     y++, taps += axes[X].taps) {
                    const T *const row =
                        guard.source.along(plane, Y, start[Y] + y * axes[Y].dilation);
                    if (row)
                        add_inside(sum, row, start[X], taps, inside);
                    if (!skips_outside) {
                        add_extended(sum, row, start[X], taps,
                                     {0, row ? inside.begin : inside.end});
                        add_extended(sum, row, start[X], taps, {inside.end, axes[X].taps});
                    }
                }
            }
        return sum.settle();
    }

    __device__ __forceinline__ void add_term(Sum &sum, T sample, Tap tap) const {
        if (!(guard.geometry.skips_zero_taps && is_zero(tap)))
            add_product(sum, guard.value_of(sample), tap);
    }

    __device__ __forceinline__ void add_inside(LongSum<Sum> &sum, const T *row, int64_t start,
                                               const Tap *taps, TapRange range) const {
        constexpr int RUN = SUM_BLOCK / 4;
        const Axis &axis = guard.geometry.axis[X];
        const int64_t pitch = lanes * axis.dilation * axis.input_stride;
        for (int64_t first = range.begin + lane; first < range.end; first += int64_t{RUN} * lanes) {
            const auto length = static_cast<int>(smaller(range.end - first, int64_t{RUN} * lanes));
            const T *const samples = row + (start + first * axis.dilation) * axis.input_stride;
            const Tap *const run = taps + first;
#pragma unroll 8
            for (int tap = 0, i = 0; tap < length; tap += lanes, i++)
                add_term(sum.running, samples[i * pitch], run[tap]);
            sum.settle();
        }
    }

    __device__ __forceinline__ void add_extended(LongSum<Sum> &sum, const T *row, int64_t start,
                                                 const Tap *taps, TapRange range) const {
#pragma unroll 1
        for (int64_t tap = range.begin + lane; tap < range.end; tap += lanes) {
            const T *const sample =
                guard.source.along(row, X, start + tap * guard.geometry.axis[X].dilation);
            if (!(guard.geometry.skips_zero_taps && is_zero(taps[tap])))
                sum.add(guard.value_of(guard.source.read(sample)), taps[tap]);
        }
    }
};

#endif
