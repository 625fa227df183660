/* Seeded random problems of the kinds and sizes that people run. */
#ifndef OLACONV_BENCH_DRAW_H
#define OLACONV_BENCH_DRAW_H

#include <stdint.h>

/* The text of a workloads file, to be freed. No tensor has more than `most_elements`. */
char *draw_workloads(uint64_t seed, int count, double most_elements);

#endif
