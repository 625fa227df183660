#include "src/compose/guard/envelope.h"

#include <stdlib.h>

/* In bits: for a cell; how far the samples beside the target's may rise above those; and how far
 * its largest term may lie below the product of the tops. */
static const double STEEPEST = 8, HEADROOM = 1, MOST_SHORTFALL = 7;

Envelope envelope_of(const double *values, int64_t count, int64_t parts) {
    const int64_t cells = divide_up(count, CELL_VALUES);
    const Envelope envelope = {values, count, parts, malloc((size_t)cells * sizeof(double)), cells};
    for (int64_t cell = 0; envelope.heights && cell < cells; cell++) {
        const int64_t end = smaller((cell + 1) * CELL_VALUES, count) * parts;
        double largest = 0;
        for (int64_t i = cell * CELL_VALUES * parts; i < end; i++)
            largest = fabs(values[i]) > largest ? fabs(values[i]) : largest;
        envelope.heights[cell] = largest > 0 ? log2(largest) : -INFINITY;
    }
    return envelope;
}

static double tilted_height(const Envelope *envelope, double slope, int64_t cell) {
    return envelope->heights[cell] + slope * (double)cell;
}

static int64_t highest_cell(const Envelope *envelope, double slope, int64_t begin, int64_t end) {
    int64_t highest = begin;
    double top = -INFINITY;
    for (int64_t cell = begin; cell < end; cell++) {
        if (tilted_height(envelope, slope, cell) > top) {
            top = tilted_height(envelope, slope, cell);
            highest = cell;
        }
    }
    return highest;
}

/* Without the negligible cells at its ends. Within a cell, the tilt adds up to one slope more. */
static Stretch stretch_of(const Envelope *envelope, double slope, int64_t begin, int64_t end) {
    const double top = tilted_height(envelope, slope, highest_cell(envelope, slope, begin, end));
    const double least = top + log2(NEGLIGIBLE) - fabs(slope);
    while (tilted_height(envelope, slope, begin) < least)
        begin++;
    while (tilted_height(envelope, slope, end - 1) < least)
        end--;
    return (Stretch){begin, end, top};
}

/* The mean cell, weighted by the tilted values. */
static double centre_of(const Envelope *envelope, double slope) {
    const double top =
        tilted_height(envelope, slope, highest_cell(envelope, slope, 0, envelope->cells));
    double mass = 0, moment = 0;
    for (int64_t cell = 0; cell < envelope->cells; cell++) {
        const double depth = top - tilted_height(envelope, slope, cell);
        const double weight = depth < 16 ? exp2f((float)-depth) : 0;
        mass += weight;
        moment += weight * (double)cell;
    }
    return moment / mass;
}

/* The error follows the largest sample times the sum of the taps. The logarithm of that is convex
 * in the slope, and least where the largest sample meets the taps' centre. Bisection gives it few
 * bits, so that its multiples are exact. */
static double best_slope(const Envelope *samples, const Envelope *taps, int64_t target,
                         int64_t last) {
    double slope = 0;
    for (int bisection = 1; ldexp(STEEPEST, -bisection) * (double)taps->cells > 0.1; bisection++) {
        const int64_t largest = highest_cell(samples, slope, target, last) - target;
        slope +=
            ldexp((double)largest > centre_of(taps, -slope) ? -STEEPEST : STEEPEST, -bisection);
    }
    return slope;
}

Tilt choose_tilt(const Envelope *samples, const Envelope *taps, int64_t begin, int64_t target,
                 int64_t end) {
    /* An output cell reads one more cell of samples than the taps have. */
    int64_t first = target, last = smaller(target + taps->cells + 1, samples->cells);
    double term = -INFINITY;
    for (int64_t cell = 0; cell < taps->cells; cell++) {
        const double height = samples->heights[target + cell] + taps->heights[cell];
        term = height > term ? height : term;
    }
    if (isinf(term))
        return (Tilt){0};

    Tilt tilt = {.slope = best_slope(samples, taps, target, last)};
    const double top = stretch_of(samples, tilt.slope, first, last).top;
    tilt.taps = stretch_of(taps, -tilt.slope, 0, taps->cells);
    if (top - tilt.slope * (double)target + tilt.taps.top > term + MOST_SHORTFALL)
        return (Tilt){0};
    while (first > begin && tilted_height(samples, tilt.slope, first - 1) <= top + HEADROOM)
        first--;
    while (last < smaller(end + taps->cells, samples->cells) &&
           tilted_height(samples, tilt.slope, last) <= top + HEADROOM)
        last++;
    tilt.samples = stretch_of(samples, tilt.slope, first, last);
    tilt.begin = larger(first, tilt.samples.begin - tilt.taps.end);
    tilt.end = smaller(last == samples->cells ? end : last - taps->cells,
                       tilt.samples.end - tilt.taps.begin);
    return tilt;
}
