/* Each patch climbs these steps for as long as direct sums would cost more:
 *
 *     1. Scatter its outliers, and convolve the rest in double.   NaN, spikes, stars, wide ranges
 *     2. Find the outputs whose terms are all zero.               black areas, silence
 *     3. For double data, convolve with more bits (split.c).        decaying tails
 *     4. Drop the largest samples, and convolve again for the
 *        outputs that meet none of them. Repeat.                  fill values, any range
 *
 * A step accepts only what keeps the promise. */
#include "src/compose/guard/refine.h"

#include "internal/repair.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/guard/double_fft.h"
#include "src/compose/guard/outliers.h"
#include "src/compose/guard/split.h"

#include <stdlib.h>
#include <string.h>

/* Direct sums that take fewer cycles than this are done before an FFT could be planned. */
static const double PLANNING_CYCLES = 1e6;
static const double CYCLES_PER_COPY = 4, CYCLES_PER_SCATTERED_TERM = 0.7;

/* Scattered terms are added one by one, and the rounding of so many stays within the promise. */
enum { MAX_OUTLIERS = 4096 };

/* One thread's memory. */
typedef struct Scratch {
    DoubleFft fft;
    double *samples, *indicators;        /* with the shape of the patch's input */
    double *scattered, *rest, *meetings; /* and of its output */
    Flag *is_marked;
    bool has_failed;
} Scratch;

typedef struct Refinement {
    const Marks *marks;
    Node node;
    double step_cycles; /* of one convolution of a patch */
    Scratch *scratch;   /* for each thread */
} Refinement;

static int64_t scratch_reals(const Geometry *shape) {
    return (2 * input_count(shape) + 3 * output_count(shape)) * part_count(shape->sum_dtype);
}

static bool has_memory(Scratch *scratch, const Node *node) {
    if (scratch->samples || scratch->has_failed)
        return !scratch->has_failed;
    const Geometry *shape = &node->geometry;
    const int64_t parts = part_count(shape->sum_dtype);
    scratch->samples = malloc((size_t)scratch_reals(shape) * sizeof(double));
    scratch->is_marked = malloc((size_t)output_count(shape));
    scratch->has_failed = !scratch->samples || !scratch->is_marked ||
                          double_fft_create(&scratch->fft, node) != OLACONV_OK;
    if (scratch->has_failed)
        return false;
    scratch->indicators = scratch->samples + input_count(shape) * parts;
    scratch->scattered = scratch->indicators + input_count(shape) * parts;
    scratch->rest = scratch->scattered + output_count(shape) * parts;
    scratch->meetings = scratch->rest + output_count(shape) * parts;
    return true;
}

/* One patch on its way. */
typedef struct Climb {
    const Refinement *refinement;
    Scratch *scratch;
    Patch patch;
    const double *scattered; /* NULL if there were no outliers */
    double spent_cycles;
} Climb;

/* Steps may clear nothing, so in all they get no more than the direct sums would take. */
static bool pays_for(Climb *climb, int convolutions) {
    const double cycles = convolutions * climb->refinement->step_cycles;
    const double direct = patch_cycles(&climb->patch);
    if (direct <= 1.5 * cycles || direct <= climb->spent_cycles + cycles)
        return false;
    climb->spent_cycles += cycles;
    return workers_poll(climb->patch.marks->job->workers, 0);
}

static void accept_rest(const Climb *climb, bool is_empty, const double *meetings) {
    Scratch *scratch = climb->scratch;
    if (!is_empty)
        convolve_guarded(&scratch->fft, climb->patch.marks->job->guard->promise, scratch->samples,
                         scratch->rest);
    accept_sums(&climb->patch,
                (PatchSums){climb->scattered, is_empty ? NULL : scratch->rest, meetings, false},
                scratch->is_marked);
}

static void accept_split(const Climb *climb, double largest) {
    Scratch *scratch = climb->scratch;
    const SplitBuffers buffers = {scratch->samples, scratch->indicators, scratch->rest,
                                  scratch->meetings};
    if (convolve_split(&scratch->fft, climb->patch.marks->job->guard->promise, largest, buffers))
        accept_sums(&climb->patch,
                    (PatchSums){.scattered = climb->scattered, .rest = scratch->rest},
                    scratch->is_marked);
}

static void accept_zeros(const Climb *climb) {
    const Geometry *shape = climb->patch.shape;
    Scratch *scratch = climb->scratch;
    const int64_t parts = part_count(shape->sum_dtype), count = input_count(shape);
    for (int64_t index = 0; index < count; index++) {
        scratch->indicators[index * parts + parts - 1] = 0;
        scratch->indicators[index * parts] =
            sample_size(scratch->samples + index * parts, parts) > 0;
    }
    count_meetings(&scratch->fft, scratch->indicators, scratch->meetings);
    accept_rest(climb, true, scratch->meetings);
}

/* Adds the samples above `limit` to the indicators, and returns the largest that is left. */
static double drop_above(const Climb *climb, double limit) {
    const Geometry *shape = climb->patch.shape;
    const int64_t parts = part_count(shape->sum_dtype), count = input_count(shape);
    double largest = 0;
    for (int64_t index = 0; index < count; index++) {
        double *sample = climb->scratch->samples + index * parts;
        const double size = sample_size(sample, parts);
        if (size > limit) {
            sample[0] = sample[parts - 1] = 0;
            climb->scratch->indicators[index * parts] = 1;
        } else if (size > largest) {
            largest = size;
        }
    }
    return largest;
}

static bool any_mark_is_clear_of_drops(const Climb *climb) {
    const int64_t parts = part_count(climb->patch.shape->sum_dtype);
    for (int64_t index = 0; index < output_count(climb->patch.shape); index++)
        if (climb->scratch->is_marked[index] && climb->scratch->meetings[index * parts] < 0.5)
            return true;
    return false;
}

/* A convolution in double clears the outputs under samples down to about this share of the largest.
 */
static double cleared_range(const Promise *promise) {
    return 64 * DBL_EPSILON / promise->tolerance;
}

static void descend_by_size(Climb *climb, double largest) {
    const Geometry *shape = climb->patch.shape;
    Scratch *scratch = climb->scratch;
    memset(scratch->indicators, 0, (size_t)(input_count(shape) * element_bytes(shape->sum_dtype)));
    while (largest > 0 && pays_for(climb, 2)) {
        largest =
            drop_above(climb, largest * cleared_range(&climb->patch.marks->job->guard->promise));
        count_meetings(&scratch->fft, scratch->indicators, scratch->meetings);
        if (!any_mark_is_clear_of_drops(climb))
            return;
        accept_rest(climb, largest == 0, scratch->meetings);
    }
}

static double scatter_cycles(const Geometry *shape) {
    return CYCLES_PER_SCATTERED_TERM * (double)(tap_count(shape) * operations_per_product(shape));
}

/* For real data. One convolution finds the outputs that NaNs reach, however many there are. */
static void remove_nans_at_once(const Climb *climb) {
    Scratch *scratch = climb->scratch;
    const int64_t samples = input_count(climb->patch.shape),
                  outputs = output_count(climb->patch.shape);
    for (int64_t index = 0; index < samples; index++) {
        const double sample = scratch->samples[index];
        scratch->indicators[index] = isnan(sample) ? 1 : 0;
        scratch->samples[index] = isnan(sample) ? 0 : sample;
    }
    count_meetings(&scratch->fft, scratch->indicators, scratch->scattered);
    for (int64_t index = 0; index < outputs; index++)
        scratch->scattered[index] = scratch->scattered[index] > 0.5 ? NAN : 0;
}

/* False if direct sums would be quicker, or the call is cancelled. */
static bool remove_outliers(Climb *climb, const Outliers *outliers) {
    const Geometry *shape = climb->patch.shape;
    Scratch *scratch = climb->scratch;
    const bool meets_only_nonzero_taps =
        climb->patch.marks->job->geometry->skips_zero_taps || !scratch->fft.has_zero_taps;
    const bool at_once =
        !is_complex(shape->sum_dtype) && meets_only_nonzero_taps &&
        (double)outliers->nans * scatter_cycles(shape) > climb->refinement->step_cycles;
    const int64_t one_by_one = outliers->count - (at_once ? outliers->nans : 0);
    if ((double)one_by_one * scatter_cycles(shape) > patch_cycles(&climb->patch))
        return false;
    if (at_once)
        remove_nans_at_once(climb);
    else
        memset(scratch->scattered, 0,
               (size_t)(output_count(shape) * element_bytes(shape->sum_dtype)));
    climb->scattered = scratch->scattered;
    return one_by_one == 0 || scatter_outliers(&climb->patch, outliers, scratch->fft.weights,
                                               scratch->samples, scratch->scattered);
}

static void refine_patch(const void *context, int64_t index, int thread) {
    const Refinement *refinement = context;
    const Job *job = refinement->marks->job;
    const Geometry *shape = &refinement->node.geometry;
    Scratch *scratch = &refinement->scratch[thread];
    Climb climb = {refinement, scratch, patch_at(refinement->marks, shape, index), NULL, 0};
    const Patch *patch = &climb.patch;
    if (((const RepairScope *)job->repair)[patch->channel] == REPAIR_ALL || !pays_for(&climb, 1) ||
        !has_memory(scratch, &refinement->node))
        return;
    double_fft_select(&scratch->fft, job, patch->channel);
    gather_samples(patch, scratch->samples);
    find_marked_outputs(patch, scratch->is_marked);

    const Outliers outliers =
        find_outliers(shape, scratch->samples,
                      (int64_t)fmin(refinement->step_cycles / scatter_cycles(shape), MAX_OUTLIERS));
    if (outliers.count > 0) {
        if (!remove_outliers(&climb, &outliers))
            return;
        accept_sums(patch, (PatchSums){climb.scattered, .is_partial = outliers.largest_other > 0},
                    scratch->is_marked);
        if (!pays_for(&climb, 1))
            return;
    }
    const bool is_double_already = is_double(job->geometry->sum_dtype);
    if (!is_double_already || outliers.count > 0 || outliers.largest_other == 0)
        accept_rest(&climb, outliers.largest_other == 0, NULL);
    if (outliers.has_zeros && pays_for(&climb, 1))
        accept_zeros(&climb);
    if (is_double_already && pays_for(&climb, SPLIT_CONVOLUTIONS))
        accept_split(&climb, outliers.largest_other);
    descend_by_size(&climb, outliers.largest_other);
}

static olaconv_status refine_on_threads(Refinement *refinement, double cycles) {
    const Job *job = refinement->marks->job;
    const Node *node = &refinement->node;
    const int64_t patches = patch_count(job->geometry, &node->geometry);
    const int64_t bytes = scratch_reals(&node->geometry) * (int64_t)sizeof(double) +
                          TAP_KINDS * node->candidate.filter_bytes +
                          2 * node->candidate.workspace_bytes;
    const int threads = threads_repaid_by(
        cycles, (int)smaller(smaller(patches, MAX_THREADS), larger(AMPLE_CHUNK_BYTES / bytes, 1)));
    refinement->scratch = calloc((size_t)threads, sizeof(Scratch));
    bool has_failed = !refinement->scratch;
    if (!has_failed)
        workers_run(job->workers, threads, patches, refine_patch, refinement);
    for (int thread = 0; refinement->scratch && thread < threads; thread++) {
        Scratch *scratch = &refinement->scratch[thread];
        has_failed |= scratch->has_failed;
        double_fft_destroy(&scratch->fft);
        free(scratch->samples);
        free(scratch->is_marked);
    }
    free(refinement->scratch);
    return has_failed
               ? FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for the accuracy guard")
               : OLACONV_OK;
}

olaconv_status refine_patches(const Marks *marks, double cycles, const DeviceFacts *facts) {
    const Geometry shape = patch_geometry(marks->job->geometry);
    if (cycles < PLANNING_CYCLES ||
        shape.input_batch_stride > AMPLE_CHUNK_BYTES / element_bytes(shape.sum_dtype))
        return OLACONV_OK;
    Refinement refinement = {marks, plan_double_fft(&shape, facts), 0, NULL};
    Node *node = &refinement.node;
    if (!node->solver)
        return OLACONV_OK;
    refinement.step_cycles = node->candidate.seconds * facts->cycles_per_second +
                             CYCLES_PER_COPY * (double)(input_count(&shape) + output_count(&shape));
    if (cycles < refinement.step_cycles + node->candidate.setup_seconds * facts->cycles_per_second)
        return OLACONV_OK;
    TRY(node->solver->create(&node->geometry, &node->candidate, &node->state));
    const olaconv_status status = refine_on_threads(&refinement, cycles);
    node->solver->destroy(node->state);
    return status;
}
