/* Probes the segments on the CPU, and shares out those that need repair. */
#include "src/compose/repair_cpu.h"

#include "direct/cpu/taps.h"
#include "internal/cpu/builds.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"
#include "src/compose/segments.h"

#include <stdatomic.h>

_Static_assert(1 << CPU_GAP_BITS == RUN_RESULTS, "interleaved segments must make whole runs");

DECLARE_BUILDS(RepairKernels, repair_kernels)

static RepairScope scope_of(const Geometry *geometry, const void *taps, int64_t channel,
                            RepairScope least) {
    const int64_t first = first_tap(geometry, channel, 0), end = first + term_count(geometry);
    RepairScope scope = least;
    for (int64_t index = first; index < end; index++) {
        const double tap = read_real(taps, geometry->tap_dtype, index);
        if (!isfinite(tap))
            return REPAIR_ALL;
        scope = tap == 0 && geometry->skips_zero_taps ? REPAIR_NON_FINITE : scope;
    }
    return scope;
}

olaconv_status prepare_repair_on_cpu(const FilterJob *job, RepairScope least) {
    const Geometry *geometry = job->geometry;
    RepairScope *scopes = job->prepared;
    FilterJob plain = *job;
    plain.prepared = (char *)job->prepared + scopes_bytes(geometry);
    TRY(prepare_real_taps(&plain));
    for (int64_t channel = 0; channel < geometry->groups * geometry->output_channels; channel++)
        scopes[channel] = scope_of(geometry, plain.prepared, channel, least);
    return OLACONV_OK;
}

/* Its unit is a run of segments that lie side by side. */
typedef struct Repair {
    Job job; /* with the real taps */
    const RepairScope *scopes;
    const RepairKernels *kernels;
    const Segments *segments;
    Geometry segmented;
    int64_t runs, runs_per_task;
    atomic_bool *is_needed;
} Repair;

static SumRun run_at(const Repair *repair, SumRun run, int64_t position) {
    run.first[repair->segments->axis] = position;
    run.count = smaller(RUN_RESULTS, pool_along(repair->job.geometry, X).results - run.first[X]);
    return run;
}

static bool is_wrong(const Repair *repair, const SumRun *run, int64_t position) {
    const RepairScope scope = repair->scopes[run->channel];
    const SumRun results = run_at(repair, *run, position);
    return scope == REPAIR_ALL ||
           (scope == REPAIR_NON_FINITE && !repair->kernels->is_finite(&repair->job, &results));
}

static bool ends_are_wrong(const Repair *repair, const SumRun *run) {
    const int64_t first = first_in_segment(repair->segments, run->first[repair->segments->axis]);
    const int64_t last = last_in_segment(repair->segments, first);
    return is_wrong(repair, run, first) || (last != first && is_wrong(repair, run, last));
}

static void probe_runs(const void *context, int64_t task, int thread) {
    (void)thread;
    const Repair *repair = context;
    const int64_t end = smaller((task + 1) * repair->runs_per_task, repair->runs);
    for (int64_t number = task * repair->runs_per_task;
         number < end && !atomic_load(repair->is_needed); number++) {
        const SumRun run = result_run_at(&repair->segmented, number);
        if (ends_are_wrong(repair, &run))
            atomic_store(repair->is_needed, true);
    }
}

static void repair_run(const void *context, int64_t number, int thread) {
    (void)thread;
    const Repair *repair = context;
    const Segments *segments = repair->segments;
    const SumRun run = result_run_at(&repair->segmented, number);
    if (!ends_are_wrong(repair, &run))
        return;
    const int64_t first = first_in_segment(segments, run.first[segments->axis]);
    for (int64_t position = first; position <= last_in_segment(segments, first);
         position += segment_gap(segments))
        if (is_wrong(repair, &run, position) && workers_poll(repair->job.workers, 0))
            write_run(&repair->job, run_at(repair, run, position), repair->kernels->read_sums);
}

static double probe_cycles(const Geometry *segmented) {
    const double per_run = 100, per_packed_byte = 0.15, per_strided_real = 1;
    const bool is_packed =
        segmented->axis[X].output_stride == 1 && !is_half(segmented->output_dtype);
    return (double)result_run_count(segmented) * per_run +
           2 * (double)result_count(segmented) * (double)part_count(segmented->sum_dtype) *
               (is_packed ? per_packed_byte * (double)real_bytes(segmented->sum_dtype)
                          : per_strided_real);
}

double cpu_probe_seconds(const DeviceFacts *facts, const Geometry *segmented) {
    const double cycles = probe_cycles(segmented);
    return cycles / threads_repaid_by(cycles, facts->processors) / facts->cycles_per_second;
}

static bool may_need_repair(const Geometry *geometry, const RepairScope *scopes) {
    for (int64_t channel = 0; channel < geometry->groups * geometry->output_channels; channel++)
        if (scopes[channel] != REPAIR_NONE)
            return true;
    return false;
}

/* Probing repays few threads and repairing many, so they are two rounds. */
olaconv_status repair_on_cpu(const Job *job, const Segments *segments) {
    const Geometry *geometry = job->geometry;
    if (!may_need_repair(geometry, job->repair))
        return OLACONV_OK;
    atomic_bool is_needed = false;
    Repair repair = {
        .job = *job,
        .scopes = job->repair,
        .kernels = repair_kernels_for(job->candidate->instructions, geometry->sum_dtype),
        .segments = segments,
        .segmented = segment_geometry(geometry, segments),
        .is_needed = &is_needed,
    };
    repair.job.filter = (const char *)job->repair + scopes_bytes(geometry);
    repair.runs = result_run_count(&repair.segmented);

    const int threads = threads_repaid_by(probe_cycles(&repair.segmented), MAX_THREADS);
    repair.runs_per_task = divide_up(repair.runs, (int64_t)threads * TASKS_PER_THREAD);
    workers_run(job->workers, threads, divide_up(repair.runs, repair.runs_per_task), probe_runs,
                &repair);
    if (is_needed) {
        const double cycles_per_term = 0.1;
        const double cycles =
            pooled_sums(geometry) * (double)term_count(geometry) * cycles_per_term;
        workers_run(job->workers, threads_repaid_by(cycles, MAX_THREADS), repair.runs, repair_run,
                    &repair);
    }
    return OLACONV_OK;
}
