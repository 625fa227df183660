// A thread probes one comb, and repairs it if need be. No other thread touches its results.
#include "direct/cuda/definition.cuh"
#include "internal/cuda/numbering.cuh"
#include "src/adapter/repair.h"

template <class T>
static __device__ __forceinline__ bool is_finite(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return isfinite(value.re) && isfinite(value.im);
    else
        return isfinite(value);
}

// A block for each output channel, which has `count` taps.
template <class Tap>
static __global__ void judge_taps(const Tap *taps, int64_t channels, int64_t count, Doubt least,
                                  Doubt *doubts) {
    for (int64_t channel = blockIdx.x; channel < channels; channel += gridDim.x) {
        bool has_zero = false, has_non_finite = false;
        for (int64_t index = threadIdx.x; index < count; index += blockDim.x) {
            has_zero |= is_zero(taps[channel * count + index]);
            has_non_finite |= !is_finite(taps[channel * count + index]);
        }
        const Doubt doubt = __syncthreads_or(has_non_finite) ? DOUBT_ALL
                            : __syncthreads_or(has_zero)     ? DOUBT_NON_FINITE
                                                             : least;
        if (threadIdx.x == 0)
            doubts[channel] = doubt;
    }
}

olaconv_status prepare_repair_on_gpu(const FilterJob *job, Doubt least) {
    const Geometry &geometry = *job->geometry;
    const int64_t channels = geometry.groups * geometry.output_channels;
    return with_type(geometry.filter_dtype, [&]<class Tap>(Tap) {
        auto *taps =
            reinterpret_cast<Tap *>(static_cast<char *>(job->prepared) + doubt_bytes(&geometry));
        TRY(prepare_plain_taps(*job, taps));
        return launch(judge_taps<Tap>, {smaller(channels, UINT16_MAX), 256}, job->stream, taps,
                      channels, geometry.input_channels * tap_count(&geometry), least,
                      static_cast<Doubt *>(job->prepared));
    });
}

template <class T, class Tap>
class Repair {
  public:
    Repair(const Job &job, const Combs &combs)
        : definition(job, reinterpret_cast<const Tap *>(static_cast<const char *>(job.filter) +
                                                        doubt_bytes(job.geometry))),
          output(job), combs(combs), doubts(static_cast<const Doubt *>(job.filter)),
          skips_zero_taps(job.candidate->adaptation.skips_zero_taps) {}

    // A quick look by the whole block, which says yes if the channels are many.
    __device__ __forceinline__ bool has_doubts() const {
        const int64_t channels = definition.geometry.groups * definition.geometry.output_channels;
        return channels > blockDim.x ||
               __syncthreads_or(threadIdx.x < channels && doubts[threadIdx.x] != DOUBT_NONE);
    }

    struct Probe {
        T head, tail;
        Doubt doubt;
    };

    __device__ __forceinline__ Probe probe(const Spot &comb) const {
        const Ends ends = ends_of(comb);
        return {stored_at(tooth_at(comb, ends.first)), stored_at(tooth_at(comb, ends.last)),
                doubts[comb.channel]};
    }

    __device__ __forceinline__ bool is_wrong(T stored, Doubt doubt) const {
        const olaconv_dtype dtype =
            definition.geometry.output_dtype == OLACONV_F16 ? OLACONV_F16 : OLACONV_BF16;
        return doubt >= (is_finite(widened(stored, dtype)) ? DOUBT_ALL : DOUBT_NON_FINITE);
    }

    __device__ __forceinline__ void mend(const Spot &comb) const {
        const Ends ends = ends_of(comb);
        const auto sums = [&](const Spot &at) {
            return definition.template sum_at<true>(at, skips_zero_taps);
        };
#pragma unroll 1
        for (int64_t position = ends.first; position <= ends.last; position += comb_gap(&combs)) {
            const Spot tooth = tooth_at(comb, position);
            if (is_wrong(stored_at(tooth), doubts[comb.channel]))
                definition.finisher.write(tooth, definition.finisher.result_at(tooth, sums));
        }
    }

  private:
    Definition<T, Tap> definition;
    Sink<T> output;
    Combs combs;
    const Doubt *doubts;
    bool skips_zero_taps;

    struct Ends {
        int64_t first, last;
    };

    __device__ __forceinline__ Ends ends_of(const Spot &comb) const {
        const int64_t(&at)[AXES] = comb.position;
        const int64_t first = first_tooth(&combs, combs.axis == X   ? at[X]
                                                  : combs.axis == Y ? at[Y]
                                                                    : at[Z]);
        return {first, last_tooth(&combs, first)};
    }

    __device__ __forceinline__ Spot tooth_at(Spot comb, int64_t position) const {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            comb.position[axis] = axis == combs.axis ? position : comb.position[axis];
        return comb;
    }

    // Half data may have float results. The upper half of one is a bf16 with the same exponent.
    __device__ __forceinline__ T stored_at(const Spot &spot) const {
        const int64_t offset = output.offset_of(spot.item, spot.channel, spot.position[Z],
                                                spot.position[Y], spot.position[X]);
        const bool is_wider = IS_SAME<T, Half> && !is_half(definition.geometry.output_dtype);
        return output.data[is_wider ? 2 * offset + 1 : offset];
    }
};

// The sums' registers leave room for few threads, so each probes several combs at once.
constexpr int COMBS_AT_ONCE = 4;

template <class T, class Tap>
static __global__ void repair_combs(const __grid_constant__ Numbering numbering,
                                    const __grid_constant__ Repair<T, Tap> repair) {
    wait_for_previous_kernel();
    if (!repair.has_doubts())
        return;
    for (int64_t first = first_in_grid(); first < numbering.count;
         first += COMBS_AT_ONCE * grid_stride()) {
        typename Repair<T, Tap>::Probe probes[COMBS_AT_ONCE] = {};
#pragma unroll
        for (int i = 0; i < COMBS_AT_ONCE; i++)
            if (first + i * grid_stride() < numbering.count)
                probes[i] = repair.probe(numbering.spot_of(first + i * grid_stride()));
        unsigned wrong = 0;
#pragma unroll
        for (int i = 0; i < COMBS_AT_ONCE; i++)
            if (repair.is_wrong(probes[i].head, probes[i].doubt) ||
                repair.is_wrong(probes[i].tail, probes[i].doubt))
                wrong |= 1U << i;
#pragma unroll 1
        for (int64_t number = first; wrong != 0; wrong /= 2, number += grid_stride())
            if (wrong % 2)
                repair.mend(numbering.spot_of(number));
    }
}

olaconv_status repair_on_gpu(const Job *job, const Combs *combs) {
    constexpr int THREADS = 128, MAX_BLOCKS = 4096;
    const Numbering numbering(comb_geometry(job->geometry, combs));
    const Grid grid = {
        .blocks = smaller(divide_up(numbering.count, COMBS_AT_ONCE * THREADS), MAX_BLOCKS),
        .threads = THREADS,
        .starts_early = true,
    };
    const auto run_as = [&]<class T, class Tap>(T, Tap) {
        return launch(repair_combs<T, Tap>, grid, job->stream, numbering,
                      Repair<T, Tap>(*job, *combs));
    };
    return is_half(job->geometry->dtype) ? run_as(Half{}, F32{})
                                         : with_types(*job->geometry, run_as);
}
