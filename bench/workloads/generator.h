/* Seeded random problems of the kinds and sizes that people run. */
#ifndef OLACONV_BENCH_GENERATOR_H
#define OLACONV_BENCH_GENERATOR_H

#include "bench/workloads/workload.h"

/* The same seed gives the same problems. Each input and output has about `most_elements` at most,
 * and the larger of the two about a 256th of that at least. */
WorkloadList random_workloads(uint64_t seed, int count, double most_elements);

#endif
