/* A run of sums by the definition, in vectors along X. Compiled once for each build. */
#include "direct/cpu/taps.h"
#include "internal/cpu/vector.h"
#include "internal/guard.h"
#include "internal/repair.h"
#include "src/compose/repair_cpu.h"

/* A *piece* is up to PIECE_TAPS taps of one row, which share one copy of their samples. Pieces are
 * short and their sums are added exactly, so that a repaired result meets an FFT's bounds too. */
enum { PIECE_TAPS = 32, MAX_HALO = 256, VECTORS_AT_ONCE = 8 };

typedef struct Sums {
    const Job *job;
    const SumRun *run;
    const Real *tap;    /* the next */
    int64_t other_part; /* how far from a complex tap's one part to its other */
    TapRange wanted;    /* along a row of the input; the other taps meet only zeros */
    bool skips_outside; /* the rows outside add nothing */
    int64_t nans;       /* the sums before this one are NaN, which nothing can change */
    Real samples[RUN_RESULTS + MAX_HALO];
    Real rounded[RUN_RESULTS], lost[RUN_RESULTS];
} Sums;

static bool is_finite(const Job *job, const SumRun *results) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->sum_dtype), stride = geometry->axis[X].output_stride;
    const int64_t offset = run_offset(geometry, results);

    if (stride == 1 && !is_half(geometry->output_dtype)) {
        const Real *values = (const Real *)job->output + offset * parts;
        int spoilt = 0;
        for (int64_t i = 0; i < results->count * parts; i++)
            spoilt |= !isfinite(values[i]);
        return !spoilt;
    }
    for (int64_t i = 0; i < results->count; i++)
        for (int64_t part = 0; part < parts; part++)
            if (!isfinite(read_real(job->output, geometry->output_dtype,
                                    (offset + i * stride) * parts + part)))
                return false;
    return true;
}

/* One part of a row of the extended input. */
typedef struct Row {
    bool is_outside;
    int64_t origin, part; /* an offset in elements */
} Row;

static void copy_samples(Sums *sums, const Row *row, int64_t first, int64_t step, int64_t count) {
    const Geometry *geometry = sums->job->geometry;
    const Axis *axis = &geometry->axis[X];
    const int64_t parts = part_count(geometry->sum_dtype);
    const bool is_packed = !row->is_outside && step == 1 && axis->input_stride == 1 &&
                           element_bytes(geometry->input_dtype) == sizeof(Real);
    for (int64_t i = 0; i < count;) {
        const int64_t coordinate = first + i * step;
        const int64_t x = extended_index(coordinate, axis->input, geometry->boundary);
        if (is_packed && x >= 0 && x == coordinate) {
            const int64_t inside = smaller(count - i, axis->input - x);
            memcpy(sums->samples + i, (const Real *)sums->job->input + row->origin + x,
                   (size_t)inside * sizeof(Real));
            i += inside;
        } else if (row->is_outside || x < 0) {
            sums->samples[i++] = (Real)geometry->fill[row->part];
        } else {
            const int64_t index = (row->origin + x * axis->input_stride) * parts + row->part;
            sums->samples[i++] = (Real)read_real(sums->job->input, geometry->input_dtype, index);
        }
    }
}

/* Knuth's two-sum. */
static void add_exactly(Sums *sums, int64_t first, Vector piece) {
    const Vector before = load_vector(sums->rounded + first);
    const Vector after = before + piece, added = after - before;
    store_vector(sums->rounded + first, after);
    store_vector(sums->lost + first,
                 load_vector(sums->lost + first) + ((before - (after - added)) + (piece - added)));
}

static void add_piece(Sums *sums, int64_t taps) {
    const int64_t dilation = sums->job->geometry->axis[X].dilation;
    const bool skips_zero_taps = sums->job->geometry->skips_zero_taps;
    const bool skips_padding = sums->job->geometry->skips_padding;
    const int64_t width = (int64_t)VECTORS_AT_ONCE * LANES;
    for (int64_t first = sums->nans / width * width; first < sums->run->count; first += width) {
        Vector piece[VECTORS_AT_ONCE] = {0};
        for (int64_t j = 0; j < taps; j++) {
            const Real tap = sums->tap[j], *samples = sums->samples + first + j * dilation;
            if ((skips_zero_taps && tap == 0 && sums->tap[j + sums->other_part] == 0) ||
                (skips_padding && !isfinite(tap)))
                continue;
#pragma GCC unroll 8
            for (int64_t i = 0; i < VECTORS_AT_ONCE; i++)
                piece[i] += load_vector(samples + i * LANES) * tap;
        }
#pragma GCC unroll 8
        for (int64_t i = 0; i < VECTORS_AT_ONCE; i++)
            add_exactly(sums, first + i * LANES, piece[i]);
    }
    sums->tap += taps;
    while (sums->nans < sums->run->count && isnan(sums->rounded[sums->nans]))
        sums->nans++;
}

/* A finite tap times the padding is zero, so only the others need to skip it. `first` is the
 * coordinate of the piece's first sample. */
static void add_non_finite_taps(Sums *sums, int64_t taps, int64_t first, int64_t step) {
    const Axis *axis = &sums->job->geometry->axis[X];
    for (int64_t j = 0; j < taps; j++) {
        for (int64_t i = 0; i < sums->run->count && !isfinite(sums->tap[j]); i++) {
            const int64_t index = i + j * axis->dilation, coordinate = first + index * step;
            if (coordinate >= 0 && coordinate < axis->input)
                sums->rounded[i] += sums->samples[index] * sums->tap[j];
        }
    }
}

static bool is_settled(const Sums *sums) {
    return sums->nans == sums->run->count;
}

static void add_row(Sums *sums, const Row *row) {
    const Axis *axis = &sums->job->geometry->axis[X];
    const SumRun *run = sums->run;
    const int64_t step = run->count > 1 ? run->step * axis->step : 1;
    const int64_t most = step == 1 ? smaller(MAX_HALO / axis->dilation + 1, PIECE_TAPS) : 1;
    const Real *next_row = sums->tap + axis->taps;
    const int64_t end = row->is_outside && sums->skips_outside ? 0 : sums->wanted.end;
    sums->tap += sums->wanted.begin;
    for (int64_t tap = sums->wanted.begin; tap < end && !is_settled(sums); tap += most) {
        const int64_t taps = smaller(most, end - tap);
        const int64_t first = run->first[X] * axis->step + tap * axis->dilation - axis->pad;
        copy_samples(sums, row, first, step, run->count + (taps - 1) * axis->dilation);
        if (sums->job->geometry->skips_padding && !row->is_outside)
            add_non_finite_taps(sums, taps, first, step);
        add_piece(sums, taps);
    }
    sums->tap = next_row;
}

static void add_plane(Sums *sums, int64_t origin, int64_t part) {
    const Geometry *geometry = sums->job->geometry;
    const Axis *axis = geometry->axis;
    for (int64_t tap_z = 0; tap_z < axis[Z].taps; tap_z++)
        for (int64_t tap_y = 0; tap_y < axis[Y].taps && !is_settled(sums); tap_y++) {
            const int64_t z = sample_index(geometry, Z, sums->run->first[Z], tap_z);
            const int64_t y = sample_index(geometry, Y, sums->run->first[Y], tap_y);
            add_row(sums,
                    &(Row){z < 0 || y < 0,
                           origin + z * axis[Z].input_stride + y * axis[Y].input_stride, part});
        }
}

static void read_sums(const Job *job, const SumRun *run, double *values) {
    const Geometry *geometry = job->geometry;
    const int64_t first_input = run->channel / geometry->output_channels * geometry->input_channels;
    const int64_t passes = part_count(geometry->tap_dtype);
    const int64_t half = passes == 2 ? term_count(geometry) / 2 : 0;
    Sums sums = {.job = job,
                 .run = run,
                 .tap = (const Real *)job->filter + first_tap(geometry, run->channel, run->part)};
    const Axis *axis = &geometry->axis[X];
    sums.skips_outside = has_zeros_outside(geometry) &&
                         ((const RepairScope *)job->repair)[run->channel] != REPAIR_ALL;
    sums.wanted = sums.skips_outside ? taps_inside(axis, run->first[X],
                                                   run->first[X] + (run->count - 1) * run->step)
                                     : (TapRange){0, axis->taps};
    for (int64_t pass = 0; pass < passes; pass++) {
        sums.other_part = pass == 0 ? half : -half;
        for (int64_t input = 0; input < geometry->input_channels; input++)
            add_plane(&sums,
                      run->item * geometry->input_batch_stride +
                          (first_input + input) * geometry->input_channel_stride,
                      first_input_part(geometry, run->part) + pass);
    }
    /* Once a sum is infinite, its correction is a NaN. */
    for (int64_t i = 0; i < run->count; i++)
        values[i] = (double)sums.rounded[i] + (isfinite(sums.lost[i]) ? sums.lost[i] : 0);
}

const RepairKernels IN_THIS_BUILD(repair_kernels) = {is_finite, read_sums};
