// What the kernels that roll sums down an image share.
#ifndef OLACONV_DIRECT_CUDA_ROLLING_ROLL_ROW_CUH
#define OLACONV_DIRECT_CUDA_ROLLING_ROLL_ROW_CUH

#include "direct/cuda/rolling/rolling.h"
#include "internal/cuda/tensors.cuh"

// Offsets are within MAX_OFFSET of zero, so the sum of two is real only if neither is absent.
constexpr int ABSENT = -4 * MAX_OFFSET;

static __device__ __forceinline__ bool is_present(int offset) {
    return offset > ABSENT / 2;
}

// In elements from the start of an axis.
static __device__ __forceinline__ int offset_along(const Source<float> &source, int axis,
                                                   int coordinate) {
    const int64_t index = extended_index(coordinate, source.length[axis], source.boundary);
    return index >= 0 ? static_cast<int>(index) * static_cast<int>(source.stride[axis]) : ABSENT;
}

// Adds a row of samples to a column's unfinished outputs, oldest first, so `taps` has the filter's
// last row first. If `advances`, each sum moves up a place as part of its first multiply-add. Sums
// before `first` and from `end` on belong to other bands, and are skipped.
template <int WIDTH, int LEAD, int HEIGHT, int SLOTS, int SAMPLES>
static __device__ __forceinline__ void
roll_row(Vector<float> (&sums)[HEIGHT + 1], const float (&samples)[SAMPLES],
         const float (&taps)[HEIGHT][SLOTS], bool advances, int first, int end) {
#pragma unroll
    for (int row = 0; row < HEIGHT; row++) {
        if (row < first)
            continue;
#pragma unroll
        for (int tap = 0; tap < WIDTH; tap++)
#pragma unroll
            for (int i = 0; i < COLUMN; i++)
                sums[row].at[i] = fmaf(samples[LEAD + tap + i], taps[row][tap],
                                       sums[row + (advances && tap == 0)].at[i]);
        if (row + 1 == end)
            break;
    }
}

#endif
