/* Offers and prices the fan kernel, with shares of several sizes. */
#include "direct/cuda/fan/fan.h"

#include "internal/gpu_constants.h"
#include "internal/variant_name.h"

enum { MAX_PLACES = 1 << 29, LEAST_SHARE = 8, MOST_SHARE = 128 };

bool fan_takes(const Geometry *geometry) {
    return !geometry->quantisation.is_present && !geometry->epilogue.pooling &&
           geometry->output_dtype == geometry->input_dtype;
}

static int64_t block_count(const Geometry *geometry, const Fan *fan) {
    return saturating_product(geometry->groups * fan->shares, fan->tiles);
}

/* Of the warps' loads, those in which some lane needs a boundary that copies samples. */
static double share_through_boundary(const Geometry *geometry) {
    double whole = 1;
    for (int axis = 0; axis < AXES && geometry->boundary != OLACONV_BOUNDARY_CONSTANT; axis++) {
        const Axis *along = &geometry->axis[axis];
        const int64_t beyond =
            larger(along->pad, 0) + larger(read_extent(along) - along->pad - along->input, 0);
        const int64_t outputs =
            divide_up(beyond, along->step) + (axis == X && beyond > 0 ? WARP : 0);
        whole *= fmax(1 - (double)outputs / (double)along->output, 0);
    }
    return 1 - whole;
}

void price_fan(const Request *request, Candidate *candidate) {
    const FanConstants *fitted = &request->constants->fan;
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    Fan fan;
    memcpy(&fan, candidate->parameters, sizeof fan);
    const int capacity = fan_capacity(fan.kernel);
    const Axis *x = &geometry->axis[X];
    const double lines =
        1 + extra_lines(geometry, saturating_product(x->step, magnitude(x->input_stride)));
    const double slow_loads = fan.terms * share_through_boundary(geometry);
    const double slots =
        FAN_POSITIONS * (fitted->slots_per_position + slow_loads * fitted->slots_per_slow_load +
                         capacity * fmax(fitted->slots_per_load, SCHEDULERS * lines) +
                         fan.share * (capacity * fitted->slots_per_term + fitted->slots_per_store));
    const Waves waves = {.blocks = block_count(geometry, &fan),
                         .warps = FAN_THREADS / WARP,
                         .resident = resident_fan_blocks(capacity),
                         .slots = slots,
                         .lone_cycles = fitted->start_cycles + 2 * slots};
    /* Blocks drift apart along a share, and then the two halves of a sector miss each other. */
    const bool splits_sectors =
        geometry->output_channel_stride * element_bytes(geometry->output_dtype) % SECTOR_BYTES != 0;
    const double memory_cost =
        fitted->memory_cost + (splits_sectors ? fitted->split_cost * fan.share : 0);
    const double traffic = memory_seconds(facts, memory_cost * least_bytes(geometry)) +
                           scattered_store_seconds(facts, geometry);
    /* A thread at an edge finds its samples one after another. */
    const double edge_cycles = slow_loads > 0 ? fan.terms * fitted->edge_cycles : 0;
    candidate->seconds = LAUNCH_SECONDS + overlapped(wave_seconds(facts, &waves), traffic) +
                         edge_cycles / facts->cycles_per_second;
}

static const char *reason_to_decline(const Geometry *geometry) {
    if (geometry->sum_dtype != OLACONV_F32)
        return "it takes only f32 and halves";
    if (saturating_product(geometry->input_channels, tap_count(geometry)) > MAX_FAN_TERMS)
        return "an output has over 32 terms";
    bool is_near = saturating_product(geometry->input_channels - 1,
                                      magnitude(geometry->input_channel_stride)) <= MAX_PLACES;
    for (const Axis *axis = geometry->axis; axis < geometry->axis + AXES; axis++)
        is_near &=
            saturating_product(larger(magnitude(axis->pad) + read_extent(axis), axis->input) - 1,
                               larger(magnitude(axis->input_stride), 1)) < MAX_PLACES;
    if (!is_near)
        return "an axis of the input, or a group's channels, span over 2^29 elements";
    if (output_count(geometry) / (geometry->groups * geometry->output_channels) > MAX_PLACES ||
        geometry->groups * geometry->output_channels > MAX_PLACES)
        return "there are over 2^29 output channels, or outputs in one";
    return NULL;
}

const char *propose_fans(const Request *request) {
    const Geometry *geometry = request->geometry;
    const char *declined = reason_to_decline(geometry);
    if (declined)
        return declined;
    const int64_t channels = geometry->groups * geometry->output_channels;
    Fan fan = {.terms = (int)(geometry->input_channels * tap_count(geometry)),
               .positions = (int)(output_count(geometry) / channels)};
    fan.tiles = (int)divide_up(fan.positions, FAN_TILE);
    while (fan_capacity(fan.kernel) < fan.terms)
        fan.kernel++;

    bool has_offered = false;
    for (int most = LEAST_SHARE; most <= MOST_SHARE && fan.shares != 1; most *= 2) {
        fan.shares = (int)divide_up(geometry->output_channels, most);
        fan.share = (int)divide_up(geometry->output_channels, fan.shares);
        if (block_count(geometry, &fan) > INT32_MAX)
            continue;
        Candidate candidate = {.filter_bytes =
                                   channels * fan_capacity(fan.kernel) * (int64_t)sizeof(float)};
        VariantName name = name_of(&candidate);
        add_count(&name, "", most);
        memcpy(candidate.parameters, &fan, sizeof fan);
        price_fan(request, &candidate);
        request->offer(request, &candidate);
        has_offered = true;
    }
    return has_offered ? NULL : "it would need over 2^31 blocks";
}
