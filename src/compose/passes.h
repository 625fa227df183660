/* The pointwise passes that wrappers put on either side of a solver. In a pass's geometry, each sum
 * is the extended input's sample at the output's position less the pad. */
#ifndef OLACONV_SRC_COMPOSE_PASSES_H
#define OLACONV_SRC_COMPOSE_PASSES_H

#include "internal/solver.h"
#include "src/compose/layout.h"

BEGIN_C_LINKAGE

/* What a pass makes of each sample before its epilogue. */
typedef enum Reading {
    READ_SAMPLES,
    READ_PRESENT,   /* 0 in place of one that is missing */
    READ_PRESENCE,  /* 1, or 0 if it is missing */
    READ_QUOTIENTS, /* divides it by the one that lies a whole batch further on */
} Reading;

static inline Reading reading_of(const Candidate *pass) {
    return (Reading)pass->parameters[0];
}

static inline bool meets_boundary(const Geometry *pass) {
    bool meets = false;
    for (int axis = 0; axis < AXES; axis++)
        meets |= pass->axis[axis].pad != 0 || pass->axis[axis].output > pass->axis[axis].input;
    return meets;
}

static inline HOST_DEVICE double unless_missing(Reading reading, const Missing *missing,
                                                double sample) {
    return is_missing(missing, sample) ? 0 : reading == READ_PRESENCE ? 1 : sample;
}

static inline HOST_DEVICE double quotient_or_nan(double dividend, double divisor) {
    return divisor == 0 ? (double)NAN : dividend / divisor;
}

/* Fills `inner`'s input from the request's extended input, from the coordinates `first` on. These
 * two give NULL if the pass cannot be planned. */
Node *plan_loading(const Request *request, const Geometry *inner, const int64_t first[AXES],
                   Reading reading);

/* Makes the request's results from `inner`'s sums, which may go on beyond them. */
Node *plan_finishing(const Request *request, const Geometry *inner, Reading reading);

/* Copies `inner`'s results, which are the request's, to where the request has them. */
Node *plan_storing(const Request *request, const Geometry *inner);

/* Writes the results of a problem whose sums have no terms. Its input is a single zero, of the
 * sums' type. */
Node *plan_empty_sums(const Request *request, const Geometry *geometry);

/* A pass is quick beside the solver, so it adds nothing to the call's progress. */
olaconv_status run_pass(const Job *job, int index, const void *input, void *output);

END_C_LINKAGE

#endif
