/* Multiplies some factors of a separable filter out into ordinary taps. */
#ifndef OLACONV_SRC_COMPOSE_FACTORS_H
#define OLACONV_SRC_COMPOSE_FACTORS_H

#include "internal/solver.h"

BEGIN_C_LINKAGE

/* Packed taps of the job's tap_dtype: [output channel][input channel][z][y][x]. */
typedef struct Product {
    int64_t count, input_channels, taps[AXES];
    bool has_factor[AXES];
    void *values;
} Product;

/* Where one of a product's taps is in the filter. */
typedef struct TapPlace {
    int64_t output, input, tap[AXES];
} TapPlace;

static inline HOST_DEVICE TapPlace tap_place_of(const Product *product, int64_t index) {
    TapPlace place;
    for (int axis = X; axis >= Z; axis--) {
        place.tap[axis] = index % product->taps[axis];
        index /= product->taps[axis];
    }
    place.input = index % product->input_channels;
    place.output = index / product->input_channels;
    return place;
}

/* Multiplies in double, so that a float tap is rounded once. `view` is of the factors, and their
 * type is the taps'. */
static inline HOST_DEVICE void write_product_tap(const Product *product, const FilterView *view,
                                                 const void *factors, olaconv_dtype dtype,
                                                 int64_t index) {
    const TapPlace at = tap_place_of(product, index);
    const int64_t parts = is_complex(dtype) ? 2 : 1;
    double real = 1, imaginary = 0;
    bool is_first = true;
    for (int axis = 0; axis < AXES; axis++) {
        if (!product->has_factor[axis])
            continue;
        const FilterView factor = factor_view(view, axis);
        const int64_t offset =
            parts * tap_offset(&factor, at.output, at.input, at.tap[Z], at.tap[Y], at.tap[X]);
        const double a = read_real(factors, dtype, offset);
        const double b = parts == 2 ? read_real(factors, dtype, offset + 1) : 0;
        const double next = is_first || parts == 1 ? real * a : real * a - imaginary * b;
        imaginary = is_first ? b : real * b + imaginary * a;
        real = next;
        is_first = false;
    }
    write_real(product->values, dtype, parts * index, real);
    if (parts == 2)
        write_real(product->values, dtype, 2 * index + 1, view->conjugate ? -imaginary : imaginary);
}

olaconv_status multiply_factors_on_gpu(const FilterJob *job, const Product *product);

END_C_LINKAGE

#endif
