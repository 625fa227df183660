// An Axis as the strip kernels take it, with its lengths in ints.
#ifndef OLACONV_DIRECT_CUDA_STRIPS_AXIS_CUH
#define OLACONV_DIRECT_CUDA_STRIPS_AXIS_CUH

#include "internal/geometry.h"

#include <cuda_runtime.h>

struct StripAxis {
    int input, output, taps, pad;
    int64_t input_stride, output_stride; // in bytes

    StripAxis() = default;
    explicit StripAxis(const Axis &axis)
        : input(static_cast<int>(axis.input)), output(static_cast<int>(axis.output)),
          taps(static_cast<int>(axis.taps)), pad(static_cast<int>(axis.pad)),
          input_stride(axis.input_stride), output_stride(axis.output_stride) {}

    // The sample that the first tap of an output meets, or -1.
    __device__ __forceinline__ int index_at(int position, olaconv_boundary boundary) const {
        return static_cast<int>(extended_index(position - pad, input, boundary));
    }
};

#endif
