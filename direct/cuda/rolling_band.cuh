// The rolling kernels' arguments, what one block works on, and how its rows go out.
#ifndef OLACONV_DIRECT_CUDA_ROLLING_BAND_CUH
#define OLACONV_DIRECT_CUDA_ROLLING_BAND_CUH

#include "direct/cuda/roll_row.cuh"
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"

struct RollArguments {
    Rolling rolling;
    Source<float> source;
    Sink<float> sink;
    const float *taps;

    int height, depth; // of the filter
    int pad[AXES];
    int output_channels, all_columns, warps, stage_steps;
    Divisor sets, chunks, slabs, bands, channels, columns;
    Divisor staged_columns, staged_planes, input_channels, line_steps;

    RollArguments(const Job &job, const Geometry &geometry, const Rolling &chosen,
                  Accesses accesses)
        : rolling(chosen), source(job), sink(job), taps(static_cast<const float *>(job.filter)),
          height(static_cast<int>(geometry.axis[Y].taps)),
          depth(static_cast<int>(geometry.axis[Z].taps)), pad(),
          output_channels(static_cast<int>(geometry.output_channels)),
          all_columns(static_cast<int>(geometry.batch) * rolling.slabs * rolling.columns),
          warps(rolling.channels * rolling.planes),
          stage_steps(rolling.lines * rolling.stage_rows / STEP_ROWS), sets(rolling.sets),
          chunks(rolling.chunks), slabs(rolling.slabs), bands(rolling.bands),
          channels(rolling.channels), columns(rolling.columns),
          staged_columns(rolling.columns + rolling.halo), staged_planes(rolling.planes + depth - 1),
          input_channels(geometry.input_channels), line_steps(rolling.stage_rows / STEP_ROWS) {
        for (int axis = 0; axis < AXES; axis++)
            pad[axis] = static_cast<int>(geometry.axis[axis].pad) +
                        (axis == X && accesses == VECTORS ? rolling.lead : 0);
    }
};

// The first of everything that the block takes, and the warp's place in the block.
struct Band {
    int group, channel, y;
    int first_column;  // counted through all sheets
    int sheet, column; // the same, taken apart
    int rows;          // of outputs
    int lane, warp, warp_channel, warp_plane;

    __device__ __forceinline__ explicit Band(const RollArguments &roll) {
        const Rolling &rolling = roll.rolling;
        group = static_cast<int>(blockIdx.x);
        channel = roll.sets.take(group) * rolling.channels;
        sheet = first_column = roll.chunks.take(group) * rolling.lanes;
        column = roll.columns.take(sheet);
        y = roll.bands.take(group) * rolling.band;
        rows = min(rolling.band, static_cast<int>(roll.sink.length[Y]) - y);
        lane = thread_index() % WARP;
        // The shuffle tells the compiler that the lanes agree, so taps can use uniform registers.
        warp = warp_plane = __shfl_sync(~0U, thread_index() / WARP, 0);
        warp_channel = roll.channels.take(warp_plane);
    }
};

// Stores a warp's rows from top to bottom. Where a lane's column is not an aligned vector, the row
// goes through shared memory, so that neighbouring lanes still write neighbouring elements.
template <bool STORES_VECTORS>
class Writer {
  public:
    __device__ __forceinline__ Writer(const RollArguments &roll, const Band &band)
        : roll(roll), scratch_at(roll.rolling.shared_bytes + band.warp * WARP * VECTOR_BYTES) {
        const Sink<float> &sink = roll.sink;
        int first_item = band.sheet;
        const int first_z = roll.slabs.take(first_item) * roll.rolling.planes;
#pragma unroll
        for (int i = 0; i < STORES; i++) {
            const int place = STORES_VECTORS ? band.lane * COLUMN : i * WARP + band.lane;
            int item = band.first_column + place / COLUMN;
            const bool in_chunk = place / COLUMN < roll.rolling.lanes && item < roll.all_columns &&
                                  band.channel + band.warp_channel < roll.output_channels;
            const int x = roll.columns.take(item) * COLUMN + place % COLUMN;
            const int z = roll.slabs.take(item) * roll.rolling.planes + band.warp_plane;
            offsets[i] = in_chunk && x < static_cast<int>(sink.length[X]) &&
                                 z < static_cast<int>(sink.length[Z])
                             ? (item - first_item) * static_cast<int>(sink.batch_stride) +
                                   (z - first_z) * static_cast<int>(sink.stride[Z]) +
                                   x * static_cast<int>(sink.stride[X])
                             : ABSENT;
        }
        origin =
            sink.at(first_item,
                    int64_t{band.group} * roll.output_channels + band.channel + band.warp_channel,
                    first_z, band.y, 0);
        origin = settled(STORES_VECTORS ? origin + offsets[0] : origin);
    }

    __device__ __forceinline__ void write(const Vector<float> &sums) {
        if constexpr (STORES_VECTORS) {
            if (offsets[0] != ABSENT)
                *reinterpret_cast<Vector<float> *>(origin) = sums;
            origin += static_cast<int>(roll.sink.stride[Y]);
        } else {
            const int lane = thread_index() % WARP;
            shared_at<Vector<float>>(scratch_at)[lane] = sums;
            __syncwarp();
#pragma unroll
            for (int i = 0; i < STORES; i++)
                store_if(offsets[i] != ABSENT, origin + (row + offsets[i]),
                         shared_at<float>(scratch_at)[i * WARP + lane]);
            __syncwarp();
            row += static_cast<int>(roll.sink.stride[Y]);
        }
    }

  private:
    static constexpr int STORES = STORES_VECTORS ? 1 : COLUMN;
    const RollArguments &roll;
    int scratch_at;
    float *origin;
    int row = 0, offsets[STORES];
};

#endif
