/* `suite`: times what the planner picks for each row of a workloads file. */
#include "commands.h"
#include "report.h"

#include <math.h>

typedef enum Change { CHANGE_NONE, CHANGE_SIZE, CHANGE_TAPS, CHANGE_MIRROR, CHANGE_COUNT } Change;

static const char *const change_suffix[CHANGE_COUNT] = {"", "/size+1", "/taps+1", "/mirror"};

typedef struct Result {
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

static Result run_workload(const Settings *settings, const Workload *workload) {
    Result result = {.seconds_per_output = NAN, .taps = product(workload->taps, workload->axes)};
    olaconv_problem problem;
    if (workload_problem(workload, &problem) != OLACONV_OK) {
        /* Rows are checked when read, so this is a neighbour whose filter outgrew its input. */
        result.measurement = unmeasured(OUTCOME_SKIPPED, olaconv_last_error());
    } else {
        Operands operands = operands_create(&settings->machine, workload);
        Job job = {.operands = &operands, .options = settings->options};
        measure_all(&job, 1, &settings->method);
        result.measurement = job.result;
        operands_destroy(&operands);
        result.seconds_per_output =
            result.measurement.seconds / product(problem.output.shape, problem.output.rank);
    }
    return result;
}

static void print_header(const Settings *settings) {
    printf("%-26s %9s %9s %8s %8s %12s", "name", "ms", "estimate", "GB/s", "error", "workspace MB");
    if (settings->neighbours)
        printf(" %10s %8s", "per output", "per tap");
    printf("  candidate\n");
}

static void report(const Settings *settings, FILE *tsv, const char *name, const Result *result,
                   const Result *original) {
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
    FILE *tsv = output_open(settings->tsv_path);
    if (tsv) {
        fputs("name\tcost_per_output\tcost_per_tap\t", tsv);
        write_measurement_header(tsv);
    }
    print_header(settings);

    bool acceptable = true;
    for (const Workload *row = list.rows; row < list.rows + list.count; row++) {
        Result results[CHANGE_COUNT];
        for (Change change = CHANGE_NONE; change < CHANGE_COUNT; change++) {
            Workload workload = changed(*row, change);
            char name[NAME_BYTES + 16];
            snprintf(name, sizeof name, "%s%s", row->name, change_suffix[change]);
            results[change] = run_workload(settings, &workload);
            report(settings, tsv, name, &results[change], &results[CHANGE_NONE]);
            acceptable &= is_acceptable(&results[change].measurement);
            if (!settings->neighbours || results[CHANGE_NONE].measurement.outcome != OUTCOME_OK)
                break;
        }
    }
    output_close(tsv, settings->tsv_path);
    free(list.rows);
    return acceptable;
}
