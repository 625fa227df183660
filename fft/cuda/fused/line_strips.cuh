// The strips of a team that holds a stretch of a row: a thread has every THREADS-th sample.
#ifndef OLACONV_FFT_CUDA_FUSED_LINE_STRIPS_CUH
#define OLACONV_FFT_CUDA_FUSED_LINE_STRIPS_CUH

#include "fft/cuda/fused/tile.cuh"

template <class Transform, class T>
class LineStrips {
  public:
    static constexpr int POINTS = Transform::POINTS;

    __device__ __forceinline__ LineStrips(const FusedTile<T> &tile, int thread, Point *shared)
        : fused(tile.fused), strip({thread, reinterpret_cast<T *>(shared) + thread}),
          row(fused.source.along(tile.input_plane(), Y, tile.first_input(Y))),
          tile_start(tile.first_input(X)), output(tile.output_at(0)),
          kept(strip.samples_before(tile.exists * tile.outputs(X) * fused.step[X].value)) {}

    // The whole team must call this.
    __device__ __forceinline__ void load(Point (&points)[POINTS]) const {
        strip.load(points, fused.source,
                   {row, X, tile_start, -fused.geometry.axis[X].pad, fused.read_end[X],
                    fused.has_zeros_outside});
        Transform::synchronise();
        fused.widen(points);
    }

    // For the filter that is `turn` after the tile's first. The whole team must call this.
    __device__ __forceinline__ void store(Point (&points)[POINTS], int turn, bool wanted) const {
        strip.store(points, wanted ? kept : 0, output + turn * fused.sink.channel_stride,
                    fused.sink.stride[X], fused.step[X]);
    }

  private:
    static constexpr int THREADS = Transform::THREADS;

    // A constant stride makes each address an immediate.
    struct Layout {
        int place;
        T *cells;

        __device__ __forceinline__ int spacing() const { return THREADS; }
        __device__ __forceinline__ int spacings_in(int distance) const {
            return distance / THREADS;
        }
        __device__ __forceinline__ int short_stride(int64_t stride) const { return stride == 1; }
        __device__ __forceinline__ T &cell(int i) const { return cells[i * THREADS]; }
        __device__ __forceinline__ void claim_cells() const { Transform::synchronise(); }
    };

    const FusedArguments<T> &fused;
    Strip<T, POINTS, Layout> strip;
    const T *row; // null where the fill value stands
    int64_t tile_start;
    T *output;
    int kept; // the samples that did not wrap round
};

#endif
