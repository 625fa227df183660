// Brings a band's rows into shared memory, as [line][row][sample].
//
// Strides and boundaries go into small tables at the block's start. Copies are of whole vectors
// where those are aligned and uncut, and otherwise of single elements, which need no alignment.
// Either way, neighbouring lanes take neighbouring samples.
#ifndef OLACONV_DIRECT_CUDA_ROLLING_STAGE_CUH
#define OLACONV_DIRECT_CUDA_ROLLING_STAGE_CUH

#include "direct/cuda/rolling/band.cuh"

template <bool MAY_COPY_VECTORS>
class Stager {
  public:
    // A barrier must follow.
    __device__ __forceinline__ Stager(const RollArguments &roll, const Band &band) : roll(roll) {
        const Source<float> &source = roll.source;
        const int columns = min(roll.rolling.lanes, roll.all_columns - band.first_column);
        const int sheets = roll.columns.quotient(band.column + columns - 1) + 1;
        const int samples = (columns + sheets * roll.rolling.halo) * COLUMN;
        const int left = band.column * COLUMN - roll.pad[X];
        const bool needs_no_remap = source.boundary == OLACONV_BOUNDARY_CONSTANT ||
                                    (sheets == 1 && source.holds(X, left, left + samples - 1));
        is_linear = needs_no_remap && sheets == 1 && source.stride[X] == 1;
        copies_vectors = MAY_COPY_VECTORS && needs_no_remap;
        const int width = copies_vectors ? COLUMN : 1;
        const int first_x = left + band.lane * width;
#pragma unroll
        for (int copy = 0; copy < ROW_COPIES; copy++)
            if ((copy * WARP + band.lane) * width < samples &&
                static_cast<unsigned>(first_x + copy * WARP * width) <
                    static_cast<unsigned>(source.length[X]))
                present |= 1U << copy;
        if (!is_linear)
            list_sources(band, samples, width);
        list_rows(band);
        list_lines(band, sheets, is_linear ? left : 0);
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
            float *const staged = shared_at<float>(buffer_at) + step * STEP_ROWS * STAGED_ROW;
            if (MAY_COPY_VECTORS && copies_vectors)
                stage_step<COLUMN>(staged + band.lane * COLUMN, starts, rows, band.lane);
            else
                stage_step<1>(staged + band.lane, starts, rows, band.lane);
        }
    }

  private:
    using Rows = Pack<int, STEP_ROWS>;

    // What one copy of a staged row reads.
    struct alignas(COPY_SOURCE_BYTES) CopySource {
        int offset;
        int first_line; // of its sheet
    };

    const RollArguments &roll;
    bool is_linear; // samples lie in memory as they are staged, so one address serves a row
    bool copies_vectors;
    unsigned present = 0; // a bit for each of the lane's copies of a linear row

    // Calls copy_one(copy, row, destination) for each of a lane's copies of WIDTH samples in a
    // step.
    template <int WIDTH, class CopyOne>
    static __device__ __forceinline__ void for_each_copy(float *staged, int lane,
                                                         CopyOne copy_one) {
        constexpr int WHOLE = STAGED_ROW / (WARP * WIDTH), REST = STAGED_ROW / WIDTH % WARP;
#pragma unroll
        for (int row = 0; row < STEP_ROWS; row++)
#pragma unroll
            for (int copy = 0; copy < WHOLE; copy++)
                copy_one(copy, row, staged + (row * STAGED_ROW + copy * WARP * WIDTH));
        if (lane < REST) {
#pragma unroll
            for (int row = 0; row < STEP_ROWS; row++)
                copy_one(WHOLE, row, staged + (row * STAGED_ROW + WHOLE * WARP * WIDTH));
        }
    }

    template <int WIDTH>
    __device__ __forceinline__ void stage_step(float *staged, const float *const *starts,
                                               const Rows &rows, int lane) const {
        constexpr int BYTES = WIDTH * sizeof(float),
                      COPIES = STAGED_ROW / (WARP * WIDTH) + (WIDTH > 1);
        if (is_linear) {
            const float *const start = *starts;
            const unsigned in_line = start ? present : 0;
            for_each_copy<WIDTH>(staged, lane, [&](int copy, int row, float *destination) {
                copy_or_zero_async<BYTES>(
                    destination,
                    displaced(displaced(start, rows.at[row] + lane * WIDTH), copy * WARP * WIDTH),
                    (rows.at[row] == ABSENT ? 0 : in_line) & 1U << copy);
            });
            return;
        }

        const float *samples[ROW_COPIES + 1] = {};
        bool exists[ROW_COPIES + 1] = {};
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++) {
            const CopySource entry =
                shared_at<CopySource>(roll.rolling.sources_at)[copy * WARP + lane];
            const float *const start = starts[entry.first_line];
            exists[copy] = start && entry.offset != ABSENT;
            samples[copy] = settled(displaced(start, entry.offset));
        }
        const auto copy_listed = [&](auto has_row) {
            for_each_copy<WIDTH>(staged, lane, [&](int copy, int row, float *destination) {
                // These rows are short and the next ones follow in memory, so prefetching pays.
                copy_or_zero_async<BYTES, true>(destination, displaced(samples[copy], rows.at[row]),
                                                exists[copy] && has_row(row));
            });
        };
        if (WIDTH == 1 && min(min(rows.at[0], rows.at[1]), min(rows.at[2], rows.at[3])) != ABSENT)
            copy_listed([](int) { return true; });
        else
            copy_listed([&](int row) { return rows.at[row] != ABSENT; });
    }

    // Each sheet's columns are followed by their halo.
    __device__ __forceinline__ void list_sources(const Band &band, int samples, int width) const {
#pragma unroll 1
        for (int entry = thread_index(); entry < (width > 1 ? 2 * WARP : STAGED_ROW);
             entry += roll.warps * WARP) {
            const int place = entry * width;
            int sheet = band.column + place / COLUMN;
            const int x = roll.staged_columns.take(sheet) * COLUMN + place % COLUMN;
            shared_at<CopySource>(roll.rolling.sources_at)[entry] =
                place < samples ? CopySource{offset_along(roll.source, X, x - roll.pad[X]),
                                             sheet * roll.rolling.lines}
                                : CopySource{ABSENT, 0};
        }
    }

    __device__ __forceinline__ void list_rows(const Band &band) const {
        const int rows = band.rows + roll.height - 1;
#pragma unroll 1
        for (int row = thread_index(); row < rows + roll.rolling.stage_rows;
             row += roll.warps * WARP)
            shared_at<int>(roll.rolling.rows_at)[row] =
                row < rows ? offset_along(roll.source, Y, band.y + row - roll.pad[Y]) : ABSENT;
    }

    // Lists the address of sample x of each line, as [sheet][input channel][plane]. It is null for
    // a plane of fill values.
    __device__ __forceinline__ void list_lines(const Band &band, int sheets, int x) const {
        const Source<float> &source = roll.source;
#pragma unroll 1
        for (int line = thread_index(); line < sheets * roll.rolling.lines;
             line += roll.warps * WARP) {
            int item = line;
            const int plane = roll.staged_planes.take(item),
                      channel = roll.input_channels.take(item);
            item += band.sheet;
            const int z = roll.z_tiles.take(item) * roll.rolling.planes + plane;
            shared_at<const float *>(roll.rolling.lines_at)[line] = source.along(
                source.map(item, int64_t{band.group} * roll.input_channels.value + channel) + x, Z,
                z - roll.pad[Z]);
        }
    }
};

#endif
