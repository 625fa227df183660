// Moves a thread's points between its registers and the tensors.
//
// They are a *strip*: evenly spaced samples along one axis. A point is one complex sample, or two
// real ones half a strip apart. Which of them exist is one run, so it becomes a mask, and the usual
// route is a single guarded instruction for each.
#ifndef OLACONV_FFT_CUDA_STRIPS_CUH
#define OLACONV_FFT_CUDA_STRIPS_CUH

#include "fft/cuda/register_fft.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/intrinsics.cuh"
#include "internal/cuda/tensors.cuh"

template <class T, int POINTS>
constexpr int STRIP_LENGTH = Traits<T>::COMPLEX ? POINTS : 2 * POINTS;

template <class T, int POINTS>
static __device__ __forceinline__ T &sample_of(Point (&points)[POINTS], int index) {
    if constexpr (Traits<T>::COMPLEX)
        return points[index];
    else
        return index < POINTS ? points[index].re : points[index - POINTS].im;
}

// Far enough for a distance within a tile to compare as it would with the true value.
static __device__ __forceinline__ int clamped(int64_t distance) {
    constexpr int FAR = 1 << 30;
    return static_cast<int>(larger(smaller(distance, FAR), -FAR));
}

template <int SPACING>
static __device__ __forceinline__ int samples_before(int distance) {
    return (max(distance, 0) + SPACING - 1) / SPACING;
}

// The samples of a strip whose distances from its first lie in a range.
template <int LENGTH, int SPACING>
class StripMask {
  public:
    __device__ __forceinline__ StripMask(int begin, int end) {
#pragma unroll
        for (int word = 0; word < WORDS; word++)
            bits[word] = before(end, word) & ~before(begin, word);
    }

    __device__ __forceinline__ unsigned has(int index) const {
        return bits[index / 32] & 1U << index % 32;
    }

  private:
    static constexpr int WORDS = (LENGTH + 31) / 32;
    unsigned bits[WORDS];

    static __device__ __forceinline__ unsigned before(int distance, int word) {
        const int count = samples_before<SPACING>(distance) - 32 * word;
        return static_cast<unsigned>((uint64_t{1} << min(max(count, 0), 32)) - 1);
    }
};

// One thread's strips. Unusual ones pass through its own cells of the team's shared memory, so
// that they can take a small loop with no fixed register for each sample.
template <class Transform, class T>
class Strips {
  public:
    static constexpr int AXIS = Transform::AXIS, SPACING = Transform::SPACING,
                         POINTS = Transform::POINTS;
    static constexpr int LENGTH = STRIP_LENGTH<T, POINTS>;

    __device__ __forceinline__ Strips(Point *shared, int thread)
        : cells(reinterpret_cast<T *>(shared) + thread) {}

    // `line` is where the axis starts, or null. The strip starts at the coordinate `first`, and no
    // output reads from `end` on. The whole team must call this.
    __device__ __forceinline__ void load(Point (&points)[POINTS], const Source<T> &source,
                                         const T *line, int64_t first, int64_t end,
                                         bool meets_boundary) const {
        const int needed = line ? clamped(end - first) : 0;
        const auto stride = static_cast<int>(source.stride[AXIS]);
        if (meets_boundary || (AXIS == X && stride != 1)) {
            stage(source, line, first, needed);
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                sample_of<T>(points, i) = cell(i);
        } else {
            const StripMask<LENGTH, SPACING> mask(
                clamped(-first), min(needed, clamped(source.length[AXIS] - first)));
            walk((line ? line : source.data) + first * stride, stride,
                 [&](int i, const T *address) {
                     sample_of<T>(points, i) = source.fill;
                     load_if(mask.has(i), sample_of<T>(points, i), address);
                 });
        }
        Transform::synchronise();
    }

    // `start` is the tile's first output along the axis, and the strip starts `offset` samples into
    // the tile. Of the samples before `end`, every step-th is an output. The whole team must call
    // this.
    __device__ __forceinline__ void store(Point (&points)[POINTS], T *start, int stride,
                                          const Divisor &step, int offset, int end) const {
        if (step.value == 1 && (AXIS != X || stride == 1)) {
            const StripMask<LENGTH, SPACING> mask(0, end - offset);
            walk(start + offset, stride, [&](int i, T *address) {
                store_if(mask.has(i), address, sample_of<T>(points, i));
            });
            return;
        }
        Transform::synchronise();
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            cell(i) = sample_of<T>(points, i);
#pragma unroll 4
        for (int i = 0; i < LENGTH; i++) {
            int output = offset + i * SPACING;
            if (output < end && step.take(output) == 0)
                start[int64_t{output} * stride] = cell(i);
        }
    }

  private:
    T *cells;

    __device__ __forceinline__ T &cell(int i) const { return cells[i * Transform::THREADS]; }

    // Calls visit(i, address) for each sample. Along X, the stride is 1. Otherwise two running
    // addresses keep each other from waiting.
    template <class Sample, class Visit>
    static __device__ __forceinline__ void walk(Sample *start, int stride, Visit visit) {
        if constexpr (AXIS == X) {
            start = settled(start);
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                visit(i, start + i * SPACING);
        } else {
            Sample *halves[2] = {start, start + int64_t{stride} * (LENGTH / 2)};
#pragma unroll
            for (int i = 0; i < LENGTH; i++) {
                Sample *&address = halves[i % 2];
                visit(i / 2 + i % 2 * (LENGTH / 2), address = settled(address));
                address += stride;
            }
        }
    }

    __device__ __forceinline__ void stage(const Source<T> &source, const T *line, int64_t first,
                                          int needed) const {
        const int count = min(samples_before<SPACING>(needed), LENGTH);
        int i = 0;
#pragma unroll 1
        while (i < count) {
            const auto run = source.run_from(AXIS, first + i * SPACING);
            const int end = min(i + samples_before<SPACING>(clamped(run.length)), count);
            const int64_t stride = run.slope * SPACING * source.stride[AXIS];
            const T *sample = line + run.index * source.stride[AXIS];
            if (run.index < 0)
                i = fill(source, i, end);
#pragma unroll 4
            for (; i < end; i++, sample += stride)
                copy_async<sizeof(T)>(&cell(i), sample);
        }
        fill(source, i, LENGTH);
        wait_for_copies();
    }

    __device__ __forceinline__ int fill(const Source<T> &source, int first, int end) const {
#pragma unroll 4
        for (int i = first; i < end; i++)
            cell(i) = source.fill;
        return end;
    }
};

#endif
