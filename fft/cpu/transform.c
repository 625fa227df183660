/* Plans a transform: its sweeps, their tables and their cost. sweep.h gives the scheme. */
#include "fft/cpu/sweep.h"
#include "internal/cpu/costs.h"

#include <math.h>
#include <stdlib.h>

/* Below this a folded line leaves too many lanes empty. */
enum { SHORTEST_FOLDED = 64 };

/* For one point of a bundle. */
static const double CYCLES_PER_PASS[MAX_RADIX + 1] = {[2] = 2.8, [3] = 4.0, [4] = 4.0, [5] = 5.8};
static const double CYCLES_PER_COPY = 2;
static const double CYCLES_PER_TRANSPOSING_COPY = 4;
static const double CYCLES_PER_PARTIAL_COPY = 10;
static const double CYCLES_PER_FOLD_FACTOR = 3;
static const double CYCLES_PER_UNCACHED_POINT = 4;

static const double CYCLES_PER_BUNDLE = 40;

/* ---- Layout ---- */

static Sweep make_sweep(int64_t length, int64_t slabs, int64_t lines, LineStrides strides) {
    Sweep sweep = {.length = length,
                   .slabs = slabs,
                   .lines = lines,
                   .source = strides,
                   .destination = strides};
    /* The last pass needs no twiddles, which saves most at a large radix. */
    int64_t rest = length;
    if (__builtin_ctzll((unsigned long long)length) % 2 != 0) {
        sweep.radices[sweep.passes++] = 2;
        rest /= 2;
    }
    for (int radix = 3; radix <= MAX_RADIX; radix++)
        for (; rest % radix == 0; rest /= radix)
            sweep.radices[sweep.passes++] = radix;
    return sweep;
}

static double copy_cycles(LineStrides strides) {
    return strides.line == 1 ? CYCLES_PER_COPY : CYCLES_PER_TRANSPOSING_COPY;
}

static double sweep_cycles(const Sweep *sweep, int64_t lanes) {
    double per_point = copy_cycles(sweep->source) + copy_cycles(sweep->destination);
    for (int pass = 0; pass < sweep->passes; pass++)
        per_point += CYCLES_PER_PASS[sweep->radices[pass]];
    const double length = (double)sweep->length;
    const double bundles = (double)divide_up(sweep->lines, lanes);
    const double partial = sweep->lines % lanes != 0 ? 2 * CYCLES_PER_PARTIAL_COPY * length : 0;
    return (double)sweep->slabs * (bundles * (CYCLES_PER_BUNDLE + length * per_point) + partial);
}

static void fold_at(Sweep sweeps[2], int64_t rows, int64_t columns) {
    sweeps[0] = make_sweep(rows, 1, columns, (LineStrides){.point = columns, .line = 1});
    sweeps[0].destination = (LineStrides){.point = 1, .line = rows};
    sweeps[1] = make_sweep(columns, 1, rows, (LineStrides){.point = rows, .line = 1});
}

/* Takes the cheapest matrix that is near enough to a square for its bundles to stay cached. */
static void fold(Transform *transform) {
    const int64_t lanes = lane_count(transform->dtype);
    const int64_t side = (int64_t)sqrt((double)transform->points);
    double least = INFINITY;
    /* Divisors are at most a factor of 5 apart, so this range holds one. */
    for (int64_t rows = side; rows > side / 5; rows--) {
        if (transform->points % rows != 0)
            continue;
        Sweep sweeps[2];
        fold_at(sweeps, rows, transform->points / rows);
        const double cycles = sweep_cycles(&sweeps[0], lanes) + sweep_cycles(&sweeps[1], lanes);
        const double clear_gain = 0.95;
        if (cycles < clear_gain * least) {
            least = cycles;
            fold_at(transform->sweeps, rows, transform->points / rows);
        }
    }
    transform->kind = SWEEP_FOLDED;
    transform->sweep_count = 2;
}

/* Everything but the tables. */
static Transform lay_out(const TransformShape *shape) {
    const int64_t points = shape->size[Z] * shape->size[Y] * shape->size[X];
    Transform transform = {.dtype = shape->dtype, .points = points, .kind = SWEEP_EACH_AXIS};
    int64_t inner = 1;
    for (int along = X; along >= Z; along--) {
        const int64_t length = shape->size[along];
        const int64_t outer = points / inner / length;
        if (length > 1)
            transform.sweeps[transform.sweep_count++] =
                inner == 1 ? make_sweep(length, 1, outer, (LineStrides){1, length})
                           : make_sweep(length, outer, inner, (LineStrides){inner, 1});
        inner *= length;
    }

    if (transform.sweep_count == 1 && points >= SHORTEST_FOLDED) {
        fold(&transform);
    } else if (transform.sweep_count == 1) {
        transform.kind = SWEEP_ACROSS_ARRAYS;
        transform.sweeps[0] = make_sweep(points, 1, BUNDLES_AT_ONCE * lane_count(shape->dtype),
                                         (LineStrides){.point = 1, .line = 2 * points});
    }

    for (int index = 0; index < transform.sweep_count; index++) {
        const Sweep *sweep = &transform.sweeps[index];
        const int64_t bundles =
            smaller(BUNDLES_AT_ONCE, divide_up(sweep->lines, lane_count(shape->dtype)));
        transform.bundle_bytes =
            larger(transform.bundle_bytes, bundles * sweep->length * 2 * VECTOR_BYTES);
    }
    return transform;
}

static int64_t array_bytes(const Transform *transform) {
    return 2 * transform->points * real_bytes(transform->dtype);
}

int64_t transform_scratch_bytes(const TransformShape *shape) {
    const Transform transform = lay_out(shape);
    return transform.bundle_bytes + (transform.kind == SWEEP_FOLDED ? array_bytes(&transform) : 0);
}

double transform_cycles(const TransformShape *shape) {
    const Transform transform = lay_out(shape);
    const int64_t lanes = lane_count(shape->dtype);
    const double vectors = (double)transform.points / (double)lanes;
    double cycles = 0;
    for (int index = 0; index < transform.sweep_count; index++)
        cycles += sweep_cycles(&transform.sweeps[index], lanes);
    if (transform.kind == SWEEP_ACROSS_ARRAYS)
        return cycles / (double)transform.sweeps[0].lines;

    int64_t touched_bytes = array_bytes(&transform);
    if (transform.kind == SWEEP_FOLDED) {
        cycles += vectors * CYCLES_PER_FOLD_FACTOR;
        touched_bytes *= 3; /* the array, its folded copy and the factors */
    }
    if (touched_bytes > PRIVATE_CACHE_BYTES)
        cycles += vectors * transform.sweep_count * CYCLES_PER_UNCACHED_POINT;
    return cycles;
}

/* ---- Tables ---- */

/* exp(-2 pi i power / order) for power < order. Whole quarter turns are taken off in integers, so
 * the angle that is rounded is at most pi / 4, and the roots on the axes are exact. */
static Weight root_of_unity(int64_t power, int64_t order) {
    const double quarter_turn = 1.57079632679489661923;
    const int64_t quarters = (4 * power + order / 2) / order;
    const double angle = quarter_turn * ((double)(4 * power - quarters * order) / (double)order);
    Weight root = {cos(angle), -sin(angle)};
    for (int64_t turn = 0; turn < quarters; turn++)
        root = (Weight){root.imaginary, -root.real};
    return root;
}

static void fill_twiddles(const Sweep *sweep, olaconv_dtype dtype) {
    int64_t index = 0, span = sweep->length;
    for (int pass = 0; pass < sweep->passes; pass++) {
        const int radix = sweep->radices[pass];
        for (int64_t j = 0; j < span / radix; j++) {
            for (int leg = 1; leg < radix; leg++) {
                const Weight root = root_of_unity(leg * j, span);
                write_real(sweep->twiddles, dtype, index++, root.real);
                write_real(sweep->twiddles, dtype, index++, root.imaginary);
            }
        }
        span /= radix;
    }
}

/* Each pass sorts by the next lowest digit of the frequency, so places reverse the digits. */
static void fill_places(const Sweep *sweep) {
    for (int64_t frequency = 0; frequency < sweep->length; frequency++) {
        int64_t place = 0, rest = frequency;
        for (int pass = 0; pass < sweep->passes; pass++) {
            place = place * sweep->radices[pass] + rest % sweep->radices[pass];
            rest /= sweep->radices[pass];
        }
        sweep->places[frequency] = (int32_t)place;
    }
}

static bool create_sweep_tables(Sweep *sweep, olaconv_dtype dtype) {
    sweep->twiddles = malloc((size_t)(2 * sweep->length * real_bytes(dtype)));
    sweep->places = malloc((size_t)sweep->length * sizeof *sweep->places);
    if (!sweep->twiddles || !sweep->places)
        return false;
    fill_twiddles(sweep, dtype);
    fill_places(sweep);
    return true;
}

static bool create_fold_factors(Transform *transform) {
    const olaconv_dtype dtype = transform->dtype;
    const int64_t lanes = lane_count(dtype);
    const int64_t rows = transform->sweeps[0].length, columns = transform->sweeps[0].lines;
    transform->fold_factors = calloc((size_t)(divide_up(columns, lanes) * rows * 2), VECTOR_BYTES);
    if (!transform->fold_factors)
        return false;
    for (int64_t column = 0; column < columns; column++) {
        for (int64_t low = 0; low < rows; low++) {
            const Weight root = root_of_unity(column * low, transform->points);
            const int64_t index = (column / lanes * rows + low) * 2 * lanes + column % lanes;
            write_real(transform->fold_factors, dtype, index, root.real);
            write_real(transform->fold_factors, dtype, index + lanes, root.imaginary);
        }
    }
    return true;
}

Transform *transform_create(const TransformShape *shape) {
    Transform *transform = malloc(sizeof *transform);
    if (!transform)
        return NULL;
    *transform = lay_out(shape);
    bool complete = transform->kind != SWEEP_FOLDED || create_fold_factors(transform);
    for (int index = 0; complete && index < transform->sweep_count; index++)
        complete = create_sweep_tables(&transform->sweeps[index], shape->dtype);
    if (complete)
        return transform;
    transform_destroy(transform);
    return NULL;
}

void transform_destroy(Transform *transform) {
    if (!transform)
        return;
    for (int index = 0; index < transform->sweep_count; index++) {
        free(transform->sweeps[index].twiddles);
        free(transform->sweeps[index].places);
    }
    free(transform->fold_factors);
    free(transform);
}

void transform_run(const Transform *transform, TransformDirection direction, void *data,
                   int64_t count, void *scratch) {
    if (is_double(transform->dtype))
        run_sweeps_double(transform, direction, data, count, scratch);
    else
        run_sweeps_float(transform, direction, data, count, scratch);
}
