// Brings a band's rows into shared memory, as [line][row][sample].
//
// Each copy is of a single element, with neighbouring lanes on neighbouring elements, so alignment
// costs nothing. Strides and boundaries go into small tables at the block's start.
#ifndef OLACONV_DIRECT_CUDA_ROLLING_STAGE_CUH
#define OLACONV_DIRECT_CUDA_ROLLING_STAGE_CUH

#include "direct/cuda/rolling_band.cuh"

class Stager {
  public:
    // A barrier must follow.
    __device__ __forceinline__ Stager(const RollArguments &roll, const Band &band) : roll(roll) {
        const Source<float> &source = roll.source;
        const int columns = min(roll.rolling.lanes, roll.all_columns - band.first_column);
        const int sheets = roll.columns.quotient(band.column + columns - 1) + 1;
        const int samples = (columns + (sheets - 1) * roll.rolling.halo) * COLUMN + roll.width - 1;
        const int left = band.column * COLUMN - roll.pad[X];
        is_linear = sheets == 1 && source.stride[X] == 1 &&
                    (source.boundary == OLACONV_BOUNDARY_CONSTANT ||
                     source.holds(X, left, left + samples - 1));
        first_x = left + band.lane;
#pragma unroll
        for (int copy = 0; copy < ROW_COPIES; copy++)
            if (copy * WARP + band.lane < samples && static_cast<unsigned>(first_x + copy * WARP) <
                                                         static_cast<unsigned>(source.length[X]))
                present |= 1U << copy;
        if (!is_linear)
            list_cells(band, samples);
        list_rows(band);
        list_lines(band, sheets);
    }

    // The warps take turns at steps of a few rows from one line.
    __device__ __forceinline__ void start(const Band &band, int first_row, int buffer_at) const {
        const Rolling &rolling = roll.rolling;
#pragma unroll 1
        for (int step = band.warp; step < roll.stage_steps; step += roll.warps) {
            int line = step;
            const int row = first_row + roll.line_steps.take(line) * STEP_ROWS;
            const auto rows = *shared_at<Rows>(rolling.rows_at + row * int{sizeof(int)});
            const float *const *const starts = shared_at<const float *>(rolling.lines_at) + line;
            float *const staged =
                shared_at<float>(buffer_at) + (step * STEP_ROWS * STAGED_ROW + band.lane);
            if (is_linear)
                stage_linear(staged, *starts, rows);
            else if (min(min(rows.at[0], rows.at[1]), min(rows.at[2], rows.at[3])) == ABSENT)
                stage_cells<false>(staged, starts, rows, band.lane);
            else
                stage_cells<true>(staged, starts, rows, band.lane);
        }
    }

  private:
    using Rows = Pack<int, STEP_ROWS>;

    // A place in the staged row.
    struct alignas(CELL_BYTES) Cell {
        int offset;
        int first_line; // of its sheet
    };

    const RollArguments &roll;
    bool is_linear;       // samples lie in memory as they are staged, so one address serves a row
    int first_x;          // of the lane's copies, if so
    unsigned present = 0; // a bit for each of those

    __device__ __forceinline__ void stage_linear(float *staged, const float *start,
                                                 const Rows &rows) const {
        const unsigned in_line = start ? present : 0;

#pragma unroll
        for (int i = 0; i < STEP_ROWS; i++) {
            const float *const samples = settled(displaced(start, rows.at[i] + first_x));
            const unsigned in_row = rows.at[i] == ABSENT ? 0 : in_line;
#pragma unroll
            for (int copy = 0; copy < ROW_COPIES; copy++)
                copy_or_zero_async<sizeof(float)>(staged + (i * STAGED_ROW + copy * WARP),
                                                  displaced(samples, copy * WARP),
                                                  in_row & 1U << copy);
        }
    }

    template <bool HAS_ALL_ROWS>
    __device__ __forceinline__ void stage_cells(float *staged, const float *const *starts,
                                                const Rows &rows, int lane) const {
        const float *samples[ROW_COPIES];
        bool exists[ROW_COPIES];
#pragma unroll
        for (int copy = 0; copy < ROW_COPIES; copy++) {
            const Cell cell = shared_at<Cell>(roll.rolling.cells_at)[copy * WARP + lane];
            const float *const start = starts[cell.first_line];
            exists[copy] = start && cell.offset != ABSENT;
            samples[copy] = settled(displaced(start, cell.offset));
        }
#pragma unroll
        for (int i = 0; i < STEP_ROWS; i++)
#pragma unroll
            for (int copy = 0; copy < ROW_COPIES; copy++)
                copy_or_zero_async<sizeof(float)>(
                    staged + (i * STAGED_ROW + copy * WARP), displaced(samples[copy], rows.at[i]),
                    exists[copy] && (HAS_ALL_ROWS || rows.at[i] != ABSENT));
    }

    __device__ __forceinline__ int offset_along(int axis, int coordinate) const {
        const Source<float> &source = roll.source;
        const int64_t index =
            extended_index(coordinate - roll.pad[axis], source.length[axis], source.boundary);
        return index >= 0 ? static_cast<int>(index) * static_cast<int>(source.stride[axis])
                          : ABSENT;
    }

    // Each sheet's columns are followed by their halo.
    __device__ __forceinline__ void list_cells(const Band &band, int samples) const {
#pragma unroll 1
        for (int place = thread_index(); place < STAGED_ROW; place += roll.warps * WARP) {
            int sheet = band.column + place / COLUMN;
            const int x = roll.staged_columns.take(sheet) * COLUMN + place % COLUMN;
            shared_at<Cell>(roll.rolling.cells_at)[place] =
                place < samples ? Cell{offset_along(X, x), sheet * roll.rolling.lines}
                                : Cell{ABSENT, 0};
        }
    }

    __device__ __forceinline__ void list_rows(const Band &band) const {
        const int rows = band.rows + roll.height - 1;
#pragma unroll 1
        for (int row = thread_index(); row < rows + roll.rolling.stage_rows;
             row += roll.warps * WARP)
            shared_at<int>(roll.rolling.rows_at)[row] =
                row < rows ? offset_along(Y, band.y + row) : ABSENT;
    }

    // As [sheet][input channel][plane]; null where the fill value stands.
    __device__ __forceinline__ void list_lines(const Band &band, int sheets) const {
        const Source<float> &source = roll.source;
#pragma unroll 1
        for (int line = thread_index(); line < sheets * roll.rolling.lines;
             line += roll.warps * WARP) {
            int item = line;
            const int plane = roll.staged_planes.take(item),
                      channel = roll.input_channels.take(item);
            item += band.sheet;
            const int z = roll.slabs.take(item) * roll.rolling.planes + plane;
            shared_at<const float *>(roll.rolling.lines_at)[line] = source.along(
                source.map(item, int64_t{band.group} * roll.input_channels.value + channel), Z,
                z - roll.pad[Z]);
        }
    }
};

#endif
