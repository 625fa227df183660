/* Runs a line's passes. line.h has the mathematics. */
#include "fft/cpu/transform/butterflies.h"
#include "fft/cpu/transform/line.h"

enum { NEAR_VECTORS = NEAR_CACHE_BYTES / sizeof(Complex) };

/* Butterflies fetch a cache line for this many bytes of their own. A tile's passes then bring in
 * about its input and its output. */
enum { BYTES_PER_FETCH = 256 };

/* One pass over neighbouring remainders, in each of some lines. */
typedef struct PassRange {
    Complex *data;
    int64_t lines, pitch;
    int64_t remainders, span;
    const Real *twiddles; /* NULL where all are 1 */
    Lookahead *ahead;
} PassRange;

static inline Complex twiddle_at(const Real *twiddles, int leg) {
    const Vector zero = {0};
    return (Complex){twiddles[2 * leg - 2] - zero, twiddles[2 * leg - 1] - zero};
}

/* An inverse DFT is a forward one whose results are counted backwards. */
SPECIALISED void run_butterfly(int radix, bool is_inverse, Complex *data, int64_t span,
                               const Real *twiddles, Lookahead *ahead) {
    if (ahead)
        lookahead_fetch(ahead, (int)divide_up(radix * (int64_t)sizeof(Complex), BYTES_PER_FETCH));
    Complex x[MAX_RADIX];
    UNROLLED for (int leg = 0; leg < radix; leg++) {
        x[leg] = (Complex){data[leg * span].real, data[leg * span].imaginary};
        if (!is_inverse && twiddles && leg > 0)
            x[leg] = times(x[leg], twiddle_at(twiddles, leg));
    }
    butterfly(radix, x);
    UNROLLED for (int leg = 0; leg < radix; leg++) {
        Complex result = x[is_inverse && leg > 0 ? radix - leg : leg];
        if (is_inverse && twiddles && leg > 0)
            result = times_conjugate(result, twiddle_at(twiddles, leg));
        data[leg * span].real = result.real;
        data[leg * span].imaginary = result.imaginary;
    }
}

SPECIALISED void run_range(int radix, bool is_inverse, PassRange range) {
    const int64_t span = range.span;
    for (int64_t line = 0; line < range.lines; line++) {
        Complex *data = range.data + line * range.pitch;
        if (!range.twiddles) {
            for (int64_t j = 0; j < span; j++)
                run_butterfly(radix, is_inverse, data + j, span, NULL, range.ahead);
            continue;
        }
        const Real *twiddles = range.twiddles;
        for (int64_t left = range.remainders * span, in_remainder = span; left > 0; left--) {
            run_butterfly(radix, is_inverse, data++, span, twiddles, range.ahead);
            if (--in_remainder == 0) {
                in_remainder = span;
                data += (radix - 1) * span;
                twiddles += 2 * (radix - 1);
            }
        }
    }
}

#define DEFINE_PASSES(radix)                                                                       \
    static void forward_##radix(const PassRange *range) {                                          \
        run_range(radix, false, *range);                                                           \
    }                                                                                              \
    static void inverse_##radix(const PassRange *range) {                                          \
        run_range(radix, true, *range);                                                            \
    }

DEFINE_PASSES(2)
DEFINE_PASSES(3)
DEFINE_PASSES(4)
DEFINE_PASSES(5)
DEFINE_PASSES(6)
DEFINE_PASSES(8)
DEFINE_PASSES(10)

static void (*const passes[MAX_RADIX + 1][2])(const PassRange *range) = {
    [2] = {forward_2, inverse_2},    [3] = {forward_3, inverse_3}, [4] = {forward_4, inverse_4},
    [5] = {forward_5, inverse_5},    [6] = {forward_6, inverse_6}, [8] = {forward_8, inverse_8},
    [10] = {forward_10, inverse_10},
};

SPECIALISED void run_pass(const Line *line, bool is_inverse, int index, const Lines *lines,
                          int64_t first, int64_t count) {
    const Pass *pass = &line->passes[index];
    const Real *twiddles =
        (const Real *)line->twiddles + 2 * (pass->remainders - 1 + first * (pass->radix - 1));
    const PassRange range = {lines->data,
                             lines->count,
                             lines->pitch,
                             count,
                             pass->span * lines->width,
                             index > 0 || line->is_twisted ? twiddles : NULL,
                             lines->ahead};
    passes[pass->radix][is_inverse](&range);
}

/* The passes from `first` on, for one of that pass's remainders, which starts at lines->data. One
 * that is too long for the first cache is finished a part at a time. */
static void run_remainder(const Line *line, bool is_inverse, int first, int64_t remainder,
                          const Lines *lines) {
    const Pass *pass = &line->passes[first];
    const int64_t part = pass->span * lines->width;
    if (part * pass->radix > NEAR_VECTORS && first + 1 < line->pass_count) {
        if (!is_inverse)
            run_pass(line, false, first, lines, remainder, 1);
        for (int leg = 0; leg < pass->radix; leg++)
            run_remainder(
                line, is_inverse, first + 1, remainder * pass->radix + leg,
                &(Lines){(Complex *)lines->data + leg * part, 1, 0, lines->width, lines->ahead});
        if (is_inverse)
            run_pass(line, true, first, lines, remainder, 1);
        return;
    }
    for (int done = first; done < line->pass_count; done++) {
        const int index = is_inverse ? line->pass_count - 1 - (done - first) : done;
        const int64_t count = first == 0 ? line->passes[index].remainders
                                         : line->passes[index].remainders / pass->remainders;
        run_pass(line, is_inverse, index, lines, remainder * count, count);
    }
}

/* Short lines go several at a time, so that a pass need not wait for the last one's results. */
static void run_lines(const Line *line, bool is_inverse, const Lines *lines) {
    if (line->pass_count == 0)
        return;
    const int64_t at_once = line->length * lines->width <= NEAR_VECTORS / 4 ? 4 : 1;
    for (int64_t first = 0; first < lines->count; first += at_once)
        run_remainder(line, is_inverse, 0, 0,
                      &(Lines){(Complex *)lines->data + first * lines->pitch,
                               smaller(at_once, lines->count - first), lines->pitch, lines->width,
                               lines->ahead});
}

static void forward(const Line *line, const Lines *lines) {
    run_lines(line, false, lines);
}

static void inverse(const Line *line, const Lines *lines) {
    run_lines(line, true, lines);
}

const LineKernels IN_THIS_BUILD(line_kernels) = {forward, inverse};
