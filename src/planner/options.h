/* Validates a caller's options. */
#ifndef OLACONV_SRC_PLANNER_OPTIONS_H
#define OLACONV_SRC_PLANNER_OPTIONS_H

#include "runtime/error.h"

/* Copies and checks them. NULL options are the defaults, and a named solver sets the backend. */
olaconv_status read_options(olaconv_options *ours, const olaconv_options *theirs);

#endif
