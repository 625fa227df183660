#ifndef OLACONV_BENCH_STATISTICS_H
#define OLACONV_BENCH_STATISTICS_H

void sort_ascending(double *values, int count);

/* Sorts the values. Of two in the middle, it gives the lower. */
double median(double *values, int count);

#endif
