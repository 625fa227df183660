/* Finds and prices the ways to run a problem on the interleaved kernel. */
#include "direct/cuda/interleaved/interleaved.h"

#include "internal/gpu_constants.h"

#include <stdio.h>
#include <string.h>

typedef struct Kernel {
    int width, resident_threads;
} Kernel;

#define AS_KERNEL(width, threads) {width, threads},
static const Kernel kernels[] = {INTERLEAVED_KERNELS(AS_KERNEL)};

/* The bytes of the sectors that a warp touches, for each byte that it wants. */
static double spread(const Geometry *geometry, int64_t channel_stride, int64_t x_stride) {
    if (magnitude(channel_stride) == 1 && geometry->groups * (int64_t)sizeof(float) >= SECTOR_BYTES)
        return 1;
    return magnitude(x_stride) == geometry->groups ? COLUMN : 4 * COLUMN;
}

static double seconds(const Request *request, const Interleaving *plan) {
    const InterleavedConstants *fitted = &request->constants->interleaved;
    const Geometry *geometry = request->geometry;
    const Axis *x = &geometry->axis[X], *y = &geometry->axis[Y];
    const double rows = (double)(plan->band + y->taps - 1), loads = (double)(COLUMN + x->taps - 1);
    const double products = (double)(COLUMN * tap_count(geometry));
    const double slots =
        fitted->slots_per_band + rows * (fitted->slots_per_row + loads * fitted->slots_per_load +
                                         products * fitted->slots_per_product);
    const Waves waves = {
        .blocks = divide_up(plan->lanes, INTERLEAVED_THREADS),
        .warps = INTERLEAVED_THREADS / WARP,
        .resident = resident_blocks(request->facts, INTERLEAVED_THREADS,
                                    kernels[plan->kernel].resident_threads, 0),
        .slots = slots,
        .lone_cycles = slots + rows * fitted->row_cycles,
    };
    const double read = plan->lanes * rows * loads *
                        spread(geometry, geometry->input_channel_stride, x->input_stride);
    const double written = (double)output_count(geometry) *
                           spread(geometry, geometry->output_channel_stride, x->output_stride);
    const double traffic =
        overlapped(memory_seconds(request->facts, fitted->memory_cost * least_bytes(geometry)),
                   cache_seconds(request->facts, sizeof(float) * (read * fitted->read_cost +
                                                                  written * fitted->write_cost)));
    return LAUNCH_SECONDS + overlapped(wave_seconds(request->facts, &waves), traffic);
}

void price_interleaving(const Request *request, Candidate *candidate) {
    Interleaving plan;
    memcpy(&plan, candidate->parameters, sizeof plan);
    candidate->seconds = seconds(request, &plan);
}

static void offer_bands(const Request *request, int kernel, int longest_band) {
    const Geometry *geometry = request->geometry;
    const int64_t rows = geometry->axis[Y].output, width = kernels[kernel].width;
    Interleaving plan = {.kernel = kernel,
                         .columns = (int)divide_up(geometry->axis[X].output, COLUMN),
                         .band = (int)even_part(rows, longest_band),
                         .bands = (int)divide_up(rows, longest_band)};
    const int64_t lanes = geometry->batch * geometry->groups * plan.columns * plan.bands;
    if (lanes > MAX_COLUMNS)
        return;
    plan.lanes = (int)lanes;
    Candidate candidate = {
        .filter_bytes = geometry->groups * width * width * (int64_t)sizeof(float),
        .seams = {[Y].period = plan.band, [X].period = COLUMN},
    };
    snprintf(candidate.variant, sizeof candidate.variant, "band%d", longest_band);
    memcpy(candidate.parameters, &plan, sizeof plan);
    price_interleaving(request, &candidate);
    request->offer(request, &candidate);
}

const char *propose_interleavings(const Request *request) {
    const Geometry *geometry = request->geometry;
    const Axis *x = &geometry->axis[X], *y = &geometry->axis[Y], *z = &geometry->axis[Z];
    const char *declined = reason_not_to_roll(geometry);
    if (declined)
        return declined;
    if (geometry->input_channels > 1 || geometry->output_channels > 1)
        return "it takes only depthwise filters";
    if (z->taps > 1 || z->output > 1 || z->pad != 0)
        return "it takes no volumes";
    if (geometry->groups > MAX_COLUMNS / (ROLLING_TAPS * ROLLING_TAPS))
        return "there are over 2^24 channels";
    for (int kernel = 0; kernel < LENGTH_OF(kernels); kernel++) {
        if (kernels[kernel].width != x->taps || y->taps > x->taps)
            continue;
        for (int band = 8; band == 8 || (band <= 128 && band / 2 < y->output); band *= 2)
            offer_bands(request, kernel, band);
        return NULL;
    }
    return "the filter is one tap wide, or higher than it is wide";
}
