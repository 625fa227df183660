/* Stacks that take turns on one host thread, with AddressSanitizer told of each turn. */
#ifndef OLACONV_TESTS_SHIM_FIBER_H
#define OLACONV_TESTS_SHIM_FIBER_H

typedef struct Fiber Fiber;

/* `entry` starts at the first switch to it and never returns. Fibers last as long as
 * the process. */
Fiber *fiber_create(void (*entry)(void));

/* Suspends the caller and continues `fiber`, or with NULL the host thread's own stack. */
void fiber_switch(Fiber *fiber);

#endif
