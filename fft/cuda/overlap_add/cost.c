/* Every step of overlap-add is bound by memory, so its price is the bytes that the steps move. Only
 * on a card with slow doubles can the transforms' arithmetic take longer. */
#include "fft/cuda/overlap_add/cost.h"

#include "internal/gpu_constants.h"
#include "internal/gpu_cost.h"

/* cuFFT takes a line of up to this many bytes in one pass over memory. */
enum { ONE_PASS_BYTES = 64 << 10 };

static bool is_power_of_two(int64_t size) {
    return (size & (size - 1)) == 0;
}

static int64_t line_bytes(const Geometry *geometry, int64_t size) {
    return size * 2 * real_bytes(geometry->sum_dtype);
}

int64_t estimated_scratch_bytes(const Geometry *geometry, const Blocking *blocking) {
    const ChunkSizes sizes = chunk_sizes(geometry, blocking);
    return sizes.points > 1 ? larger(sizes.input_bytes, sizes.output_bytes) : 0;
}

/* The time of one transform, in copies of its data. */
static double transform_passes(const Request *request, const Blocking *blocking) {
    const OverlapAddConstants *fitted = &request->constants->overlap_add;
    const Geometry *geometry = request->geometry;
    double passes = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t size = blocking->axis[axis].size;
        if (size == 1)
            continue;
        const int64_t bytes = line_bytes(geometry, size);
        double cost = bytes > ONE_PASS_BYTES ? fitted->two_pass_copies : fitted->one_pass_copies;
        if (axis != X && size > 512) /* long strided lines are read in narrow fragments */
            cost *= size > 1024 ? fitted->long_strided_cost : fitted->strided_cost;
        if (!is_power_of_two(size))
            cost *= fitted->odd_radix_cost;
        if (size < 32)
            cost *= fitted->short_line_cost;
        passes += cost;
    }
    return passes;
}

static double product_seconds(const Request *request, const Blocking *blocking,
                              const ChunkSizes *sizes) {
    const OverlapAddConstants *fitted = &request->constants->overlap_add;
    const Geometry *geometry = request->geometry;
    const double bins = (double)(blocking->groups * geometry->input_channels) *
                        (double)geometry->output_channels * (double)sizes->points;
    const double spectra = bins * (double)line_bytes(geometry, 1);
    if (sizes->output_bytes == 0)
        return memory_seconds(request->facts, 2 * (double)sizes->input_bytes + spectra);

    /* Each value that a thread loads, mostly from the cache, serves PRODUCT_TILE products. */
    const double products = bins * (double)round_up(sizes->transforms, PRODUCT_TILE);
    const double cached = 2 * products / PRODUCT_TILE * (double)line_bytes(geometry, 1);
    return overlapped(
        memory_seconds(request->facts, (double)(sizes->input_bytes + sizes->output_bytes) +
                                           spectra + fitted->operand_cost * cached),
        issue_seconds(request->facts,
                      products * (2 + 4 * arithmetic_slots(request->facts, geometry->sum_dtype))));
}

static double blocking_seconds(const Request *request, const Blocking *blocking) {
    const OverlapAddConstants *fitted = &request->constants->overlap_add;
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const ChunkSizes sizes = chunk_sizes(geometry, blocking);
    const double inputs = (double)sizes.input_bytes;
    const double outputs = sizes.output_bytes ? (double)sizes.output_bytes : inputs;
    const double passes = transform_passes(request, blocking);

    /* Cutting and gathering have a fixed cost for each line of a tile, which matters when lines are
     * short. */
    const double edges =
        fitted->edge_copies + fitted->line_end_points / (double)blocking->axis[X].size;
    /* An FFT takes three multiply-adds for a point, and a bit of its size. */
    const double arithmetic = (inputs + outputs) / (double)line_bytes(geometry, 1) * 3 *
                              log2((double)sizes.points) *
                              arithmetic_slots(facts, geometry->sum_dtype);
    const double waiting = fmax(issue_seconds(facts, arithmetic) -
                                    memory_seconds(facts, (inputs + outputs) * 2 * passes),
                                0);
    const double chunk = (3 + 2 * passes) * LAUNCH_SECONDS +
                         memory_seconds(facts, (inputs + outputs) * (edges + 2 * passes)) +
                         product_seconds(request, blocking, &sizes) + waiting;
    return (double)chunk_count(geometry, blocking) * chunk +
           memory_seconds(facts, least_bytes(geometry)) +
           fitted->scattered_store_cost * scattered_store_seconds(facts, geometry) +
           fitted->scattered_load_cost * scattered_load_seconds(facts, geometry) +
           fitted->seconds_per_input_channel * (double)geometry->input_channels;
}

void price_blocking(const Request *request, Candidate *candidate) {
    const SetupConstants *setup = &request->constants->setup;
    const Blocking blocking = blocking_of(candidate);
    candidate->seconds = blocking_seconds(request, &blocking);
    candidate->setup_seconds = gpu_setup_seconds(
        request->facts, setup->cufft_seconds, setup->cufft_slots_per_byte, candidate->filter_bytes);
}
