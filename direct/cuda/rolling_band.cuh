// What one block of a rolling kernel works on, and how its rows come in and go out.
//
// Every access is to a single element through an offset that the lane works out once. So any
// alignment, stride or boundary costs the same, and neighbouring lanes touch neighbouring elements.
#ifndef OLACONV_DIRECT_CUDA_ROLLING_BAND_CUH
#define OLACONV_DIRECT_CUDA_ROLLING_BAND_CUH

#include "direct/cuda/rolling.h"
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/tensors.cuh"

struct RollArguments {
    Geometry geometry;
    Rolling rolling;
    Source<float> source;
    Sink<float> sink;
    const float *taps;

    bool stores_vectors;
    int warps, output_pitch;
    int height, depth; // of the filter
    Divisor sets, chunks, slabs, bands, channels, columns, staged_columns, stage_steps,
        staged_planes;

    RollArguments(const Job &job, const Rolling &chosen)
        : geometry(*job.geometry), rolling(chosen), source(job), sink(job),
          taps(static_cast<const float *>(job.filter)),
          stores_vectors(output_rows_align(&geometry, COLUMN) && sink.length[X] % COLUMN == 0 &&
                         aligned_length(sink.data, COLUMN) == COLUMN),
          warps(rolling.channels * rolling.planes), output_pitch(static_cast<int>(sink.stride[Y])),
          height(static_cast<int>(geometry.axis[Y].taps)),
          depth(static_cast<int>(geometry.axis[Z].taps)), sets(rolling.sets),
          chunks(rolling.chunks), slabs(rolling.slabs), bands(rolling.bands),
          channels(rolling.channels), columns(rolling.columns),
          staged_columns(rolling.columns + rolling.halo),
          stage_steps(rolling.stage_rows / STEP_ROWS), staged_planes(rolling.planes + depth - 1) {}
};

// Below any real offset. A row's and a column's are added as ints, since the compiler would
// otherwise keep each column's in two registers.
constexpr int ABSENT = -(1 << 30);

// The first of everything that the block takes, and the warp's place in the block.
struct Band {
    int group, channel, item, column, z, y;
    int rows; // of outputs
    int lane, warp, warp_channel, warp_plane;

    __device__ __forceinline__ explicit Band(const RollArguments &roll) {
        const Rolling &rolling = roll.rolling;
        group = static_cast<int>(blockIdx.x);
        channel = roll.sets.take(group) * rolling.channels;
        item = roll.chunks.take(group) * rolling.lanes;
        column = roll.columns.take(item);
        z = roll.slabs.take(group) * rolling.planes;
        y = roll.bands.take(group) * rolling.band;
        rows = min(rolling.band, static_cast<int>(roll.sink.length[Y]) - y);
        lane = thread_index() % WARP;
        // The shuffle tells the compiler that the lanes agree, so taps can use uniform registers.
        warp = warp_plane = __shfl_sync(~0U, thread_index() / WARP, 0);
        warp_channel = roll.channels.take(warp_plane);
    }
};

// Fills a buffer with [line][row][sample]. Each item's columns are followed by their halo.
class Stager {
  public:
    __device__ __forceinline__ Stager(const RollArguments &roll, const Band &band) : roll(roll) {
        const Source<float> &source = roll.source;
        const Geometry &geometry = roll.geometry;
        const int last_item = roll.columns.quotient(band.column + roll.rolling.lanes - 1);
        const int vectors = roll.rolling.lanes + (last_item + 1) * roll.rolling.halo;
        first_offset = band.column * COLUMN + band.lane - static_cast<int>(geometry.axis[X].pad);
        bool strays = false;
#pragma unroll
        for (int copy = 0; copy < ROW_COPIES; copy++) {
            const int vector = (copy * WARP + band.lane) / COLUMN;
            int item = band.column + vector;
            const int x = roll.staged_columns.take(item) * COLUMN + band.lane % COLUMN;
            const int64_t index =
                extended_index(x - geometry.axis[X].pad, source.length[X], source.boundary);
            offsets[copy] =
                index >= 0 && vector < vectors && band.item + item < geometry.batch
                    ? static_cast<int>(item * source.batch_stride + index * source.stride[X])
                    : ABSENT;
            strays |= offsets[copy] != ABSENT && offsets[copy] != first_offset + copy * WARP;
        }
        is_linear = !__any_sync(~0U, strays);
        list_rows(band);
        list_lines(band);
    }

    // The warps take turns at steps of a few rows from one line.
    __device__ __forceinline__ void start(const Band &band, int first_row, int buffer_at) const {
        const Rolling &rolling = roll.rolling;
#pragma unroll 1
        for (int step = band.warp; step < rolling.lines * roll.stage_steps.value;
             step += roll.warps) {
            int line = step;
            const int row = first_row + roll.stage_steps.take(line) * STEP_ROWS;
            const auto rows =
                *shared_at<Pack<int, STEP_ROWS>>(rolling.rows_at + row * int{sizeof(int)});
            const float *const start = shared_at<const float *>(rolling.lines_at)[line];
            float *const staged =
                shared_at<float>(buffer_at) + (step * STEP_ROWS * STAGED_ROW + band.lane);
            if (!start || min(min(rows.at[0], rows.at[1]), min(rows.at[2], rows.at[3])) == ABSENT)
                stage_edge(staged, start, row);
            else if (is_linear)
                stage_rows<true>(staged, start, rows);
            else
                stage_rows<false>(staged, start, rows);
        }
    }

  private:
    const RollArguments &roll;
    int offsets[ROW_COPIES];
    int first_offset;
    bool is_linear; // samples lie in memory as they are staged, so one address serves a whole row

    template <bool LINEAR>
    __device__ __forceinline__ void stage_rows(float *staged, const float *start,
                                               const Pack<int, STEP_ROWS> &rows) const {
#pragma unroll
        for (int i = 0; i < STEP_ROWS; i++) {
            const float *const linear = settled(start + (rows.at[i] + first_offset));
#pragma unroll
            for (int copy = 0; copy < ROW_COPIES; copy++)
                copy_or_zero_async<sizeof(float)>(
                    staged + (i * STAGED_ROW + copy * WARP),
                    LINEAR ? linear + copy * WARP : settled(start) + (rows.at[i] + offsets[copy]),
                    offsets[copy] != ABSENT);
        }
    }

    __device__ __forceinline__ void stage_edge(float *staged, const float *start,
                                               int first_row) const {
#pragma unroll 1
        for (int i = 0; i < STEP_ROWS; i++, staged += STAGED_ROW) {
            const int row = shared_at<int>(roll.rolling.rows_at)[first_row + i];
            const bool present = start && row != ABSENT;
            const float *const origin = settled(start ? start : roll.source.data);
#pragma unroll
            for (int copy = 0; copy < ROW_COPIES; copy++)
                copy_or_zero_async<sizeof(float)>(staged + copy * WARP,
                                                  origin + (row + offsets[copy]),
                                                  present && offsets[copy] != ABSENT);
        }
    }

    __device__ __forceinline__ void list_rows(const Band &band) const {
        const Source<float> &source = roll.source;
        const int rows = band.rows + roll.height - 1;
#pragma unroll 1
        for (int row = thread_index(); row < rows + roll.rolling.stage_rows;
             row += roll.warps * WARP) {
            const int64_t index = extended_index(band.y + row - roll.geometry.axis[Y].pad,
                                                 source.length[Y], source.boundary);
            shared_at<int>(roll.rolling.rows_at)[row] =
                index >= 0 && row < rows ? static_cast<int>(index * source.stride[Y]) : ABSENT;
        }
    }

    __device__ __forceinline__ void list_lines(const Band &band) const {
        const Geometry &geometry = roll.geometry;
#pragma unroll 1
        for (int line = thread_index(); line < roll.rolling.lines; line += roll.warps * WARP) {
            int channel = line;
            const int z = band.z + roll.staged_planes.take(channel);
            shared_at<const float *>(roll.rolling.lines_at)[line] = roll.source.along(
                roll.source.map(band.item, band.group * geometry.input_channels + channel), Z,
                z - geometry.axis[Z].pad);
        }
    }
};

// Stores a warp's rows from top to bottom.
template <bool VECTORS>
class Writer {
  public:
    __device__ __forceinline__ Writer(const RollArguments &roll, const Band &band) : roll(roll) {
        const Sink<float> &sink = roll.sink;
        origin =
            sink.at(band.item,
                    band.group * roll.geometry.output_channels + band.channel + band.warp_channel,
                    band.z + band.warp_plane, band.y, 0);
        scratch_at = roll.rolling.outputs_at + band.warp * WARP * VECTOR_BYTES;
#pragma unroll
        for (int i = 0; i < STORES; i++) {
            const int place = VECTORS ? band.lane * COLUMN : i * WARP + band.lane;
            int item = band.column + place / COLUMN;
            const int x = roll.columns.take(item) * COLUMN + place % COLUMN;
            offsets[i] = place / COLUMN < roll.rolling.lanes && x < sink.length[X] &&
                                 band.item + item < roll.geometry.batch
                             ? static_cast<int>(item * sink.batch_stride + x * sink.stride[X])
                             : ABSENT;
        }
        origin = settled(VECTORS ? origin + offsets[0] : origin);
    }

    __device__ __forceinline__ void write(const Vector<float> &sums) {
        if constexpr (VECTORS) {
            if (offsets[0] != ABSENT)
                *reinterpret_cast<Vector<float> *>(origin + row) = sums;
        } else {
            const int lane = thread_index() % WARP;
            shared_at<Vector<float>>(scratch_at)[lane] = sums;
            __syncwarp();
#pragma unroll
            for (int i = 0; i < STORES; i++)
                if (offsets[i] != ABSENT)
                    origin[row + offsets[i]] = shared_at<float>(scratch_at)[i * WARP + lane];
            __syncwarp();
        }
        row += roll.output_pitch;
    }

  private:
    static constexpr int STORES = VECTORS ? 1 : COLUMN;
    const RollArguments &roll;
    float *origin;
    int row = 0, offsets[STORES], scratch_at;
};

#endif
