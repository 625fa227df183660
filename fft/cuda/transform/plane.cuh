// The FFT of one tile of an image: its columns, then its rows.
//
// After the column FFTs there are two threads for each row. Take the row as a polynomial with the
// halves a and b. At the roots of z^POINTS = i it equals a + i b, which is the first thread's
// input, and at those of z^POINTS = -i it equals a - i b. The second thread takes the conjugate of
// that, so that both run the same FFT. All four passes therefore have constant twiddles, and a tile
// crosses shared memory only twice.
#ifndef OLACONV_FFT_CUDA_TRANSFORM_PLANE_CUH
#define OLACONV_FFT_CUDA_TRANSFORM_PLANE_CUH

#include "fft/cuda/transform/plane_columns.cuh"

template <class PointType, int SIDE>
class PlaneTransform : public PlaneColumns<PointType, SIDE> {
    using Columns = PlaneColumns<PointType, SIDE>;
    using Columns::shared, Columns::thread;

  public:
    using Point = PointType;
    using Columns::Columns, Columns::PITCH, Columns::POINTS;
    static constexpr RealOf<Point> GAIN = SIDE * POINTS;

    template <class TileIo>
    __device__ __forceinline__ void forward(Point (&points)[POINTS], const TileIo &io) const {
        this->transform_column(io);
        this->synchronise();
        const Point *const row = shared + thread / 2 * PITCH;
        const RealOf<Point> sign = thread % 2 ? -1 : 1;
#pragma unroll
        for (int x = 0; x < POINTS; x += 2) {
            Point a[2], b[2];
            load_vectors(a, row + x);
            load_vectors(b, row + POINTS + x);
#pragma unroll
            for (int i = 0; i < 2; i++)
                points[x + i] = {multiply_add(-sign, b[i].im, a[i].re),
                                 multiply_add(sign, a[i].im, b[i].re)};
        }
        register_fft(points, FixedShift<REAL_SHIFT>{});
    }

    template <bool MAY_FOLLOW_INVERSE>
    __device__ __forceinline__ void inverse(Point (&points)[POINTS]) const {
        inverse_register_fft<REAL_SHIFT>(points);
        if constexpr (MAY_FOLLOW_INVERSE)
            this->synchronise();
        else
            __syncwarp(); // only the row's other thread has read it
#pragma unroll
        for (int x = 0; x < POINTS; x++)
            shared[thread / 2 * PITCH + SPACING * x + thread % 2 * APART] = points[x];

        const bool right = thread >= POINTS;
        const RealOf<Point> sign = right ? -1 : 1;
        const Point *const column = shared + SPACING * (thread - right * POINTS);
        this->restore_column(points, [&](int row_start) {
            Point pair[2];
            if constexpr (APART == 1) {
                load_vectors(pair, column + row_start);
            } else {
                pair[0] = column[row_start];
                pair[1] = column[row_start + APART];
            }
            const Point half = {multiply_add(sign, pair[1].re, pair[0].re),
                                multiply_add(-sign, pair[1].im, pair[0].im)};
            return Point{right ? half.im : half.re, right ? -half.re : half.im};
        });
    }

  private:
    // On the way back, the points of a row's two threads alternate if a vector holds one of each.
    // Otherwise each thread has half the row, and an odd distance keeps them on different banks.
    static constexpr int SPACING = VECTOR_LENGTH<Point>, APART = SPACING == 2 ? 1 : POINTS + 1;
};

#endif
