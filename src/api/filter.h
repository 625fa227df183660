/* Weights in the form that one solver reads. */
#ifndef OLACONV_SRC_API_FILTER_H
#define OLACONV_SRC_API_FILTER_H

#include "src/api/plan.h"
#include "src/host/staging.h"

/* Holds its own copy of all that it needs from its plan, which it may outlive. */
struct olaconv_filter {
    olaconv_problem problem;
    Reduction reduction;
    char name[NAME_BYTES]; /* of its plan's candidate */
    int ordinal;
    const Driver *driver;
    WorkSettings work;
    bool is_incomplete;
    Node *tree;
    void *prepared;
    void *bias, *scales; /* copies of the caller's, with halves widened; or NULL */
    /* For host weights on the CUDA backend. They go up on a stream of their own, which waits for
     * none of the program's. */
    Staging staged_values, staged_bias, staged_scales;
    struct CUstream_st *upload_stream;
};

/* Makes a filter out of the caller's own weights, if the plan's solver can read them as they lie
 * and the output does not overwrite them. It owns nothing, and lasts as long as they and the plan.
 */
bool filter_borrow(olaconv_filter *filter, const olaconv_plan *plan, const olaconv_weights *weights,
                   const void *output);

/* Refuses a filter whose layout is not the one that the plan's solver reads. */
olaconv_status filter_check_layout(const olaconv_filter *filter, const olaconv_plan *plan);

#endif
