/* The memory and the clock of the processor being measured. examples/lenet.c uses them too. */
#ifndef OLACONV_BENCH_MACHINE_H
#define OLACONV_BENCH_MACHINE_H

#include <olaconv/olaconv.h>

enum { MACHINE_MARKS = 16 };

typedef struct Machine {
    char name[256];
    olaconv_backend backend;
    olaconv_memory memory;
    size_t memory_bytes;
    size_t cache_bytes;    /* rotating buffers must outgrow this; 0 for no rotation */
    double timing_seconds; /* how long a measurement must run to be steady */

    void *(*allocate)(size_t bytes); /* NULL if there is no room */
    void (*release)(void *buffer);
    void (*copy)(void *to, const void *from, size_t bytes); /* either may be host memory */
    void (*poison)(void *buffer, size_t bytes);             /* with NaN, in every type */

    /* On a GPU: two copies at once, in opposite directions. */
    void (*exchange)(void *const to[2], const void *const from[2], const size_t bytes[2]);

    /* A mark records when all earlier work ends. Only seconds_between waits. */
    void (*mark)(int index);
    double (*seconds_between)(int first, int second);
} Machine;

Machine machine_cpu(void);

/* Only in a build with CUDA, and only after olaconv_backend_check has passed. */
Machine machine_cuda(void);

/* That of the toolkit in the build, as 1000 x major + 10 x minor. It needs no GPU. */
int machine_cuda_version(void);

/* Called when CUDA reports an error. Each program that uses a Machine defines it. */
_Noreturn void machine_failed(const char *reason);

#endif
