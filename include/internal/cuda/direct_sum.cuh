// One thread computes one result by the definition, straight from global memory.
#ifndef OLACONV_INTERNAL_CUDA_DIRECT_SUM_CUH
#define OLACONV_INTERNAL_CUDA_DIRECT_SUM_CUH

#include "internal/cuda/epilogue.cuh"
#include "internal/cuda/numbering.cuh"

// A sum of any length: products go into a short running sum, and those into a total whose rounding
// errors are carried along (Kahan's method).
template <class T>
struct LongSum {
    using Result = T;
    T running = {}, total = {}, excess = {};
    int terms = 0;

    template <class Tap>
    __device__ void add(T sample, Tap tap) {
        add_product(running, sample, tap);
        if (++terms == SUM_BLOCK / 4)
            settle();
    }

    __device__ T settle() {
        const T addend = running - excess, sum = total + addend;
        excess = finite_part((sum - total) - addend); // an infinite total must not turn to NaN
        running = {};
        terms = 0;
        return total = sum;
    }

    // Nothing that is added later can change it.
    __device__ bool is_nan() const {
        if constexpr (Traits<T>::COMPLEX)
            return false;
        else
            return running != running || total != total;
    }
};

template <>
struct LongSum<int> {
    using Result = float;
    int total = 0;

    __device__ void add(int sample, float tap) { total += sample * static_cast<int>(tap); }
    __device__ float settle() const { return static_cast<float>(total); }
    __device__ bool is_nan() const { return false; }
};

template <class T, class Tap>
struct DirectSum {
    using Sum = LongSum<SumOf<T>>;
    Geometry geometry;
    Source<T> source;
    Finisher<typename Sum::Result> finisher;
    const Tap *taps;

    DirectSum(const Job &job, const Tap *plain_taps)
        : geometry(*job.geometry), source(job), finisher(job), taps(plain_taps) {}

    template <bool IS_REPAIR = false>
    __device__ __forceinline__ void write_result(const OutputIndex &place) const {
        finisher.write(place, finisher.result_at(place, [&](const OutputIndex &at) {
            return sum_at<IS_REPAIR>(at);
        }));
    }

    // A repair meets many NaNs, so it looks for one after each product and not each row.
    template <bool IS_REPAIR = false>
    __device__ __forceinline__ typename Sum::Result sum_at(const OutputIndex &place) const {
        const int64_t channels = geometry.input_channels;
        const int64_t first_input = place.channel / geometry.output_channels * channels;
        Sum sum;
        for (int64_t channel = 0; channel < channels && !sum.is_nan(); channel++)
            add_channel<IS_REPAIR>(sum, source.map(place.item, first_input + channel), place,
                                   taps +
                                       (place.channel * channels + channel) * tap_count(&geometry));
        return sum.settle();
    }

    template <bool IS_REPAIR>
    __device__ __forceinline__ void add_channel(Sum &sum, const T *map, const OutputIndex &place,
                                                const Tap *tap) const {
        const Axis(&axes)[AXES] = geometry.axis;
        const auto along = [&](const T *from, int axis, int64_t index) {
            return source.along(from, axis,
                                place.position[axis] * axes[axis].step - axes[axis].pad +
                                    index * axes[axis].dilation);
        };
        for (int64_t z = 0; z < axes[Z].taps; z++) {
            const T *plane = along(map, Z, z);
            for (int64_t y = 0; y < axes[Y].taps && !sum.is_nan(); y++) {
                const T *row = along(plane, Y, y);
#pragma unroll 1
                for (int64_t x = 0; x < axes[X].taps && !(IS_REPAIR && sum.is_nan()); x++, tap++) {
                    const T *sample = along(row, X, x);
                    if (!IS_REPAIR || !((geometry.skips_zero_taps && is_zero(*tap)) ||
                                        (geometry.skips_padding && !sample)))
                        sum.add(sample_at(sample), *tap);
                }
            }
        }
    }

    __device__ __forceinline__ SumOf<T> sample_at(const T *sample) const {
        if constexpr (IS_SAME<T, int8_t>)
            return source.read(sample) - geometry.quantisation.zero_point;
        else
            return widened(source.read(sample), geometry.input_dtype);
    }
};

#endif
