// Computes a stored result again by the definition, if a NaN or an infinity may have spoilt it.
#ifndef OLACONV_DIRECT_CUDA_MENDER_CUH
#define OLACONV_DIRECT_CUDA_MENDER_CUH

#include "direct/cuda/definition.cuh"
#include "internal/doubt.h"

template <class T>
static __device__ __forceinline__ bool is_finite(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return isfinite(value.re) && isfinite(value.im);
    else
        return isfinite(value);
}

template <class T, class Tap>
class Mender {
  public:
    const Doubt *doubts;

    explicit Mender(const Job &job)
        : doubts(static_cast<const Doubt *>(job.repair)),
          definition(job, reinterpret_cast<const Tap *>(static_cast<const char *>(job.repair) +
                                                        doubt_bytes(job.geometry))),
          output(job) {}

    __device__ __forceinline__ int64_t channels() const {
        return definition.geometry.groups * definition.geometry.output_channels;
    }

    // Half data may have float results. The upper half of one is a bf16 with the same exponent.
    __device__ __forceinline__ T stored_at(const Spot &spot) const {
        const int64_t offset = output.offset_of(spot.item, spot.channel, spot.position[Z],
                                                spot.position[Y], spot.position[X]);
        const bool is_wider = IS_SAME<T, Half> && !is_half(definition.geometry.output_dtype);
        return output.data[is_wider ? 2 * offset + 1 : offset];
    }

    __device__ __forceinline__ bool is_wrong(T stored, Doubt doubt) const {
        const olaconv_dtype dtype =
            definition.geometry.output_dtype == OLACONV_F16 ? OLACONV_F16 : OLACONV_BF16;
        return doubt >= (is_finite(widened(stored, dtype)) ? DOUBT_ALL : DOUBT_NON_FINITE);
    }

    __device__ __forceinline__ void mend(const Spot &spot) const {
        if (is_wrong(stored_at(spot), doubts[spot.channel]))
            definition.template write_result<true>(spot);
    }

  private:
    Definition<T, Tap> definition;
    Sink<T> output;
};

#endif
