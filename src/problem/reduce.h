/* Reduces a validated problem to the one form that engines know. */
#ifndef OLACONV_SRC_PROBLEM_REDUCE_H
#define OLACONV_SRC_PROBLEM_REDUCE_H

#include "internal/geometry.h"

typedef struct Reduction {
    Geometry geometry;
    FilterView filter;
    int caller_axis[AXES]; /* the problem's spatial axis behind each of the geometry's, or -1 */
} Reduction;

/* An empty batch becomes one item, and an empty map one output. They plan, but are never run. */
Reduction reduce_problem(const olaconv_problem *problem);

#endif
