#include "runtime/cuda/kernel_notes.h"

#include "runtime/cuda/driver.h"

/* A context's handle is reused after a reset of the device, but its id never is. */
static bool identify_context(unsigned long long *id) {
    const Driver *driver = driver_if_loaded();
    struct CUctx_st *context = NULL;
    return driver && driver->context_id && driver->current_context(&context) == 0 && context &&
           driver->context_id(context, id) == 0;
}

KernelNote *kernel_note(uintptr_t kernel) {
    enum { SLOTS = 127 }; /* a prime, since addresses are aligned */
    static _Thread_local struct Slot {
        uintptr_t kernel;
        unsigned long long context;
        KernelNote note;
    } slots[SLOTS];

    struct Slot *slot = &slots[kernel % SLOTS];
    unsigned long long context = 0;
    const bool has_context = identify_context(&context);
    if (!has_context || slot->kernel != kernel || slot->context != context)
        *slot = (struct Slot){.kernel = has_context ? kernel : 0, .context = context};
    return &slot->note;
}
