/* Notices filters that are outer products. */
#ifndef OLACONV_SRC_PROBLEM_SEPARATE_H
#define OLACONV_SRC_PROBLEM_SEPARATE_H

#include "src/problem/types.h"

/* What olaconv_convolve runs in place of a problem in host memory. */
typedef struct Separated {
    olaconv_problem problem;
    olaconv_weights weights;
    void *factors; /* to be freed; NULL if the problem stays as it is */
} Separated;

/* Separates the weights if they allow it, and if that could save time. The options have been read.
 */
olaconv_status separate_problem(Separated *separated, const olaconv_problem *problem,
                                const olaconv_options *options, const olaconv_weights *weights);

#endif
