/* `solvers`: times every solver on a row, to tune kernels and to check the cost model. */
#include "bench/cli/commands.h"
#include "bench/cli/results.h"
#include "bench/common/report.h"
#include "bench/measure/candidates.h"
#include "bench/workloads/workload_file.h"

#include <math.h>
#include <string.h>

typedef struct Comparison {
    const Settings *settings;
    FILE *tsv;
    const Workload *workload;
    Operands operands;
    Measurement pick;       /* the planner's; timed once its turn has come */
    Measurement fastest;    /* so far */
    double generic_seconds; /* NaN if the generic solver has not run */
    bool acceptable;
    CandidateList candidates;
} Comparison;

static bool is_generic(const char *name) {
    return strstr(name, "-generic") != NULL;
}

static void report(Comparison *comparison, const Job *job) {
    const Measurement *measurement = &job->result;
    const char *name = measurement->solver[0] ? measurement->candidate : job->options.solver;
    if (is_generic(name) && isnan(comparison->generic_seconds))
        comparison->generic_seconds = measurement->seconds;
    bool picked = strcmp(name, comparison->pick.candidate) == 0;
    if (picked)
        comparison->pick = *measurement;
    if (isnan(comparison->fastest.seconds) || measurement->seconds < comparison->fastest.seconds)
        comparison->fastest = *measurement;
    comparison->acceptable &= is_acceptable(measurement);

    if (comparison->tsv) {
        fprintf(comparison->tsv, "%s\t%.*s\t%d\t", comparison->workload->name,
                (int)strcspn(name, ":"), name, picked);
        write_measurement(comparison->tsv, measurement);
    }
    printf("%c %-44s ", picked ? '*' : ' ', name);
    if (measurement->outcome != OUTCOME_OK) {
        printf("%9s  %s\n", outcome_name(measurement->outcome), measurement->note);
        return;
    }
    printf("%9s %9s %10s %8.1f %8s %12.1f\n", format_milliseconds(measurement->seconds).text,
           format_milliseconds(measurement->estimated_seconds).text,
           format_figure("%.1fx", comparison->generic_seconds / measurement->seconds).text,
           1e-9 * measurement->bytes_per_second,
           format_figure("%.1e", measurement->relative_l2_error).text,
           1e-6 * measurement->workspace_bytes);
}

/* A solver that declines is added all the same, so that measuring it reports the reason. */
static void add_variants(Comparison *comparison, const char *solver) {
    const Settings *settings = comparison->settings;
    olaconv_options options = settings->options;
    options.solver = solver;
    olaconv_plan *plan = NULL;
    if (settings->variants == 1 ||
        olaconv_plan_create(&plan, &comparison->operands.problem, &options) != OLACONV_OK) {
        candidates_add(&comparison->candidates, solver);
        return;
    }
    for (int index = 0; index < olaconv_plan_candidate_count(plan) && index < settings->variants;
         index++)
        candidates_add(&comparison->candidates, candidate_at(plan, index).name);
    olaconv_plan_destroy(plan);
}

static void add_permitted_solvers(Comparison *comparison, bool generic) {
    const olaconv_options *options = &comparison->settings->options;
    for (int index = 0; index < olaconv_solver_count(); index++) {
        olaconv_solver_info solver = OLACONV_SOLVER_INFO_INIT;
        if (olaconv_solver_at(index, &solver) == OLACONV_OK && solver.backend == options->backend &&
            (!options->algorithm || solver.algorithm == options->algorithm) &&
            is_generic(solver.name) == generic)
            add_variants(comparison, solver.name);
    }
}

static void time_candidates(Comparison *comparison) {
    const Settings *settings = comparison->settings;
    const int count = comparison->candidates.count;
    Job *jobs = candidates_jobs(&comparison->candidates, &comparison->operands, &settings->options);
    for (int done = 0; done < count;) {
        int end = done + measure_next_group(jobs + done, count - done, &settings->method);
        for (; done < end; done++)
            report(comparison, &jobs[done]);
    }
    free(jobs);
}

static bool compare_on_row(const Settings *settings, FILE *tsv, const Workload *workload) {
    printf("%-46s %9s %9s %10s %8s %8s %12s\n", workload->name, "ms", "estimate", "vs generic",
           "GB/s", "error", "workspace MB");
    Comparison comparison = {
        .settings = settings,
        .tsv = tsv,
        .workload = workload,
        .operands = operands_of_kind(&settings->machine, workload, settings->data),
        .fastest = unmeasured(OUTCOME_SKIPPED, ""),
        .generic_seconds = NAN,
        .acceptable = true,
    };
    comparison.pick = predict(&comparison.operands.problem, &settings->options);
    if (settings->options.solver) {
        add_variants(&comparison, settings->options.solver);
    } else {
        /* The generic solver goes first, so that each later line can be printed beside it. */
        add_permitted_solvers(&comparison, true);
        add_permitted_solvers(&comparison, false);
    }
    time_candidates(&comparison);
    if (!isnan(comparison.pick.seconds))
        printf("The planner's pick (*) takes %.2fx the time of the fastest, %s\n",
               comparison.pick.seconds / comparison.fastest.seconds, comparison.fastest.candidate);
    candidates_destroy(&comparison.candidates);
    operands_destroy(&comparison.operands);
    return comparison.acceptable;
}

bool run_solvers(const Settings *settings) {
    WorkloadList list = workloads_read(settings->file, settings->names, settings->name_count);
    OutputFile tsv = results_open_table(settings->tsv_path, "name\tsolver\tpicked");
    bool acceptable = true;
    for (int index = 0; index < list.count; index++) {
        if (index > 0)
            putchar('\n');
        acceptable &= compare_on_row(settings, tsv.stream, &list.rows[index]);
    }
    results_close(&tsv);
    free(list.rows);
    return acceptable;
}
