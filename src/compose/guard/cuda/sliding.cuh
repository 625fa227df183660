// Direct sums for a whole brick, which pay once a few dozen of its outputs are marked.
//
// A lane's eight outputs lie one row apart, so one column of taps meets nearly the same samples in
// all of them. A window of those slides down the column in registers, and each sample and each tap
// that is loaded serves eight products:
//
//     sums[run] += taps[t] * samples[run + t]
//
// A brick that lies along X has that form too, if its samples and its taps are cut into rows of 32.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_SLIDING_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_SLIDING_CUH

#include "internal/cuda/direct_sum.cuh"
#include "src/compose/guard/cuda/brick.cuh"
#include "src/compose/guard/cuda/samples.cuh"

// The taps must be finite. NaN and infinity count as zero, as they do in the solver.
template <class T, class Tap>
class SlidingSums {
  public:
    using Sum = SumOf<T>;

    __device__ __forceinline__ SlidingSums(const Guarded<T, Tap> &guard, const Brick<T, Tap> &brick)
        : guard(guard), brick(brick), samples(guard.source, guard.geometry, brick) {}

    // It knows no boundary but a constant.
    __device__ __forceinline__ bool is_possible() const {
        bool is_inside = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            is_inside &= samples.begin[axis] == 0 &&
                         samples.end[axis] >= guard.filter[axis].span(brick.size[axis]);
        return is_inside || guard.source.boundary == OLACONV_BOUNDARY_CONSTANT;
    }

    // All lanes of the warp must call this.
    __device__ __forceinline__ void store(unsigned runs) {
        const FilterAxis(&filter)[AXES] = guard.filter;
        const bool lies_along_x = guard.run_advance[X] > 0;
        const int rows = lies_along_x ? filter[Y].taps.value : 1;
        const int planes = static_cast<int>(guard.geometry.input_channels) * filter[Z].taps.value;
        const Tap *taps = guard.taps_of(brick.channel);
#pragma unroll 1
        for (int plane = 0; plane < planes; plane++) {
            int input = plane;
            const int z = filter[Z].taps.take(input) * filter[Z].dilation.value;
#pragma unroll 1
            for (int row = 0; row < rows; row++) {
                const int y = row * filter[Y].dilation.value;
                const int columns = min(filter[X].taps.value, lies_along_x ? WARP : INT32_MAX);
#pragma unroll 1
                for (int column = 0; column < columns; column++)
                    add_column(lies_along_x ? column_of_row(input, z, y, taps, column)
                                            : column_of_plane(input, z, taps, column));
                taps += (lies_along_x ? 1 : filter[Y].taps.value) * filter[X].taps.value;
            }
        }
        const Activation activation = guard.activations.of(brick.channel);
        brick.for_each_result(runs, [&](int run, T &result) {
            result = guard.finished(sums[run].settle(), activation);
        });
    }

  private:
    static constexpr int TAPS_AT_ONCE = sizeof(Sum) > sizeof(float) ? 4 : 8;
    const Guarded<T, Tap> &guard;
    const Brick<T, Tap> &brick;
    const Samples<T> samples;
    LongSum<Sum> sums[BRICK_RUNS];
    int unsettled = 0; // terms in each

    struct Column {
        const T *samples;
        int64_t pitch;
        int begin, end; // of this lane's samples that lie inside the input
        const Tap *taps;
        int tap_pitch;
        int first_tap, end_tap; // the same in all lanes
    };

    __device__ __forceinline__ bool holds(int axis, int place) const {
        return place >= samples.begin[axis] && place < samples.end[axis];
    }

    // Zeros outside the input need no products.
    __device__ __forceinline__ Column clipped(Column column, int begin, int end) const {
        if (guard.has_zeros_outside) {
            column.first_tap = max(begin - (BRICK_RUNS - 1), 0);
            column.end_tap = min(column.end_tap, end);
        }
        return column;
    }

    __device__ __forceinline__ Column column_of_plane(int input, int z, const Tap *taps,
                                                      int column) const {
        const FilterAxis &across = guard.filter[X];
        const int x = lane_index() * across.step + column * across.dilation.value;
        const int end = holds(Z, z) ? samples.end[Y] : 0;
        return clipped({samples.inside_at(input, {z, 0, x}), guard.source.stride[Y],
                        samples.begin[Y], holds(X, x) ? end : 0, taps + column, across.taps.value,
                        0, guard.filter[Y].taps.value},
                       samples.begin[Y], end);
    }

    __device__ __forceinline__ Column column_of_row(int input, int z, int y, const Tap *taps,
                                                    int column) const {
        const auto rows_before = [](int place) { return (place + WARP - 1) >> WARP_BITS; };
        const int x = lane_index() + column, end = holds(Z, z) && holds(Y, y) ? samples.end[X] : 0;
        return clipped({samples.inside_at(input, {z, y, x}), WARP * guard.source.stride[X],
                        rows_before(samples.begin[X] - x), rows_before(end - x), taps + column,
                        WARP, 0, rows_before(guard.filter[X].taps.value - column)},
                       rows_before(samples.begin[X] - column - WARP), rows_before(end));
    }

    __device__ __forceinline__ void add_column(const Column &column) {
        constexpr int KEPT = BRICK_RUNS - 1;
        const T *next = column.samples + column.first_tap * column.pitch;
        auto place = static_cast<unsigned>(column.first_tap - column.begin);
        const auto length = static_cast<unsigned>(max(column.end - column.begin, 0));
        const auto load = [&] {
            next = settled(next);
            const T stored = place++ < length ? *next : guard.source.fill;
            next += column.pitch;
            return finite_part(guard.value_of(stored));
        };
        Sum window[KEPT + TAPS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < KEPT; i++)
            window[i] = load();
#pragma unroll 1
        for (int first = column.first_tap; first < column.end_tap; first += TAPS_AT_ONCE) {
            Tap taps[TAPS_AT_ONCE];
            load_spaced(taps, column.taps + first * column.tap_pitch, column.tap_pitch,
                        column.end_tap - first);
#pragma unroll
            for (int t = 0; t < TAPS_AT_ONCE; t++)
                window[KEPT + t] = load();
#pragma unroll
            for (int t = 0; t < TAPS_AT_ONCE; t++)
#pragma unroll
                for (int run = 0; run < BRICK_RUNS; run++)
                    add_product(sums[run].running, window[run + t], taps[t]);
#pragma unroll
            for (int i = 0; i < KEPT; i++)
                window[i] = window[i + TAPS_AT_ONCE];
            if ((unsettled += TAPS_AT_ONCE) == SUM_BLOCK / 2) {
                unsettled = 0;
#pragma unroll
                for (LongSum<Sum> &sum : sums)
                    sum.settle();
            }
        }
    }
};

#endif
