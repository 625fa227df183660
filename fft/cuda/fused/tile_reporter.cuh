// Reports on a tile to the guard, while its samples and its sums are in registers.
//
// A tile is small, so besides the peaks it pays to report the least window and the least sum. One
// of those clears nearly every tile of noise or of a photograph.
#ifndef OLACONV_FFT_CUDA_FUSED_TILE_REPORTER_CUH
#define OLACONV_FFT_CUDA_FUSED_TILE_REPORTER_CUH

#include "fft/cuda/fused/spectra.cuh"
#include "fft/cuda/fused/tile.cuh"

template <class Transform, class T>
class TileReporter {
  public:
    using Point = typename Transform::Point;
    static constexpr int POINTS = Transform::POINTS;

    // This reads global memory.
    __device__ __forceinline__ TileReporter(const FusedTile<T> &tile, int thread)
        : reports(tile.fused.reports), thread(thread) {
        if (reports.samples && tile.exists) {
            sample_report = tile.sample_report();
            sum_report = tile.sum_report();
            seeks_fractions = *reports.has_whole_taps;
        }
    }

    // A TileIo that reports what it loads.
    template <class TileIo>
    struct Watching {
        const TileReporter &reporter;
        const TileIo &io;

        __device__ __forceinline__ void load(Point (&points)[POINTS]) const {
            io.load(points);
            reporter.report_samples(points);
        }
    };

    template <class TileIo>
    __device__ __forceinline__ Watching<TileIo> watching(const TileIo &io) const {
        return {*this, io};
    }

    // Before the epilogue.
    __device__ __forceinline__ void report_sums(Point (&points)[POINTS], int filter_in_set) const {
        if constexpr (IS_NARROW<Transform>)
            if (thread >= Transform::SUMMED_COLUMNS)
                return;
        if (sum_report == NONE)
            return;
        const int index = sum_report + filter_in_set * reports.blocks;
        reports.report_sums(points, index, reporters());
        float least = INFINITY;
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            least = fminf(least, key_of(size_of(sample_of<T>(points, i))));
        reporters().report(reports.sums[index].least, least);
    }

  private:
    static constexpr int THREADS = Transform::THREADS, LENGTH = FRAGMENT_LENGTH<T, POINTS>;
    static constexpr int NONE = -1;
    const Reports &reports;
    int thread, sample_report = NONE, sum_report = NONE;
    bool seeks_fractions = false;

    // A warp may hold parts of several thread groups.
    __device__ __forceinline__ Reporters reporters() const {
        if constexpr (THREADS % WARP == 0)
            return {~0U, false};
        const int first = thread_index() % WARP - thread;
        return {~0U << max(first, 0) & ~0U >> max(WARP - first - THREADS, 0), false};
    }

    // Windows wrap round the tile, as the transform does.
    __device__ __forceinline__ void report_samples(Point (&points)[POINTS]) const {
        static_assert(WINDOW_SAMPLES == 4);
        if (sum_report == NONE)
            return;
        reports.report_samples(points, sample_report, seeks_fractions, reporters());
        const auto pair_from = [&](int i) {
            return size_of(sample_of<T>(points, i % LENGTH)) +
                   size_of(sample_of<T>(points, (i + 1) % LENGTH));
        };
        float least = INFINITY;
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            least = fminf(least, key_of(pair_from(i) + pair_from(i + 2)));
        reporters().report(reports.samples[sample_report].window, least);
    }
};

#endif
