/* The times of one problem over a range of filter sizes. */
#ifndef OLACONV_BENCH_SWEEP_H
#define OLACONV_BENCH_SWEEP_H

#include "bench/workloads/workload.h"

#include <stdio.h>

enum { SWEEP_COUNT = 3, MAX_POINTS = 16, MAX_CURVES = 32 };

/* Curve 0 is the planner's best direct solver. Each of the others is one FFT solver. */
enum { DIRECT_CURVE = 0 };

typedef struct Curves {
    int count;
    const char *name[MAX_CURVES];
} Curves;

typedef struct Point {
    int64_t taps;               /* along each axis */
    double seconds[MAX_CURVES]; /* NaN where a curve was not timed */
    int pick;                   /* the curve that the planner chooses, or -1 */
} Point;

typedef struct Sweep {
    const char *title;
    char description[96];
    int axes;
    int count;
    Point points[MAX_POINTS];
    int crossover; /* the point from which an FFT always wins; `count` if there is none */
} Sweep;

/* Draws the sweeps side by side, as SVG. */
void plot_sweeps(FILE *svg, const Sweep sweeps[SWEEP_COUNT], const Curves *curves,
                 const char *machine_name);

#endif
