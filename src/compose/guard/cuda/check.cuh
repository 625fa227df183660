// Clears or marks each output of the bricks that are in doubt.
//
// An output is cleared if its own magnitude reaches its block's limit, or else the magnitudes of a
// few of its terms do. Those are the terms round the largest tap: first a few, and then many.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_CHECK_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_CHECK_CUH

#include "src/compose/guard/cuda/state.cuh"

constexpr int CHECK_THREADS = 128;

// The size of a box of taps.
struct TermBox {
    int inputs, taps[AXES];

    TermBox(const Geometry &geometry, int64_t terms) {
        const auto take = [&](int64_t length, int64_t most) {
            const int64_t part = smaller(length, most);
            terms /= part;
            return static_cast<int>(part);
        };
        taps[X] = take(geometry.axis[X].taps, smaller(terms, 16));
        inputs = take(geometry.input_channels, terms);
        taps[Y] = take(geometry.axis[Y].taps, terms);
        taps[Z] = take(geometry.axis[Z].taps, terms);
        taps[X] = static_cast<int>(smaller(geometry.axis[X].taps, taps[X] * terms));
    }

    int terms() const { return inputs * taps[Z] * taps[Y] * taps[X]; }
};

// An FFT's error grows as the root of the number of terms, and so do the terms that clear an
// output.
struct Checking {
    TermBox boxes[2];
    float hope; // many terms will hardly add up to more than this times the few

    explicit Checking(const Geometry &geometry)
        : boxes{TermBox(geometry, 8),
                TermBox(geometry, smaller(64 + static_cast<int64_t>(sqrt(
                                                   static_cast<double>(terms_in_sum(&geometry)))),
                                          512))},
          hope(4.0F * static_cast<float>(boxes[1].terms()) / static_cast<float>(boxes[0].terms())) {
    }
};

template <class T, class Tap>
class BrickChecker {
  public:
    using Sum = SumOf<T>;
    using Real = RealOf<Sum>;

    __device__ __forceinline__ BrickChecker(const Guarded<T, Tap> &guard, const Checking &checking,
                                            int64_t number)
        : guard(guard), checking(checking), brick(guard.output_box(guard.bricks, number)) {}

    // Returns the number of marks. All lanes of the warp must call this.
    __device__ __forceinline__ int check() const {
        unsigned doubts = clear_by_magnitude();
        const int all_doubts = sum_over_lanes(__popc(doubts), WARP);
        if (all_doubts == 0)
            return 0;
        int marks = 0;
        for_each_bit(doubts, [&](int run) {
            const OutputIndex place = guard.output_in(brick, run, lane_index());
            if (settle_by_terms(place, all_doubts > BRICK_OUTPUTS / 2))
                return;
            guard.result_at(place) = guard.mark();
            marks++;
        });
        return sum_over_lanes(marks, WARP);
    }

  private:
    const Guarded<T, Tap> &guard;
    const Checking &checking;
    const OutputBox brick;

    __device__ __forceinline__ Real limit_at(const OutputIndex &place) const {
        return static_cast<Real>(guard.limits[guard.blocks.number_at(brick.map, place.position)]);
    }

    // The error alone can make a half overflow, so an infinite result says nothing of its A.
    static __device__ __forceinline__ Real known_size(Sum result) {
        return is_finite(result) ? size_of(result) : 0;
    }

    // Also rounds sums of whole numbers. Returns a bit for each run whose output is still in doubt.
    __device__ __forceinline__ unsigned clear_by_magnitude() const {
        Real limits[BRICK_RUNS] = {};
        T results[BRICK_RUNS] = {};
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++) {
            const OutputIndex place = guard.output_in(brick, run, lane_index());
            if (guard.holds(brick, place)) {
                limits[run] = limit_at(place);
                results[run] = guard.result_at(place);
            }
        }
        unsigned doubts = 0;
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++) {
            const Sum result = guard.value_of(results[run]);
            if (limits[run] == ALL_WHOLE) // adding zero drops the sign of a small error
                guard.result_at(guard.output_in(brick, run, lane_index())) =
                    guard.rounded(with_parts(result, [](Real part) { return rint(part) + 0; }));
            else if (known_size(result) < limits[run])
                doubts |= 1U << run;
        }
        return doubts;
    }

    struct Terms {
        Real sizes;
        Sum sum;
        bool are_all; // of the output's terms
    };

    // Where most outputs are in doubt the data is probably dark, and many terms would be in vain.
    // An output with few terms, as at the start of a causal filter, is computed here and now.
    __device__ __forceinline__ bool settle_by_terms(const OutputIndex &place,
                                                    bool may_be_dark) const {
        const Real limit = limit_at(place);
#pragma unroll 1
        for (int turn = 0; turn < 2 && limit != ALL_MARKED; turn++) {
            const Terms terms = add_terms(place, checking.boxes[turn], limit);
            if (terms.sizes >= limit)
                return true;
            if (terms.are_all && is_finite(terms.sum)) {
                guard.store_sum(place, terms.sum);
                return true;
            }
            if (may_be_dark && terms.sizes * checking.hope < limit)
                break;
        }
        return false;
    }

    // Takes a box of the taps that meet the input itself, as near to the largest tap as it can be.
    // Stops once the sizes are `enough`.
    __device__ __forceinline__ Terms add_terms(const OutputIndex &place, const TermBox &box,
                                               Real enough) const {
        const Geometry &geometry = guard.geometry;
        Terms terms = {0, {}, box.inputs == geometry.input_channels};
        int64_t largest = guard.facts[brick.channel].largest_index;
        int64_t sample = 0, tap = 0, tap_stride[AXES], sample_stride[AXES], taps_in_pair = 1;
        int count[AXES];
#pragma unroll
        for (int along = X; along >= Z; along--) {
            const Axis &axis = geometry.axis[along];
            const TapRange inside = guard.taps_inside(along, place.position[along]);
            count[along] = static_cast<int>(smaller(box.taps[along], inside.end - inside.begin));
            terms.are_all &=
                count[along] == (guard.has_zeros_outside ? inside.end - inside.begin : axis.taps);
            const int64_t first = smaller(
                larger(guard.taps_along[along].take(largest) - count[along] / 2, inside.begin),
                inside.end - count[along]);
            sample += (place.position[along] * axis.step - axis.pad + first * axis.dilation) *
                      axis.input_stride;
            sample_stride[along] = axis.dilation * axis.input_stride;
            tap += first * taps_in_pair;
            tap_stride[along] = taps_in_pair;
            taps_in_pair *= axis.taps;
        }
        const int64_t first_input = smaller(largest, geometry.input_channels - box.inputs);
        const T *const samples = guard.input_map(brick, first_input);
        const Tap *const taps = guard.taps_of(brick.channel) + first_input * taps_in_pair;
        for (int z = 0; z < count[Z]; z++)
            for (int y = 0; y < count[Y]; y++)
                for (int input = 0; input < box.inputs && count[X] > 0; input++) {
                    add_row(
                        terms,
                        samples + (sample + input * guard.source.channel_stride +
                                   z * sample_stride[Z] + y * sample_stride[Y]),
                        sample_stride[X],
                        taps + (tap + input * taps_in_pair + z * tap_stride[Z] + y * tap_stride[Y]),
                        count[X], enough);
                    if (terms.sizes >= enough)
                        return terms;
                }
        return terms;
    }

    __device__ __forceinline__ void add_row(Terms &terms, const T *samples, int64_t stride,
                                            const Tap *taps, int count, Real enough) const {
        constexpr int AT_ONCE = 4;
#pragma unroll 1
        for (int first = 0; first < count && terms.sizes < enough; first += AT_ONCE) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const bool exists = first + i < count;
                const Sum sample = exists ? guard.value_of(samples[(first + i) * stride]) : Sum{};
                const Tap tap = exists ? taps[first + i] : Tap{};
                terms.sizes += fmax(size_of(sample) * size_of(tap), Real{0}); // which drops NaN
                add_product(terms.sum, sample, tap);
            }
        }
    }
};

// Neighbouring warps take neighbouring bricks, so that a region in doubt is shared among many.
template <class T, class Tap>
static __global__ void __launch_bounds__(CHECK_THREADS)
    check_bricks(const __grid_constant__ Guarded<T, Tap> guard,
                 const __grid_constant__ Checking checking) {
    wait_for_previous_kernel();
    if (!guard.tally->has_doubts)
        return;
    const int64_t bricks = guard.maps * guard.bricks.in_map, warps = grid_stride() / WARP;
    unsigned long long all_marks = 0;
    for (int64_t first = first_in_grid() / WARP; first < bricks; first += WARP * warps) {
        const int64_t own = first + lane_index() * warps;
        int own_marks = 0;
        for_each_bit(__ballot_sync(ALL_LANES, own < bricks && guard.doubts[own]), [&](int lane) {
            const int marks = BrickChecker<T, Tap>(guard, checking, first + lane * warps).check();
            own_marks = lane == lane_index() ? marks : own_marks;
            all_marks += marks;
        });
        if (own_marks > 0)
            guard.marked_bricks[atomicAdd(&guard.tally->marked_bricks, 1U)] = {
                static_cast<int>(own), own_marks};
    }
    if (all_marks > 0 && lane_index() == 0)
        atomicAdd(&guard.tally->marks, all_marks);
}

#endif
