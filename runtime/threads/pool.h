/* The process's one pool of helper threads. Needs _GNU_SOURCE.
 *
 * A caller offers a parallel loop to the helpers that are free, and works on it too. So callers
 * never wait for each other, and a loop still ends if no helper comes. Helpers start when first
 * needed and end after a second without work. A forked child starts with none. */
#ifndef OLACONV_RUNTIME_THREADS_POOL_H
#define OLACONV_RUNTIME_THREADS_POOL_H

#include "internal/solver.h"

#include <fenv.h>
#include <sched.h>
#include <stdatomic.h>

/* It lives on its caller's stack, from pool_open until pool_close returns true. */
typedef struct ParallelLoop {
    void (*work)(void *context, int thread); /* helpers are numbered from 1 */
    void *context;
    int vacancies; /* the helpers still wanted */
    int pool_size; /* it may use this many of the pool's first helpers */

    /* The rest is the pool's. Helpers adopt the caller's processors, rounding and flush-to-zero. */
    cpu_set_t affinity;
    fenv_t floating_point;
    _Atomic int joined;
    _Atomic uint32_t unfinished;
} ParallelLoop;

/* Takes a loop with its first four fields set and the rest zero, and recruits for it. */
void pool_open(ParallelLoop *loop);

/* Offers the remaining vacancies to helpers that are free now. */
void pool_recruit(ParallelLoop *loop);

/* Withdraws the offers that nobody took, and waits some milliseconds for the helpers at work. True
 * once they have all finished; until then it must be called again. */
bool pool_close(ParallelLoop *loop);

#endif
