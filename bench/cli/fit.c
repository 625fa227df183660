/* `fit`: times candidates on random problems, and fits the GPU cost models' constants to them. */
#include "bench/fit/fit.h"
#include "bench/cli/commands.h"
#include "bench/cli/results.h"
#include "bench/common/report.h"
#include "bench/workloads/generator.h"
#include "bench/workloads/workload_file.h"

#include <math.h>
#include <string.h>

/* One problem in this many is kept out of a first fit, to score that on problems new to it. */
enum { HELD_OUT = 4 };

static bool is_model(const char *name) {
    for (int index = 0; index < CONSTANT_COUNT; index++)
        if (strcmp(constant_row(index).model, name) == 0)
            return true;
    return false;
}

/* The named models. If none is named, --once fits the times to prepare a filter, and otherwise the
 * samples do not depend on those. */
static void choose_free(bool is_free[CONSTANT_COUNT], const Settings *settings) {
    const bool is_once = settings->options.filter_use == OLACONV_FILTER_USE_ONCE;
    for (int name = 0; name < settings->name_count; name++)
        if (!is_model(settings->names[name]))
            die(EXIT_USAGE, "there is no model \"%s\" in include/internal/gpu_constants.def",
                settings->names[name]);
    for (int index = 0; index < CONSTANT_COUNT; index++) {
        const char *model = constant_row(index).model;
        is_free[index] = settings->name_count == 0 && is_once == (strcmp(model, "setup") == 0);
        for (int name = 0; name < settings->name_count; name++)
            is_free[index] |= strcmp(model, settings->names[name]) == 0;
    }
}

/* False if a candidate was wrong or failed to run. */
static bool time_samples(SampleSet *set, const Settings *settings, FILE *tsv, const Workload *row) {
    set_activity(row->name);
    Operands operands = operands_create(&settings->machine, row);
    *set = sample_candidates(&operands.problem, &settings->options, settings->variants);
    Job *jobs = resize(NULL, set->count, sizeof *jobs);
    for (int index = 0; index < set->count; index++) {
        jobs[index] = (Job){.operands = &operands, .options = settings->options};
        jobs[index].options.solver = set->samples[index].name;
    }
    measure_all(jobs, set->count, &settings->method);

    bool acceptable = true;
    for (int index = 0; index < set->count; index++) {
        const Measurement *result = &jobs[index].result;
        set->samples[index].seconds = result->seconds;
        if (!is_acceptable(result)) {
            print_warning("%s, %s: %s", row->name, set->samples[index].name, result->note);
            acceptable = false;
        }
        if (tsv) {
            fprintf(tsv, "%s\t", row->name);
            write_measurement(tsv, result);
        }
    }
    keep_measured(set);
    free(jobs);
    operands_destroy(&operands);
    set_activity(NULL);
    return acceptable;
}

static void print_scores(const SampleSet *sets, int count, const Constants *before,
                         const Constants *after) {
    printf("On %d problems that the fit did not see\n%-34s %8s %8s\n", count, "", "built in",
           "fitted");
    for (int index = 0; index < olaconv_solver_count(); index++) {
        olaconv_solver_info solver = OLACONV_SOLVER_INFO_INIT;
        (void)olaconv_solver_at(index, &solver);
        const double error = typical_error(sets, count, before, solver.name);
        if (!isnan(error))
            printf("median error of %-18s %7.3fx %7.3fx\n", solver.name, error,
                   typical_error(sets, count, after, solver.name));
    }
    const Regret old = regret_of(sets, count, before), new = regret_of(sets, count, after);
    printf("%-34s %7.3fx %7.3fx\n", "regret in geometric mean", old.mean, new.mean);
    printf("%-34s %7.3fx %7.3fx\n", "regret at worst", old.worst, new.worst);
}

/* The rows of --file, and then the random problems. The last of those are held out. */
static WorkloadList problems_to_time(const Settings *settings) {
    WorkloadList list =
        settings->file ? workloads_read(settings->file, NULL, 0) : (WorkloadList){0};
    const WorkloadList random = random_workloads(settings->seed, settings->problems, 0x1p26);
    list.rows = resize(list.rows, list.count + random.count, sizeof *list.rows);
    memcpy(list.rows + list.count, random.rows, (size_t)random.count * sizeof *list.rows);
    list.count += random.count;
    free(random.rows);
    return list;
}

bool run_fit(const Settings *given) {
    Settings settings = *given;
    bool is_free[CONSTANT_COUNT];
    choose_free(is_free, &settings);
    if (settings.machine.backend != OLACONV_BACKEND_CUDA)
        die(EXIT_USAGE, "fit needs a GPU, since only the GPU cost models have fitted constants");
    settings.machine.timing_seconds /= 8; /* there are thousands of timings */
    const WorkloadList list = problems_to_time(&settings);
    OutputFile table = results_open(settings.table_path);
    OutputFile tsv = results_open_table(settings.tsv_path, "name");

    SampleSet *sets = resize(NULL, list.count, sizeof *sets);
    int count = 0;
    bool acceptable = true;
    for (int index = 0; index < list.count; index++) {
        acceptable &= time_samples(&sets[count], &settings, tsv.stream, &list.rows[index]);
        if (sets[count].count > 0)
            count++;
        else
            sample_set_destroy(&sets[count]);
    }
    results_close(&tsv);
    if (count < HELD_OUT)
        die(EXIT_USAGE, "fit needs the times of %d problems at least, and has %d", HELD_OUT, count);

    const Constants compiled = compiled_constants();
    const int seen = count - count / HELD_OUT;
    const Constants first = fit_constants(sets, seen, &compiled, is_free);
    print_scores(sets + seen, count - seen, &compiled, &first);
    if (table.stream) {
        const Constants last = fit_constants(sets, count, &compiled, is_free);
        write_constants(table.stream, &last, settings.machine.name);
    }
    results_close(&table);

    for (int index = 0; index < count; index++)
        sample_set_destroy(&sets[index]);
    free(sets);
    free(list.rows);
    return acceptable;
}
