/* Complex vectors, whose lanes are so many separate numbers. */
#ifndef OLACONV_FFT_CPU_TRANSFORM_COMPLEX_H
#define OLACONV_FFT_CPU_TRANSFORM_COMPLEX_H

#include "internal/cpu/lanes.h"

typedef struct Complex {
    Vector real, imaginary;
} Complex;

static inline Complex times(Complex a, Complex b) {
    return (Complex){a.real * b.real - a.imaginary * b.imaginary,
                     a.real * b.imaginary + a.imaginary * b.real};
}

static inline Complex times_conjugate(Complex a, Complex b) {
    return (Complex){a.real * b.real + a.imaginary * b.imaginary,
                     a.imaginary * b.real - a.real * b.imaginary};
}

/* The first complex vector in memory that has a vector's bytes to spare. */
static inline Complex *aligned_vectors(void *memory) {
    return (Complex *)((char *)memory + -(uintptr_t)memory % sizeof(Vector));
}

static inline void store_interleaved(Real *destination, Complex value) {
    store_vector(destination, SHUFFLE(value.real, value.imaginary, ZIP, 0));
    store_vector(destination + LANES, SHUFFLE(value.real, value.imaginary, ZIP, 1));
}

#endif
