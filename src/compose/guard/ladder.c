/* A patch climbs these steps for as long as it has marks, and direct sums would cost more:
 *
 *     1. Drop NaN and infinity, and find the outputs that meet them.    more than a tile sets aside
 *     2. Convolve in double.                                            black areas, wide ranges
 *     3. Along a single row, tilt the samples and taps (tilt.c).        decaying tails
 *     4. Find the outputs whose terms are all zero.                     silence
 *     5. For double data, convolve with more bits (split.c).            edges of black areas
 *     6. Drop the largest samples, and convolve again for the
 *        outputs that meet none of them. Repeat.                        fill values, any range
 *
 * A step accepts only what keeps the promise. The outputs that meet some samples are found by
 * convolving indicators of 0 and 1, which is right to within far less than a half. */
#include "src/compose/guard/ladder.h"

#include "runtime/threads/workers.h"
#include "src/compose/guard/split.h"
#include "src/compose/guard/tilt.h"

#include <string.h>

typedef struct Climb {
    const Patch *patch;
    const Job *job;
    const GuardPasses *passes;
    Scratch *scratch;
    SampleRange range;
    double step_cycles, spent_cycles;
    bool has_open_marks; /* that are not excluded */
} Climb;

/* Steps may clear nothing, so in all they get little more than half what direct sums would take. */
static bool pays_for(Climb *climb, int convolutions) {
    const double cycles = convolutions * climb->step_cycles;
    const double direct = climb->has_open_marks ? patch_cycles(climb->patch) : 0;
    if (!repays(direct, cycles) || direct <= 2 * climb->spent_cycles + cycles)
        return false;
    climb->spent_cycles += cycles;
    return workers_poll(climb->job->workers, 0);
}

static void accept(Climb *climb, double zero_below, double known_from) {
    const Scratch *scratch = climb->scratch;
    climb->has_open_marks = climb->passes->accept_sums(
        climb->patch, (PatchSums){scratch->sums, scratch->is_excluded, zero_below, known_from});
}

/* Leaves the indicators in `spare_samples`, and how many each output meets in `sums`. */
static void count_meetings(const Climb *climb, double limit, TapKind taps) {
    Scratch *scratch = climb->scratch;
    climb->passes->indicate_above(climb->patch->shape, scratch->samples, limit,
                                  scratch->spare_samples);
    convolve_bare(&scratch->fft, taps, scratch->spare_samples, scratch->sums);
}

/* Replaces the samples that are not within `limit` by zeros. With no limit those are the NaNs, and
 * a real output that meets one is NaN. Any other output that meets one is left to direct sums. */
static void drop_above(Climb *climb, double limit) {
    const Geometry *shape = climb->patch->shape;
    Scratch *scratch = climb->scratch;
    const int64_t parts = part_count(shape->sum_dtype);
    const int64_t samples = input_count(shape) * parts, outputs = output_count(shape);
    const bool meets_zero_taps =
        limit >= DBL_MAX && scratch->fft.sizes->has_zeros && !climb->job->geometry->skips_zero_taps;
    count_meetings(climb, limit, meets_zero_taps ? BOX_TAPS : INDICATOR_TAPS);
    for (int64_t i = 0; i < samples; i++)
        scratch->samples[i] = scratch->spare_samples[i & -parts] > 0 ? 0 : scratch->samples[i];
    climb->range = climb->passes->range_of(shape, scratch->samples);

    const bool gives_nan = isinf(limit) && parts == 1;
    for (int64_t i = 0; i < outputs; i++) {
        const bool meets = scratch->sums[i * parts] > 0.5;
        scratch->is_excluded[i] |= meets & !gives_nan;
        scratch->sums[i * parts] = (meets & gives_nan) ? NAN : 0;
    }
    accept(climb, 0, INFINITY);
}

static void accept_guarded(Climb *climb) {
    Scratch *scratch = climb->scratch;
    convolve_guarded(&scratch->fft, climb->job->guard->promise, scratch->samples, scratch->sums);
    accept(climb, 0, 0);
}

static bool has_whole_terms(const Climb *climb) {
    return climb->scratch->fft.summary->is_whole &&
           climb->passes->are_whole(climb->patch->shape, climb->scratch->samples);
}

/* For float data, an output's own size nearly always clears it. And where all terms have one sign,
 * an output below the least that a term can be has none. */
static void accept_widened(Climb *climb) {
    Scratch *scratch = climb->scratch;
    DoubleFft *fft = &scratch->fft;
    if (has_whole_terms(climb)) {
        accept_guarded(climb);
        return;
    }
    const double error =
        bare_error(climb->patch->shape, climb->range.largest, fft->magnitudes, fft->summary->norm);
    const double least_term = climb->range.least * fft->sizes->least;
    const bool shows_zeros =
        fft->sizes->has_one_sign && !climb->range.has_both_signs && least_term > 4 * error;
    convolve_bare(fft, OWN_TAPS, scratch->samples, scratch->sums);
    accept(climb, shows_zeros ? least_term / 2 : 0,
           error + error / climb->job->guard->promise.tolerance);
}

static void accept_zeros(Climb *climb) {
    count_meetings(climb, 0, INDICATOR_TAPS);
    accept(climb, 0.5, INFINITY);
}

static void accept_split(Climb *climb) {
    if (convolve_split(climb->scratch, climb->job->guard->promise, climb->range.largest,
                       has_whole_terms(climb)))
        accept(climb, 0, 0);
}

/* A convolution in double clears the outputs that have a large tap on a sample down to about this
 * share of the largest. */
static double cleared_range(const Climb *climb) {
    const TapSummary *taps = climb->scratch->fft.summary;
    const double range = 64 * DBL_EPSILON / climb->job->guard->promise.tolerance;
    return fmin(range * taps->norm / taps->largest[0].magnitude, 1.0 / 16);
}

void climb_ladder(const Patch *patch, Scratch *scratch, double step_cycles) {
    const Job *job = patch->marks->job;
    Climb climb = {
        patch, job, passes_of(job), scratch, .step_cycles = step_cycles, .has_open_marks = true};
    double_fft_select(&scratch->fft, job, patch->channel);
    memset(scratch->is_excluded, 0, (size_t)output_count(patch->shape));
    climb.passes->gather_samples(patch, scratch->samples);
    climb.range = climb.passes->range_of(patch->shape, scratch->samples);

    const bool is_double_already = is_double(job->geometry->sum_dtype);
    const bool was_spoilt = climb.range.has_nans || climb.range.has_infinities;
    while (climb.range.has_nans || climb.range.has_infinities) {
        if (!pays_for(&climb, 1))
            return;
        drop_above(&climb, climb.range.has_nans ? INFINITY : DBL_MAX);
    }
    if (!is_double_already && pays_for(&climb, 1))
        accept_widened(&climb);
    if (is_double_already && was_spoilt && pays_for(&climb, 1))
        accept_guarded(&climb);
    if (can_tilt(patch->shape) && climb.has_open_marks && !has_whole_terms(&climb))
        accept_tilted(patch, scratch, climb.range.largest);
    if (climb.range.has_zeros && pays_for(&climb, 1))
        accept_zeros(&climb);
    if (is_double_already && pays_for(&climb, SPLIT_CONVOLUTIONS))
        accept_split(&climb);
    while (climb.range.largest > 0 && pays_for(&climb, 2)) {
        drop_above(&climb, climb.range.largest * cleared_range(&climb));
        if (climb.has_open_marks)
            accept_guarded(&climb);
    }
}
