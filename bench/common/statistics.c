#include "bench/common/statistics.h"

#include <stdlib.h>

static int compare_doubles(const void *first, const void *second) {
    double left = *(const double *)first, right = *(const double *)second;
    return (left > right) - (left < right);
}

void sort_ascending(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
}

double median(double *values, int count) {
    sort_ascending(values, count);
    return values[(count - 1) / 2];
}
