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

// A warp surveys one cell. It passes over the segments that no output reads, or that lie among
// zeros outside the input.
template <class T, class Tap>
static __device__ __forceinline__ void survey_cell(const Guarded<T, Tap> &guard,
                                                   const CellShape &shape, int number) {
    constexpr int AT_ONCE = 8;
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

    // Each lane finds the rows of two segments, and lends them to the others.
    const auto row_of = [&](int segment) {
        const int first_inside[AXES] = {shape.offset_of(segment, Z), shape.offset_of(segment, Y),
                                        samples.begin[X]};
        return samples.begin[X] < samples.end[X] ? samples.find(0, first_inside) : nullptr;
    };
    const T *rows = nullptr;
    Cell cell = {};
#pragma unroll 1
    for (int batch = 0; batch < CELL_SEGMENTS; batch += AT_ONCE) {
        if (batch % WARP == 0)
            rows = row_of(batch + lane_index());
        if (static_cast<uint8_t>(wanted >> batch) == 0)
            continue;
        T values[AT_ONCE];
        unsigned outside = 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const T *const row = shuffled(rows, batch + i);
            const int x = shape.offset_of(batch + i, X) + lane_index() - samples.begin[X];
            const bool is_inside = x >= 0 && x < samples.end[X] - samples.begin[X];
            values[i] =
                row && is_inside ? *settled(row + x * guard.source.stride[X]) : guard.source.fill;
            outside |= unsigned{!is_inside} << i;
        }
        if (outside != 0 && guard.source.boundary != OLACONV_BOUNDARY_CONSTANT) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                values[i] =
                    samples.at(0, {shape.offset_of(batch + i, Z), shape.offset_of(batch + i, Y),
                                   shape.offset_of(batch + i, X) + lane_index()});
        }
        unsigned nonzero = 0, non_finite = 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const SumOf<T> sample = guard.value_of(values[i]);
            nonzero |= unsigned{!is_zero(sample)} << i;
            non_finite |= unsigned{!is_finite(sample)} << i;
        }
        cell.nonzero_samples += __popc(nonzero);
        cell.nonzero |= static_cast<unsigned long long>(nonzero) << batch;
        cell.non_finite |= static_cast<unsigned long long>(non_finite) << batch;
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
