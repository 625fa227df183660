/* The threads of one plan. They start when first needed, and sleep between calls.
 *
 * A forked child inherits the struct but not the threads. It notices, and starts its own. */
#ifndef OLACONV_INTERNAL_WORKERS_H
#define OLACONV_INTERNAL_WORKERS_H

#include "internal/error.h"

BEGIN_C_LINKAGE

enum { MAX_THREADS = 1024 };

/* Enough that a slow thread holds the others up little, and few enough to cost nothing. */
enum { TASKS_PER_THREAD = 16 };

typedef struct Workers Workers;

/* `limit` counts the calling thread. */
olaconv_status workers_create(Workers **workers, int limit);

/* Accepts NULL. */
void workers_destroy(Workers *workers);

/* Callers take turns: from one of these to the other, a thread has the workers to itself, along
 * with whatever else its plan holds only once. */
void workers_claim(Workers *workers);
void workers_release(Workers *workers);

/* `thread` is below the `threads` of workers_run, and no two tasks have the same one at a time, so
 * it can select scratch memory. The result must not depend on it. */
typedef void (*Task)(const void *context, int64_t index, int thread);

/* Runs tasks 0 to count - 1 on at most `threads` threads, the caller's among them, and returns when
 * all are done. Tasks start in order. If `workers` is NULL, or no thread can be started, the caller
 * runs them all. */
void workers_run(Workers *workers, int threads, int64_t count, Task task, const void *context);

END_C_LINKAGE

#endif
