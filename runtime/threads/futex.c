#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/threads/futex.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* As linux/futex.h numbers them; not every C library installs that header. */
enum { WAIT_PRIVATE = 128, WAKE_PRIVATE = 129 };

bool futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t nanoseconds) {
    const struct timespec limit = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    return syscall(SYS_futex, word, WAIT_PRIVATE, value, &limit) == 0 || errno != ETIMEDOUT;
}

void futex_wake(_Atomic uint32_t *word) {
    (void)syscall(SYS_futex, word, WAKE_PRIVATE, 1);
}
