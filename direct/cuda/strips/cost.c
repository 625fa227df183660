/* Prices a way to cut strips: a warp's instructions and its turns at shared memory, the waves of
 * blocks, and the bytes moved. */
#include "direct/cuda/strips/packed.h"
#include "internal/gpu_constants.h"

int resident_strips(const Request *request, const Strips *strips) {
    return resident_blocks(request->facts, strips->threads,
                           most_strip_threads(request->geometry, strips), strips->shared_bytes);
}

/* What a warp does for a run. An *access* is a cycle of the first cache or of shared memory. */
typedef struct Work {
    double slots, accesses;
} Work;

static void add_work(Work *total, double times, Work work) {
    total->slots += times * work.slots;
    total->accesses += times * work.accesses;
}

static double run_words(const Geometry *geometry) {
    return RUN * (double)element_bytes(geometry->sum_dtype) / 4;
}

/* The pieces of memory that a warp's columns touch in one row. Where a strip does not start on a
 * piece, or has several planes to a warp, there are more. */
static double pieces(const Strips *strips, int64_t lane_stride, int64_t pixel_stride,
                     olaconv_dtype dtype, int piece_bytes) {
    const int64_t bytes = element_bytes(dtype), lanes = smaller(strips->lanes, WARP);
    const int64_t lane_bytes =
        lanes > 1 ? lanes * smaller(magnitude(lane_stride) * bytes, piece_bytes) : 0;
    const int64_t pixel_bytes =
        larger(lane_bytes, smaller(magnitude(pixel_stride) * bytes,
                                   round_up(larger(lane_bytes, 1), piece_bytes)));
    const int64_t row_bytes = strips->pixels * pixel_bytes;
    const double rows =
        strips->planes > 1 ? fmax(1, (double)WARP / (strips->pixels * strips->lanes)) : 1;
    const double whole = (double)(pixel_bytes * WARP) / (double)(lanes * piece_bytes);
    return fmax(rows, whole + (row_bytes % piece_bytes != 0) * rows * fmin(whole, 1));
}

static double pieces_read(const Geometry *geometry, const Strips *strips, int piece_bytes) {
    return pieces(strips, axis_in_role(geometry, strips, LANE).input_stride,
                  axis_in_role(geometry, strips, ACROSS).input_stride, geometry->input_dtype,
                  piece_bytes);
}

static double pieces_written(const Geometry *geometry, const Strips *strips, int piece_bytes) {
    return pieces(strips, axis_in_role(geometry, strips, LANE).output_stride,
                  axis_in_role(geometry, strips, ACROSS).output_stride, geometry->output_dtype,
                  piece_bytes);
}

static Work line_work(const Request *request, const Strips *strips, const LineTaps *line) {
    const StripsConstants *fitted = &request->constants->strips;
    const olaconv_dtype dtype = request->geometry->sum_dtype;
    /* Up to sm_80, a scheduler multiplies floats in only every other cycle. */
    const double least = request->facts->compute_capability <= 80 ? 2 : 1;
    const double product =
        fitted->slots_per_product + fmax(least, arithmetic_slots(request->facts, dtype));
    return (Work){line->parts * fitted->slots_per_part + RUN * line->count * product,
                  4 * line_loads(line, dtype) + (strips->tap_sets > 1 ? 4 : 1) * line->vectors};
}

static double conversion_slots(const Request *request, olaconv_dtype dtype, double slots) {
    const olaconv_dtype sum = request->geometry->sum_dtype;
    return dtype == sum     ? 0
           : is_double(sum) ? request->constants->strips.slots_per_widening
                            : slots;
}

/* Every warp does this in a band. */
static Work loading_work(const Request *request, const Strips *strips, double runs) {
    const StripsConstants *fitted = &request->constants->strips;
    const Geometry *geometry = request->geometry;
    Work work = {fitted->slots_per_band, 0};
    add_work(&work, runs,
             (Work){fitted->slots_per_load + conversion_slots(request, geometry->input_dtype, RUN),
                    run_words(geometry) + RUN * pieces_read(geometry, strips, LINE_BYTES)});
    return work;
}

/* Those that have outputs do this too. */
static Work summing_work(const Request *request, const Strips *strips, double loaded_runs) {
    const StripsConstants *fitted = &request->constants->strips;
    const Geometry *geometry = request->geometry;
    const double runs = loaded_runs - strips->down.lead_runs;
    const int64_t lines = has_two_passes(strips) ? 1 : tap_count(geometry) / strips->down.count;
    Work work = {0, 0};
    if (has_two_passes(strips)) {
        add_work(&work, loaded_runs, line_work(request, strips, &strips->across));
        add_work(&work, loaded_runs, (Work){fitted->slots_per_pass, run_words(geometry)});
    }
    add_work(&work, runs * (double)lines, line_work(request, strips, &strips->down));
    add_work(&work, runs,
             (Work){fitted->slots_per_store + conversion_slots(request, geometry->output_dtype,
                                                               fitted->slots_per_rounding),
                    RUN * pieces_written(geometry, strips, LINE_BYTES)});
    return work;
}

static double traffic_seconds(const Request *request, const Strips *strips, const Waves *waves) {
    const StripsConstants *fitted = &request->constants->strips;
    const Geometry *geometry = request->geometry;
    const double rows_read = (double)waves->blocks * (strips->band + strips->down.count - 1);
    const double sectors = fitted->read_cost * rows_read * strips->threads / WARP *
                               pieces_read(geometry, strips, SECTOR_BYTES) +
                           fitted->write_cost * (double)output_count(geometry) / WARP *
                               pieces_written(geometry, strips, SECTOR_BYTES);
    const double halo_share = fmin(1, (double)(strips->down.count - 1) / strips->band);
    const bool splits_sectors =
        strips->pixels * strips->lanes * element_bytes(geometry->output_dtype) % SECTOR_BYTES != 0;
    const double cost = fitted->memory_cost + fitted->halo_cost * halo_share +
                        fitted->split_sector_cost * splits_sectors;
    return overlapped(memory_seconds(request->facts, cost * least_bytes(geometry)),
                      cache_seconds(request->facts, sectors * SECTOR_BYTES));
}

double strips_seconds(const Request *request, const Strips *strips) {
    const StripsConstants *fitted = &request->constants->strips;
    const DeviceFacts *facts = request->facts;
    const double runs = (double)strips->band / RUN + strips->down.lead_runs;
    const int64_t busy_warps = divide_up(strip_outputs(strips), WARP);
    const double busy = (double)busy_warps * WARP / strips->threads;
    /* At a barrier, a block waits for the scheduler that has most of its summing warps. Blocks
     * with one or two, or with no others, share the schedulers out among themselves. */
    const double unevenness = busy_warps > SCHEDULERS || (busy_warps == SCHEDULERS - 1 && busy < 1)
                                  ? (double)shortfall(busy_warps, SCHEDULERS) / (double)busy_warps
                                  : 0;
    const Work summing = summing_work(request, strips, runs);
    Work mean = loading_work(request, strips, runs);
    const double longest = mean.slots + summing.slots;
    add_work(&mean, busy, summing);

    const int resident = resident_strips(request, strips);
    const Waves waves = {
        .blocks = strip_blocks(strips),
        .warps = (int)busy_warps,
        .resident = resident,
        .slots = overlapped(mean.slots, mean.accesses * fitted->slots_per_access) / busy *
                 (1 + (fitted->lone_block_loss + fitted->uneven_loss * unevenness) / resident),
        .lone_cycles = longest * fitted->lone_warp_slowdown + (1 + runs) * fitted->load_cycles};
    return LAUNCH_SECONDS +
           pipelined(wave_seconds(facts, &waves), traffic_seconds(request, strips, &waves)) *
               (1 + fitted->last_wave_loss * last_wave_share(facts, &waves));
}

void price_strips(const Request *request, Candidate *candidate) {
    Strips strips;
    memcpy(&strips, candidate->parameters, sizeof strips);
    candidate->seconds =
        strips.packed_band ? packed_seconds(request, &strips) : strips_seconds(request, &strips);
}
