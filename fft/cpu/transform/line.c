/* Chooses a line's passes and fills its tables. */
#include "fft/cpu/transform/line.h"

#include "internal/cpu/builds.h"
#include "internal/cpu/reals.h"

#include <math.h>
#include <stdlib.h>

/* A pass costs about the same at any radix, so there are as few as can be: eights, with a spare two
 * joined to a three or a five. The largest comes early, where a plain line has no twiddles. */
static int next_radix(int64_t length) {
    const int twos = __builtin_ctzll((unsigned long long)length);
    if (twos % 3 == 1 && length % 3 == 0)
        return 6;
    if (twos % 3 == 1 && length % 5 == 0)
        return 10;
    if (twos >= 3 && twos != 4)
        return 8;
    if (length % 5 == 0)
        return 5;
    if (twos >= 2)
        return 4;
    return length % 3 == 0 ? 3 : 2;
}

double line_cost(int64_t length) {
    static const double per_point[] = {
        [2] = 0.8, [3] = 0.9, [4] = 1, [5] = 1.3, [6] = 1.25, [8] = 1.4, [10] = 1.85};
    const double per_pass = 6;
    double cost = 0;
    for (int32_t rest = (int32_t)length; rest > 1;) {
        const int radix = next_radix(rest);
        cost += per_pass + (double)length * per_point[radix];
        rest /= radix;
    }
    return cost;
}

/* exp(-2 pi i turn / order). Whole quarter turns are taken off in integers, so the angle that is
 * rounded is at most pi / 4, and the roots on the axes are exact. */
static Weight root_of_unity(int64_t turn, int64_t order) {
    const double quarter_turn = 1.57079632679489661923;
    turn = (turn % order + order) % order;
    const int64_t quarters = (4 * turn + order / 2) / order;
    const double angle = quarter_turn * ((double)(4 * turn - quarters * order) / (double)order);
    Weight root = {cos(angle), -sin(angle)};
    for (int64_t quarter = 0; quarter < quarters; quarter++)
        root = (Weight){root.imaginary, -root.real};
    return root;
}

static Weight product_of(Weight a, Weight b) {
    return (Weight){a.real * b.real - a.imaginary * b.imaginary,
                    a.real * b.imaginary + a.imaginary * b.real};
}

/* Products are much quicker than sines. Repeated ones in double precision are right to a float. */
static void write_float_powers(float *table, int64_t lanes, Powers powers) {
    const Weight root = root_of_unity(powers.turn, powers.order);
    Weight power = powers.skips_one ? root : (Weight){1, 0};
    for (int64_t index = 0; index < powers.count; index++, power = product_of(power, root)) {
        table[2 * index * lanes] = (float)power.real;
        table[(2 * index + 1) * lanes] = (float)power.imaginary;
    }
}

/* A double can bear one product: of a power from the first run and the one that starts its own. */
static void write_double_powers(double *table, int64_t lanes, Powers powers) {
    enum { RUN = 16 };
    Weight first_run[RUN], start = {1, 0};
    for (int64_t index = 0; index < powers.count; index++) {
        if (index < RUN)
            first_run[index] =
                root_of_unity((index + powers.skips_one) * powers.turn, powers.order);
        else if (index % RUN == 0)
            start = root_of_unity(index * powers.turn, powers.order);
        const Weight power = product_of(start, first_run[index % RUN]);
        table[2 * index * lanes] = power.real;
        table[(2 * index + 1) * lanes] = power.imaginary;
    }
}

void write_powers(void *table, olaconv_dtype dtype, int64_t index, int64_t lanes, Powers powers) {
    if (is_double(dtype))
        write_double_powers((double *)table + index, lanes, powers);
    else
        write_float_powers((float *)table + index, lanes, powers);
}

/* Before a pass, frequencies[b] holds the digits that all of remainder b's frequencies end in. */
static void add_pass(Line *line, int32_t remainders, olaconv_dtype dtype) {
    const int radix = next_radix(line->length / remainders);
    line->passes[line->pass_count++] =
        (Pass){radix, remainders, (int32_t)(line->length / remainders / radix)};
    for (int64_t remainder = remainders - 1; remainder >= 0; remainder--) {
        const int64_t frequency = line->frequencies[remainder];
        write_powers(line->twiddles, dtype, 2 * (remainders - 1 + remainder * (radix - 1)), 1,
                     (Powers){4 * frequency - line->is_twisted, INT64_C(4) * remainders * radix,
                              radix - 1, true});
        for (int leg = 0; leg < radix; leg++)
            line->frequencies[remainder * radix + leg] = (int32_t)frequency + leg * remainders;
    }
}

bool line_create(Line *line, int64_t length, bool is_twisted, olaconv_dtype dtype) {
    *line = (Line){.length = length,
                   .is_twisted = is_twisted,
                   .twiddles = malloc((size_t)(2 * length * real_bytes(dtype))),
                   .frequencies = calloc((size_t)length, sizeof(int32_t))};
    if (!line->twiddles || !line->frequencies)
        return false;
    for (int32_t remainders = 1; remainders < length;
         remainders *= line->passes[line->pass_count - 1].radix)
        add_pass(line, remainders, dtype);
    return true;
}

void line_destroy(Line *line) {
    free(line->twiddles);
    free(line->frequencies);
}

void *allocate_vectors(int64_t count, olaconv_instructions instructions) {
    const size_t bytes = (size_t)vector_bytes(instructions);
    return aligned_alloc(bytes, (size_t)count * 2 * bytes);
}
