/* The cost models' constants as a vector, and as the table that the planner compiles in. */
#ifndef OLACONV_BENCH_FIT_CONSTANTS_H
#define OLACONV_BENCH_FIT_CONSTANTS_H

#include "internal/gpu_constants.h"

#include <stdio.h>

enum { CONSTANT_COUNT = sizeof(GpuConstants) / sizeof(double) };

typedef union Constants {
    GpuConstants named;
    double value[CONSTANT_COUNT];
} Constants;

typedef struct ConstantRow {
    const char *model_type, *model;
    const char *name, *unit, *meaning;
} ConstantRow;

ConstantRow constant_row(int index);

/* Those of this build. */
Constants compiled_constants(void);

/* To the digits that the table keeps. */
Constants rounded_constants(const Constants *constants);

/* Writes the text of include/internal/gpu_constants.def. */
void write_constants(FILE *file, const Constants *constants, const char *card);

#endif
