// Depthwise filters on halves, as products with band matrices on tensor cores. Most of a band's
// entries are zeros, but tensor cores are so much faster than plain arithmetic that a filter of a
// hundred taps is still bound by memory.
//
// The solver's other kernels do the same on tiles of any size. These two have the shapes on which
// tiles waste the most: long rows with a filter along them, and maps that are small beside their
// filter.
#include "direct/cuda/matrix/bands/lines.cuh"
#include "direct/cuda/matrix/bands/maps.cuh"

struct TablePacking {
    Weights<float> weights;
    olaconv_dtype dtype;
    Divisor width, dilation, table_words;
    int height, origin;
    unsigned *tables;
    float *flags, *plain_taps;

    TablePacking(const FilterJob &job, const Geometry &geometry, const Bands &plan)
        : weights(job), dtype(geometry.input_dtype), width(geometry.axis[X].taps),
          dilation(width.value > 1 ? geometry.axis[X].dilation : 1), table_words(plan.table_words),
          height(static_cast<int>(geometry.axis[Y].taps)), origin(plan.origin),
          tables(static_cast<unsigned *>(job.prepared)),
          flags(static_cast<float *>(job.prepared) + flags_at(&geometry, &plan)),
          plain_taps(static_cast<float *>(job.prepared) + plain_taps_at(&geometry, &plan)) {}

    __device__ __forceinline__ unsigned bits_at(int64_t channel, int y, int distance) const {
        return distance >= 0 && dilation.take(distance) == 0 && distance < width.value
                   ? narrowed(weights.at(channel, 0, 0, y, distance), dtype).bits
                   : 0;
    }
};

// A block for each channel.
static __global__ void pack_tables(const __grid_constant__ TablePacking packing) {
    const int64_t channel = blockIdx.x;
    const int words = packing.height * packing.table_words.value,
              taps = packing.height * packing.width.value;
    wait_for_previous_kernel();
    for_each_in_block(words, [&](int word) {
        int y = word;
        const int distance = packing.table_words.take(y) - packing.origin;
        packing.tables[channel * words + word] =
            packing.bits_at(channel, y, distance) | packing.bits_at(channel, y, distance + 1) << 16;
    });
    bool is_finite = true;
    for_each_in_block(taps, [&](int index) {
        int y = index;
        const int x = packing.width.take(y);
        const float tap = packing.weights.at(channel, 0, 0, y, x);
        packing.plain_taps[channel * taps + index] = tap;
        is_finite &= isfinite(tap);
    });
    const bool is_spoilt = __syncthreads_or(!is_finite);
    if (thread_index() == 0)
        packing.flags[channel] = is_spoilt ? NAN : 0;
}

olaconv_status prepare_bands(const FilterJob *job) {
    constexpr int MOST_THREADS = 256;
    const TablePacking packing(*job, *job->geometry, parameters_of<Bands>(job->candidate));
    const int64_t threads = round_up(int64_t{packing.height} * packing.table_words.value, WARP);
    return launch(pack_tables,
                  {channel_pair_count(job->geometry),
                   static_cast<int>(smaller(threads, MOST_THREADS)), 0, true},
                  job->stream, packing);
}

template <olaconv_dtype DTYPE>
static olaconv_status run_as(const Job &job) {
    const auto plan = parameters_of<Bands>(job.candidate);
    const Grid grid = {plan.blocks, plan.warps * WARP, plan.shared_bytes, true};
    return plan.has_maps
               ? launch(filter_maps<DTYPE>, grid, job.stream, MapArguments(job, *job.geometry))
               : launch(filter_lines<DTYPE>, grid, job.stream, LineArguments(job, *job.geometry));
}

olaconv_status run_bands(const Job *job) {
    return job->geometry->input_dtype == OLACONV_F16 ? run_as<OLACONV_F16>(*job)
                                                     : run_as<OLACONV_BF16>(*job);
}
