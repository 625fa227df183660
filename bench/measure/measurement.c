#include "bench/measure/measurement.h"
#include "bench/common/report.h"

#include <math.h>

Measurement unmeasured(Outcome outcome, const char *note) {
    Measurement result = {
        .candidate = "-",
        .estimated_seconds = NAN,
        .relative_l2_error = NAN,
        .workspace_bytes = NAN,
        .filter_bytes = NAN,
        .bytes_per_second = NAN,
    };
    abandon(&result, outcome, note);
    return result;
}

void abandon(Measurement *measurement, Outcome outcome, const char *note) {
    measurement->outcome = outcome;
    measurement->seconds = NAN;
    snprintf(measurement->note, sizeof measurement->note, "%s", note);
}

bool is_acceptable(const Measurement *measurement) {
    return measurement->outcome != OUTCOME_WRONG && measurement->outcome != OUTCOME_FAILED;
}

const char *outcome_name(Outcome outcome) {
    static const char *const names[] = {
        [OUTCOME_OK] = "ok",       [OUTCOME_SKIPPED] = "skipped", [OUTCOME_DECLINED] = "declined",
        [OUTCOME_WRONG] = "WRONG", [OUTCOME_FAILED] = "FAILED",
    };
    return names[outcome];
}

void write_measurement_header(FILE *tsv) {
    fputs("status\tcandidate\tms\testimate_ms\terror\tworkspace_bytes\tfilter_bytes\tgb_per_"
          "s\tnote\n",
          tsv);
}

void write_measurement(FILE *tsv, const Measurement *measurement) {
    fprintf(tsv, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t", outcome_name(measurement->outcome),
            measurement->candidate, format_figure("%.5g", 1e3 * measurement->seconds).text,
            format_figure("%.5g", 1e3 * measurement->estimated_seconds).text,
            format_figure("%.2e", measurement->relative_l2_error).text,
            format_figure("%.0f", measurement->workspace_bytes).text,
            format_figure("%.0f", measurement->filter_bytes).text,
            format_figure("%.5g", 1e-9 * measurement->bytes_per_second).text);
    for (const char *letter = measurement->note; *letter; letter++)
        fputc(*letter == '\t' || *letter == '\n' ? ' ' : *letter, tsv);
    fputs(measurement->note[0] ? "\n" : "-\n", tsv);
}
