#include "src/compose/guard/double_fft.h"

#include "direct/cpu/taps.h"
#include "internal/children.h"
#include "runtime/error.h"
#include "runtime/pages.h"
#include "src/compose/guard/summary.h"

#include <stdlib.h>

extern const Solver cpu_overlap_save_solver;

static void keep_if_faster(const Request *request, const Candidate *candidate) {
    Node *node = request->context;
    if (candidate->workspace_bytes > request->workspace_limit ||
        (node->solver && candidate->seconds >= node->candidate.seconds))
        return;
    *node = (Node){&cpu_overlap_save_solver, *request->geometry, *candidate, NULL};
    node->candidate.instructions = request->facts->instructions;
}

Node plan_double_fft(const Geometry *patch, const DeviceFacts *facts) {
    DeviceFacts one_thread = *facts;
    one_thread.processors = 1;
    Node node = {0};
    (void)cpu_overlap_save_solver.propose(&(Request){.geometry = patch,
                                                     .facts = &one_thread,
                                                     .workspace_limit = AMPLE_CHUNK_BYTES,
                                                     .offer = keep_if_faster,
                                                     .context = &node});
    return node;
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
        .real_taps = allocate(weight_bytes),
        .indicator_weights = allocate(weight_bytes),
        .spectra = {allocate(node->candidate.filter_bytes), allocate(node->candidate.filter_bytes)},
    };
    if (!fft->workspace || !fft->weights || !fft->real_taps || !fft->indicator_weights ||
        !fft->spectra[OWN_TAPS] || !fft->spectra[INDICATOR_TAPS])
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
    free(fft->indicator_weights);
    free(fft->spectra[OWN_TAPS]);
    free(fft->spectra[INDICATOR_TAPS]);
}

/* The real taps of a sum's real part are the real parts, and then minus the imaginary ones. */
void double_fft_select(DoubleFft *fft, const Job *job, int64_t channel) {
    if (channel == fft->channel)
        return;
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->tap_dtype), count = term_count(geometry) / parts;
    read_reals(job->guard->taps, geometry->tap_dtype, first_tap(geometry, channel, 0), 1,
               fft->real_taps, term_count(geometry));
    fft->has_zero_taps = false;
    for (int64_t index = 0; index < count; index++) {
        const double real = fft->real_taps[index];
        const double imaginary = parts == 2 ? -fft->real_taps[count + index] : 0;
        fft->weights[parts * index + parts - 1] = imaginary;
        fft->weights[parts * index] = real;
        fft->indicator_weights[parts * index + parts - 1] = 0;
        fft->indicator_weights[parts * index] = real != 0 || imaginary != 0;
        fft->has_zero_taps |= real == 0 && imaginary == 0;
    }
    fft->channel = channel;
    fft->summary = summarise_taps(&fft->node->geometry, fft->real_taps, 0);
    fft->is_prepared[OWN_TAPS] = fft->is_prepared[INDICATOR_TAPS] = false;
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
        (void)prepare_node(
            &filter,
            &(FilterJob){.view = &view,
                         .values = kind == OWN_TAPS ? fft->weights : fft->indicator_weights,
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
    Guard guard = {promise, fft->real_taps, &fft->summary, .has_whole_taps = fft->summary.is_whole};
    convolve(fft, OWN_TAPS, &guard, samples, sums);
}

void count_meetings(DoubleFft *fft, const double *indicators, double *counts) {
    convolve(fft, INDICATOR_TAPS, NULL, indicators, counts);
}
