/* The outline of a row of samples or taps, and the tilt that makes two of them most alike. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_ENVELOPE_H
#define OLACONV_SRC_COMPOSE_GUARD_ENVELOPE_H

#include "src/compose/guard/passes.h"

enum { CELL_VALUES = 64 };

/* A cell's *height* is the base-2 logarithm of a bound on its values, or minus infinity for zeros.
 * Tilting by a *slope* adds that much more to each cell than to the last. */
typedef struct Envelope {
    const double *values;
    int64_t count, parts;
    double *heights; /* to be freed; NULL if memory ran out */
    int64_t cells;
} Envelope;

Envelope envelope_of(const double *values, int64_t count, int64_t parts);

/* Cells from `begin` to `end`, and the greatest of their tilted heights. */
typedef struct Stretch {
    int64_t begin, end;
    double top;
} Stretch;

/* Samples rise by `slope` and taps fall by it. The rest of the taps are negligible, and so are the
 * other samples under the output cells from `begin` to `end`. */
typedef struct Tilt {
    double slope;
    Stretch samples, taps;
    int64_t begin, end;
} Tilt;

/* A value is negligible if, once tilted, it is below this share of its stretch's top. */
static const double NEGLIGIBLE = 0x1p-70;

/* For the output cell `target`, and as many of those from `begin` to `end` as can share the tilt.
 * Those are none if no slope brings the target's terms near the product of the two tops. */
Tilt choose_tilt(const Envelope *samples, const Envelope *taps, int64_t begin, int64_t target,
                 int64_t end);

#endif
