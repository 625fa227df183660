// The spectra of filters, for a Transform of lines or of planes.
//
// A spectrum stays in whatever order its transform leaves it, since the filter's comes from the
// same code. It is stored as [filter][vector of points][thread], so a thread group loads it in
// whole vectors.
#ifndef OLACONV_FFT_CUDA_FUSED_SPECTRA_CUH
#define OLACONV_FFT_CUDA_FUSED_SPECTRA_CUH

#include "fft/cuda/fused/fused.h"
#include "fft/cuda/transform/register_fft.cuh"
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/reports.cuh"
#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/launch.cuh"

template <class Transform>
constexpr bool IS_NARROW = requires { Transform::SUMMED_COLUMNS; };

// A thread's part of one of several spectra.
template <class Transform, class Stored>
static __device__ __forceinline__ Stored *spectrum_at(Stored *spectra, int64_t index, int thread) {
    return spectra + index * (Transform::THREADS * Transform::POINTS) +
           VECTOR_LENGTH<Stored> * thread;
}

// Visits the points in order. `visit` gets a point and its index.
template <class Transform, int COUNT = Transform::POINTS, class Point, class Visit>
static __device__ __forceinline__ void read_spectrum(const Point *spectrum, Visit visit) {
    constexpr int LENGTH = VECTOR_LENGTH<Point>;
#pragma unroll
    for (int j = 0; j < COUNT; j += LENGTH) {
        Point vector[LENGTH];
        load_vectors(vector, spectrum + j * Transform::THREADS);
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            visit(vector[i], j + i);
    }
}

template <class Transform, class Point, int POINTS>
static __device__ __forceinline__ void write_spectrum(Point *spectrum,
                                                      const Point (&points)[POINTS]) {
    constexpr int LENGTH = VECTOR_LENGTH<Point>;
#pragma unroll
    for (int j = 0; j < POINTS; j += LENGTH) {
        Point vector[LENGTH];
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            vector[i] = points[j + i];
        store_vectors(spectrum + j * Transform::THREADS, vector);
    }
}

// The weights. A real filter on complex data counts as complex.
template <class Point>
struct TapTile {
    Geometry geometry;
    FusedTiling tiling;
    Weights<RealOf<Point>> real;
    Weights<Point> complex;
    Divisor width;

    TapTile(const FilterJob &job, const FusedTiling &chosen)
        : geometry(*job.geometry), tiling(chosen), real(job), complex(job),
          width(geometry.axis[X].taps) {}

    __device__ Point at(int filter, int row, int column) const {
        const auto inputs = static_cast<int>(geometry.input_channels);
        const int output = filter / inputs, input = filter % inputs;
        return is_complex(geometry.tap_dtype) ? complex.at(output, input, 0, row, column)
                                              : as_complex(real.at(output, input, 0, row, column));
    }
};

// Loads a filter as a TileIo loads a tile. The block scatters the taps over zeros in shared memory,
// where both a line and a plane lie in rows of THREADS points.
template <class Transform>
struct TapLoader {
    using Point = typename Transform::Point;
    static constexpr int POINTS = Transform::POINTS, THREADS = Transform::THREADS;
    const TapTile<Point> &taps;
    int filter, thread;

    __device__ __forceinline__ void load(Point (&points)[POINTS]) const {
        Point *const cells = shared_at<Point>(0);
#pragma unroll 4
        for (int j = 0; j < POINTS; j++)
            cells[j * THREADS + thread] = {};
        __syncthreads();
        for_each_in_block(static_cast<int>(tap_count(&taps.geometry)),
                          [&](int index) { place_tap(cells, index); });
        __syncthreads();
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            points[j] = cells[j * THREADS + thread];
        __syncthreads();
    }

    // The second half of a real tile goes into the imaginary parts.
    __device__ __forceinline__ void place_tap(Point *cells, int index) const {
        const Axis(&axes)[AXES] = taps.geometry.axis;
        const int column = taps.width.take(index), row = index;
        const int64_t place =
            row * axes[Y].dilation * THREADS + column * axes[X].dilation + taps.tiling.axis[X].lead;
        const Point tap = taps.at(filter, row, column);
        if (is_complex(taps.geometry.sum_dtype))
            cells[place] = conjugate(tap);
        else if (place < POINTS * THREADS)
            cells[place].re = tap.re;
        else
            cells[place - POINTS * THREADS].im = tap.re;
    }
};

// The most that a thread's part of a spectrum amplifies. Taps that are summed directly add up.
template <class Transform, class Point, int POINTS>
static __device__ __forceinline__ double gain_of(const Point (&points)[POINTS]) {
    double gain = 0;
#pragma unroll
    for (const Point &point : points)
        gain = IS_NARROW<Transform> ? gain + size_of(point) : fmax(gain, double{size_of(point)});
    return gain;
}

// Each block transforms one filter. Correlation with w is multiplication by conj(FFT(conj(w))).
template <class Transform, class Point = typename Transform::Point>
static __global__ void __launch_bounds__(Transform::THREADS)
    transform_filters(const __grid_constant__ TapTile<Point> taps, Point *prepared,
                      GainReports gains) {
    constexpr int POINTS = Transform::POINTS;
    const int thread = thread_index(), filter = static_cast<int>(blockIdx.x);
    Point points[POINTS];
    Transform(thread, shared_at<Point>(0), prepared)
        .forward(points, TapLoader<Transform>{taps, filter, thread});
    if (gains.largest)
        gains.report(filter, gain_of<Transform>(points));
#pragma unroll
    for (int j = 0; j < POINTS; j++)
        points[j] = conjugate(points[j]) * (1 / Transform::GAIN);
    write_spectrum<Transform>(
        spectrum_at<Transform>(prepared + taps.tiling.spectra_start, filter, thread), points);
}

template <class Transform, class Point = typename Transform::Point>
static __global__ void write_table(Point *prepared) {
    Transform::write_table(prepared, thread_index());
}

template <class Transform>
static olaconv_status prepare_spectra(const FilterJob &job, const FusedTiling &tiling) {
    using Point = typename Transform::Point;
    auto *const prepared = static_cast<Point *>(job.prepared);
    if (tiling.spectra_start > 0)
        TRY(launch(write_table<Transform>, {1, Transform::THREADS}, job.stream, prepared));
    return launch(transform_filters<Transform>,
                  {channel_pair_count(job.geometry), Transform::THREADS, tiling.tile_shared_bytes},
                  job.stream, TapTile<Point>(job, tiling), prepared,
                  job.gains ? *job.gains : GainReports{});
}

#endif
