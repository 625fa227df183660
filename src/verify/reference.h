/* The definition of the operation, one output at a time. It reads only the public problem and
 * shares no index code with any solver, so that no mistake can be made on both sides. */
#ifndef OLACONV_SRC_VERIFY_REFERENCE_H
#define OLACONV_SRC_VERIFY_REFERENCE_H

#include "src/problem/types.h"
#include "src/verify/operands.h"

/* The arrays hold real parts first, then any imaginary parts. */
typedef struct Reference {
    const olaconv_problem *problem;
    const Array *input, *filter, *values, *biases, *scales;
    double fill[2]; /* as held_fill has it */
    int64_t length; /* the taps that make one output, over all of a group's input channels */
    double *taps; /* of the selected channel, scaled, reversed and conjugated as the problem says */
    double *samples;   /* under those taps, for the latest output */
    double *products;  /* those that sum to the output's real part, then to its imaginary part */
    bool *has_no_term; /* for each of the samples, which is then 0 */
    /* With missing data: the sum of the taps that have a term, and that of their magnitudes. */
    double weight, weight_magnitudes;
    /* With quantised input, those three hold whole numbers: unscaled taps, and samples less the
     * zero point. `gain` then has both scales; otherwise it is 1. */
    double gain;
    double bias[2]; /* of the selected channel, in the units of its sums */
} Reference;

static inline bool sums_in_double(const Reference *reference) {
    return is_double(reference->filter->dtype);
}

/* The real taps, and equally the real products in one part of an output. */
static inline int64_t reference_term_count(const Reference *reference) {
    return reference->length * reference->filter->parts;
}

olaconv_status reference_create(Reference *reference, const olaconv_problem *problem,
                                const Operands *operands);
void reference_destroy(Reference *reference);

void reference_select_channel(Reference *reference, int64_t output_channel);

/* The sum for an output of the selected channel, before any division by `weight`. Writes one real
 * for each part. */
void reference_evaluate(Reference *reference, const Index *output, double *value);

/* The first of the input channels that an output channel reads. */
int64_t reference_first_source(const Reference *reference, int64_t output_channel);

#endif
