// A thread probes one comb, and repairs it if need be. No other thread touches its results.
#include "direct/cuda/definition.cuh"
#include "src/adapter/numbering.cuh"
#include "src/adapter/repair.h"

template <class T>
static __device__ __forceinline__ bool is_finite(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return isfinite(value.re) && isfinite(value.im);
    else
        return isfinite(value);
}

template <class T>
static __device__ __forceinline__ bool is_zero(T value) {
    if constexpr (Traits<T>::COMPLEX)
        return value.re == 0 && value.im == 0;
    else
        return value == 0;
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

    __device__ __forceinline__ void mend(const Spot &comb) const {
        // Constant gaps, so that the divisions become shifts.
        const Combs along_x = {X, GPU_COMB_GAP, combs.teeth, combs.length},
                    across = {combs.axis, 1, combs.teeth, combs.length};
        const int64_t first =
            combs.axis == X
                ? first_tooth(&along_x, comb.position[X])
                : first_tooth(&across, combs.axis == Y ? comb.position[Y] : comb.position[Z]);
        const int64_t last =
            combs.axis == X ? last_tooth(&along_x, first) : last_tooth(&across, first);
        const Doubt doubt = doubts[comb.channel];
        if (doubt == DOUBT_NONE)
            return;
        const auto head = result_at(tooth_at(comb, first)), tail = result_at(tooth_at(comb, last));
        if (doubt != DOUBT_ALL && is_finite(head) && is_finite(tail))
            return;
#pragma unroll 1
        for (int64_t position = first; position <= last; position += combs.gap) {
            const Spot tooth = tooth_at(comb, position);
            if (doubt == DOUBT_ALL || !is_finite(result_at(tooth)))
                definition.finisher.write(tooth,
                                          definition.finisher.result_at(
                                              tooth, [&](const Spot &at) { return sum_at(at); }));
        }
    }

  private:
    using Wide = WideOf<T>;
    Definition<T, Tap> definition;
    Sink<Wide> output;
    Combs combs;
    const Doubt *doubts;
    bool skips_zero_taps;

    __device__ __forceinline__ Spot tooth_at(Spot comb, int64_t position) const {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            comb.position[axis] = axis == combs.axis ? position : comb.position[axis];
        return comb;
    }

    __device__ __forceinline__ Wide result_at(const Spot &spot) const {
        if constexpr (IS_SAME<T, Half>)
            return definition.finisher.read_back(spot);
        else
            return *output.at(spot.item, spot.channel, spot.position[Z], spot.position[Y],
                              spot.position[X]);
    }

    // As Definition::sum_at, but for the zero taps; and a long row too stops at a NaN.
    __device__ __forceinline__ Wide sum_at(const Spot &spot) const {
        const Geometry &geometry = definition.geometry;
        const Axis(&axes)[AXES] = geometry.axis;
        const auto along = [&](const T *from, int axis, int64_t index) {
            return definition.source.along(from, axis,
                                           spot.position[axis] * axes[axis].step - axes[axis].pad +
                                               index * axes[axis].dilation);
        };
        const int64_t channels = geometry.input_channels;
        const int64_t first_input = spot.channel / geometry.output_channels * channels;
        const Tap *tap = definition.taps + spot.channel * channels * tap_count(&geometry);
        LongSum<Wide> sum;
        for (int64_t input = first_input; input < first_input + channels; input++)
            for (int64_t z = 0; z < axes[Z].taps; z++)
                for (int64_t y = 0; y < axes[Y].taps; y++) {
                    const T *row =
                        along(along(definition.source.map(spot.item, input), Z, z), Y, y);
#pragma unroll 1
                    for (int64_t x = 0; x < axes[X].taps; x++, tap++) {
                        const Wide sample = definition.sample_at(along(row, X, x));
                        sum.add(skips_zero_taps && is_zero(*tap) ? Wide{} : sample, *tap);
                        if (sum.is_nan())
                            return sum.settle();
                    }
                }
        return sum.settle();
    }
};

template <class T, class Tap>
static __global__ void repair_combs(const __grid_constant__ Numbering numbering,
                                    const __grid_constant__ Repair<T, Tap> repair) {
    wait_for_previous_kernel();
    for (int64_t number = first_in_grid(); number < numbering.count; number += grid_stride())
        repair.mend(numbering.spot_of(number));
}

olaconv_status repair_on_gpu(const Job *job, const Combs *combs) {
    const Numbering numbering(comb_geometry(job->geometry, combs));
    Grid grid = strided_grid(numbering.count);
    grid.starts_early = true;
    const auto run_as = [&]<class T, class Tap>(T, Tap) {
        return launch(repair_combs<T, Tap>, grid, job->stream, numbering,
                      Repair<T, Tap>(*job, *combs));
    };
    return is_half(job->geometry->dtype) ? run_as(Half{}, F32{})
                                         : with_types(*job->geometry, run_as);
}
