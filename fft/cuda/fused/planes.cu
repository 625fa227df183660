// Fused FFT convolution over two axes: images, and the maps of depthwise layers.
#include "fft/cuda/fused/kernels.cuh"
#include "fft/cuda/fused/narrow_transform.cuh"
#include "fft/cuda/fused/plane_strips.cuh"
#include "fft/cuda/transform/plane.cuh"

#define AS_LAUNCHERS(SIDE, ...) LAUNCHERS<PlaneStrips, PlaneTransform<SIDE>, __VA_ARGS__>,
#define AS_NARROW_LAUNCHERS(SIDE, TAPS, ...)                                                       \
    LAUNCHERS<PlaneStrips, NarrowTransform<SIDE, TAPS>, __VA_ARGS__>,
static constexpr FusedLaunchers launchers[] = {PLANE_KERNELS(AS_LAUNCHERS)
                                                   NARROW_KERNELS(AS_NARROW_LAUNCHERS)};

extern "C" const Solver cuda_fused_plane_solver = {
    .name = "cuda-fused-plane",
    .summary = "overlap-save on tiles of an image, in one kernel",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_FFT,
    .takes = fused_takes,
    .propose = propose_plane_fusions,
    .price = price_fusion,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_with<launchers>,
    .run = run_with<launchers>,
};
