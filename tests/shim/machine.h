/* What a test may set and see of the machine that the shim poses as. */
#ifndef OLACONV_TESTS_SHIM_MACHINE_H
#define OLACONV_TESTS_SHIM_MACHINE_H

#include <stdbool.h>

enum { SHIM_MOST_GPUS = 2 };

typedef struct ShimMachine {
    int gpus; /* 1 at the start */
    bool lacks_kernel_image;
    bool has_context[SHIM_MOST_GPUS];
    int unrelaxed_calls; /* allocations and frees that would have invalidated a graph capture */
} ShimMachine;

extern ShimMachine shim_machine;

#endif
