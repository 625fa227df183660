/* Settles a plan's backend, chunks and solver. */
#ifndef OLACONV_SRC_API_CHOICE_H
#define OLACONV_SRC_API_CHOICE_H

#include "src/api/plan.h"

/* True if the planner may take the CPU or a GPU. */
bool backend_is_open(const olaconv_problem *problem, const olaconv_options *options);

/* Takes a plan with only its problem, and sets up the best candidate that can be. */
olaconv_status plan_choose(olaconv_plan *plan, const olaconv_options *options);

/* Frees what plan_choose gave a plan, however far it came. */
void plan_release_choice(olaconv_plan *plan);

#endif
