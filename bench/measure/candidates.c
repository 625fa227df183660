#include "bench/measure/candidates.h"
#include "bench/common/report.h"

#include <string.h>

/* A candidate is competitive if its estimate is within this factor of the pick's. A solver's best
 * candidate may be a little slower still, since timing it then costs almost nothing. */
static const double COMPETITIVE_FACTOR = 10, NEGLIGIBLE_SECONDS = 1e-3;

int candidates_add(CandidateList *list, const char *name) {
    for (int index = 0; index < list->count; index++)
        if (strcmp(list->names[index], name) == 0)
            return index;
    list->names = resize(list->names, list->count + 1, NAME_BYTES);
    snprintf(list->names[list->count], NAME_BYTES, "%s", name);
    return list->count++;
}

olaconv_candidate candidate_at(const olaconv_plan *plan, int index) {
    olaconv_candidate candidate = OLACONV_CANDIDATE_INIT;
    if (olaconv_plan_candidate(plan, index, &candidate) != OLACONV_OK)
        die(EXIT_FAILURE, "%s", olaconv_last_error());
    return candidate;
}

void candidates_add_competitive(CandidateList *list, const olaconv_plan *plan, int variants) {
    const double limit = COMPETITIVE_FACTOR * candidate_at(plan, 0).estimated_seconds;
    for (int index = 0; index < olaconv_plan_candidate_count(plan); index++) {
        const olaconv_candidate candidate = candidate_at(plan, index);
        int better_variants = 0;
        for (int before = 0; before < index; before++)
            better_variants += strcmp(candidate_at(plan, before).solver, candidate.solver) == 0;
        if (better_variants < variants &&
            candidate.estimated_seconds <= limit + (better_variants ? 0 : NEGLIGIBLE_SECONDS))
            candidates_add(list, candidate.name);
    }
}

Job *candidates_jobs(const CandidateList *list, const Operands *operands,
                     const olaconv_options *options) {
    Job *jobs = resize(NULL, list->count, sizeof *jobs);
    for (int index = 0; index < list->count; index++) {
        jobs[index] = (Job){.operands = operands, .options = *options};
        jobs[index].options.solver = list->names[index];
    }
    return jobs;
}

void candidates_destroy(CandidateList *list) {
    free(list->names);
}
