// Multiplies factors out on a GPU, with a thread for each tap.
#include "internal/cuda/grid.cuh"
#include "runtime/cuda/launch.cuh"
#include "src/compose/factors.h"

static __global__ void multiply_factors(const __grid_constant__ Product product,
                                        const __grid_constant__ FilterView view,
                                        const void *factors, olaconv_dtype dtype) {
    for (int64_t index = first_in_grid(); index < product.count; index += grid_stride())
        write_product_tap(&product, &view, factors, dtype, index);
}

olaconv_status multiply_factors_on_gpu(const FilterJob *job, const Product *product) {
    return launch(multiply_factors, strided_grid(product->count), job->stream, *product, *job->view,
                  job->values, job->geometry->tap_dtype);
}
