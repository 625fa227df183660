// A thread probes one comb, and repairs it if need be. No other thread touches its results.
#include "direct/cuda/mender.cuh"
#include "internal/cuda/numbering.cuh"
#include "src/adapter/repair.h"

// A block for each output channel, which has `count` taps.
template <class Tap>
static __global__ void judge_taps(const Tap *taps, int64_t channels, int64_t count, Doubt least,
                                  bool skips_zero_taps, Doubt *doubts) {
    for (int64_t channel = blockIdx.x; channel < channels; channel += gridDim.x) {
        bool has_zero = false, has_non_finite = false;
        for (int64_t index = threadIdx.x; index < count; index += blockDim.x) {
            has_zero |= skips_zero_taps && is_zero(taps[channel * count + index]);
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
                      geometry.skips_zero_taps, static_cast<Doubt *>(job->prepared));
    });
}

template <class T, class Tap>
class Repair {
  public:
    Repair(const Job &job, const Combs &combs) : mender(job), combs(combs) {}

    // A quick look by the whole block, which says yes if the channels are many.
    __device__ __forceinline__ bool has_doubts() const {
        const int64_t channels = mender.channels();
        return channels > blockDim.x ||
               __syncthreads_or(threadIdx.x < channels && mender.doubts[threadIdx.x] != DOUBT_NONE);
    }

    struct Probe {
        T head, tail;
        Doubt doubt;
    };

    __device__ __forceinline__ Probe probe(const Spot &comb) const {
        const Ends ends = ends_of(comb);
        return {mender.stored_at(tooth_at(comb, ends.first)),
                mender.stored_at(tooth_at(comb, ends.last)), mender.doubts[comb.channel]};
    }

    __device__ __forceinline__ bool is_wrong(const Probe &probe) const {
        return mender.is_wrong(probe.head, probe.doubt) || mender.is_wrong(probe.tail, probe.doubt);
    }

    __device__ __forceinline__ void mend(const Spot &comb) const {
        const Ends ends = ends_of(comb);
#pragma unroll 1
        for (int64_t position = ends.first; position <= ends.last; position += comb_gap(&combs))
            mender.mend(tooth_at(comb, position));
    }

  private:
    Mender<T, Tap> mender;
    Combs combs;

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
            if (repair.is_wrong(probes[i]))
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
