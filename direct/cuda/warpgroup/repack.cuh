// Copies the input to the workspace, as `kernels_problem` describes it. The product then fetches a
// vector where it would have fetched 4 or 8 elements, for every tap and every tile of columns.
#ifndef OLACONV_DIRECT_CUDA_WARPGROUP_REPACK_CUH
#define OLACONV_DIRECT_CUDA_WARPGROUP_REPACK_CUH

#include "direct/cuda/warpgroup/warpgroup.h"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/tensors.cuh"
#include "runtime/cuda/launch.cuh"

// A thread's number has the digits [item][rest of the vectors][z][y][x][vectors together]. Out of
// planes, two vectors together fill a sector of the copy, and a warp's load fills one of the input.
template <class T>
struct Repacking {
    Source<T> source;
    Vector<T> *vectors;
    int inputs, in_pixel, count;
    Divisor in_group, together, rest, lengths[AXES];
    int64_t first[AXES], stride[AXES], batch_stride; // of the copy, in vectors

    Repacking(const Job &job, const Geometry &geometry, const Geometry &copy)
        : source(job), vectors(static_cast<Vector<T> *>(job.workspace)),
          inputs(static_cast<int>(geometry.input_channels)),
          in_pixel(static_cast<int>(copy.axis[X].input_stride / VECTOR_LENGTH<T>)),
          count(static_cast<int>(copy.batch * copy.input_batch_stride / VECTOR_LENGTH<T>)),
          in_group(copy.input_channels / VECTOR_LENGTH<T>),
          together(channels_interleave(source.channel_stride, source.stride[X]) ? in_pixel
                                                                                : 2 - in_pixel % 2),
          rest(in_pixel / together.value), first(), stride(),
          batch_stride(copy.input_batch_stride / VECTOR_LENGTH<T>) {
        for (int axis = 0; axis < AXES; axis++) {
            lengths[axis] = Divisor(copy.axis[axis].input);
            first[axis] = copy.axis[axis].pad - geometry.axis[axis].pad;
            stride[axis] = copy.axis[axis].input_stride / VECTOR_LENGTH<T>;
        }
    }
};

template <class T>
static __global__ void repack_vectors(const __grid_constant__ Repacking<T> repacking) {
    const Source<T> &source = repacking.source;
    auto number = static_cast<int>(first_in_grid());
    wait_for_previous_kernel();
    if (number >= repacking.count)
        return;
    int vector = repacking.together.take(number), at[AXES] = {};
#pragma unroll
    for (int axis = X; axis >= Z; axis--)
        at[axis] = repacking.lengths[axis].take(number);
    vector += repacking.rest.take(number) * repacking.together.value;
    int group = vector;
    const int channel = repacking.in_group.take(group) * VECTOR_LENGTH<T>;

    const T *sample = source.map(number, int64_t{group} * repacking.inputs + channel);
    Vector<T> *to = repacking.vectors + number * repacking.batch_stride + vector;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        sample = source.along(sample, axis, repacking.first[axis] + at[axis]);
        to += at[axis] * repacking.stride[axis];
    }
    Vector<T> samples = {};
#pragma unroll
    for (int i = 0; i < VECTOR_LENGTH<T>; i++)
        if (channel + i < repacking.inputs)
            samples.at[i] = sample ? sample[i * source.channel_stride] : source.fill;
    *to = samples;
}

template <class T>
static olaconv_status repack_input(const Job &job, const Geometry &copy) {
    constexpr int THREADS = 256;
    const Repacking<T> repacking(job, *job.geometry, copy);
    return launch(repack_vectors<T>, {divide_up(repacking.count, THREADS), THREADS, 0, true},
                  job.stream, repacking);
}

#endif
