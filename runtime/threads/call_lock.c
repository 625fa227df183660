#include "runtime/threads/call_lock.h"

#include "runtime/error.h"
#include "runtime/threads/futex.h"

#include <pthread.h>
#include <unistd.h>

enum { POLL_NANOSECONDS = 10000000 };

olaconv_status call_lock_acquire(CallLock *lock, Workers *workers) {
    const uint32_t process = (uint32_t)getpid();
    const uintptr_t thread = (uintptr_t)pthread_self();
    for (;;) {
        uint32_t holder = lock->process;
        if (holder != process) { /* free, or held by a thread that a fork left behind */
            if (holder != 0)
                lock->thread = 0;
            if (!atomic_compare_exchange_strong(&lock->process, &holder, process))
                continue;
            lock->thread = thread;
            return OLACONV_OK;
        }
        if (lock->thread == thread)
            return FAIL(OLACONV_ERROR_INVALID,
                        "plan is running on this thread; options.progress must not execute it");
        if (!workers_poll(workers, 0))
            return OLACONV_ERROR_CANCELLED;
        lock->waiters++;
        (void)futex_wait(&lock->process, process, POLL_NANOSECONDS);
        lock->waiters--;
    }
}

void call_lock_release(CallLock *lock) {
    lock->thread = 0;
    lock->process = 0;
    if (lock->waiters > 0)
        futex_wake(&lock->process);
}
