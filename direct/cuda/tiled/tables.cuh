// The row and column tables through which a block finds its tile's elements.
//
// Strides, boundaries, phases and the tensor's edges all act along one dimension each, so an
// element's offset is a row's plus a column's. Working those out is slow, but happens only when a
// tile meets an edge differently from the one before. Moving an element is then a few instructions.
#ifndef OLACONV_DIRECT_CUDA_TILED_TABLES_CUH
#define OLACONV_DIRECT_CUDA_TILED_TABLES_CUH

#include "direct/cuda/tiled/records.cuh"

struct alignas(PLACE_BYTES) Place {
    static constexpr int ABSENT = INT32_MIN;
    int offset; // in elements from the tile's origin; ABSENT outside the tensor
    int shared; // in bytes
};

struct alignas(16) RowBatch {
    Place at[ROW_BATCH];
};

// An output has no boundary: with the constant one, whatever lies outside is absent.
static __device__ __forceinline__ Place place_of(const TileView &view, const Digits &digits,
                                                 int index, const TileRecord &record,
                                                 olaconv_boundary boundary) {
    int offset = 0;
    bool present = true;
    const int shared = digits.decode(index, [&](int dimension, int distance) {
        const Extent &extent = view.extent[dimension];
        if (dimension != X ||
            view.fold_step == 0) { // a fold's ends are left to for_each_at_signal_end
            const int64_t start = extent.start(record.origin[dimension]);
            const int64_t found =
                extended_index(start + distance, extent.length,
                               dimension < AXES ? boundary : OLACONV_BOUNDARY_CONSTANT);
            present = present && found >= 0;
            distance = found >= 0 ? static_cast<int>(found - start) : 0;
        }
        offset += static_cast<int>(distance * extent.stride);
    });
    return {present ? offset : Place::ABSENT, shared};
}

// The row table has `round_rows` entries for each round; the last row is repeated to fill them.
static __device__ __forceinline__ void build_tables(const TileView &view, const TileRecord &record,
                                                    olaconv_boundary boundary, int rounds,
                                                    const Divisor &round_rows) {
    const TableShape &tables = view.tables;
    const int rows = rounds * round_rows.value;
#pragma unroll 1
    for (int entry = thread_index(); entry < tables.columns + rows;
         entry += static_cast<int>(blockDim.x)) {
        const bool is_row = entry < rows;
        int round = entry;
        const int row = min(round_rows.take(round), tables.rows - 1);
        const Place place =
            place_of(view, is_row ? view.rows : view.columns,
                     is_row ? round * tables.rows + row : entry - rows, record, boundary);
        *(is_row ? shared_at<Place>(tables.rows_at) + entry
                 : shared_at<Place>(tables.columns_at) + (entry - rows)) = place;
    }
}

// Calls visit(column index, first batch, end batch) for each of the thread's units.
template <class Visit>
static __device__ __forceinline__ void for_each_unit(const TableWork &work, Visit visit) {
#pragma unroll 1
    for (int unit = thread_index(); unit < work.units; unit += static_cast<int>(blockDim.x)) {
        int run = unit;
        const int column = work.columns.take(run);
        visit(column, run * work.run, min((run + 1) * work.run, work.batches));
    }
}

// At the ends of a folded signal, rows and columns are not independent. Calls visit(place, x) for
// each element, with the coordinate along X that the place's offset takes for granted.
template <class Visit>
static __device__ __forceinline__ void for_each_at_signal_end(const TileView &view,
                                                              const TileRecord &record,
                                                              const Place *rows, Visit visit) {
    const int lanes = min(view.tables.columns, int{WARP});
    const int teams = static_cast<int>(blockDim.x) / lanes, team = thread_index() / lanes;
#pragma unroll 1
    for (int index = thread_index() % lanes; index < view.tables.columns && team < teams;
         index += lanes) {
        const Place column = shared_at<Place>(view.tables.columns_at)[index];
        int64_t x = view.extent[X].start(record.origin[X]);
        view.columns.decode(
            index, [&](int dimension, int distance) { x += dimension == X ? distance : 0; });
#pragma unroll 1
        for (int row = team; row < view.tables.rows; row += teams) {
            const bool present =
                column.offset != Place::ABSENT && rows[row].offset != Place::ABSENT;
            int plane = row;
            visit(Place{present ? column.offset + rows[row].offset : Place::ABSENT,
                        column.shared + rows[row].shared},
                  x + int64_t{view.fold_rows.take(plane)} * view.fold_step);
        }
    }
}

#endif
