/* `suite`: times what the planner picks for each row of a workloads file. */
#include "bench/cli/commands.h"
#include "bench/cli/results.h"
#include "bench/common/report.h"
#include "bench/workloads/workload_file.h"

#include <math.h>

typedef enum Change { CHANGE_NONE, CHANGE_SIZE, CHANGE_TAPS, CHANGE_MIRROR, CHANGE_COUNT } Change;

static const char *const change_suffix[CHANGE_COUNT] = {"", "/size+1", "/taps+1", "/mirror"};

/* A row of the file, or one of its neighbours: the same problem with one Change. */
typedef struct Result {
    Workload workload;
    Change change;
    Measurement measurement;
    double seconds_per_output;
    double taps;
} Result;

static Workload changed(Workload workload, Change change) {
    for (int axis = 0; axis < workload.axes; axis++) {
        workload.size[axis] += change == CHANGE_SIZE;
        workload.taps[axis] += change == CHANGE_TAPS;
    }
    if (change == CHANGE_MIRROR)
        workload.boundary = OLACONV_BOUNDARY_MIRROR;
    return workload;
}

static double product(const int64_t *values, int count) {
    double result = 1;
    for (int index = 0; index < count; index++)
        result *= (double)values[index];
    return result;
}

/* Measures as many as can be verified together, at least one, and gives their number. */
static int measure_group(const Settings *settings, Result *results, int count) {
    Operands operands[MAX_GROUP_JOBS];
    Job jobs[MAX_GROUP_JOBS];
    int size = 0;
    for (double bytes = 0;
         size < count && group_has_room(&settings->machine, &settings->method, size, bytes);
         size++) {
        operands[size] =
            operands_of_kind(&settings->machine, &results[size].workload, settings->data);
        jobs[size] = (Job){.operands = &operands[size], .options = settings->options};
        if (!operands[size].failure[0])
            bytes += operands[size].buffer_pairs * operands_bytes(&operands[size]);
    }
    measure_all(jobs, size, &settings->method);

    for (int index = 0; index < size; index++) {
        Result *result = &results[index];
        olaconv_problem problem;
        result->taps = product(result->workload.taps, result->workload.axes);
        if (workload_problem(&result->workload, &problem) == OLACONV_OK) {
            result->measurement = jobs[index].result;
            result->seconds_per_output =
                result->measurement.seconds / product(problem.output.shape, problem.output.rank);
        } else {
            /* Rows are checked when read, so this is a neighbour whose filter outgrew its input. */
            result->measurement = unmeasured(OUTCOME_SKIPPED, olaconv_last_error());
            result->seconds_per_output = NAN;
        }
        operands_destroy(&operands[index]);
    }
    return size;
}

static void print_header(const Settings *settings) {
    printf("%-26s %9s %9s %8s %8s %12s", "name", "ms", "estimate", "GB/s", "error", "workspace MB");
    if (settings->neighbours)
        printf(" %10s %8s", "per output", "per tap");
    printf("  candidate\n");
}

static void report(const Settings *settings, FILE *tsv, const Result *result,
                   const Result *original) {
    char name[NAME_BYTES + 16];
    snprintf(name, sizeof name, "%s%s", result->workload.name, change_suffix[result->change]);
    const Measurement *measurement = &result->measurement;
    double per_output =
        result == original ? NAN : result->seconds_per_output / original->seconds_per_output;
    double per_tap =
        result->taps == original->taps ? NAN : per_output * original->taps / result->taps;
    if (tsv) {
        fprintf(tsv, "%s\t%s\t%s\t", name, format_figure("%.3f", per_output).text,
                format_figure("%.3f", per_tap).text);
        write_measurement(tsv, measurement);
    }
    if (measurement->outcome != OUTCOME_OK) {
        printf("%-26s %9s  %s%s%s\n", name, outcome_name(measurement->outcome),
               measurement->solver[0] ? measurement->candidate : "",
               measurement->solver[0] ? ": " : "", measurement->note);
        return;
    }
    printf("%-26s %9s %9s %8.1f %8s %12.1f", name, format_milliseconds(measurement->seconds).text,
           format_milliseconds(measurement->estimated_seconds).text,
           1e-9 * measurement->bytes_per_second,
           format_figure("%.1e", measurement->relative_l2_error).text,
           1e-6 * measurement->workspace_bytes);
    if (settings->neighbours)
        printf(" %10s %8s", format_figure("%.2fx", per_output).text,
               format_figure("%.2fx", per_tap).text);
    printf("  %s\n", measurement->candidate);
}

bool run_suite(const Settings *settings) {
    WorkloadList list = workloads_read(settings->file, settings->names, settings->name_count);
    OutputFile tsv = results_open_table(settings->tsv_path, "name\tcost_per_output\tcost_per_tap");
    print_header(settings);

    const int changes = settings->neighbours ? CHANGE_COUNT : 1, count = list.count * changes;
    Result *results = resize(NULL, count, sizeof *results);
    for (int index = 0; index < count; index++) {
        Change change = (Change)(index % changes);
        results[index] =
            (Result){.workload = changed(list.rows[index / changes], change), .change = change};
    }

    bool acceptable = true;
    for (int done = 0; done < count;) {
        int end = done + measure_group(settings, results + done, count - done);
        for (; done < end; done++) {
            report(settings, tsv.stream, &results[done], &results[done - done % changes]);
            acceptable &= is_acceptable(&results[done].measurement);
        }
    }
    free(results);
    results_close(&tsv);
    free(list.rows);
    return acceptable;
}
