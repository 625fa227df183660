#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "internal/workers.h"

#include "src/clock.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Waking a thread can take 100 microseconds, so one looks for more work for a while before it
 * sleeps. */
enum { PATIENCE_NANOSECONDS = 200000 };

typedef struct Round {
    Task task;
    const void *context;
    int64_t count;
} Round;

/* A crew is a round's vacancies plus BUSY for each helper at work: one word, so that a helper joins
 * in one step. Each takes the last vacancy as its thread number. The lock serves only for sleep,
 * since a queue for it would cost more than a short round. */
enum { BUSY = 1 << 16, VACANCIES = BUSY - 1 };

struct Workers {
    _Atomic pid_t process; /* that all below belongs to; negated while it sets them up */
    pthread_mutex_t turn, lock;
    pthread_cond_t posted, finished;
    Round round; /* changes only while the crew is 0 */
    _Atomic int64_t next_task;
    _Atomic int crew, sleeping_helpers, sleeping_callers;
    _Atomic bool stops;
    int limit, helper_count;
    pthread_t helpers[];
};

static void set_up(Workers *workers) {
    workers->turn = workers->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    workers->posted = workers->finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    workers->crew = workers->sleeping_helpers = workers->sleeping_callers = 0;
    workers->helper_count = 0;
    workers->process = getpid();
}

/* Follows a change that the sleepers wait for. One who is about to sleep holds the lock. */
static void wake(Workers *workers, pthread_cond_t *condition, const _Atomic int *sleepers) {
    if (*sleepers == 0)
        return;
    pthread_mutex_lock(&workers->lock);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_broadcast(condition);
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
        workers->stops = true;
        wake(workers, &workers->posted, &workers->sleeping_helpers);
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

static void wait_until(bool (*is_ready)(const Workers *), Workers *workers,
                       pthread_cond_t *condition, _Atomic int *sleepers) {
    for (const int64_t end = clock_nanoseconds() + PATIENCE_NANOSECONDS;
         clock_nanoseconds() < end;) {
        if (is_ready(workers))
            return;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    pthread_mutex_lock(&workers->lock);
    ++*sleepers;
    while (!is_ready(workers))
        pthread_cond_wait(condition, &workers->lock);
    --*sleepers;
    pthread_mutex_unlock(&workers->lock);
}

static bool wants_helpers(const Workers *workers) {
    return (workers->crew & VACANCIES) != 0 || workers->stops;
}

static bool is_idle(const Workers *workers) {
    return workers->crew == 0;
}

/* Once no task is left, a helper that has yet to wake is not wanted, nor waited for. */
static void take_tasks(Workers *workers, int thread) {
    const Round round = workers->round;
    for (int64_t index = workers->next_task++; index < round.count; index = workers->next_task++)
        round.task(round.context, index, thread);
    workers->crew &= ~VACANCIES;
}

static void *help(void *argument) {
    Workers *workers = argument;
    while (!workers->stops) {
        int crew = workers->crew;
        if ((crew & VACANCIES) == 0) {
            wait_until(wants_helpers, workers, &workers->posted, &workers->sleeping_helpers);
        } else if (atomic_compare_exchange_weak(&workers->crew, &crew, crew - 1 + BUSY)) {
            take_tasks(workers, crew & VACANCIES);
            if ((workers->crew -= BUSY) == 0)
                wake(workers, &workers->finished, &workers->sleeping_callers);
        }
    }
    return NULL;
}

/* Linux often queues a new thread behind its busy creator for milliseconds, though other processors
 * are idle. So a helper starts on one of those, and is then free to move. */
static bool start_elsewhere(pthread_t *helper, Workers *workers) {
    const int own = sched_getcpu();
    cpu_set_t allowed;
    pthread_attr_t attributes;
    if (own < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2 ||
        pthread_attr_init(&attributes) != 0)
        return false;
    cpu_set_t others = allowed;
    CPU_CLR(own, &others);
    const bool has_started =
        pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
        pthread_create(helper, &attributes, help, workers) == 0;
    pthread_attr_destroy(&attributes);
    if (has_started)
        pthread_setaffinity_np(*helper, sizeof allowed, &allowed);
    return has_started;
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
    for (; workers->helper_count < count; workers->helper_count++) {
        pthread_t *helper = &workers->helpers[workers->helper_count];
        if (!start_elsewhere(helper, workers) && pthread_create(helper, NULL, help, workers) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

void workers_run(Workers *workers, int threads, int64_t count, Task task, const void *context) {
    const int helpers = workers ? (int)smaller(smaller(threads, workers->limit), count) - 1 : 0;
    if (helpers <= 0) {
        for (int64_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    workers->round = (Round){task, context, count};
    workers->next_task = 0;
    workers->crew = helpers;
    wake(workers, &workers->posted, &workers->sleeping_helpers);
    start_helpers(workers, helpers);
    take_tasks(workers, 0);
    wait_until(is_idle, workers, &workers->finished, &workers->sleeping_callers);
}
