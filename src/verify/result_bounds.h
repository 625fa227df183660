/* Carries the bounds on sums through the epilogue and the rounding to the output's type. */
#ifndef OLACONV_SRC_VERIFY_RESULT_BOUNDS_H
#define OLACONV_SRC_VERIFY_RESULT_BOUNDS_H

#include "src/verify/bounds.h"
#include "src/verify/result.h"

/* Adds one member of a window, whose sum is within `of_sum`, to a bound that started as zero. */
void add_member_bound(Bound *window, const Reference *reference, const Member *member,
                      Bound of_sum);

/* The bound on a stored result, given the one before it was rounded to the output's type. */
Bound stored_bound(const Reference *reference, Bound unrounded, const double *expected);

/* One part of an output less the reference's. Infinite unless both are finite, or agree, or the
 * output has overflowed where the reference is at the end of its type's range. */
double stored_difference(const Reference *reference, double actual, double expected);

#endif
