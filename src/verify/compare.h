/* Compares an output with the reference, under an algorithm's bounds. */
#ifndef OLACONV_SRC_VERIFY_COMPARE_H
#define OLACONV_SRC_VERIFY_COMPARE_H

#include "internal/solver.h"
#include "olaconv/verify.h"
#include "src/verify/reference.h"
#include "src/verify/sample.h"

/* Fills a report that has only its algorithm. A mismatch is not a failure here. */
olaconv_status compare_outputs(Reference *reference, const Sample *sample, Arithmetic arithmetic,
                               bool checks_promise, olaconv_report *report);

#endif
