/* Runs a transform's sweeps in one precision: lines into bundles, butterflies, and back. */
#ifndef OLACONV_FFT_CPU_SWEEP_TEMPLATE_H
#define OLACONV_FFT_CPU_SWEEP_TEMPLATE_H

#include "fft/cpu/butterfly_template.h"

typedef struct Planes {
    Real *real, *imaginary;
} Planes;

static inline Planes advanced(Planes planes, int64_t reals) {
    return (Planes){planes.real + reals, planes.imaginary + reals};
}

/* Each round zips the first half of the vectors with the second, which rotates the bits of an
 * element's (row, column) index by one. After log2(LANES) rounds row and column have changed
 * places.
 */
SPECIALISED void transpose(Vector square[LANES]) {
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
        Vector zipped[LANES];
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++) {
            Vector result = {0};
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                result[lane] =
                    square[row / 2 + lane % 2 * (LANES / 2)][row % 2 * (LANES / 2) + lane / 2];
            zipped[row] = result;
        }
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++)
            square[row] = zipped[row];
    }
}

/* Fills one bundle from `lines` <= LANES lines, and the other lanes with zeros. */
static inline void load_bundle(Point *bundle, const Sweep *sweep, Planes source, int64_t lines) {
    const LineStrides stride = sweep->source;
    const int64_t length = sweep->length;
    int64_t point = 0;
    for (; lines == LANES && stride.point == 1 && point + LANES <= length; point += LANES) {
        Vector real[LANES], imaginary[LANES];
#pragma GCC unroll 16
        for (int line = 0; line < LANES; line++) {
            real[line] = load_vector(source.real + line * stride.line + point);
            imaginary[line] = load_vector(source.imaginary + line * stride.line + point);
        }
        transpose(real);
        transpose(imaginary);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            bundle[point + i] = (Point){real[i], imaginary[i]};
    }
    for (; point < length; point++) {
        Point value = {{0}, {0}};
#pragma GCC unroll 16
        for (int line = 0; line < LANES; line++) {
            if (line < lines) {
                value.real[line] = source.real[line * stride.line + point * stride.point];
                value.imaginary[line] = source.imaginary[line * stride.line + point * stride.point];
            }
        }
        bundle[point] = value;
    }
}

static inline void store_bundle(const Point *bundle, const Sweep *sweep, Planes destination,
                                int64_t lines) {
    const LineStrides stride = sweep->destination;
    const int64_t length = sweep->length;
    const int32_t *places = sweep->places;
    int64_t point = 0;
    for (; lines == LANES && stride.point == 1 && point + LANES <= length; point += LANES) {
        Vector real[LANES], imaginary[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            real[i] = bundle[places[point + i]].real;
            imaginary[i] = bundle[places[point + i]].imaginary;
        }
        transpose(real);
        transpose(imaginary);
#pragma GCC unroll 16
        for (int line = 0; line < LANES; line++) {
            store_vector(destination.real + line * stride.line + point, real[line]);
            store_vector(destination.imaginary + line * stride.line + point, imaginary[line]);
        }
    }
    for (; point < length; point++) {
        const Point *value = &bundle[places[point]];
        for (int line = 0; line < lines; line++) {
            const int64_t index = line * stride.line + point * stride.point;
            destination.real[index] = value->real[line];
            destination.imaginary[index] = value->imaginary[line];
        }
    }
}

/* Lines that lie side by side are vectors as they stand; the others go bundle by bundle. */
static inline void load_bundles(Point *bundles, const Sweep *sweep, Planes source, int64_t lines) {
    const LineStrides stride = sweep->source;
    const int64_t length = sweep->length;
    const int64_t ready = stride.line == 1 ? lines / LANES : 0;
    for (int64_t point = 0; ready > 0 && point < length; point++) {
        for (int64_t bundle = 0; bundle < ready; bundle++) {
            const Planes at = advanced(source, point * stride.point + bundle * LANES);
            bundles[bundle * length + point] =
                (Point){load_vector(at.real), load_vector(at.imaginary)};
        }
    }
    for (int64_t bundle = ready; bundle * LANES < lines; bundle++)
        load_bundle(bundles + bundle * length, sweep,
                    advanced(source, bundle * LANES * stride.line),
                    smaller(LANES, lines - bundle * LANES));
}

static inline void store_bundles(const Point *bundles, const Sweep *sweep, Planes destination,
                                 int64_t lines) {
    const LineStrides stride = sweep->destination;
    const int64_t length = sweep->length;
    const int64_t ready = stride.line == 1 ? lines / LANES : 0;
    for (int64_t point = 0; ready > 0 && point < length; point++) {
        const Point *values = bundles + sweep->places[point];
        for (int64_t bundle = 0; bundle < ready; bundle++) {
            const Planes at = advanced(destination, point * stride.point + bundle * LANES);
            store_vector(at.real, values[bundle * length].real);
            store_vector(at.imaginary, values[bundle * length].imaginary);
        }
    }
    for (int64_t bundle = ready; bundle * LANES < lines; bundle++)
        store_bundle(bundles + bundle * length, sweep,
                     advanced(destination, bundle * LANES * stride.line),
                     smaller(LANES, lines - bundle * LANES));
}

/* `factors`, unless NULL, multiply the results: one Point for each bundle and frequency. */
static inline void sweep_lines(const Sweep *sweep, int64_t lines, Planes source, Planes destination,
                               const Point *factors, Point *bundles) {
    const int64_t lines_at_once = (int64_t)BUNDLES_AT_ONCE * LANES;
    for (int64_t first = 0; first < lines; first += lines_at_once) {
        const int64_t count = smaller(lines_at_once, lines - first);
        load_bundles(bundles, sweep, advanced(source, first * sweep->source.line), count);
        for (int64_t index = 0; index * LANES < count; index++) {
            Point *bundle = bundles + index * sweep->length;
            transform_bundle(bundle, sweep);
            for (int64_t frequency = 0; factors && frequency < sweep->length; frequency++) {
                Point *value = &bundle[sweep->places[frequency]];
                *value = times(*value, *factors++);
            }
        }
        store_bundles(bundles, sweep, advanced(destination, first * sweep->destination.line),
                      count);
    }
}

static inline void transform_array(const Transform *transform, Planes array, void *scratch) {
    const Sweep *sweeps = transform->sweeps;
    if (transform->kind == SWEEP_FOLDED) {
        Real *reals = (Real *)((char *)scratch + transform->bundle_bytes);
        const Planes folded = {reals, reals + transform->points};
        sweep_lines(&sweeps[0], sweeps[0].lines, array, folded, transform->fold_factors, scratch);
        sweep_lines(&sweeps[1], sweeps[1].lines, folded, array, NULL, scratch);
        return;
    }
    for (const Sweep *sweep = sweeps; sweep < sweeps + transform->sweep_count; sweep++) {
        for (int64_t slab = 0; slab < sweep->slabs; slab++) {
            const Planes lines = advanced(array, slab * sweep->lines * sweep->length);
            sweep_lines(sweep, sweep->lines, lines, lines, NULL, scratch);
        }
    }
}

/* The inverse is the forward transform with the parts exchanged before and after. */
static inline void run_sweeps(const Transform *transform, TransformDirection direction, Real *data,
                              int64_t count, void *scratch) {
    Real *second = data + transform->points;
    const Planes first =
        direction == TRANSFORM_FORWARD ? (Planes){data, second} : (Planes){second, data};
    if (transform->kind == SWEEP_ACROSS_ARRAYS) {
        sweep_lines(&transform->sweeps[0], count, first, first, NULL, scratch);
        return;
    }
    for (int64_t array = 0; array < count; array++)
        transform_array(transform, advanced(first, array * 2 * transform->points), scratch);
}

#endif
