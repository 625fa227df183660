// Computes a stored result again by the definition, if a NaN or an infinity may have spoilt it.
#ifndef OLACONV_INTERNAL_CUDA_REPAIR_CUH
#define OLACONV_INTERNAL_CUDA_REPAIR_CUH

#include "internal/cuda/direct_sum.cuh"
#include "internal/repair.h"

template <class T>
static __device__ __forceinline__ bool is_finite(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return isfinite(value.re) && isfinite(value.im);
    else
        return isfinite(value);
}

template <class T, class Tap>
class Repairer {
  public:
    const RepairScope *scopes;

    explicit Repairer(const Job &job)
        : scopes(static_cast<const RepairScope *>(job.repair)),
          direct_sum(job, reinterpret_cast<const Tap *>(static_cast<const char *>(job.repair) +
                                                        scopes_bytes(job.geometry))),
          output(job) {}

    __device__ __forceinline__ int64_t channels() const {
        return direct_sum.geometry.groups * direct_sum.geometry.output_channels;
    }

    // Half data may have float results. The upper half of one is a bf16 with the same exponent.
    __device__ __forceinline__ T stored_at(const OutputIndex &place) const {
        const int64_t offset = output.offset_of(place.item, place.channel, place.position[Z],
                                                place.position[Y], place.position[X]);
        const bool is_wider = IS_SAME<T, Half> && !is_half(direct_sum.geometry.output_dtype);
        return output.data[is_wider ? 2 * offset + 1 : offset];
    }

    __device__ __forceinline__ bool is_wrong(T stored, RepairScope scope) const {
        const olaconv_dtype dtype =
            direct_sum.geometry.output_dtype == OLACONV_F16 ? OLACONV_F16 : OLACONV_BF16;
        return scope >= (is_finite(widened(stored, dtype)) ? REPAIR_ALL : REPAIR_NON_FINITE);
    }

    __device__ __forceinline__ void repair(const OutputIndex &place) const {
        if (is_wrong(stored_at(place), scopes[place.channel]))
            direct_sum.template write_result<true>(place);
    }

  private:
    DirectSum<T, Tap> direct_sum;
    Sink<T> output;
};

#endif
