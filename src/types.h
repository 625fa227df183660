/* Which element types go together, and the settings that depend on them. */
#ifndef OLACONV_SRC_TYPES_H
#define OLACONV_SRC_TYPES_H

#include "internal/error.h"

/* For a problem with checked tensors. Writes out input_scale. */
olaconv_status read_types(olaconv_problem *problem);

/* The output's type, given what the caller has left in output.dtype. */
olaconv_dtype output_dtype_for(const olaconv_problem *problem);

#endif
