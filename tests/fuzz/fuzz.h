#ifndef OLACONV_TESTS_FUZZ_H
#define OLACONV_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* libFuzzer calls this, and keeps the input if it aborts. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition) {
    if (!condition)
        abort();
}

#endif
