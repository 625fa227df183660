/* The memory and the clock of the processor being measured. examples/lenet.c uses them too. */
#ifndef OLACONV_BENCH_MACHINE_H
#define OLACONV_BENCH_MACHINE_H

#include <olaconv/olaconv.h>

enum { MACHINE_TIMESTAMPS = 16 };

typedef struct Machine {
    char name[256];
    olaconv_backend backend;
    olaconv_memory memory;
    size_t memory_bytes;
    size_t cache_bytes;    /* the last-level cache to be flushed between executions, or 0 */
    double timing_seconds; /* how long to repeat an execution for a stable time */

    void *(*allocate)(size_t bytes); /* NULL if there is no room */
    void (*release)(void *buffer);
    void (*copy)(void *to, const void *from, size_t bytes); /* either may be host memory */
    void (*poison)(void *buffer, size_t bytes); /* all bits 1: NaN in every float type */

    /* On a GPU: two copies at once, in opposite directions. */
    void (*copy_both_ways)(void *const to[2], const void *const from[2], const size_t bytes[2]);

    /* Sets timestamp `index` to when all work submitted so far ends, as a CUDA event does.
     * Only seconds_between waits for that work. */
    void (*record_time)(int index);
    double (*seconds_between)(int first, int second);
} Machine;

Machine machine_cpu(void);

/* Only in a build with CUDA, and only after olaconv_backend_check has passed. When CUDA reports an
 * error, the machine calls `fail`, which must not return. */
Machine machine_cuda(void (*fail)(const char *reason));

/* The version of the build's CUDA toolkit, as 1000 x major + 10 x minor. It needs no GPU. */
int machine_cuda_version(void);

#endif
