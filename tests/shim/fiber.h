/* Stacks that take turns on one host thread, with AddressSanitizer told of each turn. */
#ifndef OLACONV_TESTS_SHIM_FIBER_H
#define OLACONV_TESTS_SHIM_FIBER_H

typedef struct Fiber Fiber;

/* `entry` starts at the first fiber_resume and never returns. Fibers last as long as the process.
 */
Fiber *fiber_create(void (*entry)(void));

/* From the host thread's own stack: runs the fiber until it calls fiber_yield. */
void fiber_resume(Fiber *fiber);
void fiber_yield(void);

#endif
