/* The one FFT that the CPU has. It transforms *lines* whose points are complex vectors, so each
 * lane is a transform of its own, and no butterfly moves data between lanes.
 *
 * A line of n points is a polynomial modulo x^n - c, and its transform is the values at the n roots
 * of c. A pass of radix r splits each remainder into r that are r times as short. All of one
 * remainder's butterflies have the same twiddles, and any c of magnitude 1 costs the same:
 *
 *     plain     c = 1   frequency f is at exp(-2 pi i f / n): the DFT, for cyclic products
 *     twisted   c = i   frequency f is at exp(-2 pi i (f - 1/4) / n)
 *
 * Modulo x^n - i, a real polynomial of 2n terms has the points a[j] + i a[j + n], and loses
 * nothing. So a twisted line of n points convolves 2n real samples, wrapping with a change of sign.
 *
 * Frequencies end up with their digits reversed, and the inverse takes them so. */
#ifndef OLACONV_FFT_CPU_TRANSFORM_LINE_H
#define OLACONV_FFT_CPU_TRANSFORM_LINE_H

#include "fft/cpu/transform/lookahead.h"
#include "internal/solver.h"

enum { MAX_RADIX = 10, MAX_PASSES = 20 };

/* What every core's first cache holds, with room to spare. */
enum { NEAR_CACHE_BYTES = 32 * 1024 };

typedef struct Pass {
    int radix;
    int32_t remainders; /* that it splits: the product of the earlier radices */
    int32_t span;       /* the points between a butterfly's legs */
} Pass;

typedef struct Line {
    int64_t length;
    bool is_twisted;
    int pass_count;
    Pass passes[MAX_PASSES];
    /* Complex. A pass has radix - 1 for each remainder, from index remainders - 1 on. */
    void *twiddles;
    int32_t *frequencies; /* at each place of the result */
} Line;

/* `length` is a product of 2, 3 and 5 below 2^31. False if memory runs out; the line must be
 * destroyed either way. */
bool line_create(Line *line, int64_t length, bool is_twisted, olaconv_dtype dtype);

/* Accepts a line of all zeros. */
void line_destroy(Line *line);

/* For one line in the first cache. The unit is a *step*: what one point costs in a pass of
 * radix 4. */
double line_cost(int64_t length);

/* The powers of exp(-2 pi i turn / order). */
typedef struct Powers {
    int64_t turn, order;
    int64_t count;
    bool skips_one; /* the exponents start at 1, not 0 */
} Powers;

/* Writes them to a table of [power][part][lanes] reals, from the real at `index` on. */
void write_powers(void *table, olaconv_dtype dtype, int64_t index, int64_t lanes, Powers powers);

/* Memory for `count` complex vectors, which free() takes back. NULL if there is none. */
void *allocate_vectors(int64_t count, olaconv_instructions instructions);

/* Lengths are counted in complex vectors. */
typedef struct Lines {
    void *data;
    int64_t count, pitch;
    int64_t width;    /* of a point: that many lines are interleaved in each */
    Lookahead *ahead; /* or NULL */
} Lines;

typedef struct LineKernels {
    void (*forward)(const Line *line, const Lines *lines);
    void (*inverse)(const Line *line, const Lines *lines); /* leaves a factor of the length */
} LineKernels;

#endif
