/* Estimates the interleaved kernel's time. */
#include "direct/cuda/interleaved/interleaved.h"

#include "internal/gpu_constants.h"

/* The bytes of the sectors that a warp touches, for each byte that it wants. */
static double spread(const Geometry *geometry, int64_t channel_stride) {
    return 1 + extra_sectors(geometry, channel_stride);
}

/* Of a phase, in a tile: on average, since the last may be short. */
static double mean_outputs(const Axis *axis, const PhasedAxis *plan) {
    return (double)axis->output / ((double)plan->phases * plan->tiles);
}

static double seconds(const Request *request, const Interleaving *plan) {
    const InterleavedConstants *fitted = &request->constants->interleaved;
    const Geometry *geometry = request->geometry;
    const PhasedAxis *x = &plan->x, *y = &plan->y;
    const int warps = plan->threads / WARP;
    const int64_t length = VECTOR_BYTES / element_bytes(geometry->input_dtype);
    const bool is_aligned = geometry->input_channel_stride == 1 && geometry->groups % length == 0;

    const double rows = mean_outputs(&geometry->axis[Y], y);
    const double patch_rows = rows / ceil(rows / y->patch);
    const double parts = (double)divide_up(x->taps, WIDEST_PART);
    const double lines = (patch_rows - 1) * y->step + y->taps;
    const double taps = patch_rows * mean_taps_met(geometry);
    const double patch_slots =
        lines * (parts * (x->patch - 1) * x->step + x->taps) * fitted->slots_per_load +
        taps * (2 * x->patch + fitted->slots_per_tap) +
        patch_rows * x->patch *
            (geometry->output_channel_stride == 1 && geometry->groups % 2 == 0
                 ? fitted->slots_per_store
                 : fitted->slots_per_slow_store);
    const double patches =
        ceil(rows / y->patch) * ceil(mean_outputs(&geometry->axis[X], x) / x->patch);
    const double staged = ((rows - 1) * y->step + y->taps) * x->samples * SLAB_CHANNELS;
    const double staging_slots =
        staged / plan->threads *
        (is_aligned ? fitted->slots_per_copy / (double)length : fitted->slots_per_slow_copy);
    const double slots = fitted->slots_per_tile + staging_slots;
    const Waves waves = {
        .blocks = interleaved_blocks(plan),
        .warps = warps,
        .resident = resident_blocks(request->facts, plan->threads, INTERLEAVED_RESIDENT_THREADS,
                                    plan->shared_bytes),
        .slots = slots + patches / warps * patch_slots,
        .lone_cycles = fitted->stage_cycles +
                       fitted->lone_cost * (slots + ceil(patches / warps) * patch_slots),
    };
    const double bytes = (double)element_bytes(geometry->input_dtype);
    const double cached =
        (double)waves.blocks * (staged * bytes * spread(geometry, geometry->input_channel_stride) +
                                (double)(y->taps * x->taps * SLAB_CHANNELS * (int)sizeof(float))) +
        (double)output_count(geometry) * bytes * spread(geometry, geometry->output_channel_stride);
    const double traffic =
        overlapped(memory_seconds(request->facts, fitted->memory_cost * least_bytes(geometry)),
                   cache_seconds(request->facts, fitted->cache_cost * cached));
    return LAUNCH_SECONDS + overlapped(wave_seconds(request->facts, &waves), traffic);
}

void price_interleaving(const Request *request, Candidate *candidate) {
    Interleaving plan;
    memcpy(&plan, candidate->parameters, sizeof plan);
    candidate->seconds = seconds(request, &plan);
}
