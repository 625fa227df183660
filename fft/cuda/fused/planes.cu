// Overlap-save over two axes in a single kernel: images, and the maps of depthwise layers.
//
// A thread group takes a rectangular tile, with one thread for each column. It transforms the
// columns in registers, transposes through shared memory, transforms the rows, multiplies by the
// filter's spectrum, and goes back the same way. Results over the halo wrap round and are dropped.
//
//     thread 0 1 2 ...
//           +-----------+----+
//           |  outputs  |    |    The next tile to the right, and the next one down,
//           |           |    |    each start where this tile's outputs end.
//           +-----------+    |
//           |           halo |
//           +----------------+
//
// It is fast because the tile's spectrum never reaches global memory, and every twiddle is a
// compile-time constant. fused.h has the tiling, kernels.cuh the kernel, and ../transform/plane.cuh
// the FFT.
#include "fft/cuda/fused/kernels.cuh"
#include "fft/cuda/fused/narrow_transform.cuh"
#include "fft/cuda/fused/plane_io.cuh"
#include "fft/cuda/transform/plane.cuh"

#define AS_LAUNCHERS(SIDE, T, ...)                                                                 \
    LAUNCHERS<PlaneIo, PlaneTransform<PointOf<T>, SIDE>, T, __VA_ARGS__>,
#define AS_NARROW_LAUNCHERS(SIDE, TAPS, T, ...)                                                    \
    LAUNCHERS<PlaneIo, NarrowTransform<PointOf<T>, SIDE, TAPS>, T, __VA_ARGS__>,
static constexpr FusedLaunchers launchers[] = {PLANE_KERNELS(AS_LAUNCHERS)
                                                   NARROW_KERNELS(AS_NARROW_LAUNCHERS)};

extern "C" const Solver cuda_fused_plane_solver = {
    .name = "cuda-fused-plane",
    .summary = "overlap-save on tiles of an image, in one kernel",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_FFT,
    .takes = fused_takes,
    .propose = propose_fused_planes,
    .price = price_fused,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_with<launchers>,
    .run = run_with<launchers>,
};
