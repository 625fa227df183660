/* Checks a caller's data and, if it is on a GPU, brings it to the host. */
#ifndef OLACONV_SRC_VERIFY_OPERANDS_H
#define OLACONV_SRC_VERIFY_OPERANDS_H

#include "runtime/error.h"
#include "src/verify/array.h"

/* Starts as all zeros. */
typedef struct Operands {
    Array input, values, bias, scales, output;
    Array filter; /* the values, or if those are factors, a shape without data */
    void *input_copy, *filter_copy, *bias_copy, *scales_copy, *output_copy;
} Operands;

/* `device` is a CUDA ordinal or NO_DEVICE. Whatever these return, call operands_release. */
olaconv_status operands_fetch_sources(Operands *operands, const olaconv_problem *problem,
                                      int device, const void *input,
                                      const olaconv_weights *weights);
olaconv_status operands_fetch_output(Operands *operands, const olaconv_problem *problem, int device,
                                     const void *output);

void operands_release(Operands *operands);

#endif
