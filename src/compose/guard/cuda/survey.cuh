// Notes which segments of the input hold samples that are not zero, and which hold NaN or infinity.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_SURVEY_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_SURVEY_CUH

#include "src/compose/guard/cuda/samples.cuh"

// Cells cut each map of the extended input. A cell's segments are numbered as [z][y][x].
struct CellShape {
    Boxes cells;
    Boxes under_brick;                           // as many cells as a brick's samples can meet
    Divisor inputs;                              // in all groups
    int bits[AXES];                              // of a cell's size
    int shift[AXES];                             // of each axis in a segment's number
    unsigned long long first_of_each[AXES] = {}; // a bit for each segment along the axis alone

    CellShape(const GuardState &guard, const BoxGrid &grid)
        : cells(grid), under_brick(cells_under_brick(guard, grid)),
          inputs(guard.geometry.groups * guard.geometry.input_channels), bits(), shift() {
        for (int axis = X, low = 0; axis >= Z; axis--) {
            bits[axis] = bits_within(grid.size[axis], CELL_BITS);
            shift[axis] = low;
            const int segment_bits = bits[axis] - (axis == X ? WARP_BITS : 0);
            for (int segment = 0; segment < 1 << segment_bits; segment++)
                first_of_each[axis] |= 1ULL << (segment << low);
            low += segment_bits;
        }
    }

    // From a cell's first sample to a segment's.
    __device__ __forceinline__ int offset_of(int segment, int axis) const {
        return (axis == X ? segment << WARP_BITS : segment >> shift[axis]) & (cells.size[axis] - 1);
    }

    // A bit for each segment that meets the samples from 0 to `span`, in a cell that does.
    __device__ __forceinline__ unsigned long long segments_in(const int (&corner)[AXES],
                                                              const int (&span)[AXES]) const {
        unsigned long long mask = 1;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const auto bit_of = [&](int offset) {
                return axis == X ? offset >> WARP_BITS : offset << shift[axis];
            };
            mask *= first_of_each[axis] & ~0ULL << bit_of(max(-corner[axis], 0)) &
                    ~0ULL >> (63 - bit_of(min(span[axis] - corner[axis], cells.size[axis]) - 1));
        }
        return mask;
    }

  private:
    static BoxGrid cells_under_brick(const GuardState &guard, const BoxGrid &grid) {
        int64_t length[AXES];
        for (int axis = 0; axis < AXES; axis++) {
            const FilterAxis &filter = guard.filter[axis];
            const int64_t outputs = smaller(guard.bricks.size[axis], guard.blocks.size[axis]);
            length[axis] =
                smaller((outputs - 1) * filter.step + filter.extent + grid.size[axis] - 1,
                        grid.count[axis] * grid.size[axis]);
        }
        return box_grid(length, grid.size);
    }
};

// For one lane's samples of some segments, from `first` on.
static __device__ __forceinline__ void note_segments(Cell &cell, int first, unsigned nonzero,
                                                     unsigned non_finite) {
    cell.nonzero_samples += __popc(nonzero);
    cell.nonzero |= static_cast<unsigned long long>(nonzero) << first;
    cell.non_finite |= static_cast<unsigned long long>(non_finite) << first;
}

// For a cell whose samples beyond the ends of the rows are all the fill value. Each lane finds one
// segment's row and lends it to the others. Few warps are resident, so each needs many loads in
// flight.
template <class T, class Tap>
static __device__ __forceinline__ void
survey_rows(const Guarded<T, Tap> &guard, const CellShape &shape, const Samples<T> &samples,
            unsigned long long wanted, Cell &cell) {
    constexpr int AT_ONCE = sizeof(T) > sizeof(float) ? 8 : WARP;
    const auto length = static_cast<unsigned>(max(samples.end[X] - samples.begin[X], 0));
#pragma unroll 1
    for (int batch = 0; batch < CELL_SEGMENTS; batch += AT_ONCE) {
        if ((wanted >> batch & ((1ULL << AT_ONCE) - 1)) == 0)
            continue;
        const int own = batch + lane_index() % AT_ONCE;
        const int first_inside[AXES] = {shape.offset_of(own, Z), shape.offset_of(own, Y),
                                        samples.begin[X]};
        const T *const rows = length > 0 ? samples.find(0, first_inside) : nullptr;
        SumOf<T> values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const T *const row = shuffled(rows, i);
            const int x = shape.offset_of(batch + i, X) + lane_index() - samples.begin[X];
            values[i] = carried(guard.source.fill);
            load_if(row && static_cast<unsigned>(x) < length, values[i],
                    row ? row + x * guard.source.stride[X] : nullptr);
        }
        unsigned nonzero = 0, non_finite = 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const SumOf<T> sample = guard.value_of(uncarried<T>(values[i]));
            nonzero |= is_zero(sample) ? 0 : 1U << i;
            non_finite |= is_finite(sample) ? 0 : 1U << i;
        }
        note_segments(cell, batch, nonzero, non_finite);
    }
}

// A warp surveys one cell. It passes over the segments that no output reads, or that lie among
// zeros outside the input.
template <class T, class Tap>
static __device__ __forceinline__ void survey_cell(const Guarded<T, Tap> &guard,
                                                   const CellShape &shape, int number) {
    int item = number, place[AXES], corner[AXES], span[AXES];
    shape.cells.take(item, place);
    const int channel = shape.inputs.take(item);
    int64_t first[AXES];
#pragma unroll
    for (int axis = 0; axis < AXES; axis++)
        first[axis] = int64_t{place[axis]} << shape.bits[axis];
    const Samples<T> samples(guard.source, guard.geometry, item, channel, first);
    bool has_samples = true;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        const auto read = static_cast<int>(
            smaller(read_extent(&guard.geometry.axis[axis]) - first[axis], shape.cells.size[axis]));
        corner[axis] = guard.has_zeros_outside ? -samples.begin[axis] : 0;
        span[axis] = corner[axis] + (guard.has_zeros_outside ? min(read, samples.end[axis]) : read);
        has_samples &= span[axis] > 0;
    }
    const unsigned long long wanted = has_samples ? shape.segments_in(corner, span) : 0;

    Cell cell = {};
    if (guard.source.boundary == OLACONV_BOUNDARY_CONSTANT ||
        (samples.begin[X] == 0 && samples.end[X] >= shape.cells.size[X])) {
        survey_rows(guard, shape, samples, wanted, cell);
    } else {
#pragma unroll 4
        for (int segment = 0; segment < CELL_SEGMENTS; segment++) {
            const int place[AXES] = {shape.offset_of(segment, Z), shape.offset_of(segment, Y),
                                     shape.offset_of(segment, X) + lane_index()};
            const SumOf<T> sample = guard.value_of(samples.at(0, place));
            note_segments(cell, segment, !is_zero(sample), !is_finite(sample));
        }
    }
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        cell.nonzero |= __shfl_xor_sync(ALL_LANES, cell.nonzero, distance);
        cell.non_finite |= __shfl_xor_sync(ALL_LANES, cell.non_finite, distance);
    }
    cell.nonzero_samples = sum_over_lanes(cell.nonzero_samples, WARP);
    if (lane_index() == 0)
        guard.cell_states[number] = cell;
}

#endif
