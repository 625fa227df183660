#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

void *allocate_host_memory(int64_t bytes, int64_t alignment) {
    const bool is_large = bytes >= HUGE_PAGE_BYTES;
    const size_t size = (size_t)(is_large ? round_up(bytes, HUGE_PAGE_BYTES) : bytes);
    void *memory;
    if (posix_memalign(&memory, (size_t)(is_large ? HUGE_PAGE_BYTES : alignment), size) != 0)
        return NULL;
    if (is_large)
        (void)madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}
