/* Validates a caller's problem. */
#ifndef OLACONV_SRC_PROBLEM_H
#define OLACONV_SRC_PROBLEM_H

#include "internal/error.h"

/* Copies and checks a problem, and writes out its defaults: groups, steps and dilations are at
 * least 1 afterwards. The rest of src/ takes only problems that have passed through here. */
olaconv_status read_problem(olaconv_problem *ours, const olaconv_problem *theirs);

#endif
