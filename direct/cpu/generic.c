/* The CPU's solver of last resort: one output at a time, straight from the caller's input. It
 * takes every problem and needs no workspace, but has no tiles and no SIMD. It computes in
 * double, so one body serves all types, and sums of int8 products are exact. Threads share runs
 * of outputs:
 *
 *     output row  [y0 y1 y2 ..][.. .. ..]    y0 = w0 * x0 + w1 * x1 + ...
 *                     run 0      run 1 */
#include "direct/cpu/results.h"
#include "direct/cpu/taps.h"

static const double CYCLES_PER_TERM = 8;
static const double CYCLES_PER_ROW = 12;
static const double CYCLES_PER_SUM = 40;

typedef struct Sum {
    double total, block;
    int block_terms;
    int64_t next_tap;
} Sum;

static void add_product(Sum *sum, double product) {
    sum->block += product;
    if (++sum->block_terms == SUM_BLOCK) {
        sum->total += sum->block;
        sum->block = 0;
        sum->block_terms = 0;
    }
}

/* Adds the terms of one part (real or imaginary) of the input channel that starts at element
 * `origin`. */
static void add_plane(Sum *sum, const Job *job, int64_t origin, int64_t part,
                      const int64_t position[AXES]) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const olaconv_dtype dtype = geometry->input_dtype;
    const double fill = geometry->fill[part];

    for (int64_t tap_z = 0; tap_z < axis[Z].taps; tap_z++) {
        const int64_t z = sample_index(geometry, Z, position[Z], tap_z);
        for (int64_t tap_y = 0; tap_y < axis[Y].taps; tap_y++) {
            const int64_t y = sample_index(geometry, Y, position[Y], tap_y);
            const int64_t row = origin + z * axis[Z].input_stride + y * axis[Y].input_stride;
            for (int64_t tap_x = 0; tap_x < axis[X].taps; tap_x++) {
                const int64_t x = sample_index(geometry, X, position[X], tap_x);
                const int64_t index = (row + x * axis[X].input_stride) * part_count(dtype) + part;
                const double sample =
                    z < 0 || y < 0 || x < 0 ? fill : read_real(job->input, dtype, index);
                add_product(sum, (sample - geometry->quantisation.zero_point) *
                                     read_real(job->filter, geometry->tap_dtype, sum->next_tap++));
            }
        }
    }
}

static double sum_at(const Job *job, const SumRun *place) {
    const Geometry *geometry = job->geometry;
    const int64_t first_input =
        place->channel / geometry->output_channels * geometry->input_channels;
    Sum sum = {.next_tap = first_tap(geometry, place->channel, place->part)};
    for (int64_t pass = 0; pass < part_count(geometry->tap_dtype); pass++) {
        for (int64_t input = 0; input < geometry->input_channels; input++) {
            const int64_t origin = place->item * geometry->input_batch_stride +
                                   (first_input + input) * geometry->input_channel_stride;
            add_plane(&sum, job, origin, first_input_part(geometry, place->part) + pass,
                      place->first);
        }
    }
    return sum.total + sum.block;
}

static void read_sums(const Job *job, const SumRun *run, double *sums) {
    SumRun place = *run;
    for (int64_t i = 0; i < run->count; i++, place.first[X] += run->step)
        sums[i] = workers_poll(job->workers, 0) ? sum_at(job, &place) : 0;
}

static double all_cycles(const Geometry *geometry) {
    const double sums = pooled_sums(geometry) * (double)part_count(geometry->sum_dtype);
    const double terms = (double)term_count(geometry);
    const double rows = terms / (double)geometry->axis[X].taps;
    return sums * (CYCLES_PER_SUM + rows * CYCLES_PER_ROW + terms * CYCLES_PER_TERM);
}

static olaconv_status run(const Job *job) {
    write_results(job, read_sums, all_cycles(job->geometry));
    return OLACONV_OK;
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    const Candidate candidate = {
        .seconds = results_seconds(geometry, request->facts, all_cycles(geometry)),
        .filter_bytes = real_taps_bytes(geometry),
    };
    request->offer(request, &candidate);
    return NULL;
}

const Solver cpu_generic_solver = {
    .name = "cpu-generic",
    .summary = "one output at a time; takes every problem and needs no workspace",
    .backend = OLACONV_BACKEND_CPU,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = takes_everything,
    .propose = propose,
    .prepare_filter = prepare_real_taps,
    .run = run,
};
