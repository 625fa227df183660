/* Probes the combs on the CPU, and shares out those that need repair. */
#include "src/adapter/cpu_repair.h"

#include "direct/cpu/taps.h"
#include "internal/cpu/builds.h"
#include "src/adapter/repair.h"

#include <stdatomic.h>

_Static_assert(1 << CPU_GAP_BITS == RUN_RESULTS, "interlocking combs have runs for teeth");

DECLARE_BUILDS(RepairKernels, repair_kernels)

static Doubt doubt_of(const Geometry *geometry, const void *taps, int64_t channel, Doubt least) {
    const int64_t first = first_tap(geometry, channel, 0), end = first + term_count(geometry);
    Doubt doubt = least;
    for (int64_t index = first; index < end; index++) {
        const double tap = read_real(taps, geometry->filter_dtype, index);
        if (!isfinite(tap))
            return DOUBT_ALL;
        doubt = tap == 0 && geometry->skips_zero_taps ? DOUBT_NON_FINITE : doubt;
    }
    return doubt;
}

olaconv_status prepare_repair_on_cpu(const FilterJob *job, Doubt least) {
    const Geometry *geometry = job->geometry;
    Doubt *doubts = job->prepared;
    FilterJob plain = *job;
    plain.prepared = (char *)job->prepared + doubt_bytes(geometry);
    TRY(prepare_real_taps(&plain));
    for (int64_t channel = 0; channel < geometry->groups * geometry->output_channels; channel++)
        doubts[channel] = doubt_of(geometry, plain.prepared, channel, least);
    return OLACONV_OK;
}

/* Its unit is a run of combs that lie side by side. */
typedef struct Repair {
    Job job; /* with the real taps */
    const Doubt *doubts;
    const RepairKernels *kernels;
    const Combs *combs;
    Geometry combed;
    int64_t runs, runs_per_task;
    atomic_bool *is_needed;
} Repair;

static SumRun teeth_at(const Repair *repair, SumRun run, int64_t position) {
    run.first[repair->combs->axis] = position;
    run.count = smaller(RUN_RESULTS, pool_along(repair->job.geometry, X).results - run.first[X]);
    return run;
}

static bool is_wrong(const Repair *repair, const SumRun *run, int64_t position) {
    const Doubt doubt = repair->doubts[run->channel];
    const SumRun teeth = teeth_at(repair, *run, position);
    return doubt == DOUBT_ALL ||
           (doubt == DOUBT_NON_FINITE && !repair->kernels->is_finite(&repair->job, &teeth));
}

static bool ends_are_wrong(const Repair *repair, const SumRun *run) {
    const int64_t first = first_tooth(repair->combs, run->first[repair->combs->axis]);
    const int64_t last = last_tooth(repair->combs, first);
    return is_wrong(repair, run, first) || (last != first && is_wrong(repair, run, last));
}

static void probe_runs(const void *context, int64_t task, int thread) {
    (void)thread;
    const Repair *repair = context;
    const int64_t end = smaller((task + 1) * repair->runs_per_task, repair->runs);
    for (int64_t number = task * repair->runs_per_task;
         number < end && !atomic_load(repair->is_needed); number++) {
        const SumRun run = result_run_at(&repair->combed, number);
        if (ends_are_wrong(repair, &run))
            atomic_store(repair->is_needed, true);
    }
}

static void repair_run(const void *context, int64_t number, int thread) {
    (void)thread;
    const Repair *repair = context;
    const Combs *combs = repair->combs;
    const SumRun run = result_run_at(&repair->combed, number);
    if (!ends_are_wrong(repair, &run))
        return;
    const int64_t first = first_tooth(combs, run.first[combs->axis]);
    for (int64_t tooth = first; tooth <= last_tooth(combs, first); tooth += comb_gap(combs))
        if (is_wrong(repair, &run, tooth) && workers_poll(repair->job.workers, 0))
            write_run(&repair->job, teeth_at(repair, run, tooth), repair->kernels->read_sums);
}

static double probe_cycles(const Geometry *combed) {
    const double per_run = 100, per_packed_byte = 0.15, per_strided_real = 1;
    const bool is_packed = combed->axis[X].output_stride == 1 && !is_half(combed->output_dtype);
    return (double)result_run_count(combed) * per_run +
           2 * (double)result_count(combed) * (double)part_count(combed->dtype) *
               (is_packed ? per_packed_byte * (double)real_bytes(combed->dtype) : per_strided_real);
}

double cpu_probe_seconds(const DeviceFacts *facts, const Geometry *combed) {
    const double cycles = probe_cycles(combed);
    return cycles / threads_repaid_by(cycles, facts->processors) / facts->cycles_per_second;
}

static bool has_doubts(const Geometry *geometry, const Doubt *doubts) {
    for (int64_t channel = 0; channel < geometry->groups * geometry->output_channels; channel++)
        if (doubts[channel] != DOUBT_NONE)
            return true;
    return false;
}

/* Probing repays few threads and repairing many, so they are two rounds. */
olaconv_status repair_on_cpu(const Job *job, const Combs *combs) {
    const Geometry *geometry = job->geometry;
    if (!has_doubts(geometry, job->repair))
        return OLACONV_OK;
    atomic_bool is_needed = false;
    Repair repair = {
        .job = *job,
        .doubts = job->repair,
        .kernels = repair_kernels_for(job->candidate->instructions, geometry->dtype),
        .combs = combs,
        .combed = comb_geometry(geometry, combs),
        .is_needed = &is_needed,
    };
    repair.job.filter = (const char *)job->repair + doubt_bytes(geometry);
    repair.runs = result_run_count(&repair.combed);

    const int threads = threads_repaid_by(probe_cycles(&repair.combed), MAX_THREADS);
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
