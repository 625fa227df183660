// Moves a thread's strip of a row between its registers and the tensors.
//
// Where samples lie side by side, the ones that exist are a single run. That becomes a mask, and
// each takes one guarded instruction. Other strips pass through the thread's own cells of shared
// memory, so that a small loop can deal with them.
#ifndef OLACONV_FFT_CUDA_LINE_STRIPS_CUH
#define OLACONV_FFT_CUDA_LINE_STRIPS_CUH

#include "fft/cuda/fused_tile.cuh"

template <class Transform, class T>
class LineStrips {
  public:
    static constexpr int POINTS = Transform::POINTS;

    __device__ __forceinline__ LineStrips(const FusedTile<T> &tile, int thread, Point *shared)
        : fused(tile.fused), thread(thread), cells(reinterpret_cast<T *>(shared) + thread),
          row(fused.source.along(tile.input_plane(), Y, tile.first_input(Y))),
          tile_start(tile.first_input(X)), output(tile.output_at(0)),
          kept(samples_before(tile.exists * tile.outputs(X) * fused.step[X].value - thread)) {}

    // What no output reads is taken as zero, since it could be a NaN. The whole team must call
    // this.
    __device__ __forceinline__ void load(Point (&points)[POINTS]) const {
        const Source<T> &source = fused.source;
        const int64_t first = tile_start + thread;
        const int64_t begin = larger(tile_start, -fused.geometry.axis[X].pad);
        const int64_t end = smaller(tile_start + LENGTH * THREADS, fused.read_end[X]);
        if (source.stride[X] == 1 &&
            (fused.has_zeros_outside || (row && source.holds(X, begin, end - 1)))) {
            const Mask mask(samples_before(larger(begin, 0) - first),
                            row ? samples_before(smaller(end, source.length[X]) - first) : 0);
            const T *const start =
                settled((row ? row : source.data) +
                        smaller(larger(first, -LENGTH * THREADS), source.length[X]));
#pragma unroll
            for (int i = 0; i < LENGTH; i++) {
                sample_of<T>(points, i) = {};
                load_if(mask.has(i), sample_of<T>(points, i), start + i * THREADS);
            }
        } else {
            stage(first, samples_before(begin - first), samples_before(end - first));
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                sample_of<T>(points, i) = cell(i);
        }
        Transform::synchronise();
    }

    // For the filter that is `turn` after the tile's first. The whole team must call this.
    __device__ __forceinline__ void store(Point (&points)[POINTS], int turn, bool wanted) const {
        T *const start = output + turn * fused.sink.channel_stride;
        const int count = wanted ? kept : 0;
        if (fused.step[X].value == 1 && fused.sink.stride[X] == 1) {
            const Mask mask(0, count);
            T *const first = settled(start + thread);
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                store_if(mask.has(i), first + i * THREADS, sample_of<T>(points, i));
            return;
        }
        Transform::synchronise();
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            cell(i) = sample_of<T>(points, i);
#pragma unroll 4
        for (int i = 0; i < count; i++) {
            int place = thread + i * THREADS;
            if (fused.step[X].take(place) == 0)
                start[place * fused.sink.stride[X]] = cell(i);
        }
    }

  private:
    static constexpr int THREADS = Transform::THREADS, LENGTH = STRIP_LENGTH<T, POINTS>;
    static_assert(LENGTH <= 64);

    struct Mask {
        unsigned words[2];

        __device__ __forceinline__ Mask(int begin, int end)
            : words{below(end) & ~below(begin), below(end - 32) & ~below(begin - 32)} {}

        __device__ __forceinline__ unsigned has(int i) const {
            return words[i / 32] & 1U << i % 32;
        }

        static __device__ __forceinline__ unsigned below(int bit) {
            return static_cast<unsigned>((uint64_t{1} << min(max(bit, 0), 32)) - 1);
        }
    };

    const FusedArguments<T> &fused;
    int thread;
    T *cells;
    const T *row; // null where the fill value stands
    int64_t tile_start;
    T *output;
    int kept; // the samples that did not wrap round

    __device__ __forceinline__ T &cell(int i) const { return cells[i * THREADS]; }

    // Of a strip, counting from its first.
    static __device__ __forceinline__ int samples_before(int64_t distance) {
        return static_cast<int>(smaller(larger(distance, 0), LENGTH * THREADS) + THREADS - 1) /
               THREADS;
    }

    __device__ __forceinline__ void stage(int64_t first, int skipped, int count) const {
        const Source<T> &source = fused.source;
        int i = fill(0, skipped, {});
        if (!row)
            i = fill(i, count, source.fill);
#pragma unroll 1
        while (i < count) {
            const auto run = source.run_from(X, first + i * THREADS);
            const int end = min(i + samples_before(run.length), count);
            const int64_t stride = run.slope * THREADS * source.stride[X];
            const T *sample = row + run.index * source.stride[X];
            if (run.index < 0)
                i = fill(i, end, source.fill);
#pragma unroll 4
            for (; i < end; i++, sample += stride)
                copy_async<sizeof(T)>(&cell(i), sample);
        }
        fill(i, LENGTH, {});
        wait_for_copies();
    }

    __device__ __forceinline__ int fill(int first, int end, T value) const {
#pragma unroll 4
        for (int i = first; i < end; i++)
            cell(i) = value;
        return end;
    }
};

#endif
