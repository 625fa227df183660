/* Workloads files, whose format docs/benchmarks.md describes. */
#ifndef OLACONV_BENCH_WORKLOAD_FILE_H
#define OLACONV_BENCH_WORKLOAD_FILE_H

#include "bench/workloads/workload.h"

#include <stdio.h>

/* Reads the rows with these names, or all if there are no names, in the file's order. A NULL path
 * means the built-in copy of workloads.tsv. Dies, naming the line, if the file is bad. */
WorkloadList workloads_read(const char *path, char *const *names, int name_count);

/* Writes the normal form: plain tab-separated cells in every column, with a value for each axis. */
void workloads_write(FILE *file, const WorkloadList *list);

#endif
