/* DFTs of 2 to 6, 8 and 10 complex vectors in registers, with the factors exp(-2 pi i j k / n). */
#ifndef OLACONV_FFT_CPU_TRANSFORM_BUTTERFLIES_H
#define OLACONV_FFT_CPU_TRANSFORM_BUTTERFLIES_H

#include "fft/cpu/transform/complex.h"

static inline Complex plus(Complex a, Complex b) {
    return (Complex){a.real + b.real, a.imaginary + b.imaginary};
}

static inline Complex minus(Complex a, Complex b) {
    return (Complex){a.real - b.real, a.imaginary - b.imaginary};
}

static inline Complex scaled(Complex a, double factor) {
    return (Complex){a.real * (Real)factor, a.imaginary * (Real)factor};
}

/* Times -i. The sign folds into the sum that follows. */
static inline Complex turned(Complex a) {
    return (Complex){a.imaginary, -a.real};
}

SPECIALISED void sum_and_difference(Complex *sum, Complex *difference, Complex a, Complex b) {
    *sum = plus(a, b);
    *difference = minus(a, b);
}

SPECIALISED void butterfly_3(Complex x[3]) {
    const double sine = 0.86602540378443864676;
    const Complex sum = plus(x[1], x[2]), difference = minus(x[1], x[2]);
    sum_and_difference(&x[1], &x[2], minus(x[0], scaled(sum, 0.5)),
                       turned(scaled(difference, sine)));
    x[0] = plus(x[0], sum);
}

SPECIALISED void butterfly_4(Complex x[4]) {
    const Complex even = plus(x[0], x[2]), odd = plus(x[1], x[3]);
    sum_and_difference(&x[1], &x[3], minus(x[0], x[2]), turned(minus(x[1], x[3])));
    sum_and_difference(&x[0], &x[2], even, odd);
}

SPECIALISED void butterfly_5(Complex x[5]) {
    const double cosine[] = {0.30901699437494742410, -0.80901699437494742410};
    const double sine[] = {0.95105651629515357212, 0.58778525229247312917};
    const Complex sum[] = {plus(x[1], x[4]), plus(x[2], x[3])};
    const Complex difference[] = {minus(x[1], x[4]), minus(x[2], x[3])};
    sum_and_difference(
        &x[1], &x[4], plus(plus(x[0], scaled(sum[0], cosine[0])), scaled(sum[1], cosine[1])),
        turned(plus(scaled(difference[0], sine[0]), scaled(difference[1], sine[1]))));
    sum_and_difference(
        &x[2], &x[3], plus(plus(x[0], scaled(sum[0], cosine[1])), scaled(sum[1], cosine[0])),
        turned(minus(scaled(difference[0], sine[1]), scaled(difference[1], sine[0]))));
    x[0] = plus(x[0], plus(sum[0], sum[1]));
}

SPECIALISED void butterfly_8(Complex x[8]) {
    const double sine = 0.70710678118654752440;
    Complex even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    butterfly_4(even);
    butterfly_4(odd);
    sum_and_difference(&x[0], &x[4], even[0], odd[0]);
    sum_and_difference(&x[1], &x[5], even[1], scaled(plus(odd[1], turned(odd[1])), sine));
    sum_and_difference(&x[2], &x[6], even[2], turned(odd[2]));
    sum_and_difference(&x[7], &x[3], even[3], scaled(minus(odd[3], turned(odd[3])), sine));
}

/* An odd number and 2 need no twiddles between them (Good and Thomas): the pair j is the points 2j
 * and 2j + odd, and its sums give the even frequencies and its differences the odd ones. */
SPECIALISED void butterfly_twice(int odd, Complex *x) {
    Complex halves[2][5];
    UNROLLED for (int j = 0; j < odd; j++) {
        sum_and_difference(&halves[0][j], &halves[1][j], x[2 * j], x[(2 * j + odd) % (2 * odd)]);
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        if (odd == 3)
            butterfly_3(halves[half]);
        else
            butterfly_5(halves[half]);
    }
    UNROLLED for (int f = 0; f < 2 * odd; f++) x[f] = halves[f % 2][f % odd];
}

SPECIALISED void butterfly(int radix, Complex *x) {
    if (radix == 2)
        sum_and_difference(&x[0], &x[1], x[0], x[1]);
    else if (radix == 3)
        butterfly_3(x);
    else if (radix == 4)
        butterfly_4(x);
    else if (radix == 5)
        butterfly_5(x);
    else if (radix == 8)
        butterfly_8(x);
    else
        butterfly_twice(radix / 2, x);
}

#endif
