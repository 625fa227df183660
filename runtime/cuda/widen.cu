// A kernel, and not a copy by the driver: that takes the host twice as long to enqueue, and keeps
// the next kernel from starting early.
#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/launch.cuh"

static __global__ void copy_widened(unsigned *destination, const void *source, olaconv_dtype dtype,
                                    int64_t words) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < words; index += grid_stride())
        destination[index] =
            is_half(dtype)
                ? __float_as_uint(widened(static_cast<const Half *>(source)[index], dtype))
                : static_cast<const unsigned *>(source)[index];
}

olaconv_status gpu_copy_widened(void *destination, const void *source, olaconv_dtype dtype,
                                int64_t count, struct CUstream_st *stream) {
    const int64_t words = is_half(dtype) ? count : count * element_bytes(dtype) / 4;
    return launch(copy_widened, starting_early(strided_grid(words)), stream,
                  static_cast<unsigned *>(destination), source, dtype, words);
}
