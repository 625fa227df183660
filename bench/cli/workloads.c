/* `workloads`: prints a workloads file in normal form. The Python scripts read that, so that the
 * format has only one parser. */
#include "bench/cli/commands.h"
#include "bench/common/report.h"
#include "bench/workloads/workload_file.h"

bool run_workloads(const Settings *settings) {
    WorkloadList list = workloads_read(settings->file, settings->names, settings->name_count);
    workloads_write(stdout, &list);
    free(list.rows);
    if (ferror(stdout))
        die(EXIT_FAILURE, "could not write all of the standard output");
    return true;
}
