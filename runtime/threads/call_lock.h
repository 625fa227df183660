/* Makes the calls that share a plan's buffers take turns. A call that waits can be cancelled, and a
 * forked child does not wait for its parent's threads. All zeros is unlocked. */
#ifndef OLACONV_RUNTIME_THREADS_CALL_LOCK_H
#define OLACONV_RUNTIME_THREADS_CALL_LOCK_H

#include "runtime/threads/workers.h"

#include <stdatomic.h>

typedef struct CallLock {
    _Atomic uint32_t process; /* that holds it, or 0 */
    _Atomic uintptr_t thread;
    _Atomic int waiters;
} CallLock;

/* Fails if the call is cancelled first, or if its thread holds the lock already. */
olaconv_status call_lock_acquire(CallLock *lock, Workers *workers);
void call_lock_release(CallLock *lock);

#endif
