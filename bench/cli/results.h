/* The files that a command writes. Each function here dies if it fails. */
#ifndef OLACONV_BENCH_RESULTS_H
#define OLACONV_BENCH_RESULTS_H

#include "bench/common/output_file.h"

/* The stream is NULL for a NULL path. It is flushed at each line, so the partial file of a run that
 * is cut short has the rows that were finished. */
OutputFile results_open(const char *path);

/* The same, and writes a header: the command's own columns, and then a Measurement's. */
OutputFile results_open_table(const char *path, const char *own_columns);

void results_close(OutputFile *results);

#endif
