// For a filter at most TAPS wide: transforms a tile's columns only, and sums directly along its
// rows, which for so few taps is cheaper than two more transforms. Two threads share each row.
#ifndef OLACONV_FFT_CUDA_NARROW_TRANSFORM_CUH
#define OLACONV_FFT_CUDA_NARROW_TRANSFORM_CUH

#include "fft/cuda/gauss.cuh"
#include "fft/cuda/plane_columns.cuh"
#include "fft/cuda/spectra.cuh"

template <int SIDE, int TAPS>
class NarrowTransform : public PlaneColumns<SIDE> {
    using Columns = PlaneColumns<SIDE>;
    using Columns::shared, Columns::thread;

  public:
    using Columns::Columns, Columns::PITCH, Columns::POINTS;
    static constexpr float GAIN = POINTS;

    // A tile stays in shared memory. Of a filter, `points` gets the taps for the thread's row.
    template <class Strips>
    __device__ __forceinline__ void forward(Point (&points)[POINTS], const Strips &strips) const {
        this->transform_column(strips);
        if constexpr (requires { strips.filter; }) {
            this->synchronise();
            load_vectors(points, row());
        }
    }

    // Sums replace samples that the thread has read. The second run's lie HALO further on, beyond
    // those that the first run reads too.
    __device__ __forceinline__ void sum_rows(const Point *spectrum) const {
        GaussTerms taps[TAPS + 1], sums[RUN] = {};
        read_spectrum<Columns, TAPS>(
            spectrum, [&](Point tap, int j) { taps[j] = GaussTerms::of_factor(tap); });
        this->synchronise(); // here, so that the taps arrive meanwhile

        const Point *const samples = row() + thread / POINTS * RUN;
        Point *const results = row() + thread / POINTS * (RUN + HALO);
#pragma unroll
        for (int place = 0; place < RUN + HALO; place += 2) {
            Point pair[2];
            load_vectors(pair, samples + place);
#pragma unroll
            for (int x = place; x < place + 2; x++)
#pragma unroll
                for (int tap = 0; tap < TAPS; tap++)
                    if (tap <= x && x - tap < RUN)
                        sums[x - tap].add_product(GaussTerms::of_sample(pair[x % 2]), taps[tap]);
            if (const int done = place - HALO; done >= 0)
                store_vectors(results + done, {sums[done].value(), sums[done + 1].value()});
        }
    }

    template <bool>
    __device__ __forceinline__ void inverse(Point (&points)[POINTS]) const {
        const Point *const column = shared + (thread < RUN ? thread : min(thread + HALO, SIDE - 1));
        this->restore_column(points, [&](int row_start) { return column[row_start]; });
    }

  private:
    static constexpr int RUN = narrow_outputs(SIDE, TAPS) / 2, HALO = TAPS - 1;
    static_assert(HALO % 2 == 0);

    __device__ __forceinline__ Point *row() const { return shared + thread % POINTS * PITCH; }
};

#endif
