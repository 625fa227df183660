// The fused kernels, for a Transform of lines or of planes and the Strips that feed it.
//
// A spectrum stays in whatever order its transform leaves it, since the filter's comes from the
// same code. It is stored as [filter][pair of points][thread], so a team loads it in whole vectors.
#ifndef OLACONV_FFT_CUDA_FUSED_KERNELS_CUH
#define OLACONV_FFT_CUDA_FUSED_KERNELS_CUH

#include "fft/cuda/fused_tile.cuh"
#include "internal/cuda/launch.cuh"

template <class Transform>
static __device__ __forceinline__ int64_t spectrum_at(const Fusion &fusion, int filter,
                                                      int thread) {
    return fusion.table_points + int64_t{filter} * (Transform::THREADS * Transform::POINTS) +
           2 * thread;
}

template <class Transform, int POINTS>
static __device__ __forceinline__ void
apply_filter(const Transform &transform, Point (&product)[POINTS], const Point (&points)[POINTS],
             const Point *spectrum) {
    if constexpr (requires { transform.sum_rows(product, spectrum); }) {
        transform.sum_rows(product, spectrum);
    } else {
#pragma unroll
        for (int j = 0; j < POINTS; j += 2) {
            Point pair[2];
            load_vectors(pair, spectrum + j * Transform::THREADS);
            product[j] = points[j] * pair[0];
            product[j + 1] = points[j + 1] * pair[1];
        }
    }
}

template <template <class, class> class Strips, class Transform, class T, bool IS_BANK, int TEAMS,
          int RESIDENT_BLOCKS>
static __global__ void __launch_bounds__(TEAMS *Transform::THREADS, RESIDENT_BLOCKS)
    convolve_tiles(const __grid_constant__ FusedArguments<T> fused) {
    const int team = TEAMS == 1 ? 0 : thread_index() / Transform::THREADS;
    const int thread = thread_index() - team * Transform::THREADS;
    Point *const shared = shared_at<Point>(team * fused.fusion.team_bytes);
    const FusedTile<T> tile(fused, static_cast<int>(blockIdx.x) * TEAMS + team);
    const Strips<Transform, T> strips(tile, thread, shared);
    const Transform transform(thread, shared, fused.prepared);

    Point spectrum[Transform::POINTS], points[Transform::POINTS];
    wait_for_previous_kernel();
    transform.forward(spectrum, strips);
#pragma unroll 1
    for (int turn = 0; turn < (IS_BANK ? fused.fusion.filters : 1); turn++) {
        const int filter =
            IS_BANK ? min(tile.first_filter + turn, tile.end_filter - 1) : tile.first_filter;
        apply_filter(transform, points, spectrum,
                     fused.prepared + spectrum_at<Transform>(fused.fusion, filter, thread));
        transform.template inverse<IS_BANK>(points);
        strips.store(points, turn, !IS_BANK || tile.first_filter + turn < tile.end_filter);
    }
}

// The weights, dilated and placed in a tile. A real filter on complex data counts as complex.
struct TapTile {
    Geometry geometry;
    Fusion fusion;
    Weights<float> real;
    Weights<Point> complex;

    TapTile(const FilterJob &job, const Fusion &chosen)
        : geometry(*job.geometry), fusion(chosen), real(job), complex(job) {}

    __device__ Point at(int filter, int y, int x) const {
        const int64_t row = tap(Y, y), column = tap(X, x);
        if (row < 0 || column < 0)
            return {};
        return is_complex(geometry.filter_dtype) ? complex.at(filter, 0, 0, row, column)
                                                 : as_complex(real.at(filter, 0, 0, row, column));
    }

    __device__ int64_t tap(int axis, int place) const {
        const Axis &along = geometry.axis[axis];
        const int distance = place - fusion.axis[axis].lead,
                  dilation = static_cast<int>(along.dilation);
        return distance >= 0 && distance % dilation == 0 && distance / dilation < along.taps
                   ? distance / dilation
                   : -1;
    }
};

// Loads a filter as Strips do a tile, but through shared memory, to keep the code small.
template <class Transform>
struct TapStrips {
    static constexpr int POINTS = Transform::POINTS, THREADS = Transform::THREADS;
    const TapTile &taps;
    int filter, thread;

    __device__ __forceinline__ void load(Point (&points)[POINTS]) const {
        Point *const cells = shared_at<Point>(0) + thread;
#pragma unroll 1
        for (int j = 0; j < POINTS; j++)
            cells[j * THREADS] = is_complex(taps.geometry.dtype)
                                     ? conjugate(tap(j))
                                     : Point{tap(j).re, tap(j + POINTS).re};
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            points[j] = cells[j * THREADS];
        __syncthreads();
    }

    __device__ Point tap(int index) const {
        return taps.fusion.kernel.is_plane ? taps.at(filter, index, thread)
                                           : taps.at(filter, 0, thread + index * THREADS);
    }
};

// A block for each filter. Correlating with w multiplies by the conjugate spectrum of w's
// conjugate.
template <class Transform>
static __global__ void __launch_bounds__(Transform::THREADS)
    transform_filters(const __grid_constant__ TapTile taps, Point *prepared) {
    constexpr int POINTS = Transform::POINTS, THREADS = Transform::THREADS;
    const int thread = thread_index(), filter = static_cast<int>(blockIdx.x);
    Point points[POINTS];
    Transform(thread, shared_at<Point>(0), prepared)
        .forward(points, TapStrips<Transform>{taps, filter, thread});
    Point *const spectrum = prepared + spectrum_at<Transform>(taps.fusion, filter, thread);
#pragma unroll
    for (int j = 0; j < POINTS; j++)
        spectrum[j / 2 * 2 * THREADS + j % 2] = conjugate(points[j]) * (1 / Transform::GAIN);
}

template <class Transform>
static __global__ void write_table(Point *prepared) {
    Transform::write_table(prepared, thread_index());
}

// What the host does for one kernel.
struct FusedLaunchers {
    olaconv_status (*prepare_filter)(const FilterJob &, const Fusion &);
    olaconv_status (*run)(const Job &, const Fusion &);
};

template <class Transform>
static olaconv_status prepare_spectra(const FilterJob &job, const Fusion &fusion) {
    auto *const prepared = static_cast<Point *>(job.prepared);
    if (fusion.table_points > 0)
        TRY(launch(write_table<Transform>, {1, Transform::THREADS}, job.stream, prepared));
    return launch(transform_filters<Transform>,
                  {channel_pair_count(job.geometry), Transform::THREADS, fusion.team_bytes},
                  job.stream, TapTile(job, fusion), prepared);
}

template <template <class, class> class Strips, class Transform, class T, bool IS_BANK, int TEAMS,
          int RESIDENT_BLOCKS>
static olaconv_status run_tiles(const Job &job, const Fusion &fusion) {
    return launch(convolve_tiles<Strips, Transform, T, IS_BANK, TEAMS, RESIDENT_BLOCKS>,
                  {divide_up(fusion.tiles, TEAMS), TEAMS * Transform::THREADS,
                   TEAMS * fusion.team_bytes, true},
                  job.stream, FusedArguments<T>(job, fusion));
}

template <template <class, class> class Strips, class Transform, class T, bool IS_BANK, int TEAMS,
          int RESIDENT_BLOCKS>
constexpr FusedLaunchers LAUNCHERS = {
    prepare_spectra<Transform>, run_tiles<Strips, Transform, T, IS_BANK, TEAMS, RESIDENT_BLOCKS>};

template <const FusedLaunchers *KERNELS>
static olaconv_status prepare_with(const FilterJob *job) {
    const auto fusion = parameters_of<Fusion>(job->candidate);
    return KERNELS[fusion.index].prepare_filter(*job, fusion);
}

template <const FusedLaunchers *KERNELS>
static olaconv_status run_with(const Job *job) {
    const auto fusion = parameters_of<Fusion>(job->candidate);
    return KERNELS[fusion.index].run(*job, fusion);
}

#endif
