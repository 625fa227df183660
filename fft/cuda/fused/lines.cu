// Fused FFT convolution along one axis: signals, filter banks and long causal layers.
#include "fft/cuda/fused/kernels.cuh"
#include "fft/cuda/fused/line_strips.cuh"
#include "fft/cuda/transform/line.cuh"

#define AS_LAUNCHERS(FIRST, POINTS, T, ...)                                                        \
    LAUNCHERS<LineStrips, LineTransform<FIRST, POINTS, !Traits<T>::COMPLEX>, T, __VA_ARGS__>,
static constexpr FusedLaunchers launchers[] = {LINE_KERNELS(AS_LAUNCHERS)};

extern "C" const Solver cuda_fused_line_solver = {
    .name = "cuda-fused-line",
    .summary = "overlap-save along a row, in one kernel",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_FFT,
    .takes = fused_takes,
    .propose = propose_line_fusions,
    .price = price_fusion,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_with<launchers>,
    .run = run_with<launchers>,
};
