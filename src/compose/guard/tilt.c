/* For any a, the terms of output i all gain the same factor:
 *
 *     sum of x[i + k] 2^(a (i + k)) w[k] 2^(-a k)  =  y[i] 2^(a i)
 *
 * A transform's error follows its largest sample and its largest taps. With the right a those meet
 * in the terms of a tail, which is then as accurate as a loud part. A second convolution, of the
 * magnitudes, shows which outputs that holds for. Each tilt aims at the middle of what is marked,
 * and what it leaves on either side gets tilts of its own. */
#include "src/compose/guard/tilt.h"

#include "runtime/threads/workers.h"
#include "src/compose/guard/envelope.h"

#include <stdlib.h>

enum { CELLS_IN_RUN = RUN_RESULTS / CELL_VALUES };

/* To set one tilt up, and for each of its outputs and taps. */
static const double CYCLES_TO_PLAN = 3e5, CYCLES_PER_VALUE = 60;

typedef struct Row {
    const Patch *patch;
    Scratch *scratch;
    Envelope samples, taps;
    const float *cycles; /* of its runs */
    double plain_error;  /* of a convolution with no tilt */
    double cycles_left;
} Row;

bool can_tilt(const Geometry *shape) {
    const Axis *axis = shape->axis;
    return input_count(shape) == axis[X].input && axis[X].step == 1 && axis[X].dilation == 1;
}

/* Value i is multiplied by 2^(offset + slope i / CELL_VALUES). Two steps keep it in range. */
typedef struct Factors {
    double slope, offset;
    double in_cell[CELL_VALUES];
} Factors;

static Factors factors_of(double slope, double offset) {
    Factors factors = {slope, offset, {0}};
    for (int i = 0; i < CELL_VALUES; i++)
        factors.in_cell[i] = exp2(slope * i / CELL_VALUES);
    return factors;
}

static double root_of_factor(const Factors *factors, int64_t cell) {
    return exp2((factors->offset + factors->slope * (double)cell) / 2);
}

static int64_t value_count(const Envelope *envelope, Stretch stretch) {
    return smaller(stretch.end * CELL_VALUES, envelope->count) - stretch.begin * CELL_VALUES;
}

typedef struct Norms {
    double largest, sum, root_of_squares;
} Norms;

/* Brings the stretch's top to about 1. */
static Norms copy_tilted(const Envelope *envelope, Stretch stretch, double slope, double *copy) {
    const Factors factors = factors_of(slope, -ceil(stretch.top));
    const int64_t parts = envelope->parts;
    Norms norms = {0};
    for (int64_t cell = stretch.begin; cell < stretch.end; cell++) {
        const double root = isinf(envelope->heights[cell]) ? 0 : root_of_factor(&factors, cell);
        const double *values = envelope->values + cell * CELL_VALUES * parts;
        const int64_t reals = smaller(CELL_VALUES, envelope->count - cell * CELL_VALUES) * parts;
        for (int64_t i = 0; i < reals; i++) {
            const double value = values[i] * root * root * factors.in_cell[i >> (parts - 1)];
            norms.largest = fabs(value) > norms.largest ? fabs(value) : norms.largest;
            norms.sum += fabs(value);
            norms.root_of_squares += value * value;
            *copy++ = value;
        }
    }
    norms.root_of_squares = sqrt(norms.root_of_squares);
    return norms;
}

/* The part of the row that a tilt keeps. Zeros stand for the negligible samples. */
static Geometry tilted_geometry(const Row *row, const Tilt *tilt) {
    Geometry geometry = *row->patch->shape;
    Axis *axis = &geometry.axis[X];
    axis->input = value_count(&row->samples, tilt->samples);
    axis->taps = value_count(&row->taps, tilt->taps);
    axis->output = smaller(tilt->end * CELL_VALUES, axis->output) - tilt->begin * CELL_VALUES;
    axis->pad = (tilt->samples.begin - tilt->taps.begin - tilt->begin) * CELL_VALUES;
    return geometry;
}

/* Turns the magnitudes in `sums` into the tilted sums of `spare_sums`, tilted back, or into marks.
 * It also marks those that would be less accurate than with no tilt. */
static void tilt_back(const Row *row, const Tilt *tilt, int64_t count, double error) {
    const int64_t parts = row->samples.parts, first = tilt->begin * CELL_VALUES;
    const double least = error + 2 * error / row->patch->marks->job->guard->promise.tolerance;
    const Factors factors =
        factors_of(-tilt->slope, ceil(tilt->samples.top) + ceil(tilt->taps.top));
    double root = 0;
    for (int64_t i = first; i < first + count; i++) {
        root = i % CELL_VALUES ? root : root_of_factor(&factors, i / CELL_VALUES);
        const double factor = factors.in_cell[i % CELL_VALUES];
        double *sum = row->scratch->sums + i * parts;
        const bool is_known = *sum >= least && error * factor * root * root <= 2 * row->plain_error;
        for (int64_t part = 0; part < parts; part++)
            sum[part] = is_known ? row->scratch->spare_sums[i * parts + part] * factor * root * root
                                 : double_mark();
    }
}

static void convolve_tilted(const Row *row, const Tilt *tilt, DoubleFft *fft) {
    const Scratch *scratch = row->scratch;
    const Geometry *geometry = &fft->node->geometry;
    const int64_t parts = row->samples.parts, first = tilt->begin * CELL_VALUES * parts;
    const Norms samples =
        copy_tilted(&row->samples, tilt->samples, tilt->slope, scratch->spare_samples);
    const Norms taps = copy_tilted(&row->taps, tilt->taps, -tilt->slope, fft->weights);
    convolve_bare(fft, OWN_TAPS, scratch->spare_samples, scratch->spare_sums + first);
    take_magnitudes(geometry, scratch->spare_samples, scratch->spare_samples);
    convolve_bare(fft, MAGNITUDE_TAPS, scratch->spare_samples, scratch->sums + first);
    const double left_out =
        NEGLIGIBLE * 4 * (double)row->taps.count * (1 + samples.largest + taps.largest);
    tilt_back(row, tilt, geometry->axis[X].output,
              left_out + bare_error(geometry, samples.largest, taps.sum, taps.root_of_squares));
}

static void run_tilt(const Row *row, const Tilt *tilt) {
    const Patch *patch = row->patch;
    const Geometry geometry = tilted_geometry(row, tilt);
    Node node = plan_double_fft(&geometry, patch->marks->facts);
    if (!node.solver || node.solver->create(&geometry, &node.candidate, &node.state) != OLACONV_OK)
        return;
    DoubleFft fft;
    if (double_fft_create(&fft, &node) == OLACONV_OK) {
        convolve_tilted(row, tilt, &fft);
        passes_of(patch->marks->job)
            ->accept_sums(patch, (PatchSums){row->scratch->sums, row->scratch->is_excluded, 0, 0});
    }
    double_fft_destroy(&fft);
    node.solver->destroy(node.state);
}

static double direct_cycles(const Row *row, int64_t begin, int64_t end) {
    double cycles = 0;
    for (int64_t run = begin; run < end; run++)
        cycles += row->cycles[run];
    return cycles;
}

/* The last marked run that can be reached from `run` without a long gap, and short of `stop`. */
static int64_t end_of_cluster(const Row *row, int64_t run, int64_t stop, int direction) {
    const int64_t longest_gap = row->taps.count / 4 / RUN_RESULTS + 1;
    for (int64_t next = run; next != stop && magnitude(next - run) <= longest_gap;
         next += direction)
        run = row->cycles[next] > 0 ? next : run;
    return run;
}

static double tilt_cycles(int64_t outputs, int64_t taps) {
    return CYCLES_TO_PLAN + CYCLES_PER_VALUE * (double)(outputs + taps);
}

/* Either half has at most half the marks' cycles, so the recursion is shallow. */
static void tilt_runs(Row *row, int64_t begin, int64_t end) {
    const double direct = direct_cycles(row, begin, end);
    if (!repays(direct, tilt_cycles(0, row->taps.count / 4)) || row->cycles_left <= 0 ||
        !workers_poll(row->patch->marks->job->workers, 0))
        return;
    int64_t middle = begin;
    for (double before = row->cycles[middle]; before < direct / 2;)
        before += row->cycles[++middle];

    const Tilt tilt = choose_tilt(
        &row->samples, &row->taps, end_of_cluster(row, middle, begin - 1, -1) * CELLS_IN_RUN,
        middle * CELLS_IN_RUN, (end_of_cluster(row, middle, end, 1) + 1) * CELLS_IN_RUN);
    const double cycles = tilt_cycles((tilt.end - tilt.begin) * CELL_VALUES,
                                      (tilt.taps.end - tilt.taps.begin) * CELL_VALUES);
    if (tilt.begin < tilt.end &&
        repays(direct_cycles(row, tilt.begin / CELLS_IN_RUN, divide_up(tilt.end, CELLS_IN_RUN)),
               cycles)) {
        row->cycles_left -= cycles;
        run_tilt(row, &tilt);
    }
    tilt_runs(row, begin, middle);
    tilt_runs(row, middle + 1, end);
}

void accept_tilted(const Patch *patch, Scratch *scratch, double largest) {
    const Geometry *shape = patch->shape;
    const DoubleFft *fft = &scratch->fft;
    const int64_t parts = part_count(shape->sum_dtype);
    Row row = {patch,
               scratch,
               envelope_of(scratch->samples, shape->axis[X].input, parts),
               envelope_of(fft->weights, shape->axis[X].taps, part_count(shape->tap_dtype)),
               row_cycles(patch, 0, 0),
               bare_error(shape, largest, fft->magnitudes, fft->summary->norm),
               patch_cycles(patch) / 4}; /* tilts may clear nothing */
    for (int64_t i = 0; i < output_count(shape) * parts; i++)
        scratch->sums[i] = double_mark();
    if (row.samples.heights && row.taps.heights)
        tilt_runs(&row, 0, divide_up(patch->count[X], RUN_RESULTS));
    free(row.samples.heights);
    free(row.taps.heights);
}
