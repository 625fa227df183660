#ifndef OLACONV_RUNTIME_CLOCK_H
#define OLACONV_RUNTIME_CLOCK_H

#include <stdint.h>
#include <time.h>

/* From an arbitrary start, and never backwards. */
static inline int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* The same to within a few milliseconds, and cheap enough to read in an inner loop. */
static inline int64_t clock_coarse_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
