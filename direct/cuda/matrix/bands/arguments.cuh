// What both band kernels are given.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_BANDS_ARGUMENTS_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_BANDS_ARGUMENTS_CUH

#include "direct/cuda/matrix/bands/bands.h"
#include "direct/cuda/sums_epilogue.cuh"
#include "internal/cuda/block.cuh"
#include "internal/cuda/direct_sum.cuh"
#include "runtime/cuda/launch.cuh"

template <olaconv_dtype DTYPE>
constexpr Operands OPERANDS_OF = DTYPE == OLACONV_BF16 ? Operands::BF16 : Operands::F16;

struct BandArguments {
    Bands plan;
    DirectSum<Half, float> definition;
    Sink<Half> sink;
    SumsEpilogue<float> epilogue;
    const unsigned *tables;
    const float *flags;
    Divisor multiplier; // the output channels of an input channel

    explicit BandArguments(const Job &job)
        : plan(parameters_of<Bands>(job.candidate)),
          definition(job,
                     static_cast<const float *>(job.filter) + plain_taps_at(job.geometry, &plan)),
          sink(job), epilogue(job), tables(static_cast<const unsigned *>(job.filter)),
          flags(static_cast<const float *>(job.filter) + flags_at(job.geometry, &plan)),
          multiplier(job.geometry->output_channels) {}

    // The kernels skip zeros outside the input, which is right only under finite taps. Other
    // channels get NaN here, which sends all their results to the definition.
    __device__ __forceinline__ float bias_of(int channel) const {
        return epilogue.bias_at(channel) + flags[channel];
    }

    // Applies the epilogue, and returns a NaN if a result is one.
    template <int COUNT>
    __device__ __forceinline__ float finish(float (&sums)[COUNT][4], float bias) const {
        const auto for_each_sum = [&](auto change) {
#pragma unroll
            for (int i = 0; i < 4 * COUNT; i++)
                change(sums[i / 4][i % 4]);
        };
        float probe = 0;
        for_each_sum([&](float &sum) { epilogue.rectify(sum, bias); });
        epilogue.smooth(for_each_sum);
        for_each_sum([&](const float &sum) { probe = larger_or_nan(probe, sum); });
        return probe;
    }
};

template <olaconv_dtype DTYPE>
static __device__ __forceinline__ bool is_nan(Half value) {
    return isnan(widened(value, DTYPE));
}

// The zeros beside the band make NaN of a sample that is not finite, for outputs that it does not
// reach. So every result that is NaN comes here.
static __device__ __noinline__ void write_by_definition(const BandArguments &arguments,
                                                        int64_t item, int channel, int z, int y,
                                                        int x) {
    arguments.definition.write_result<true>({item, channel, {z, y, x}});
}

#endif
