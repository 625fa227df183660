/* Host memory in large pages where it fills one. They are several times as quick to touch for the
 * first time, which is much of a single call's time, and to pin. */
#ifndef OLACONV_RUNTIME_PAGES_H
#define OLACONV_RUNTIME_PAGES_H

#include "internal/basics.h"

BEGIN_C_LINKAGE

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* `alignment` is a power of two up to a large page. free() takes the memory back. NULL if there is
 * none. */
void *allocate_host_memory(int64_t bytes, int64_t alignment);

END_C_LINKAGE

#endif
