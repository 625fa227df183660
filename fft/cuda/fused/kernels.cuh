// The fused kernel and its launchers. Transform is the FFT of a line or a plane, and TileIo moves a
// tile between the tensors and registers.
#ifndef OLACONV_FFT_CUDA_FUSED_KERNELS_CUH
#define OLACONV_FFT_CUDA_FUSED_KERNELS_CUH

#include "fft/cuda/fused/spectra.cuh"
#include "fft/cuda/fused/tile.cuh"
#include "fft/cuda/fused/tile_repair.cuh"

template <class Transform, class Point, int POINTS>
static __device__ __forceinline__ void
apply_filter(const Transform &transform, Point (&product)[POINTS], const Point (&points)[POINTS],
             const Point *spectrum) {
    if constexpr (requires { transform.sum_rows(product, spectrum); })
        transform.sum_rows(product, spectrum);
    else
        read_spectrum<Transform>(spectrum,
                                 [&](Point factor, int j) { product[j] = points[j] * factor; });
}

template <template <class, class> class TileIo, class Transform, class T, bool IS_BANK,
          int TILES_PER_BLOCK, int RESIDENT_BLOCKS, class Repair>
static __global__ void __launch_bounds__(TILES_PER_BLOCK *Transform::THREADS, RESIDENT_BLOCKS)
    convolve_tiles(const __grid_constant__ FusedArguments<T> fused,
                   const __grid_constant__ Repair repair) {
    using Point = typename Transform::Point;
    const ThreadGroup<Transform, TILES_PER_BLOCK> thread_group(fused.tiling);
    const FusedTile<T> tile(fused, thread_group.index);
    const TileIo<Transform, T> io(tile, thread_group.thread, thread_group.shared);
    const Transform transform(thread_group.thread, thread_group.shared,
                              fused.template table<Point>());

    Point spectrum[Transform::POINTS], points[Transform::POINTS];
    wait_for_previous_kernel();
    transform.forward(spectrum, io);
#pragma unroll 1
    for (int filter_in_set = 0; filter_in_set < (IS_BANK ? fused.tiling.filters : 1);
         filter_in_set++) {
        const int filter = IS_BANK ? min(tile.first_filter + filter_in_set, tile.end_filter - 1)
                                   : tile.first_filter;
        apply_filter(
            transform, points, spectrum,
            spectrum_at<Transform>(fused.template spectra<Point>(), filter, thread_group.thread));
        transform.template inverse<IS_BANK>(points);
        const bool is_non_finite = !is_finite(points[0]);
        if constexpr (IS_SAME<T, Half>) // some kernels on floats have no register to spare
            fused.apply_epilogue(points, filter);
        fused.to_stored_type(points);
        io.store(points, filter_in_set,
                 !IS_BANK || tile.first_filter + filter_in_set < tile.end_filter);
        repair.run(fused, is_non_finite);
    }
}

// What the host does for one kernel.
struct FusedLaunchers {
    olaconv_status (*prepare_filter)(const FilterJob &, const FusedTiling &);
    olaconv_status (*run)(const Job &, const FusedTiling &);
};

template <template <class, class> class TileIo, class Transform, class T, bool IS_BANK,
          int TILES_PER_BLOCK, int RESIDENT_BLOCKS>
static olaconv_status run_tiles(const Job &job, const FusedTiling &tiling) {
    const auto launch_with = [&]<class Repair>(const Repair &repair) {
        return launch(
            convolve_tiles<TileIo, Transform, T, IS_BANK, TILES_PER_BLOCK, RESIDENT_BLOCKS, Repair>,
            grid_for_tiles(tiling, tiling.tiles), job.stream, FusedArguments<T>(job, tiling),
            repair);
    };
    if constexpr (repairs_its_tiles(Transform::IS_PLANE, IS_BANK, TILES_PER_BLOCK))
        if (job.repair)
            return launch_with(TileRepair<T>(job));
    return launch_with(NoRepair{});
}

template <template <class, class> class TileIo, class Transform, class T, bool IS_BANK,
          int TILES_PER_BLOCK, int RESIDENT_BLOCKS>
constexpr FusedLaunchers LAUNCHERS = {
    prepare_spectra<Transform>,
    run_tiles<TileIo, Transform, T, IS_BANK, TILES_PER_BLOCK, RESIDENT_BLOCKS>};

template <const FusedLaunchers *KERNELS>
static olaconv_status prepare_with(const FilterJob *job) {
    const auto tiling = parameters_of<FusedTiling>(job->candidate);
    return KERNELS[tiling.index].prepare_filter(*job, tiling);
}

template <const FusedLaunchers *KERNELS>
static olaconv_status run_with(const Job *job) {
    const auto tiling = parameters_of<FusedTiling>(job->candidate);
    return KERNELS[tiling.index].run(*job, tiling);
}

#endif
