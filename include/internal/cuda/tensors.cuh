// How kernels see the input, the weights and the output. A kernel may cache offsets from these, but
// every boundary comes from extended_index, and every conjugation from Weights.
#ifndef OLACONV_INTERNAL_CUDA_TENSORS_CUH
#define OLACONV_INTERNAL_CUDA_TENSORS_CUH

#include "internal/cuda/intrinsics.cuh"
#include "internal/solver.h"

template <class T>
static __device__ __forceinline__ SumOf<T> widened(T sample, olaconv_dtype dtype) {
    if constexpr (IS_SAME<T, Half>)
        return dtype == OLACONV_BF16 ? widen_half<true>(sample) : widen_half<false>(sample);
    else
        return sample;
}

static __device__ __forceinline__ Half narrowed(float value, olaconv_dtype dtype) {
    return {static_cast<uint16_t>(dtype == OLACONV_BF16 ? pack_halves<true>(value, 0)
                                                        : pack_halves<false>(value, 0))};
}

// The GPU's storer for kernels that take every type, for those that are narrower than their sums.
static __device__ __forceinline__ void store_narrowed(void *data, olaconv_dtype dtype,
                                                      int64_t index, float value) {
    static_cast<Half *>(data)[index] = narrowed(value, dtype);
}

// The extended input. A pointer starts at a map and moves along each axis in turn, so that a loop
// pays only for its own axis. It becomes null where the fill value stands, and stays null.
template <class T>
struct Source {
    const T *data;
    int64_t batch_stride, channel_stride;
    int64_t length[AXES], stride[AXES];
    T fill;
    olaconv_boundary boundary;

    explicit Source(const Job &job)
        : data(static_cast<const T *>(job.input)), batch_stride(job.geometry->input_batch_stride),
          channel_stride(job.geometry->input_channel_stride), length(), stride(),
          fill(Traits<T>::fill_of(*job.geometry)), boundary(job.geometry->boundary) {
        for (int axis = 0; axis < AXES; axis++) {
            length[axis] = job.geometry->axis[axis].input;
            stride[axis] = job.geometry->axis[axis].input_stride;
        }
    }

    __device__ __forceinline__ const T *map(int64_t item, int64_t channel) const {
        return data + (item * batch_stride + channel * channel_stride);
    }

    __device__ __forceinline__ const T *along(const T *from, int axis, int64_t coordinate) const {
        const int64_t index = extended_index(coordinate, length[axis], boundary);
        return from && index >= 0 ? from + index * stride[axis] : nullptr;
    }

    __device__ __forceinline__ T read(const T *sample) const { return sample ? *sample : fill; }

    // A stretch of an extended axis over which the index moves evenly.
    struct Run {
        int64_t index; // -1 for the fill value
        int slope;
        int64_t length;
    };

    __device__ __forceinline__ Run run_from(int axis, int64_t coordinate) const {
        const int64_t index = extended_index(coordinate, length[axis], boundary);
        if (index >= 0 && (index == coordinate || boundary == OLACONV_BOUNDARY_WRAP))
            return {index, 1, length[axis] - index};
        if (boundary == OLACONV_BOUNDARY_CONSTANT || boundary == OLACONV_BOUNDARY_NEAREST)
            return {index, 0, coordinate < 0 ? -coordinate : SATURATED};
        const auto slope =
            static_cast<int>(extended_index(coordinate + 1, length[axis], boundary) - index);
        return {index, slope, slope > 0 ? length[axis] - index : slope < 0 ? index + 1 : 1};
    }

    // True if coordinates first to last need no boundary.
    __device__ __forceinline__ bool holds(int axis, int64_t first, int64_t last) const {
        return first >= 0 && last < length[axis];
    }
};

template <class T>
struct Sink {
    T *data;
    int64_t batch_stride, channel_stride;
    int64_t length[AXES], stride[AXES];

    explicit Sink(const Job &job)
        : data(static_cast<T *>(job.output)), batch_stride(job.geometry->output_batch_stride),
          channel_stride(job.geometry->output_channel_stride), length(), stride() {
        for (int axis = 0; axis < AXES; axis++) {
            length[axis] = job.geometry->axis[axis].output;
            stride[axis] = job.geometry->axis[axis].output_stride;
        }
    }

    __device__ __forceinline__ int64_t offset_of(int64_t item, int64_t channel, int64_t z,
                                                 int64_t y, int64_t x) const {
        return item * batch_stride + channel * channel_stride + z * stride[Z] + y * stride[Y] +
               x * stride[X];
    }

    __device__ __forceinline__ T *at(int64_t item, int64_t channel, int64_t z, int64_t y,
                                     int64_t x) const {
        return data + offset_of(item, channel, z, y, x);
    }
};

// The caller's weights, as the taps of a correlation. Those of any narrow type are read as float.
template <class Tap>
struct Weights {
    const void *values;
    const float *scales;
    FilterView view;
    olaconv_dtype dtype;

    explicit Weights(const FilterJob &job)
        : values(job.values), scales(job.scales), view(*job.view),
          dtype(job.geometry->weight_dtype) {}

    // For a solver that scales its sums instead.
    Weights unscaled() const {
        Weights result = *this;
        result.scales = nullptr;
        return result;
    }

    __device__ __forceinline__ Tap at(int64_t output_channel, int64_t input_channel, int64_t z,
                                      int64_t y, int64_t x) const {
        const int64_t offset = tap_offset(&view, output_channel, input_channel, z, y, x);
        if constexpr (IS_SAME<Tap, float>) {
            if (is_half(dtype)) // in one instruction
                return widened(static_cast<const Half *>(values)[offset], dtype);
            return read_float(values, dtype, offset) * (scales ? scales[output_channel] : 1);
        } else {
            const Tap tap = static_cast<const Tap *>(values)[offset];
            return view.conjugate ? conjugate(tap) : tap;
        }
    }
};

// Halves an access of `length` elements until the pointer is aligned for it.
template <class T>
static inline int aligned_length(const T *data, int length) {
    while (length > 1 && reinterpret_cast<uintptr_t>(data) % (length * sizeof(T)) != 0)
        length /= 2;
    return length;
}

// Takes the lowest digit off a 64-bit mixed-radix index. Slow: see Divisor for inner loops.
static __device__ __forceinline__ int64_t take_digit(int64_t &index, int64_t radix) {
    const int64_t digit = index % radix;
    index /= radix;
    return digit;
}

#endif
