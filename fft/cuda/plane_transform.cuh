// The transform of one tile of an image, SIDE samples wide, by as many threads.
//
// A thread starts with a column: SIDE real samples, or half as many complex ones, in SIDE / 2
// points. After transforming those, there are two threads for each row, so they split it: where
// z^POINTS = i, its halves a and b come to a + i b, and where z^POINTS = -i, to a - i b. The second
// thread takes the conjugate of that, which makes its transform the same as the first's. So all
// four passes have fixed twiddles, and a tile crosses shared memory only twice.
#ifndef OLACONV_FFT_CUDA_PLANE_TRANSFORM_CUH
#define OLACONV_FFT_CUDA_PLANE_TRANSFORM_CUH

#include "fft/cuda/fused.h"
#include "fft/cuda/register_fft.cuh"

template <int SIDE>
class PlaneTransform {
  public:
    static constexpr int POINTS = SIDE / 2, THREADS = SIDE;
    static constexpr int PITCH = SIDE + PLANE_ROW_GAP, SHARED_POINTS = POINTS * PITCH;
    static constexpr float GAIN = SIDE * POINTS;

    __device__ __forceinline__ PlaneTransform(int thread, Point *shared, const Point *)
        : thread(thread), shared(shared) {}

    static __device__ __forceinline__ void synchronise() {
        if constexpr (WARP % THREADS == 0)
            __syncwarp();
        else
            __syncthreads();
    }

    __device__ __forceinline__ void forward(Point (&points)[POINTS]) const {
        register_fft(points, FixedShift<REAL_SHIFT>{});
        split_rows(points);
        register_fft(points, FixedShift<REAL_SHIFT>{});
    }

    template <bool MAY_FOLLOW_INVERSE>
    __device__ __forceinline__ void inverse(Point (&points)[POINTS]) const {
        inverse_register_fft<REAL_SHIFT>(points);
        if constexpr (MAY_FOLLOW_INVERSE)
            synchronise();
        else
            __syncwarp(); // only the row's other thread has read it
        join_rows(points);
        inverse_register_fft<REAL_SHIFT>(points);
    }

    static __device__ void write_table(Point *, int) {}

  private:
    static_assert(SIDE % 4 == 0, "rows must be an odd number of vectors apart");
    int thread;
    Point *shared;

    __device__ __forceinline__ void split_rows(Point (&points)[POINTS]) const {
#pragma unroll
        for (int row = 0; row < POINTS; row++)
            shared[row * PITCH + thread] = points[row];
        synchronise();
        const Point *const row = shared + thread / 2 * PITCH;
        const float sign = thread % 2 ? -1 : 1;
#pragma unroll
        for (int x = 0; x < POINTS; x += 2) {
            Point a[2], b[2];
            load_vectors(a, row + x);
            load_vectors(b, row + POINTS + x);
#pragma unroll
            for (int i = 0; i < 2; i++)
                points[x + i] = {fmaf(-sign, b[i].im, a[i].re), fmaf(sign, a[i].im, b[i].re)};
        }
    }

    __device__ __forceinline__ void join_rows(Point (&points)[POINTS]) const {
#pragma unroll
        for (int x = 0; x < POINTS; x++)
            shared[thread / 2 * PITCH + 2 * x + thread % 2] = points[x];
        synchronise();
        const bool right = thread >= POINTS;
        const Point *const column = shared + 2 * (thread - right * POINTS);
#pragma unroll
        for (int row = 0; row < POINTS; row++) {
            Point pair[2];
            load_vectors(pair, column + row * PITCH);
            const Point a = pair[0] + conjugate(pair[1]),
                        b = times_minus_i(pair[0] - conjugate(pair[1]));
            points[row] = {right ? b.re : a.re, right ? b.im : a.im};
        }
    }
};

#endif
