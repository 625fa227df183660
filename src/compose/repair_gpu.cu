// A thread probes one segment, and repairs it if need be. No other thread touches its results.
#include "direct/cuda/plain_taps.cuh"
#include "internal/cuda/direct_sum.cuh"
#include "internal/cuda/numbering.cuh"
#include "runtime/error.h"
#include "src/compose/segments.h"

// A block for each output channel finds its scope. Unless the taps are packed already, it packs
// them too, which saves a launch for a filter that is prepared on every call.
template <class Tap>
static __global__ void find_scopes(const __grid_constant__ Geometry geometry,
                                   const __grid_constant__ Weights<Tap> weights, bool are_packed,
                                   Tap *taps, RepairScope *scopes) {
    const int64_t count = geometry.input_channels * tap_count(&geometry);
    for (int64_t channel = blockIdx.x; channel < geometry.groups * geometry.output_channels;
         channel += gridDim.x) {
        bool has_zero = false, has_non_finite = false;
        for (int64_t index = channel * count + threadIdx.x; index < (channel + 1) * count;
             index += blockDim.x) {
            if (!are_packed)
                taps[index] = plain_tap(geometry, weights, index);
            has_zero |= geometry.skips_zero_taps && is_zero(taps[index]);
            has_non_finite |= !is_finite(taps[index]);
        }
        const RepairScope scope = __syncthreads_or(has_non_finite) ? REPAIR_ALL
                                  : __syncthreads_or(has_zero)     ? REPAIR_NON_FINITE
                                                                   : REPAIR_NONE;
        if (threadIdx.x == 0)
            scopes[channel] = scope;
    }
}

olaconv_status prepare_repair_on_gpu(const FilterJob *job) {
    constexpr int THREADS = 256, FEW_TAPS = 4 * THREADS;
    const Geometry &geometry = *job->geometry;
    const int64_t channels = geometry.groups * geometry.output_channels;
    const bool packs_first = geometry.input_channels * tap_count(&geometry) > FEW_TAPS;
    return with_sum_type(geometry.tap_dtype, [&]<class Tap>(Tap) {
        auto *taps =
            reinterpret_cast<Tap *>(static_cast<char *>(job->prepared) + scopes_bytes(&geometry));
        if (packs_first)
            TRY(prepare_plain_taps(*job, taps));
        return launch(find_scopes<Tap>, {smaller(channels, UINT16_MAX), THREADS}, job->stream,
                      geometry, Weights<Tap>(*job), packs_first, taps,
                      static_cast<RepairScope *>(job->prepared));
    });
}

// Computes a stored result again by the definition, if a NaN or an infinity may have spoilt it.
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

template <class T, class Tap>
class Repair {
  public:
    Repair(const Job &job, const Segments &segments) : repairer(job), segments(segments) {}

    // A quick look by the whole block, which says yes if the channels are many.
    __device__ __forceinline__ bool may_need_repair() const {
        const int64_t channels = repairer.channels();
        return channels > blockDim.x ||
               __syncthreads_or(threadIdx.x < channels &&
                                repairer.scopes[threadIdx.x] != REPAIR_NONE);
    }

    struct Probe {
        T head, tail;
        RepairScope scope;
    };

    __device__ __forceinline__ Probe probe(const OutputIndex &segment) const {
        const Ends ends = ends_of(segment);
        return {repairer.stored_at(result_at(segment, ends.first)),
                repairer.stored_at(result_at(segment, ends.last)),
                repairer.scopes[segment.channel]};
    }

    __device__ __forceinline__ bool is_wrong(const Probe &probe) const {
        return repairer.is_wrong(probe.head, probe.scope) ||
               repairer.is_wrong(probe.tail, probe.scope);
    }

    __device__ __forceinline__ void repair(const OutputIndex &segment) const {
        const Ends ends = ends_of(segment);
#pragma unroll 1
        for (int64_t position = ends.first; position <= ends.last;
             position += segment_gap(&segments))
            repairer.repair(result_at(segment, position));
    }

  private:
    Repairer<T, Tap> repairer;
    Segments segments;

    struct Ends {
        int64_t first, last;
    };

    __device__ __forceinline__ Ends ends_of(const OutputIndex &segment) const {
        const int64_t(&at)[AXES] = segment.position;
        const int64_t first = first_in_segment(&segments, segments.axis == X   ? at[X]
                                                          : segments.axis == Y ? at[Y]
                                                                               : at[Z]);
        return {first, last_in_segment(&segments, first)};
    }

    __device__ __forceinline__ OutputIndex result_at(OutputIndex segment, int64_t position) const {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            segment.position[axis] = axis == segments.axis ? position : segment.position[axis];
        return segment;
    }
};

// The sums' registers leave room for few threads, so each probes several segments at once.
constexpr int SEGMENTS_AT_ONCE = 4;

template <class T, class Tap>
static __global__ void repair_segments(const __grid_constant__ Numbering numbering,
                                       const __grid_constant__ Repair<T, Tap> repair) {
    wait_for_previous_kernel();
    if (!repair.may_need_repair())
        return;
    for (int64_t first = first_in_grid(); first < numbering.count;
         first += SEGMENTS_AT_ONCE * grid_stride()) {
        typename Repair<T, Tap>::Probe probes[SEGMENTS_AT_ONCE] = {};
#pragma unroll
        for (int i = 0; i < SEGMENTS_AT_ONCE; i++)
            if (first + i * grid_stride() < numbering.count)
                probes[i] = repair.probe(numbering.index_of(first + i * grid_stride()));
        unsigned wrong = 0;
#pragma unroll
        for (int i = 0; i < SEGMENTS_AT_ONCE; i++)
            if (repair.is_wrong(probes[i]))
                wrong |= 1U << i;
#pragma unroll 1
        for (int64_t number = first; wrong != 0; wrong /= 2, number += grid_stride())
            if (wrong % 2)
                repair.repair(numbering.index_of(number));
    }
}

olaconv_status repair_on_gpu(const Job *job, const Segments *segments) {
    constexpr int THREADS = 128, MAX_BLOCKS = 4096;
    const Numbering numbering(segment_geometry(job->geometry, segments));
    const Grid grid = {
        .blocks = smaller(divide_up(numbering.count, SEGMENTS_AT_ONCE * THREADS), MAX_BLOCKS),
        .threads = THREADS,
        .starts_early = true,
    };
    const auto run_as = [&]<class T, class Tap>(T, Tap) {
        return launch(repair_segments<T, Tap>, grid, job->stream, numbering,
                      Repair<T, Tap>(*job, *segments));
    };
    return with_input_and_tap_types(*job->geometry, run_as);
}
