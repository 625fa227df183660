// What the guard's kernels share: the problem, the grids of layout.h, and the workspace.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_STATE_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_STATE_CUH

#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/epilogue.cuh"
#include "internal/cuda/grid.cuh"
#include "internal/cuda/reports.cuh"
#include "internal/promise.h"
#include "src/compose/guard/cuda/tap_facts.cuh"

constexpr unsigned ALL_LANES = ~0U;

static __device__ __forceinline__ int lane_index() {
    return thread_index() % WARP;
}

// Gives each of `lanes` neighbouring lanes, a power of two, the same sum of all their values.
template <class T>
static __device__ __forceinline__ T sum_over_lanes(T value, int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value = with_parts(value, [&](RealOf<T> part) {
            return part + __shfl_xor_sync(ALL_LANES, part, distance);
        });
    return value;
}

// Calls `visit` with the number of each bit that is set, the lowest first.
template <class Visit>
static __device__ __forceinline__ void for_each_bit(unsigned bits, Visit visit) {
#pragma unroll 1
    for (; bits != 0; bits &= bits - 1)
        visit(__ffs(static_cast<int>(bits)) - 1);
}

// From `first` to `last`, inclusive.
struct Box {
    int64_t first[AXES], last[AXES];
};

// A BoxGrid for kernels. Boxes are numbered as [map][z][y][x].
struct Boxes {
    WideDivisor size[AXES], count[AXES];
    int64_t in_map;

    Boxes() = default;
    explicit Boxes(const BoxGrid &grid) : in_map(grid.in_map) {
        for (int axis = 0; axis < AXES && in_map > 0; axis++) {
            size[axis] = WideDivisor(grid.size[axis]);
            count[axis] = WideDivisor(grid.count[axis]);
        }
    }

    // Leaves the map in `number`. The box may reach beyond that map's end.
    __device__ __forceinline__ Box take(int64_t &number) const {
        Box box;
#pragma unroll
        for (int axis = X; axis >= Z; axis--) {
            box.first[axis] = count[axis].take(number) * size[axis].value;
            box.last[axis] = box.first[axis] + size[axis].value - 1;
        }
        return box;
    }

    __device__ __forceinline__ int64_t number_at(int64_t map, const int64_t (&place)[AXES]) const {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            map = map * count[axis].value + size[axis].quotient(place[axis]);
        return map;
    }
};

// The boxes of a grid that meet some region of a map. They must be fewer than 2^31.
class Overlap {
  public:
    int count = 1;

    __device__ __forceinline__ Overlap(const Boxes &boxes, const Box &region) : boxes(boxes) {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            first[axis] = boxes.size[axis].quotient(region.first[axis]);
            along[axis] =
                static_cast<int>(boxes.size[axis].quotient(region.last[axis]) - first[axis]) + 1;
            count *= along[axis];
        }
    }

    // Indices from `count` on continue in the following maps.
    __device__ __forceinline__ int64_t number(int64_t map, unsigned index) const {
        unsigned digit[AXES];
#pragma unroll
        for (int axis = X; axis >= Z; axis--) {
            digit[axis] = along[axis] == 1 ? 0 : index % along[axis];
            index = along[axis] == 1 ? index : index / along[axis];
        }
        map += index;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            map = map * boxes.count[axis].value + first[axis] + digit[axis];
        return map;
    }

  private:
    const Boxes &boxes;
    int64_t first[AXES];
    int along[AXES];
};

// Counts for the whole execution.
struct Tally {
    unsigned long long marks;
    unsigned has_doubts, has_non_finite;
    unsigned marked_bricks, dense_bricks, chosen_patches; // the lengths of those lists
    unsigned tickets, finished;                           // for Phases
};

struct MarkedBrick {
    int brick, marks;
};

// Each mask has a bit for each segment that holds such a sample.
struct Cell {
    unsigned long long nonzero, non_finite;
    int nonzero_samples;
};

struct PatchState {
    unsigned long long marks;
    Largest norm; // L2, of the samples that one warp has loaded
    Least least;  // of the samples that are not zero; 0 unless all are positive
};

static_assert(sizeof(Tally) <= TALLY_BYTES && sizeof(SampleReport) == SAMPLE_REPORT_BYTES &&
              sizeof(SumReport) == SUM_REPORT_BYTES && sizeof(MarkedBrick) == MARKED_BRICK_BYTES &&
              sizeof(Cell) == CELL_BYTES && sizeof(PatchState) == PATCH_STATE_BYTES);

// A block's *limit* is the A from which its outputs keep the promise, or one of these.
constexpr double ALL_CLEARED = 0, ALL_WHOLE = -1, ALL_MARKED = INFINITY;

// The boxes of a map of outputs: a brick, a patch or a block.
struct OutputBox : Box {
    int64_t map, item, channel, group;
};

// The part that does not depend on the types.
struct GuardState {
    Geometry geometry;
    bool has_zeros_outside;
    double tolerance, exact_below;
    WideDivisor channels, channels_in_group, steps[AXES], dilations[AXES], taps_along[AXES];
    Boxes blocks, bricks, cells, patches;
    int64_t maps; // of outputs

    const TapFacts *facts;
    Tally *tally;
    Reports reports;
    double *limits; // for each SumReport
    bool *doubts;   // for each brick: whether its outputs must be looked at
    MarkedBrick *marked_bricks;
    int *dense_bricks, *chosen_patches;
    Cell *cell_states;
    PatchState *patch_states;

    GuardState(const Job &job, const GuardLayout &layout)
        : geometry(*job.geometry), has_zeros_outside(::has_zeros_outside(&geometry)),
          tolerance(geometry.input_dtype == OLACONV_F16 ? 0x1p-11
                    : geometry.input_dtype == OLACONV_BF16
                        ? 0x1p-8
                        : promise_for(geometry.sum_dtype).tolerance),
          exact_below(promise_for(geometry.sum_dtype).exact_below),
          channels(geometry.groups * geometry.output_channels),
          channels_in_group(geometry.output_channels), blocks(layout.blocks), bricks(layout.bricks),
          cells(layout.cells), patches(layout.patches), maps(geometry.batch * channels.value),
          facts(at<const TapFacts>(job.filter, guard_filter_layout(&geometry).facts)),
          tally(at<Tally>(job.workspace, 0)),
          reports{at<SampleReport>(job.workspace, layout.sample_reports),
                  at<SumReport>(job.workspace, layout.sum_reports),
                  at<const unsigned>(job.filter, 0),
                  static_cast<int>(geometry.groups),
                  static_cast<int>(channels.value),
                  static_cast<int>(blocks.in_map)},
          limits(at<double>(job.workspace, layout.limits)),
          doubts(at<bool>(job.workspace, layout.doubts)),
          marked_bricks(at<MarkedBrick>(job.workspace, layout.marked_bricks)),
          dense_bricks(at<int>(job.workspace, layout.dense_bricks)),
          chosen_patches(at<int>(job.workspace, layout.chosen_patches)),
          cell_states(at<Cell>(job.workspace, layout.cell_states)),
          patch_states(at<PatchState>(job.workspace, layout.patch_states)) {
        for (int axis = 0; axis < AXES; axis++) {
            steps[axis] = WideDivisor(geometry.axis[axis].step);
            dilations[axis] = WideDivisor(geometry.axis[axis].dilation);
            taps_along[axis] = WideDivisor(geometry.axis[axis].taps);
        }
    }

    __device__ __forceinline__ OutputBox output_box(const Boxes &boxes, int64_t number) const {
        OutputBox box = {boxes.take(number), number, number, 0, 0};
        box.channel = channels.take(box.item);
        box.group = channels_in_group.quotient(box.channel);
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            box.last[axis] = smaller(box.last[axis], geometry.axis[axis].output - 1);
        return box;
    }

    // The output in a column of one of a brick's runs. It may lie beyond the brick's last.
    __device__ __forceinline__ OutputIndex output_in(const OutputBox &brick, int run,
                                                     int column) const {
        const bool stacks_runs = bricks.size[Y].value > 1;
        return {brick.item,
                brick.channel,
                {brick.first[Z], brick.first[Y] + (stacks_runs ? run : 0),
                 brick.first[X] + (stacks_runs ? 0 : run * WARP) + column}};
    }

    static __device__ __forceinline__ bool holds(const Box &brick, const OutputIndex &place) {
        return place.position[Y] <= brick.last[Y] && place.position[X] <= brick.last[X];
    }

    // As tap_at and taps_inside, without their slow divisions.
    __device__ __forceinline__ int64_t tap_at(int axis, int64_t distance) const {
        return distance >= 0 && dilations[axis].take(distance) == 0 &&
                       distance < geometry.axis[axis].taps
                   ? distance
                   : -1;
    }

    __device__ __forceinline__ TapRange taps_inside(int along, int64_t output) const {
        const Axis &axis = geometry.axis[along];
        const auto taps_before = [&](int64_t coordinate) {
            const int64_t distance = larger(coordinate + axis.pad - output * axis.step, 0);
            return smaller(axis.dilation == 1
                               ? distance
                               : dilations[along].quotient(distance + axis.dilation - 1),
                           axis.taps);
        };
        return {taps_before(0), taps_before(axis.input)};
    }

  protected:
    template <class Part, class Memory>
    static Part *at(Memory *memory, int64_t offset) {
        return reinterpret_cast<Part *>(
            const_cast<char *>(static_cast<const char *>(memory) + offset));
    }
};

// The tensors too. Samples and results have the type T.
template <class T, class Tap>
struct Guarded : GuardState {
    using Sum = SumOf<T>;
    using Real = RealOf<Sum>;
    Source<T> source;
    Sink<T> sink;
    Activations activations;
    const Tap *taps;

    Guarded(const Job &job, const GuardLayout &layout)
        : GuardState(job, layout), source(job), sink(job), activations(job),
          taps(at<const Tap>(job.filter, guard_filter_layout(&geometry).taps)) {}

    __device__ __forceinline__ const Tap *taps_of(int64_t channel) const {
        return taps + channel * terms_in_sum(&geometry);
    }

    __device__ __forceinline__ const T *input_map(const OutputBox &box, int64_t input) const {
        return source.map(box.item, box.group * geometry.input_channels + input);
    }

    __device__ __forceinline__ Sum value_of(T stored) const {
        return widened(stored, geometry.input_dtype);
    }

    // At coordinates that count from the first sample that an output reads. Zero beyond the last.
    __device__ __forceinline__ Sum extended_sample(const T *map,
                                                   const int64_t (&place)[AXES]) const {
        bool is_read = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            is_read &= place[axis] < read_extent(&geometry.axis[axis]);
            map = source.along(map, axis, place[axis] - geometry.axis[axis].pad);
        }
        return is_read ? value_of(source.read(map)) : Sum{};
    }

    __device__ __forceinline__ T &result_at(const OutputIndex &place) const {
        return *sink.at(place.item, place.channel, place.position[Z], place.position[Y],
                        place.position[X]);
    }

    __device__ __forceinline__ T rounded(Sum value) const {
        if constexpr (IS_SAME<T, Half>)
            return narrowed(value, geometry.input_dtype);
        else
            return value;
    }

    // Only solvers on floats have an epilogue of their own.
    __device__ __forceinline__ void store_sum(const OutputIndex &place, Sum sum) const {
        if constexpr (IS_SAME<Sum, float>)
            sum = activations.of(place.channel)(sum);
        result_at(place) = rounded(sum);
    }

    // A *mark* is a NaN with bits of its own. If a result has them too, it is only computed again.
    static __device__ __forceinline__ T mark() {
        if constexpr (IS_SAME<T, Half>)
            return {HALF_MARK};
        else if constexpr (IS_SAME<Real, float>)
            return with_parts(T{}, [](float) { return __uint_as_float(FLOAT_MARK); });
        else
            return with_parts(T{}, [](double) { return __longlong_as_double(DOUBLE_MARK); });
    }

    static __device__ __forceinline__ bool is_mark(T stored) {
        if constexpr (IS_SAME<T, Half>)
            return stored.bits == HALF_MARK;
        else if constexpr (IS_SAME<Real, float>)
            return __float_as_uint(as_complex(stored).re) == FLOAT_MARK;
        else
            return __double_as_longlong(as_complex(stored).re) == DOUBLE_MARK;
    }

  private:
    static constexpr uint16_t HALF_MARK = 0x7fe5; // a NaN in f16 and in bf16
    static constexpr unsigned FLOAT_MARK = 0x7fe5c0de;
    static constexpr long long DOUBLE_MARK = 0x7ffe5c0de0000000;
};

#endif
