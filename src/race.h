/* Times a ranking's best candidates against each other, on scratch memory. */
#ifndef OLACONV_SRC_RACE_H
#define OLACONV_SRC_RACE_H

#include "src/plan.h"

enum { MAX_RUNNERS = 24 };

/* The indices of the entries that could well be the fastest, in order. Returns how many. */
int race_entrants(const Ranking *ranking, int entrants[MAX_RUNNERS]);

/* Takes a plan that has been ranked, with its GPU as the current one. The time is infinite if
 * nothing could run, as when there is no room for the scratch. */
olaconv_status race(const olaconv_plan *plan, const olaconv_options *options, int *winner,
                    double *seconds);

#endif
