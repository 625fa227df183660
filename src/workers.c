#include "internal/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Waking a thread takes tens of microseconds, so one looks for more work about that long before it
 * sleeps. */
enum { PATIENCE_NANOSECONDS = 100000 };

typedef struct Round {
    Task task;
    const void *context;
    int64_t count;
    int vacancies; /* for helpers; each takes the last as its thread number */
} Round;

struct Workers {
    _Atomic pid_t process; /* that all below belongs to; negated while it sets them up */
    pthread_mutex_t turn, lock;
    pthread_cond_t posted, finished;
    Round round;
    _Atomic int64_t next_task;
    _Atomic int64_t rounds, busy_helpers; /* changed under the lock, and watched without it */
    bool stops;
    int limit, helper_count;
    pthread_t helpers[];
};

static void set_up(Workers *workers) {
    workers->turn = workers->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    workers->posted = workers->finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    workers->round = (Round){0};
    workers->busy_helpers = 0;
    workers->helper_count = 0;
    workers->process = getpid();
}

olaconv_status workers_create(Workers **workers, int limit) {
    *workers = calloc(1, sizeof **workers + (size_t)limit * sizeof(pthread_t));
    if (!*workers)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan's threads");
    (*workers)->limit = limit;
    set_up(*workers);
    return OLACONV_OK;
}

void workers_destroy(Workers *workers) {
    if (workers && workers->process == getpid()) {
        pthread_mutex_lock(&workers->lock);
        workers->stops = true;
        workers->rounds++;
        pthread_cond_broadcast(&workers->posted);
        pthread_mutex_unlock(&workers->lock);
        for (int i = 0; i < workers->helper_count; i++)
            pthread_join(workers->helpers[i], NULL);
    }
    free(workers);
}

/* In a child, the locks may be held by threads that no longer exist. One caller replaces them. */
void workers_claim(Workers *workers) {
    const pid_t process = getpid();
    for (pid_t owner = workers->process; owner != process; owner = workers->process) {
        if (owner != -process &&
            atomic_compare_exchange_strong(&workers->process, &owner, -process))
            set_up(workers);
        else
            sched_yield();
    }
    pthread_mutex_lock(&workers->turn);
}

void workers_release(Workers *workers) {
    pthread_mutex_unlock(&workers->turn);
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Returns early once the counter equals `value`, or once it differs. */
static void watch(const _Atomic int64_t *counter, int64_t value, bool until_equal) {
    const int64_t end = nanoseconds() + PATIENCE_NANOSECONDS;
    while ((*counter == value) != until_equal && nanoseconds() < end) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

static void take_tasks(Workers *workers, const Round *round, int thread) {
    for (int64_t index = workers->next_task++; index < round->count; index = workers->next_task++)
        round->task(round->context, index, thread);
}

static void *help(void *argument) {
    Workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stops) {
        if (workers->round.vacancies == 0) {
            pthread_cond_wait(&workers->posted, &workers->lock);
            continue;
        }
        const Round round = workers->round;
        const int64_t number = workers->rounds;
        workers->round.vacancies--;
        workers->busy_helpers++;
        pthread_mutex_unlock(&workers->lock);

        take_tasks(workers, &round, round.vacancies);

        pthread_mutex_lock(&workers->lock);
        workers->round.vacancies = 0;
        if (--workers->busy_helpers == 0)
            pthread_cond_signal(&workers->finished);
        pthread_mutex_unlock(&workers->lock);
        watch(&workers->rounds, number, false);
        pthread_mutex_lock(&workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* Helpers block signals, so that the program's handlers run on its own threads. */
static void start_helpers(Workers *workers, int count) {
    if (workers->helper_count >= count)
        return;
    sigset_t all, callers;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    while (workers->helper_count < count &&
           pthread_create(&workers->helpers[workers->helper_count], NULL, help, workers) == 0)
        workers->helper_count++;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

void workers_run(Workers *workers, int threads, int64_t count, Task task, const void *context) {
    const int helpers = workers ? (int)smaller(smaller(threads, workers->limit), count) - 1 : 0;
    if (helpers <= 0) {
        for (int64_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    const Round round = {task, context, count, helpers};
    pthread_mutex_lock(&workers->lock);
    workers->round = round;
    workers->next_task = 0;
    workers->rounds++;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_broadcast(&workers->posted);
    start_helpers(workers, helpers);

    take_tasks(workers, &round, 0);

    /* A helper that has yet to wake is not waited for. */
    watch(&workers->busy_helpers, 0, true);
    pthread_mutex_lock(&workers->lock);
    workers->round.vacancies = 0;
    while (workers->busy_helpers > 0)
        pthread_cond_wait(&workers->finished, &workers->lock);
    pthread_mutex_unlock(&workers->lock);
}
