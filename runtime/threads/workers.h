/* The threads that work on one call on the host, and that call's progress.
 *
 * Every function here but the first two takes NULL for a call that has one thread and no callback.
 */
#ifndef OLACONV_RUNTIME_THREADS_WORKERS_H
#define OLACONV_RUNTIME_THREADS_WORKERS_H

#include "internal/solver.h"
#include "runtime/error.h"

BEGIN_C_LINKAGE

/* Enough that a slow thread holds the others up little, and few enough to cost nothing. */
enum { TASKS_PER_THREAD = 16 };

/* What a plan, a filter or a stream keeps of its options. */
typedef struct WorkSettings {
    int threads; /* 0 for the default at the time of each call */
    olaconv_progress progress;
    void *context;
} WorkSettings;

static inline WorkSettings work_settings(const olaconv_options *options) {
    return (WorkSettings){options->threads, options->progress, options->progress_context};
}

/* The part of the whole call's progress that the current step covers. */
typedef struct ProgressRange {
    double start, length;
} ProgressRange;

/* Its fields are private. All but `is_cancelled` belong to the calling thread. */
struct Workers {
    WorkSettings settings;
    uintptr_t caller;
    struct ParallelLoop *loop; /* the one that is running, or NULL */
    ProgressRange range;
    double fraction;
    int64_t last_poll, last_report;
    bool has_reported, is_cancelled;
};

/* These bracket a call. The second turns success into OLACONV_ERROR_CANCELLED if it was. */
Workers workers_begin(WorkSettings settings);
olaconv_status workers_end(Workers *workers, olaconv_status status);

/* `thread` is below the `threads` of workers_run, and no two tasks have the same one at a time, so
 * it can select scratch memory. The result must not depend on it. */
typedef void (*Task)(const void *context, int64_t index, int thread);

/* Runs tasks 0 to count - 1 on at most `threads` threads, the caller's among them, and returns when
 * all are done. Tasks start in order, and none starts once the call is cancelled. */
void workers_run(Workers *workers, int threads, int64_t count, Task task, const void *context);

/* False if the call is cancelled, and the work should be abandoned. A long task must ask at least
 * every few milliseconds, from any thread; it takes about 10 ns. `fraction` is how much of the
 * current step is done, or 0 if the task cannot tell. */
bool workers_poll(Workers *workers, double fraction);

static inline bool workers_report_progress(const Workers *workers) {
    return workers && workers->settings.progress;
}

/* Makes the fractions that follow cover `start` to `end` of the current range. Returns that range,
 * to be restored after the step. */
ProgressRange workers_narrow_range(Workers *workers, double start, double end);
void workers_restore_range(Workers *workers, ProgressRange range);

END_C_LINKAGE

#endif
