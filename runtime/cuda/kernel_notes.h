/* What a thread has learnt of its kernels. Asking CUDA again would add a third to each launch. */
#ifndef OLACONV_RUNTIME_CUDA_KERNEL_NOTES_H
#define OLACONV_RUNTIME_CUDA_KERNEL_NOTES_H

#include "internal/basics.h"

BEGIN_C_LINKAGE

typedef struct KernelNote {
    int ptx_version; /* or 0 */
    bool has_all_shared_memory;
} KernelNote;

/* For the thread's current context. It may come back blank at any call, and lasts until the next.
 */
KernelNote *kernel_note(uintptr_t kernel);

END_C_LINKAGE

#endif
