// For a filter at most TAPS wide: transforms a tile's columns only, and sums directly along its
// rows, which for so few taps is cheaper than two more transforms. Two threads share each row.
#ifndef OLACONV_FFT_CUDA_FUSED_NARROW_TRANSFORM_CUH
#define OLACONV_FFT_CUDA_FUSED_NARROW_TRANSFORM_CUH

#include "fft/cuda/fused/spectra.cuh"
#include "fft/cuda/transform/gauss.cuh"
#include "fft/cuda/transform/plane_columns.cuh"

template <class PointType, int SIDE, int TAPS>
class NarrowTransform : public PlaneColumns<PointType, SIDE> {
    using Columns = PlaneColumns<PointType, SIDE>;
    using Columns::shared, Columns::thread;

  public:
    using Point = PointType;
    using Columns::Columns, Columns::PITCH, Columns::POINTS;
    static constexpr RealOf<Point> GAIN = POINTS;
    static constexpr int SUMMED_COLUMNS = narrow_outputs(SIDE, TAPS); // the rest keep their samples

    // For an input tile, the result stays in shared memory. For a filter, `points` also receives
    // the transformed taps of the thread's row.
    template <class TileIo>
    __device__ __forceinline__ void forward(Point (&points)[POINTS], const TileIo &io) const {
        this->transform_column(io);
        if constexpr (requires { io.filter; }) {
            this->synchronise();
            load_vectors(points, row());
        }
    }

    // Sums replace their samples, except the first HALO, which the row's other thread may yet read.
    __device__ __forceinline__ void sum_rows(Point (&sums)[POINTS], const Point *spectrum) const {
        GaussTerms<Point> taps[TAPS + 1], partial[RUN] = {};
        read_spectrum<Columns, TAPS>(
            spectrum, [&](Point tap, int j) { taps[j] = GaussTerms<Point>::of_factor(tap); });
        this->synchronise(); // here, so that the taps arrive meanwhile
        Point pair[2];
#pragma unroll
        for (int place = 0; place < RUN + HALO; place++) {
            if (place % 2 == 0)
                load_vectors(pair, run() + place);
#pragma unroll
            for (int tap = 0; tap < TAPS; tap++)
                if (tap <= place && place - tap < RUN)
                    partial[place - tap].add_product(GaussTerms<Point>::of_sample(pair[place % 2]),
                                                     taps[tap]);
            const int done = place - HALO;
            if (done >= 0)
                sums[done] = partial[done].value();
            if (done > HALO && done % 2 == 1)
                store_vectors(run() + done - 1, {sums[done - 1], sums[done]});
        }
    }

    template <bool>
    __device__ __forceinline__ void inverse(Point (&points)[POINTS]) const {
        this->synchronise();
#pragma unroll
        for (int x = 0; x < HALO; x += 2)
            store_vectors(run() + x, {points[x], points[x + 1]});
        this->restore_column(points, [&](int row_start) { return shared[row_start + thread]; });
    }

  private:
    static constexpr int RUN = SUMMED_COLUMNS / 2, HALO = TAPS - 1;
    static_assert(TAPS % 2 == 1);

    __device__ __forceinline__ Point *row() const { return shared + thread % POINTS * PITCH; }
    __device__ __forceinline__ Point *run() const { return row() + thread / POINTS * RUN; }
};

#endif
