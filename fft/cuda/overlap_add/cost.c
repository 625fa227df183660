/* Every step of overlap-add is bound by memory, so its price is the bytes that the steps move. */
#include "fft/cuda/overlap_add/cost.h"

#include "internal/gpu_cost.h"

static const double SCATTERED_STORE_COST = 1.37, SCATTERED_LOAD_COST = 0.32;
static const double SECONDS_PER_INPUT_CHANNEL = 0.16e-6; /* a thread waits for each in turn */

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
static double transform_passes(const Geometry *geometry, const Blocking *blocking) {
    double passes = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t size = blocking->axis[axis].size;
        if (size == 1)
            continue;
        const int64_t bytes = line_bytes(geometry, size);
        double cost = bytes > ONE_PASS_BYTES ? 2.7 : 1.25;
        if (axis != X && size > 512) /* long strided lines are read in narrow strips */
            cost *= size > 1024 ? 1.45 : 1.15;
        if (!is_power_of_two(size))
            cost *= 1.25;
        if (size < 32)
            cost *= 1.5;
        passes += cost;
    }
    return passes;
}

static double product_seconds(const Request *request, const Blocking *blocking,
                              const ChunkSizes *sizes) {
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
        memory_seconds(request->facts,
                       (double)(sizes->input_bytes + sizes->output_bytes) + spectra + 0.7 * cached),
        issue_seconds(request->facts,
                      products * (2 + 4 * arithmetic_slots(request->facts, geometry->sum_dtype))));
}

double blocking_seconds(const Request *request, const Blocking *blocking) {
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const ChunkSizes sizes = chunk_sizes(geometry, blocking);
    const double inputs = (double)sizes.input_bytes;
    const double outputs = sizes.output_bytes ? (double)sizes.output_bytes : inputs;
    const double passes = transform_passes(geometry, blocking);

    /* Cutting and gathering pay for each line of a tile, which tells when lines are short. */
    const double edges = 1.35 + 8 / (double)blocking->axis[X].size;
    const double chunk = (3 + 2 * passes) * LAUNCH_SECONDS +
                         memory_seconds(facts, (inputs + outputs) * (edges + 2 * passes)) +
                         product_seconds(request, blocking, &sizes);
    return (double)chunk_count(geometry, blocking) * chunk +
           memory_seconds(facts, least_bytes(geometry)) +
           SCATTERED_STORE_COST * scattered_store_seconds(facts, geometry) +
           SCATTERED_LOAD_COST * scattered_load_seconds(facts, geometry) +
           SECONDS_PER_INPUT_CHANNEL * (double)geometry->input_channels;
}
