/* Runs the axis FFTs that axis_fft.h describes. */
#include "fft/cpu/transform/axis_fft.h"

#include "fft/cpu/transform/complex.h"

extern const LineKernels IN_THIS_BUILD(line_kernels);

/* Where the two parts of some lines start. */
typedef struct Parts {
    Real *start[2];
} Parts;

static inline Parts advanced(Parts parts, int64_t reals) {
    return (Parts){{parts.start[0] + reals, parts.start[1] + reals}};
}

static inline Vector *part_of(Complex *point, int part) {
    return part ? &point->imaginary : &point->real;
}

static inline Vector load_some(const Real *source, int count) {
    return count == LANES ? load_vector(source) : load_lanes(source, 0, count);
}

static inline void store_some(Real *destination, Vector vector, int count) {
    if (count == LANES)
        store_vector(destination, vector);
    else
        store_lanes(destination, vector, count);
}

static void gather(Complex *points, const AxisFft *fft, Parts parts, int lines) {
    const AxisStrides strides = fft->source;
    const int64_t length = fft->length;
    if (strides.line == 1) {
        for (int64_t point = 0; point < length; point++) {
            points[point].real = load_some(parts.start[0] + point * strides.point, lines);
            points[point].imaginary = load_some(parts.start[1] + point * strides.point, lines);
        }
        return;
    }
    for (int64_t first = 0; first < length; first += LANES) {
        const int count = (int)smaller(LANES, length - first);
        for (int part = 0; part < 2; part++) {
            Vector square[LANES];
            UNROLLED for (int line = 0; line < LANES; line++) {
                const int64_t start = smaller(line, lines - 1) * strides.line + first;
                square[line] = load_some(parts.start[part] + start, count);
            }
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) * part_of(&points[first + i], part) =
                square[i];
        }
    }
}

static void scatter(Complex *points, const AxisFft *fft, Parts parts, int lines) {
    const AxisStrides strides = fft->destination;
    const int64_t length = fft->length;
    const int32_t *places = fft->places;
    if (strides.line == 1) {
        for (int64_t point = 0; point < length; point++) {
            const Complex *value = &points[places[point]];
            store_some(parts.start[0] + point * strides.point, value->real, lines);
            store_some(parts.start[1] + point * strides.point, value->imaginary, lines);
        }
        return;
    }
    for (int64_t first = 0; first < length; first += LANES) {
        const int count = (int)smaller(LANES, length - first);
        for (int part = 0; part < 2; part++) {
            Vector square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) {
                square[i] = *part_of(&points[places[first + smaller(i, count - 1)]], part);
            }
            transpose(square);
            UNROLLED for (int line = 0; line < LANES; line++) {
                if (line < lines)
                    store_some(parts.start[part] + line * strides.line + first, square[line],
                               count);
            }
        }
    }
}

static void run_axis_fft(const AxisFft *fft, int64_t lines, Parts source, Parts destination,
                         const Complex *factors, Complex *points) {
    for (int64_t slab = 0; slab < fft->slabs; slab++) {
        const int64_t start = slab * lines * fft->length;
        for (int64_t first = 0; first < lines; first += LANES) {
            const int count = (int)smaller(LANES, lines - first);
            gather(points, fft, advanced(source, start + first * fft->source.line), count);
            IN_THIS_BUILD(line_kernels).forward(&fft->line, &(Lines){points, 1, 0, 1, NULL});
            for (int64_t frequency = 0; factors && frequency < fft->length; frequency++) {
                Complex *point = &points[fft->places[frequency]];
                *point = times(*point, *factors++);
            }
            scatter(points, fft, advanced(destination, start + first * fft->destination.line),
                    count);
        }
    }
}

/* Exchanging the parts before and after a forward transform makes it the inverse. */
static void run(const Transform *transform, TransformDirection direction, void *data, int64_t count,
                void *scratch) {
    const AxisFft *ffts = transform->ffts;
    const int64_t size = transform->points;
    const bool is_inverse = direction == TRANSFORM_INVERSE;
    const Parts first = {{(Real *)data + is_inverse * size, (Real *)data + !is_inverse * size}};
    Complex *points = aligned_vectors(scratch);
    if (transform->kind == TRANSFORM_ACROSS_ARRAYS) {
        run_axis_fft(ffts, count, first, first, NULL, points);
        return;
    }
    for (int64_t index = 0; index < count; index++) {
        const Parts array = advanced(first, 2 * size * index);
        if (transform->kind == TRANSFORM_FOUR_STEP) {
            Real *copy = (Real *)(points + transform->longest);
            const Parts folded = {{copy, copy + size}};
            run_axis_fft(&ffts[0], ffts[0].lines, array, folded, transform->fold_twiddles, points);
            run_axis_fft(&ffts[1], ffts[1].lines, folded, array, NULL, points);
            continue;
        }
        for (int axis = 0; axis < transform->fft_count; axis++)
            run_axis_fft(&ffts[axis], ffts[axis].lines, array, array, NULL, points);
    }
}

const TransformKernels IN_THIS_BUILD(transform_kernels) = {run};
