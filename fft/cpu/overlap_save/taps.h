/* Prepares a filter: the taps of each output and input are a block like any other. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_TAPS_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_TAPS_H

#include "fft/cpu/overlap_save/tiles.h"

typedef struct Preparation {
    Work work;
    const FilterJob *job;
} Preparation;

typedef struct Taps {
    const FilterJob *job;
    int64_t output; /* counted through all groups */
    Input input;
    Block block;
    Complex *spectrum; /* [band][column], a group's inputs apart */
} Taps;

/* Writes `count` taps from tap x of a phase's row on. The products conjugate them again, and the
 * scale is the one that the inverse transforms leave out. */
static inline void load_taps(const Work *work, const Taps *taps, int64_t z, int64_t y, int64_t x,
                             int64_t count, Real *slot) {
    const Scheme *scheme = work->scheme;
    const FilterJob *job = taps->job;
    const int64_t *first = taps->input.first;
    const int64_t step = work->phases[X].tap_step;
    const int64_t offset = tap_offset(job->view, taps->output, taps->input.channel,
                                      first[Z] + z * work->phases[Z].tap_step,
                                      first[Y] + y * work->phases[Y].tap_step, first[X] + x * step);
    const double scale = 1 / (double)(scheme->planes * scheme->rows * scheme->columns);
    const olaconv_dtype stored = job->geometry->weight_dtype;
    const bool is_real = stored == (sizeof(Real) == sizeof(float) ? OLACONV_F32 : OLACONV_F64);
    for (int64_t lane = 0; lane < count; lane++) {
        const int64_t index = offset + lane * step * job->view->tap_stride[X];
        const Weight weight = is_real ? (Weight){((const Real *)job->values)[index], 0}
                                      : read_weight(job, taps->output, index);
        slot[lane] = (Real)(weight.real * scale);
        if (is_complex(stored))
            slot[LANES + lane] = (Real)(-weight.imaginary * scale);
    }
}

static void load_tap_patch(const Work *work, const void *tensor, const Patch *patch) {
    const Taps *taps = tensor;
    const Scheme *scheme = work->scheme;
    const int64_t *count = taps->input.taps;
    const int64_t skip = scheme->is_folded ? scheme->columns : 0;
    for (int64_t strip = 0; strip < patch->strips; strip++) {
        Complex *data = patch->data + strip * scheme->strip_pitch;
        const int64_t first = (patch->first_strip + strip) * LANES;
        const int64_t height = skip ? divide_up(count[X] - first, skip) : count[Y];
        clear_vectors(data, scheme->rows);
        for (int64_t y = 0; y < height; y++) {
            const int64_t x = first + y * skip;
            Vector *slot = y < scheme->rows ? &data[y].real : &data[y - scheme->rows].imaginary;
            load_taps(work, taps, patch->plane, skip ? 0 : y, x, smaller(LANES, count[X] - x),
                      (Real *)slot);
        }
    }
}

static void prepare_band(const void *context, int64_t band, int thread) {
    const Taps *taps = context;
    const Work *work = taps->block.work;
    const int64_t columns = work->scheme->columns, inputs = work->scheme->inputs;
    Complex *line = work->lines + thread * work->buffer_sizes.lines;
    start_band(&taps->block, band, line);
    for (int64_t column = 0; column < columns; column++)
        taps->spectrum[(band * columns + column) * inputs] = line[column];
}

static void prepare_pair(const void *context, int64_t pair, int thread) {
    const Preparation *preparation = context;
    const Work *work = &preparation->work;
    const Scheme *scheme = work->scheme;
    const int64_t output = pair / scheme->inputs, input = pair % scheme->inputs;
    Taps taps = {preparation->job, output, input_at(work, input),
                 .spectrum = (Complex *)preparation->job->prepared +
                             output * scheme->bands * scheme->columns * scheme->inputs + input};
    taps.block = (Block){work,
                         work->blocks + thread * work->buffer_sizes.blocks,
                         taps.input.taps[Z],
                         strips_under(scheme, taps.input.taps[X]),
                         load_tap_patch,
                         .tensor = &taps};
    start_block(&taps.block, thread);
    run_loop(work, SHARE_PASSES, thread, scheme->bands, prepare_band, &taps);
}

/* One for each output channel, after the spectra: TilePeaks.gain. */
static inline double *filter_gains(const Geometry *geometry, const Scheme *scheme,
                                   const void *filter) {
    const int64_t pairs = geometry->groups * geometry->output_channels * scheme->inputs;
    return (double *)((Complex *)filter + pairs * scheme->bands * scheme->columns);
}

static void find_gain(const void *context, int64_t output, int thread) {
    (void)thread;
    const Preparation *preparation = context;
    const Scheme *scheme = preparation->work.scheme;
    const int64_t bins = scheme->bands * scheme->columns;
    const Complex *spectra =
        (const Complex *)preparation->job->prepared + output * bins * scheme->inputs;
    double gain = 0;
    for (int64_t input = 0; input < scheme->inputs; input++) {
        Vector largest = {0};
        for (int64_t bin = input; bin < bins * scheme->inputs; bin += scheme->inputs)
            largest = larger_lanes(largest, larger_lanes(magnitudes_of(spectra[bin].real),
                                                         magnitudes_of(spectra[bin].imaginary)));
        Real peak = 0;
        for (int lane = 0; lane < LANES; lane++)
            peak = largest[lane] > peak ? largest[lane] : peak;
        gain += peak;
    }
    filter_gains(preparation->work.geometry, scheme, preparation->job->prepared)[output] =
        gain * (double)(scheme->planes * scheme->rows * scheme->columns);
}

static void prepare_filter(const FilterJob *job, const Scheme *scheme, const Tables *tables,
                           void *scratch) {
    const Geometry *geometry = job->geometry;
    const Preparation preparation = {work_of(geometry, scheme, tables, job->workers, scratch), job};
    run_loop(&preparation.work, SHARE_CHANNELS, 0,
             geometry->groups * geometry->output_channels * scheme->inputs, prepare_pair,
             &preparation);
    run_loop(&preparation.work, SHARE_CHANNELS, 0, geometry->groups * geometry->output_channels,
             find_gain, &preparation);
}

#endif
