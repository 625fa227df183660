/* Lays out the repacked input. */
#include "direct/cuda/warpgroup/warpgroup.h"

Geometry kernels_problem(const Geometry *geometry, const Product *product) {
    if (!product->is_repacked)
        return *geometry;
    Geometry repacked = *geometry;
    repacked.input_channels =
        round_up(geometry->input_channels, VECTOR_BYTES / element_bytes(geometry->input_dtype));
    repacked.input_channel_stride = 1;
    int64_t stride = geometry->groups * repacked.input_channels;
    for (int along = X; along >= Z; along--) {
        Axis *axis = &repacked.axis[along];
        if (!has_zeros_outside(geometry)) {
            axis->input = read_extent(axis);
            axis->pad = 0;
        }
        axis->input_stride = stride;
        stride = saturating_product(stride, axis->input);
    }
    repacked.input_batch_stride = stride;
    return repacked;
}
