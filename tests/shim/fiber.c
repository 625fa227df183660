/* A kernel's barrier is a switch of stacks for every thread, so that switch sets the shim's speed.
 * swapcontext makes a system call each time; on x86-64 a few instructions do instead. */
#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#include "tests/shim/fiber.h"

#include "tests/shim/shim.h"

#include <sanitizer/common_interface_defs.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The sanitizer's red zones make frames large. Pages that are never touched cost nothing. */
enum { STACK_BYTES = 512 << 10, GUARD_BYTES = 64 << 10 };

#if defined(__x86_64__) && defined(__ELF__)

/* The stack pointer. The registers that a call must preserve, then a return address, are
 * above it. */
typedef void **Context;
enum { SAVED_REGISTERS = 6 };

void switch_context(Context *from, Context *to);
__asm__(".pushsection .text\n"
        ".type switch_context, @function\n"
        "switch_context:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".size switch_context, . - switch_context\n"
        ".popsection");

/* The stack is zeros. The word above `start` stands for its caller's address, and aligns it. */
static void make_context(Context *context, char *stack, size_t bytes, void (*start)(void)) {
    void **top = (void **)(stack + bytes);
    top[-2] = (void *)start;
    *context = top - 2 - SAVED_REGISTERS;
}

#else

#include <ucontext.h>

typedef ucontext_t Context;

static void switch_context(Context *from, Context *to) {
    swapcontext(from, to);
}

static void make_context(Context *context, char *stack, size_t bytes, void (*start)(void)) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    context->uc_link = NULL;
    makecontext(context, start, 0);
}

#endif

struct Fiber {
    Context context;
    const void *stack;
    size_t stack_bytes;
    void *fake_stack; /* the sanitizer's, while this fiber is not running */
    void (*entry)(void);
};

/* Whichever host thread holds the launch lock. The sanitizer reports its stack at each switch. */
static Fiber host;
static Fiber *running = &host, *previous;

static void arrive(void) {
    __sanitizer_finish_switch_fiber(running->fake_stack, &previous->stack, &previous->stack_bytes);
}

static void start(void) {
    arrive();
    running->entry();
}

Fiber *fiber_create(void (*entry)(void)) {
    Fiber *fiber = calloc(1, sizeof *fiber);
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!fiber || mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0)
        shim_fault("no host memory for a thread's stack");

    /* Stacks that all began at one place in a page would share a few cache sets. */
    static size_t stagger;
    stagger = (stagger + 320) % 4096;
    fiber->stack = mapping + GUARD_BYTES;
    fiber->stack_bytes = STACK_BYTES;
    fiber->entry = entry;
    make_context(&fiber->context, mapping + GUARD_BYTES, STACK_BYTES - stagger, start);
    return fiber;
}

void fiber_switch(Fiber *fiber) {
    previous = running;
    running = fiber ? fiber : &host;
    if (running == previous)
        return;
    __sanitizer_start_switch_fiber(&previous->fake_stack, running->stack, running->stack_bytes);
    switch_context(&previous->context, &running->context);
    arrive();
}
