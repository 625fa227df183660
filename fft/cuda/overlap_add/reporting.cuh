// Reports to the guard. cuFFT's kernels cannot, so these passes read its buffers.
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_REPORTING_CUH
#define OLACONV_FFT_CUDA_OVERLAP_ADD_REPORTING_CUH

#include "fft/cuda/overlap_add/tiles.cuh"
#include "internal/cuda/block.cuh"
#include "internal/cuda/reports.cuh"
#include "internal/gpu_cost.h"

// Cuts equal runs of points into pieces, one for each warp.
struct Runs {
    static constexpr int THREADS = 256, PER_THREAD = 8, PIECE = WARP * PER_THREAD;
    int64_t count, length;
    WideDivisor pieces;

    Runs(int64_t count, int64_t length)
        : count(count), length(length), pieces(divide_up(length, PIECE)) {}

    Grid grid() const { return {divide_up(count * pieces.value * WARP, THREADS), THREADS}; }

    // A thread's points are WARP apart, and `first` counts within the run.
    struct Piece {
        int64_t run, first;
    };

    __device__ __forceinline__ Piece piece() const {
        int64_t run = first_in_grid() / WARP;
        const int64_t first = pieces.take(run) * PIECE + thread_index() % WARP;
        return {run, first};
    }

    template <class Visit>
    __device__ __forceinline__ void for_each(const Piece &piece, Visit visit) const {
#pragma unroll
        for (int i = 0; i < PER_THREAD; i++)
            if (piece.first + i * int64_t{WARP} < length)
                visit(i, piece.run * length + piece.first + i * int64_t{WARP});
    }
};

// A run is the transforms of one map.
template <bool ARE_SUMS, class Point>
static __global__ void report_maps(Point *buffer, Runs runs,
                                   const __grid_constant__ ChunkTiles tiles, Reports reports) {
    const Runs::Piece piece = runs.piece();
    auto channel = static_cast<int>(smaller(piece.run, runs.count));
    const int item = tiles.items.take(channel);
    if (piece.run >= runs.count || item >= tiles.chunk.items)
        return;
    Point points[Runs::PER_THREAD] = {};
    runs.for_each(piece, [&](int i, int64_t index) { points[i] = buffer[index]; });
    const auto whole_item = static_cast<int>(tiles.chunk.first_item + item);
    const auto first_group = static_cast<int>(tiles.chunk.first_group);
    if constexpr (ARE_SUMS) {
        reports.report_sums(
            points, whole_item * reports.channels + first_group * tiles.channels.value + channel,
            MANY_WARPS);
    } else {
        const bool has_non_finite = !(extremes_of(points).largest < INFINITY);
        reports.report_samples(
            points, whole_item * reports.groups + first_group + tiles.channels.quotient(channel),
            reports.hints->are_whole, MANY_WARPS);
        if (has_non_finite)
            runs.for_each(piece, [&](int i, int64_t index) { buffer[index] = points[i]; });
    }
}

template <bool ARE_SUMS, class Point>
static olaconv_status report_tiles(const Job &job, const ChunkTiles &tiles, Point *buffer) {
    const Runs runs(tiles.chunk.groups * tiles.channels.value * tiles.items.value,
                    int64_t{tiles.transforms.value} * tiles.points);
    return launch(report_maps<ARE_SUMS, Point>, runs.grid(), job.stream, buffer, runs, tiles,
                  *job.reports);
}

template <class Point>
static __global__ void report_spectra(const Point *spectra, Runs runs, GainReports gains) {
    const Runs::Piece piece = runs.piece();
    if (piece.run >= runs.count)
        return;
    RealOf<Point> gain = 0;
    runs.for_each(piece, [&](int, int64_t index) { gain = fmax(gain, size_of(spectra[index])); });
    gains.report(piece.run, gain);
}

// The spectra have been divided by their number of points.
static olaconv_status report_gains(const FilterJob &job, int64_t points) {
    const Runs runs(channel_pair_count(job.geometry), points);
    return with_sum_type(job.geometry->sum_dtype, [&]<class T>(T) {
        using Point = Complex<RealOf<T>>;
        return launch(report_spectra<Point>, runs.grid(), job.stream,
                      static_cast<const Point *>(job.prepared), runs,
                      GainReports{job.gains->largest, 1, static_cast<double>(points)});
    });
}

#endif
