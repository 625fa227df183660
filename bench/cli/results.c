#include "bench/cli/results.h"
#include "bench/common/report.h"
#include "bench/measure/measurement.h"

OutputFile results_open(const char *path) {
    OutputFile results = {0};
    if (!path)
        return results;
    const char *failure = output_file_open(&results, path);
    if (failure)
        die(EXIT_USAGE, "%s", failure);
    setvbuf(results.stream, NULL, _IOLBF, 0);
    return results;
}

OutputFile results_open_table(const char *path, const char *own_columns) {
    OutputFile results = results_open(path);
    if (results.stream) {
        fprintf(results.stream, "%s\t", own_columns);
        write_measurement_header(results.stream);
    }
    return results;
}

void results_close(OutputFile *results) {
    const char *failure = results->stream ? output_file_commit(results) : NULL;
    if (failure)
        die(EXIT_FAILURE, "%s", failure);
}
