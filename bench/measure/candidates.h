/* Several candidates of the planner on one problem, to be timed against each other. */
#ifndef OLACONV_BENCH_CANDIDATES_H
#define OLACONV_BENCH_CANDIDATES_H

#include "bench/measure/measure.h"

/* Starts as {0}. Each name is a solver or a solver:variant, as options.solver takes them. */
typedef struct CandidateList {
    char (*names)[NAME_BYTES];
    int count;
} CandidateList;

/* Gives the name's index, and adds the name only if it is new. */
int candidates_add(CandidateList *list, const char *name);

/* Adds those of a plan's candidates that could be the fastest: each solver's best `variants`, less
 * those estimated to be far slower than the planner's pick. */
void candidates_add_competitive(CandidateList *list, const olaconv_plan *plan, int variants);

/* One job for each name, in an array to be freed. The jobs point into the list. */
Job *candidates_jobs(const CandidateList *list, const Operands *operands,
                     const olaconv_options *options);

void candidates_destroy(CandidateList *list);

/* Index 0 is the planner's pick. Dies if the index is out of range. */
olaconv_candidate candidate_at(const olaconv_plan *plan, int index);

#endif
