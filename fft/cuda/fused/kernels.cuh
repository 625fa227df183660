// The fused kernels, for a Transform of lines or of planes and the Strips that feed it.
#ifndef OLACONV_FFT_CUDA_FUSED_KERNELS_CUH
#define OLACONV_FFT_CUDA_FUSED_KERNELS_CUH

#include "fft/cuda/fused/spectra.cuh"
#include "fft/cuda/fused/tile.cuh"
#include "fft/cuda/fused/tile_repair.cuh"

template <class Transform, int POINTS>
static __device__ __forceinline__ void
apply_filter(const Transform &transform, Point (&product)[POINTS], const Point (&points)[POINTS],
             const Point *spectrum) {
    if constexpr (requires { transform.sum_rows(product, spectrum); })
        transform.sum_rows(product, spectrum);
    else
        read_spectrum<Transform>(spectrum,
                                 [&](Point factor, int j) { product[j] = points[j] * factor; });
}

template <template <class, class> class Strips, class Transform, class T, bool IS_BANK, int TEAMS,
          int RESIDENT_BLOCKS, class Repair>
static __global__ void __launch_bounds__(TEAMS *Transform::THREADS, RESIDENT_BLOCKS)
    convolve_tiles(const __grid_constant__ FusedArguments<T> fused,
                   const __grid_constant__ Repair repair) {
    const Team<Transform, TEAMS> team(fused.fusion);
    const FusedTile<T> tile(fused, team.index);
    const Strips<Transform, T> strips(tile, team.thread, team.shared);
    const Transform transform(team.thread, team.shared, fused.prepared);

    Point spectrum[Transform::POINTS], points[Transform::POINTS];
    wait_for_previous_kernel();
    transform.forward(spectrum, strips);
#pragma unroll 1
    for (int turn = 0; turn < (IS_BANK ? fused.fusion.filters : 1); turn++) {
        const int filter =
            IS_BANK ? min(tile.first_filter + turn, tile.end_filter - 1) : tile.first_filter;
        apply_filter(transform, points, spectrum,
                     spectrum_at<Transform>(fused.prepared + fused.fusion.spectra_start, filter,
                                            team.thread));
        transform.template inverse<IS_BANK>(points);
        const bool is_spoilt = !is_finite(points[0]);
        if constexpr (IS_SAME<T, Half>) // some kernels on floats have no register to spare
            fused.activate(points, filter);
        fused.narrow(points);
        strips.store(points, turn, !IS_BANK || tile.first_filter + turn < tile.end_filter);
        repair.run(fused, is_spoilt);
    }
}

// What the host does for one kernel.
struct FusedLaunchers {
    olaconv_status (*prepare_filter)(const FilterJob &, const Fusion &);
    olaconv_status (*run)(const Job &, const Fusion &);
};

template <template <class, class> class Strips, class Transform, class T, bool IS_BANK, int TEAMS,
          int RESIDENT_BLOCKS>
static olaconv_status run_tiles(const Job &job, const Fusion &fusion) {
    const auto launch_with = [&]<class Repair>(const Repair &repair) {
        return launch(convolve_tiles<Strips, Transform, T, IS_BANK, TEAMS, RESIDENT_BLOCKS, Repair>,
                      grid_of_teams(fusion, fusion.tiles), job.stream,
                      FusedArguments<T>(job, fusion), repair);
    };
    if constexpr (repairs_its_tiles(Transform::IS_PLANE, IS_BANK, TEAMS))
        if (job.repair)
            return launch_with(TileRepair<T>(job));
    return launch_with(NoRepair{});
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
