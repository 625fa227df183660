#include "src/compose/guard/guard.h"

#include "direct/cpu/taps.h"
#include "internal/children.h"
#include "internal/repair.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/guard/direct_sums.h"
#include "src/compose/guard/planning.h"
#include "src/compose/guard/refine.h"
#include "src/compose/guard/sections.h"
#include "src/compose/guard/summary.h"

#include <stdlib.h>

enum { RUNS_IN_SCAN = 256 };

static int64_t channel_count(const Geometry *geometry) {
    return geometry->groups * geometry->output_channels;
}

static int64_t summaries_offset(const Geometry *geometry) {
    return scopes_bytes(geometry) + round_up(real_taps_bytes(geometry), BUFFER_ALIGNMENT);
}

/* Each channel's TapSummary, and then each one's TapSizes. */
int64_t guard_bytes(const Geometry *geometry) {
    return round_up(
        saturating_product(channel_count(geometry), sizeof(TapSummary) + sizeof(TapSizes)),
        BUFFER_ALIGNMENT);
}

void prepare_guard(const FilterJob *job) {
    const Geometry *geometry = job->geometry;
    char *prepared = job->prepared;
    const char *taps = prepared + scopes_bytes(geometry);
    TapSummary *summaries = (TapSummary *)(prepared + summaries_offset(geometry));
    TapSizes *sizes = (TapSizes *)(summaries + channel_count(geometry));
    for (int64_t channel = 0; channel < channel_count(geometry); channel++) {
        summaries[channel] = summarise_taps(geometry, taps, channel);
        sizes[channel] = measure_taps(geometry, taps, channel);
    }
}

static void find_marks(const void *context, int64_t task, int thread) {
    (void)thread;
    const Marks *marks = context;
    const int64_t end = smaller((task + 1) * RUNS_IN_SCAN, marks->count);
    for (int64_t number = task * RUNS_IN_SCAN; number < end; number++)
        marks->cycles[number] =
            (float)direct_sums_of(marks->job)
                ->cycles(marks->job, numbered_run(marks->job->geometry, number));
}

static void sum_directly(const void *context, int64_t number, int thread) {
    (void)thread;
    const Marks *marks = context;
    if (marks->cycles[number] > 0 && workers_poll(marks->job->workers, 0))
        direct_sums_of(marks->job)
            ->replace_marks(marks->job, numbered_run(marks->job->geometry, number));
}

static double marked_cycles(const Marks *marks) {
    double cycles = 0;
    for (int64_t number = 0; number < marks->count; number++)
        cycles += marks->cycles[number];
    return cycles;
}

static olaconv_status compute_marked(const Job *job, const DeviceFacts *facts) {
    const Geometry *geometry = job->geometry;
    Marks marks = {job,
                   facts,
                   calloc((size_t)result_run_count(geometry), sizeof(float)),
                   divide_up(geometry->axis[X].output, RUN_RESULTS),
                   result_run_count(geometry),
                   INFINITY};
    if (!marks.cycles)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for the accuracy guard");
    workers_run(job->workers, threads_repaid_by((double)output_count(geometry), MAX_THREADS),
                divide_up(marks.count, RUNS_IN_SCAN), find_marks, &marks);
    if (marked_cycles(&marks) >= PLANNING_CYCLES)
        marks.dense_cycles = dense_cycles_per_output(geometry, facts);
    const olaconv_status status = refine_patches(&marks, marked_cycles(&marks));
    if (status == OLACONV_OK) {
        sum_dense_sections(&marks, marked_cycles(&marks));
        workers_run(job->workers, threads_repaid_by(marked_cycles(&marks), MAX_THREADS),
                    marks.count, sum_directly, &marks);
    }
    free(marks.cycles);
    return status;
}

olaconv_status run_guarded(const Job *job, const DeviceFacts *facts) {
    const Geometry *geometry = job->geometry;
    const char *prepared = job->filter;
    const TapSummary *summaries = (const TapSummary *)(prepared + summaries_offset(geometry));
    CpuGuard guard = {
        .common = {.promise = promise_for(geometry->sum_dtype),
                   .taps = prepared + scopes_bytes(geometry),
                   .summaries = summaries},
        .sizes = (const TapSizes *)(summaries + channel_count(geometry)),
    };
    for (int64_t channel = 0; channel < channel_count(geometry); channel++) {
        guard.common.has_whole_taps |= summaries[channel].is_whole;
        guard.skips_taps |= geometry->skips_zero_taps && guard.sizes[channel].has_zeros;
    }

    Job guarded = *job;
    guarded.guard = &guard.common;
    guarded.repair = prepared;
    TRY(run_child(&guarded, 0, job->input, job->output));
    if (!guard.common.has_marks || !workers_poll(job->workers, 0))
        return OLACONV_OK;
    guarded.filter = guard.common.taps;
    return compute_marked(&guarded, facts);
}
