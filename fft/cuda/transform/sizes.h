/* What the planner must know of the transforms' memory. */
#ifndef OLACONV_FFT_CUDA_TRANSFORM_SIZES_H
#define OLACONV_FFT_CUDA_TRANSFORM_SIZES_H

enum {
    POINT_BYTES = 8,      /* a complex float */
    LINE_TABLE_ROWS = 22, /* of twiddles, a point for each thread, before the spectra */
    PLANE_ROW_GAP = 2,    /* points in shared memory, to spread rows over the banks */
};

#endif
