/* Plans a transform: its sweeps and their tables. sweep.h gives the scheme. */
#include "fft/cpu/transform/sweep.h"
#include "internal/cpu/builds.h"

#include <math.h>
#include <stdlib.h>

DECLARE_BUILDS(SweepKernels, sweep_kernels)

/* Below this a folded line leaves too many lanes empty. */
enum { SHORTEST_FOLDED = 64 };

/* For one point of a vector's lines. */
static const double STEPS_PER_COPY = 0.8;
static const double STEPS_PER_TRANSPOSING_COPY = 2;

static int64_t lanes_of(const Transform *transform) {
    return vector_bytes(transform->instructions) / real_bytes(transform->dtype);
}

static Sweep make_sweep(int64_t length, int64_t slabs, int64_t lines, SweepStrides strides) {
    return (Sweep){.length = length,
                   .slabs = slabs,
                   .lines = lines,
                   .source = strides,
                   .destination = strides};
}

static double copy_cost(SweepStrides strides, int64_t length, int64_t lanes) {
    return strides.line == 1 ? STEPS_PER_COPY * (double)length
                             : STEPS_PER_TRANSPOSING_COPY * (double)round_up(length, lanes);
}

static double sweeps_cost(const Transform *transform) {
    const int64_t lanes = lanes_of(transform);
    double cost = 0;
    for (int index = 0; index < transform->sweep_count; index++) {
        const Sweep *sweep = &transform->sweeps[index];
        cost += (double)(sweep->slabs * divide_up(sweep->lines, lanes)) *
                (copy_cost(sweep->source, sweep->length, lanes) + line_cost(sweep->length) +
                 copy_cost(sweep->destination, sweep->length, lanes));
    }
    return cost;
}

static void fold_at(Transform *transform, int64_t rows) {
    const int64_t columns = transform->points / rows;
    transform->kind = SWEEP_FOLDED;
    transform->sweep_count = 2;
    transform->sweeps[0] = make_sweep(rows, 1, columns, (SweepStrides){columns, 1});
    transform->sweeps[0].destination = (SweepStrides){1, rows};
    transform->sweeps[1] = make_sweep(columns, 1, rows, (SweepStrides){rows, 1});
}

/* Takes the cheapest matrix that is near a square. Divisors are at most a factor of 5 apart. */
static void fold(Transform *transform) {
    const int64_t side = (int64_t)sqrt((double)transform->points);
    double least = INFINITY;
    int64_t best = 1;
    for (int64_t rows = side; rows > side / 5; rows--) {
        if (transform->points % rows != 0)
            continue;
        fold_at(transform, rows);
        const double cost = sweeps_cost(transform), clear_gain = 0.95;
        if (cost < clear_gain * least) {
            least = cost;
            best = rows;
        }
    }
    fold_at(transform, best);
}

/* Everything but the tables. */
static Transform lay_out(const TransformShape *shape) {
    const int64_t points = shape->size[Z] * shape->size[Y] * shape->size[X];
    Transform transform = {
        .dtype = shape->dtype,
        .instructions = shape->instructions ? shape->instructions : OLACONV_INSTRUCTIONS_PORTABLE,
        .points = points,
        .kind = SWEEP_EACH_AXIS,
    };
    int64_t inner = 1;
    for (int along = X; along >= Z; along--) {
        const int64_t length = shape->size[along];
        const int64_t outer = points / inner / length;
        if (length > 1)
            transform.sweeps[transform.sweep_count++] =
                inner == 1 ? make_sweep(length, 1, outer, (SweepStrides){1, length})
                           : make_sweep(length, outer, inner, (SweepStrides){inner, 1});
        inner *= length;
    }

    if (transform.sweep_count == 1 && points >= SHORTEST_FOLDED) {
        fold(&transform);
    } else if (transform.sweep_count == 1) {
        transform.kind = SWEEP_ACROSS_ARRAYS;
        transform.sweeps[0] =
            make_sweep(points, 1, lanes_of(&transform), (SweepStrides){1, 2 * points});
    }
    for (int index = 0; index < transform.sweep_count; index++)
        transform.longest = larger(transform.longest,
                                   round_up(transform.sweeps[index].length, lanes_of(&transform)));
    return transform;
}

int64_t transform_scratch_bytes(const TransformShape *shape) {
    const Transform transform = lay_out(shape);
    return (2 * transform.longest + 1) * vector_bytes(transform.instructions) +
           (transform.kind == SWEEP_FOLDED ? 2 * transform.points * real_bytes(shape->dtype) : 0);
}

static bool create_sweep_tables(Sweep *sweep, olaconv_dtype dtype) {
    sweep->places = malloc((size_t)sweep->length * sizeof *sweep->places);
    if (!sweep->places || !line_create(&sweep->line, sweep->length, false, dtype))
        return false;
    for (int32_t place = 0; place < sweep->length; place++)
        sweep->places[sweep->line.frequencies[place]] = place;
    return true;
}

static bool create_fold_factors(Transform *transform) {
    const int64_t lanes = lanes_of(transform), rows = transform->sweeps[0].length;
    const int64_t columns = round_up(transform->sweeps[0].lines, lanes);
    transform->fold_factors = allocate_vectors(columns / lanes * rows, transform->instructions);
    for (int64_t column = 0; transform->fold_factors && column < columns; column++)
        write_powers(transform->fold_factors, transform->dtype,
                     column / lanes * rows * 2 * lanes + column % lanes, lanes,
                     (Powers){column, transform->points, rows, false});
    return transform->fold_factors != NULL;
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
        line_destroy(&transform->sweeps[index].line);
        free(transform->sweeps[index].places);
    }
    free(transform->fold_factors);
    free(transform);
}

void transform_run(const Transform *transform, TransformDirection direction, void *data,
                   int64_t count, void *scratch) {
    sweep_kernels_for(transform->instructions, transform->dtype)
        ->run(transform, direction, data, count, scratch);
}
