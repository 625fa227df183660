#include "src/compose/guard/double_fft.h"

#include "direct/cpu/taps.h"
#include "internal/children.h"
#include "runtime/error.h"
#include "runtime/pages.h"
#include "src/compose/guard/passes.h"
#include "src/compose/guard/planning.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const Solver cpu_overlap_save_solver;

Node plan_double_fft(const Geometry *patch, const DeviceFacts *facts) {
    return plan_on_one_thread(&cpu_overlap_save_solver, patch, facts);
}

static void *allocate(int64_t bytes) {
    return allocate_host_memory(larger(bytes, 1), BUFFER_ALIGNMENT);
}

olaconv_status double_fft_create(DoubleFft *fft, const Node *node) {
    const int64_t weight_bytes = term_count(&node->geometry) * (int64_t)sizeof(double);
    *fft = (DoubleFft){
        .node = node,
        .workspace = allocate(node->candidate.workspace_bytes),
        .channel = -1,
        .weights = allocate(weight_bytes),
        .real_taps = allocate(part_count(node->geometry.tap_dtype) * weight_bytes),
        .derived_weights = allocate(weight_bytes),
    };
    bool has_memory = fft->workspace && fft->weights && fft->real_taps && fft->derived_weights;
    for (int kind = 0; kind < TAP_KINDS; kind++) {
        fft->spectra[kind] = allocate(node->candidate.filter_bytes);
        has_memory = has_memory && fft->spectra[kind];
    }
    if (!has_memory)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for the accuracy guard");
    return node->solver->create_filter(&node->geometry, &node->candidate, node->state,
                                       &fft->filter_state);
}

void double_fft_destroy(DoubleFft *fft) {
    if (fft->filter_state)
        fft->node->solver->destroy(fft->filter_state);
    free(fft->workspace);
    free(fft->weights);
    free(fft->real_taps);
    free(fft->derived_weights);
    for (int kind = 0; kind < TAP_KINDS; kind++)
        free(fft->spectra[kind]);
}

int64_t double_fft_bytes(const Node *node) {
    return 2 * node->candidate.workspace_bytes + TAP_KINDS * node->candidate.filter_bytes +
           4 * term_count(&node->geometry) * (int64_t)sizeof(double);
}

/* The real taps of a sum's real part are the real parts, and then minus the imaginary ones. */
void double_fft_select(DoubleFft *fft, const Job *job, int64_t channel) {
    if (channel == fft->channel)
        return;
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->tap_dtype), count = term_count(geometry) / parts;
    read_reals(job->guard->taps, geometry->tap_dtype, first_tap(geometry, channel, 0), 1,
               fft->real_taps, parts * term_count(geometry));
    fft->magnitudes = 0;
    for (int64_t index = 0; index < count; index++) {
        const double real = fft->real_taps[index];
        const double imaginary = parts == 2 ? -fft->real_taps[count + index] : 0;
        fft->weights[parts * index + parts - 1] = imaginary;
        fft->weights[parts * index] = real;
        fft->magnitudes += fabs(real) + fabs(imaginary);
    }
    fft->channel = channel;
    fft->summary = &job->guard->summaries[channel];
    fft->sizes = &cpu_guard_of(job)->sizes[channel];
    /* This balances the two errors of split.c. */
    const double unit = fft->magnitudes / sqrt((double)term_count(geometry)) * 0x1p-21;
    fft->tap_unit = isnormal(unit) ? ldexp(1, ilogb(unit)) : 0;
    memset(fft->is_prepared, 0, sizeof fft->is_prepared);
}

static const double *weights_of(DoubleFft *fft, TapKind kind) {
    if (kind == OWN_TAPS)
        return fft->weights;
    const Geometry *patch = &fft->node->geometry;
    const int64_t parts = part_count(patch->tap_dtype), reals = term_count(patch);
    for (int64_t index = 0; index < reals; index++) {
        const double *weight = fft->weights + index;
        if (kind == HIGH_TAPS || kind == LOW_TAPS) {
            const double high = nearest_whole(*weight / fft->tap_unit);
            fft->derived_weights[index] = kind == HIGH_TAPS ? high : *weight - high * fft->tap_unit;
        } else if (parts == 2 && index % 2) {
            fft->derived_weights[index] = 0;
        } else {
            const double size = sample_size(weight, parts);
            fft->derived_weights[index] =
                kind == MAGNITUDE_TAPS ? size : kind == BOX_TAPS || size > 0;
        }
    }
    return fft->derived_weights;
}

/* Neither step can fail, since the solver allocates in neither. */
static void convolve(DoubleFft *fft, TapKind kind, Guard *guard, const double *samples,
                     double *sums) {
    if (!fft->is_prepared[kind]) {
        const Geometry *patch = &fft->node->geometry;
        const int64_t width = patch->axis[X].taps;
        const FilterView view = {.input_channel_stride = tap_count(patch),
                                 .tap_stride = {patch->axis[Y].taps * width, width, 1}};
        Node filter = *fft->node;
        filter.state = fft->filter_state;
        (void)prepare_node(&filter, &(FilterJob){.view = &view,
                                                 .values = weights_of(fft, kind),
                                                 .prepared = fft->spectra[kind]});
        fft->is_prepared[kind] = true;
    }
    Job job = {.filter = fft->spectra[kind],
               .guard = guard,
               .input = samples,
               .workspace = fft->workspace};
    job.output = sums;
    (void)run_node(fft->node, &job);
}

void convolve_guarded(DoubleFft *fft, Promise promise, const double *samples, double *sums) {
    CpuGuard guard = {.common = {.promise = promise,
                                 .taps = fft->real_taps,
                                 .summaries = fft->summary,
                                 .has_whole_taps = fft->summary->is_whole},
                      .sizes = fft->sizes};
    convolve(fft, OWN_TAPS, &guard.common, samples, sums);
}

void convolve_bare(DoubleFft *fft, TapKind kind, const double *samples, double *sums) {
    convolve(fft, kind, NULL, samples, sums);
}

void take_magnitudes(const Geometry *shape, const double *samples, double *magnitudes) {
    const int64_t parts = part_count(shape->sum_dtype), count = input_count(shape);
    for (int64_t i = 0; i < count; i++) {
        const double size = sample_size(samples + i * parts, parts);
        magnitudes[i * parts + parts - 1] = 0;
        magnitudes[i * parts] = size;
    }
}
