/* The forward transform of one bundle, in one precision: decimation in frequency, in place. It
 * leaves the frequencies in digit-reversed order, which the store that follows undoes for free. */
#ifndef OLACONV_FFT_CPU_BUTTERFLY_TEMPLATE_H
#define OLACONV_FFT_CPU_BUTTERFLY_TEMPLATE_H

#include "fft/cpu/sweep.h"
#include "internal/cpu/vector.h"

/* One point of each line in a bundle. */
typedef struct Point {
    Vector real, imaginary;
} Point;

SPECIALISED Point plus(Point a, Point b) {
    return (Point){a.real + b.real, a.imaginary + b.imaginary};
}

SPECIALISED Point minus(Point a, Point b) {
    return (Point){a.real - b.real, a.imaginary - b.imaginary};
}

SPECIALISED Point scaled(Point a, Real factor) {
    return (Point){a.real * factor, a.imaginary * factor};
}

SPECIALISED Point times(Point a, Point b) {
    return (Point){a.real * b.real - a.imaginary * b.imaginary,
                   a.real * b.imaginary + a.imaginary * b.real};
}

SPECIALISED Point twiddled(Point a, const Real twiddle[2]) {
    return (Point){a.real * twiddle[0] - a.imaginary * twiddle[1],
                   a.real * twiddle[1] + a.imaginary * twiddle[0]};
}

/* Frequencies k and radix - k are even - i * odd and even + i * odd. */
SPECIALISED void mirror(Point *low, Point *high, Point even, Point odd) {
    *low = (Point){even.real + odd.imaginary, even.imaginary - odd.real};
    *high = (Point){even.real - odd.imaginary, even.imaginary + odd.real};
}

SPECIALISED void butterfly_2(Point legs[]) {
    const Point sum = plus(legs[0], legs[1]);
    legs[1] = minus(legs[0], legs[1]);
    legs[0] = sum;
}

SPECIALISED void butterfly_3(Point legs[]) {
    const Real sine = (Real)0.86602540378443864676; /* of a third of a turn */
    const Point sum = plus(legs[1], legs[2]), difference = minus(legs[1], legs[2]);
    mirror(&legs[1], &legs[2], minus(legs[0], scaled(sum, (Real)0.5)), scaled(difference, sine));
    legs[0] = plus(legs[0], sum);
}

SPECIALISED void butterfly_4(Point legs[]) {
    const Point even_sum = plus(legs[0], legs[2]), odd_sum = plus(legs[1], legs[3]);
    mirror(&legs[1], &legs[3], minus(legs[0], legs[2]), minus(legs[1], legs[3]));
    legs[0] = plus(even_sum, odd_sum);
    legs[2] = minus(even_sum, odd_sum);
}

SPECIALISED void butterfly_5(Point legs[]) {
    /* Of one and two fifths of a turn. */
    const Real cosine_1 = (Real)0.30901699437494742410, sine_1 = (Real)0.95105651629515357212;
    const Real cosine_2 = (Real)-0.80901699437494742410, sine_2 = (Real)0.58778525229247312917;
    const Point sum_1 = plus(legs[1], legs[4]), difference_1 = minus(legs[1], legs[4]);
    const Point sum_2 = plus(legs[2], legs[3]), difference_2 = minus(legs[2], legs[3]);
    mirror(&legs[1], &legs[4],
           plus(legs[0], plus(scaled(sum_1, cosine_1), scaled(sum_2, cosine_2))),
           plus(scaled(difference_1, sine_1), scaled(difference_2, sine_2)));
    mirror(&legs[2], &legs[3],
           plus(legs[0], plus(scaled(sum_1, cosine_2), scaled(sum_2, cosine_1))),
           minus(scaled(difference_1, sine_2), scaled(difference_2, sine_1)));
    legs[0] = plus(legs[0], plus(sum_1, sum_2));
}

/* Combines `radix` points that are `gap` apart. */
SPECIALISED void butterfly(Point *points, int64_t gap, int radix, bool has_twiddles,
                           const Real *twiddles) {
    Point legs[MAX_RADIX];
#pragma GCC unroll 5
    for (int leg = 0; leg < radix; leg++)
        legs[leg] = points[leg * gap];

    if (radix == 2)
        butterfly_2(legs);
    else if (radix == 3)
        butterfly_3(legs);
    else if (radix == 4)
        butterfly_4(legs);
    else
        butterfly_5(legs);

    points[0] = legs[0];
#pragma GCC unroll 5
    for (int64_t leg = 1; leg < radix; leg++)
        points[leg * gap] =
            has_twiddles ? twiddled(legs[leg], twiddles + 2 * (leg - 1)) : legs[leg];
}

/* Splits each transform of radix * gap points into `radix` transforms of `gap` points. */
SPECIALISED void run_pass(Point *bundle, int64_t length, int64_t gap, int radix,
                          const Real *twiddles) {
    for (Point *span = bundle; span < bundle + length; span += radix * gap) {
        butterfly(span, gap, radix, false, twiddles); /* those of j = 0 are all 1 */
        for (int64_t j = 1; j < gap; j++)
            butterfly(span + j, gap, radix, true, twiddles + 2 * j * (radix - 1));
    }
}

static inline void transform_bundle(Point *bundle, const Sweep *sweep) {
    const Real *twiddles = sweep->twiddles;
    int64_t gap = sweep->length;
    for (int pass = 0; pass < sweep->passes; pass++) {
        const int radix = sweep->radices[pass];
        gap /= radix;
        if (radix == 2)
            run_pass(bundle, sweep->length, gap, 2, twiddles);
        else if (radix == 3)
            run_pass(bundle, sweep->length, gap, 3, twiddles);
        else if (radix == 4)
            run_pass(bundle, sweep->length, gap, 4, twiddles);
        else
            run_pass(bundle, sweep->length, gap, 5, twiddles);
        twiddles += 2 * gap * (radix - 1);
    }
}

#endif
