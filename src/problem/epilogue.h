/* Validates a problem's bias, activation and pooling. */
#ifndef OLACONV_SRC_PROBLEM_EPILOGUE_H
#define OLACONV_SRC_PROBLEM_EPILOGUE_H

#include "runtime/error.h"

/* For a problem with checked operands. Writes out the pool's windows and steps, as 1 if unused. */
olaconv_status read_epilogue(olaconv_problem *problem);

/* Turns the shape of the outputs into that of the pooled results. */
olaconv_status pool_shape(const olaconv_problem *problem, int64_t shape[OLACONV_MAX_RANK]);

#endif
