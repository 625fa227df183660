#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/threads/workers.h"

#include "runtime/clock.h"
#include "runtime/error.h"
#include "runtime/threads/pool.h"

#include <pthread.h>

enum { REPORT_NANOSECONDS = 50000000 };

Workers workers_begin(WorkSettings settings) {
    const int64_t now = clock_coarse_nanoseconds();
    return (Workers){.settings = settings,
                     .caller = (uintptr_t)pthread_self(),
                     .range = {0, 1},
                     .last_poll = now,
                     .last_report = now};
}

/* The header is also C++, so the flag cannot be declared _Atomic. */
static bool is_cancelled(const Workers *workers) {
    return __atomic_load_n(&workers->is_cancelled, __ATOMIC_RELAXED);
}

static void report(Workers *workers) {
    workers->has_reported = true;
    if (workers->settings.progress(workers->settings.context, workers->fraction) != 0)
        __atomic_store_n(&workers->is_cancelled, true, __ATOMIC_RELAXED);
    workers->last_report = clock_coarse_nanoseconds();
}

olaconv_status workers_end(Workers *workers, olaconv_status status) {
    if (status == OLACONV_OK && workers->has_reported && !is_cancelled(workers)) {
        workers->fraction = workers->range.start + workers->range.length;
        report(workers);
    }
    return is_cancelled(workers)
               ? FAIL(OLACONV_ERROR_CANCELLED, "options.progress stopped the call")
               : status;
}

/* On each tick of the coarse clock, the caller reports if that is due, and looks for helpers that
 * other calls have finished with. */
static void poll_as_caller(Workers *workers, double fraction) {
    const bool lacks_helpers = workers->loop && workers->loop->vacancies > 0;
    if (!workers->settings.progress && !lacks_helpers)
        return;
    const double overall = workers->range.start + fraction * workers->range.length;
    workers->fraction = overall > workers->fraction ? overall : workers->fraction;
    const int64_t now = clock_coarse_nanoseconds();
    if (now == workers->last_poll)
        return;
    workers->last_poll = now;
    if (lacks_helpers)
        pool_recruit(workers->loop);
    if (workers->settings.progress && now - workers->last_report >= REPORT_NANOSECONDS)
        report(workers);
}

bool workers_poll(Workers *workers, double fraction) {
    if (!workers)
        return true;
    if (workers->caller == (uintptr_t)pthread_self() && !is_cancelled(workers))
        poll_as_caller(workers, fraction);
    return !is_cancelled(workers);
}

ProgressRange workers_narrow_range(Workers *workers, double start, double end) {
    if (!workers)
        return (ProgressRange){0, 1};
    const ProgressRange outer = workers->range;
    workers->range =
        (ProgressRange){outer.start + start * outer.length, (end - start) * outer.length};
    return outer;
}

void workers_restore_range(Workers *workers, ProgressRange range) {
    if (workers)
        workers->range = range;
}

typedef struct Tasks {
    Workers *workers;
    Task task;
    const void *context;
    int64_t count;
    _Atomic int64_t next;
} Tasks;

static void take_tasks(void *context, int thread) {
    Tasks *tasks = context;
    for (int64_t index = tasks->next++; index < tasks->count && workers_poll(tasks->workers, 0);
         index = tasks->next++)
        tasks->task(tasks->context, index, thread);
}

void workers_run(Workers *workers, int threads, int64_t count, Task task, const void *context) {
    Tasks tasks = {workers, task, context, count, 0};
    if (!workers || workers->settings.threads == 1 || smaller(threads, count) <= 1) {
        take_tasks(&tasks, 0);
        return;
    }
    const int usual = olaconv_default_threads();
    const int limit = workers->settings.threads ? workers->settings.threads : usual;
    ParallelLoop loop = {.work = take_tasks,
                         .context = &tasks,
                         .vacancies = (int)smaller(smaller(threads, limit), count) - 1,
                         .pool_size = (int)larger(usual, limit) - 1};
    pool_open(&loop);
    workers->loop = &loop;
    take_tasks(&tasks, 0);
    workers->loop = NULL;
    while (!pool_close(&loop))
        (void)workers_poll(workers, 0);
}
