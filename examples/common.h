/* What the larger examples share. Each function prints the cause and exits if it fails. */
#ifndef OLACONV_EXAMPLES_COMMON_H
#define OLACONV_EXAMPLES_COMMON_H

#include "bench/common/output_file.h"

#include <olaconv/olaconv.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

void check(olaconv_status status);

/* For the functions of output_file.h, which give NULL or a message. */
void check_file(const char *failure);

/* Zeroed, and to be freed. */
void *allocate(size_t count, size_t item_bytes);

/* Does what olaconv_convolve does, step by step, and prints the solver that was chosen. */
void convolve(const olaconv_problem *problem, const float *input, const float *taps, float *output);

#endif
