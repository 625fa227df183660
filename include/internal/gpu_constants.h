/* The fitted constants of the GPU cost models: one struct for each MODEL of gpu_constants.def. */
#ifndef OLACONV_INTERNAL_GPU_CONSTANTS_H
#define OLACONV_INTERNAL_GPU_CONSTANTS_H

#define CONSTANT(name, value, unit, meaning) double name;
#define MODEL(Type, model, constants)                                                              \
    typedef struct Type {                                                                          \
        constants                                                                                  \
    } Type; /* NOLINT(bugprone-macro-parentheses): it is a name */
#include "internal/gpu_constants.def"
#undef MODEL

typedef struct GpuConstants {
#define MODEL(Type, model, constants) Type model;
#include "internal/gpu_constants.def"
#undef MODEL
} GpuConstants;
#undef CONSTANT

#endif
