// A *fragment* is the part of a tile that one thread holds in registers: evenly spaced samples.
// This file moves a fragment between the registers and a tensor.
//
// Usually the samples inside the tensor are one unbroken range. The range becomes a bit mask, and
// each sample takes one predicated load or store. Other cases (boundary modes, steps, awkward
// strides) go through the thread's own cells of shared memory, which a small rolled loop can index,
// as it cannot index registers. Half types are moved without conversion: see `carried`.
#ifndef OLACONV_FFT_CUDA_TRANSFORM_FRAGMENT_CUH
#define OLACONV_FFT_CUDA_TRANSFORM_FRAGMENT_CUH

#include "fft/cuda/transform/register_fft.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/intrinsics.cuh"
#include "internal/cuda/tensors.cuh"

// The point that kernels on samples of type T compute in, unless they ask for a wider one.
template <class T>
using PointOf = Complex<RealOf<SumOf<T>>>;

// A point is one complex sample, or two real ones half a fragment apart.
template <class T, int POINTS>
constexpr int FRAGMENT_LENGTH = Traits<T>::COMPLEX ? POINTS : 2 * POINTS;

template <class T, class Point, int POINTS>
static __device__ __forceinline__ auto &sample_of(Point (&points)[POINTS], int index) {
    if constexpr (Traits<T>::COMPLEX)
        return points[index];
    else
        return index < POINTS ? points[index].re : points[index - POINTS].im;
}

// A tile's samples along one axis of the input. Those before `begin` and from `end` on are taken
// as zero: no output reads them, and they could be NaN.
template <class T>
struct TileSpan {
    const T *line; // null where the fill value stands
    int axis;
    int64_t start, begin, end;
    bool has_zeros_outside;
};

// Sample i lies at layout.place + i * layout.spacing() in its tile. A Layout also has:
//   spacings_in(distance)  distance / spacing()
//   short_stride(stride)   the stride, or 0 if the masked route cannot take it
//   cell(i)                shared memory for sample i
//   claim_cells()          waits until no other thread reads them
template <class T, int POINTS, class Layout>
class Fragment {
  public:
    __device__ __forceinline__ explicit Fragment(const Layout &layout) : layout(layout) {}

    // How many of this fragment's samples lie before a place in the tile.
    __device__ __forceinline__ int samples_before(int64_t place) const {
        return samples_in(place - layout.place);
    }

    template <class Point>
    __device__ __forceinline__ void load(Point (&points)[POINTS], const Source<T> &source,
                                         const TileSpan<T> &tile) const {
        const int axis = tile.axis, stride = layout.short_stride(source.stride[axis]);
        const int64_t first = tile.start + layout.place, length = source.length[axis];
        const int64_t begin = larger(tile.start, tile.begin);
        const int64_t end = smaller(tile.start + span(), tile.end);
        if (stride != 0 &&
            (tile.has_zeros_outside || (tile.line && source.holds(axis, begin, end - 1)))) {
            const Mask mask(samples_in(larger(begin, 0) - first),
                            tile.line ? samples_in(smaller(end, length) - first) : 0);
            const T *const start = settled((tile.line ? tile.line : source.data) +
                                           smaller(larger(first, -span()), length) * stride);
#pragma unroll
            for (int i = 0; i < LENGTH; i++) {
                sample_of<T>(points, i) = {};
                load_if(mask.has(i), sample_of<T>(points, i),
                        start + int64_t{stride * layout.spacing()} * i);
            }
        } else {
            stage(source, tile, samples_in(begin - first), samples_in(end - first));
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                sample_of<T>(points, i) = carried(layout.cell(i));
        }
    }

    // Of the first `count` samples, stores those that the step keeps. `start` is the tile's.
    template <class Point>
    __device__ __forceinline__ void store(Point (&points)[POINTS], int count, T *start,
                                          int64_t any_stride, const Divisor &step) const {
        const int stride = layout.short_stride(any_stride);
        if (step.value == 1 && stride != 0) {
            const Mask mask(0, count);
            T *const first = settled(start + layout.place * stride);
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                store_if(mask.has(i), first + int64_t{stride * layout.spacing()} * i,
                         sample_of<T>(points, i));
            return;
        }
        layout.claim_cells();
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            layout.cell(i) = uncarried<T>(sample_of<T>(points, i));
#pragma unroll 4
        for (int i = 0; i < count; i++) {
            int place = layout.place + i * layout.spacing();
            if (step.take(place) == 0)
                start[place * any_stride] = layout.cell(i);
        }
    }

  private:
    static constexpr int LENGTH = FRAGMENT_LENGTH<T, POINTS>;
    static_assert(LENGTH <= 64);
    Layout layout;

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

    __device__ __forceinline__ int span() const { return LENGTH * layout.spacing(); }

    // How many samples lie within `distance`, starting at one of them: distance / spacing rounded
    // up, and clamped to [0, LENGTH].
    __device__ __forceinline__ int samples_in(int64_t distance) const {
        return layout.spacings_in(static_cast<int>(smaller(larger(distance, 0), span())) +
                                  layout.spacing() - 1);
    }

    __device__ __forceinline__ void stage(const Source<T> &source, const TileSpan<T> &tile,
                                          int skipped, int count) const {
        int i = fill(0, skipped, {});
        if (!tile.line)
            i = fill(i, count, source.fill);
#pragma unroll 1
        while (i < count) {
            const auto run =
                source.run_from(tile.axis, tile.start + layout.place + i * layout.spacing());
            const int end = min(i + samples_in(run.length), count);
            const int64_t pitch = run.slope * layout.spacing() * source.stride[tile.axis];
            const T *sample = tile.line + run.index * source.stride[tile.axis];
            if (run.index < 0)
                i = fill(i, end, source.fill);
#pragma unroll 4
            for (; i < end; i++, sample += pitch) {
                if constexpr (IS_SAME<T, Half>) // too small for an asynchronous copy
                    layout.cell(i) = *sample;
                else
                    copy_async<sizeof(T)>(&layout.cell(i), sample);
            }
        }
        fill(i, LENGTH, {});
        wait_for_copies();
    }

    __device__ __forceinline__ int fill(int first, int end, T value) const {
#pragma unroll 4
        for (int i = first; i < end; i++)
            layout.cell(i) = value;
        return end;
    }
};

#endif
