/* Shares the runs of an output among threads, for work that gives one run of sums at a time. */
#ifndef OLACONV_DIRECT_CPU_RESULTS_H
#define OLACONV_DIRECT_CPU_RESULTS_H

#include "internal/cpu/epilogue.h"
#include "runtime/threads/workers.h"

typedef struct ResultWork {
    const Job *job;
    ReadSums read_sums;
    int64_t runs, runs_per_task;
} ResultWork;

static inline void write_runs(const void *context, int64_t task, int thread) {
    (void)thread;
    const ResultWork *work = context;
    const int64_t end = smaller((task + 1) * work->runs_per_task, work->runs);
    for (int64_t number = task * work->runs_per_task; number < end; number++) {
        if (!workers_poll(work->job->workers, (double)number / (double)work->runs))
            return;
        write_run(work->job, result_run_at(work->job->geometry, number), work->read_sums);
    }
}

/* `cycles` is the whole work, which decides the threads. */
static inline void write_results(const Job *job, ReadSums read_sums, double cycles) {
    const int threads = threads_repaid_by(cycles, MAX_THREADS);
    const int64_t runs = result_run_count(job->geometry);
    const ResultWork work = {job, read_sums, runs,
                             divide_up(runs, (int64_t)threads * TASKS_PER_THREAD)};
    workers_run(job->workers, threads, divide_up(runs, work.runs_per_task), write_runs, &work);
}

static inline double results_seconds(const Geometry *geometry, const DeviceFacts *facts,
                                     double cycles) {
    const int64_t runs = larger(result_run_count(geometry), 1);
    return threaded_seconds(geometry, facts, cycles, runs,
                            (int)smaller(threads_repaid_by(cycles, facts->processors), runs));
}

#endif
