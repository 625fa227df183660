/* Sleeping until a word changes. Unlike a mutex or a condition variable, a futex has no state of
 * its own that a forked child could inherit in mid-change. */
#ifndef OLACONV_RUNTIME_THREADS_FUTEX_H
#define OLACONV_RUNTIME_THREADS_FUTEX_H

#include "internal/basics.h"

#include <stdatomic.h>

/* Sleeps if the word holds `value`, for at most `nanoseconds`. False if that time ran out. It may
 * also return for no reason. */
bool futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t nanoseconds);

/* Wakes one sleeper. The word may have been freed. */
void futex_wake(_Atomic uint32_t *word);

#endif
