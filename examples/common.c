#include "common.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

void check(olaconv_status status) {
    if (status != OLACONV_OK)
        fail("olaconv: %s", olaconv_last_error());
}

void check_file(const char *failure) {
    if (failure)
        fail("%s", failure);
}

void *allocate(size_t count, size_t item_bytes) {
    void *items = calloc(count, item_bytes);
    if (!items)
        fail("no room for %zu items of %zu bytes", count, item_bytes);
    return items;
}

void convolve(const olaconv_problem *problem, const float *input, const float *taps,
              float *output) {
    olaconv_plan *plan = NULL;
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    check(olaconv_plan_create(&plan, problem, NULL));
    check(olaconv_plan_candidate(plan, 0, &chosen));
    printf("solver: %s\n", chosen.name);

    olaconv_filter *filter = NULL;
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    check(olaconv_filter_create(&filter, plan, &weights, NULL));

    /* More images or recordings of this shape would repeat only this call. */
    check(olaconv_execute(plan, filter, input, output, NULL, 0, NULL));

    olaconv_filter_destroy(filter);
    olaconv_plan_destroy(plan);
}
