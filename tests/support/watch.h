/* The linker sends the library's allocations, locks and GPU calls through watch.c, to be counted or
 * made to fail. */
#ifndef OLACONV_TESTS_WATCH_H
#define OLACONV_TESTS_WATCH_H

#include <stdbool.h>

typedef struct Watch {
    int host_calls; /* allocations and locks; on a GPU, the CUDA runtime's count too */
    int threads, gpu_allocations, gpu_waits, gpu_look_ups;
    bool records_fail, gpu_is_full;
    bool clock_races; /* each reading of the coarse clock is a second after the last */
    /* Each allocation of memory or of a thread counts this down, and the one that reaches
     * 0 fails. */
    int allocations_to_failure;
} Watch;

extern _Thread_local Watch watch;

#endif
