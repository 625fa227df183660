/* Estimates the band kernels' time. */
#include "direct/cuda/matrix/bands/bands.h"

#include "internal/gpu_constants.h"

/* Cards for graphics have slower tensor cores, as in cuda-matrix's model. */
static double product_slots(const Request *request, double fitted_slots) {
    return fitted_slots * (request->facts->double_slowdown > 2 ? 3 : 1);
}

static Waves line_waves(const Request *request, const Bands *bands) {
    const BandsConstants *fitted = &request->constants->bands;
    const Geometry *geometry = request->geometry;
    const Axis *x = &geometry->axis[X];
    const double extent = (double)filter_extent(x), length = (double)x->output;
    const double sheets = ceil(length / SHEET) / bands->tiles;
    /* A sheet skips the segments in which all its samples are zeros outside. */
    const double outside = has_zeros_outside(geometry) ? fmax((double)x->pad - SHEET, 0) : 0;
    const double skipped = outside * fmin(1, (outside + SHEET) / 2 / fmax(length, SHEET));
    const double products = sheets * 8 * (segments_read((int)extent, 4) - skipped / SEGMENT);
    const bool has_ragged_ends =
        !has_zeros_outside(geometry) || (x->input | x->output) % (VECTOR_BYTES / 2) != 0;
    const double slots = fitted->line_slots_per_tile + sheets * fitted->line_slots_per_sheet +
                         products * product_slots(request, fitted->line_slots_per_product) +
                         has_ragged_ends * fitted->line_slots_per_ends / bands->tiles;
    return (Waves){.slots = slots,
                   .lone_cycles = fitted->line_cycles + fitted->lone_warp_slowdown * slots};
}

static Waves map_waves(const Request *request, const Bands *bands) {
    const BandsConstants *fitted = &request->constants->bands;
    const Axis *y = &request->geometry->axis[Y], *x = &request->geometry->axis[X];
    const double tap_rows = fmin((double)y->taps, (double)(y->input + (bands->rows - 1) * y->step) /
                                                      (double)y->dilation);
    const double reach = (double)((UNIT_COLUMNS - 1) * x->step + filter_extent(x));
    const double units = fmin(bands->input_units, 1 + (reach - 1) / UNIT_COLUMNS);
    const double places =
        (double)(y->input * bands->input_units * UNIT_COLUMNS + y->output * x->output);
    const double slots =
        fitted->map_slots_per_warp +
        places / (bands->row_groups * bands->output_units * WARP) * fitted->map_slots_per_place +
        tap_rows * units * MAP_ROWS * product_slots(request, fitted->map_slots_per_product);
    return (Waves){.slots = slots,
                   .lone_cycles = fitted->map_cycles + fitted->lone_warp_slowdown * slots};
}

/* The sectors that a block of maps touches in one tensor, beyond each that it fills. */
static double spare_sectors(const Geometry *geometry, const Bands *bands, int64_t channel_stride,
                            int64_t stride) {
    const int together = magnitude(channel_stride) == 1 ? bands->channels : 1;
    return bands->has_maps ? fmax((1 + extra_sectors(geometry, stride)) / together - 1, 0) : 0;
}

void price_bands(const Request *request, Candidate *candidate) {
    const BandsConstants *fitted = &request->constants->bands;
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const Axis *x = &geometry->axis[X];
    Bands bands;
    memcpy(&bands, candidate->parameters, sizeof bands);
    Waves waves = bands.has_maps ? map_waves(request, &bands) : line_waves(request, &bands);
    waves.blocks = bands.blocks;
    waves.warps = bands.warps;
    const int register_warps = bands.has_maps ? MAP_WARPS : LINE_BLOCKS * LINE_WARPS;
    waves.resident =
        resident_blocks(facts, bands.warps * WARP, register_warps * WARP, bands.shared_bytes);
    const double spare_bytes =
        2 * fitted->read_cost * (double)input_count(geometry) *
            spare_sectors(geometry, &bands, geometry->input_channel_stride, x->input_stride) +
        2 * fitted->write_cost * (double)output_count(geometry) *
            spare_sectors(geometry, &bands, geometry->output_channel_stride, x->output_stride);
    candidate->seconds =
        LAUNCH_SECONDS + cache_seconds(facts, spare_bytes) +
        overlapped(wave_seconds(facts, &waves) * (1 + fitted->lone_block_loss / waves.resident),
                   memory_seconds(facts, fitted->memory_cost * least_bytes(geometry)));
}
