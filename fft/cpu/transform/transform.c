/* Plans a transform: its axis FFTs and their tables. axis_fft.h gives the scheme. */
#include "fft/cpu/transform/axis_fft.h"
#include "internal/cpu/builds.h"

#include <math.h>
#include <stdlib.h>

DECLARE_BUILDS(TransformKernels, transform_kernels)

/* Below this a folded line leaves too many lanes empty. */
enum { SHORTEST_FOLDED = 64 };

/* For one point of a vector's lines. */
static const double STEPS_PER_COPY = 0.8;
static const double STEPS_PER_TRANSPOSING_COPY = 2;

static int64_t lanes_of(const Transform *transform) {
    return vector_bytes(transform->instructions) / real_bytes(transform->dtype);
}

static AxisFft make_axis_fft(int64_t length, int64_t slabs, int64_t lines, AxisStrides strides) {
    return (AxisFft){.length = length,
                     .slabs = slabs,
                     .lines = lines,
                     .source = strides,
                     .destination = strides};
}

static double copy_cost(AxisStrides strides, int64_t length, int64_t lanes) {
    return strides.line == 1 ? STEPS_PER_COPY * (double)length
                             : STEPS_PER_TRANSPOSING_COPY * (double)round_up(length, lanes);
}

static double axis_ffts_cost(const Transform *transform) {
    const int64_t lanes = lanes_of(transform);
    double cost = 0;
    for (int index = 0; index < transform->fft_count; index++) {
        const AxisFft *fft = &transform->ffts[index];
        cost += (double)(fft->slabs * divide_up(fft->lines, lanes)) *
                (copy_cost(fft->source, fft->length, lanes) + line_cost(fft->length) +
                 copy_cost(fft->destination, fft->length, lanes));
    }
    return cost;
}

static void fold_at(Transform *transform, int64_t rows) {
    const int64_t columns = transform->points / rows;
    transform->kind = TRANSFORM_FOUR_STEP;
    transform->fft_count = 2;
    transform->ffts[0] = make_axis_fft(rows, 1, columns, (AxisStrides){columns, 1});
    transform->ffts[0].destination = (AxisStrides){1, rows};
    transform->ffts[1] = make_axis_fft(columns, 1, rows, (AxisStrides){rows, 1});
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
        const double cost = axis_ffts_cost(transform), clear_gain = 0.95;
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
        .kind = TRANSFORM_EACH_AXIS,
    };
    int64_t inner = 1;
    for (int along = X; along >= Z; along--) {
        const int64_t length = shape->size[along];
        const int64_t outer = points / inner / length;
        if (length > 1)
            transform.ffts[transform.fft_count++] =
                inner == 1 ? make_axis_fft(length, 1, outer, (AxisStrides){1, length})
                           : make_axis_fft(length, outer, inner, (AxisStrides){inner, 1});
        inner *= length;
    }

    if (transform.fft_count == 1 && points >= SHORTEST_FOLDED) {
        fold(&transform);
    } else if (transform.fft_count == 1) {
        transform.kind = TRANSFORM_ACROSS_ARRAYS;
        transform.ffts[0] =
            make_axis_fft(points, 1, lanes_of(&transform), (AxisStrides){1, 2 * points});
    }
    for (int index = 0; index < transform.fft_count; index++)
        transform.longest =
            larger(transform.longest, round_up(transform.ffts[index].length, lanes_of(&transform)));
    return transform;
}

int64_t transform_scratch_bytes(const TransformShape *shape) {
    const Transform transform = lay_out(shape);
    return (2 * transform.longest + 1) * vector_bytes(transform.instructions) +
           (transform.kind == TRANSFORM_FOUR_STEP ? 2 * transform.points * real_bytes(shape->dtype)
                                                  : 0);
}

static bool create_axis_tables(AxisFft *fft, olaconv_dtype dtype) {
    fft->places = malloc((size_t)fft->length * sizeof *fft->places);
    if (!fft->places || !line_create(&fft->line, fft->length, false, dtype))
        return false;
    for (int32_t place = 0; place < fft->length; place++)
        fft->places[fft->line.frequencies[place]] = place;
    return true;
}

static bool create_fold_twiddles(Transform *transform) {
    const int64_t lanes = lanes_of(transform), rows = transform->ffts[0].length;
    const int64_t columns = round_up(transform->ffts[0].lines, lanes);
    transform->fold_twiddles = allocate_vectors(columns / lanes * rows, transform->instructions);
    for (int64_t column = 0; transform->fold_twiddles && column < columns; column++)
        write_powers(transform->fold_twiddles, transform->dtype,
                     column / lanes * rows * 2 * lanes + column % lanes, lanes,
                     (Powers){column, transform->points, rows, false});
    return transform->fold_twiddles != NULL;
}

Transform *transform_create(const TransformShape *shape) {
    Transform *transform = malloc(sizeof *transform);
    if (!transform)
        return NULL;
    *transform = lay_out(shape);
    bool complete = transform->kind != TRANSFORM_FOUR_STEP || create_fold_twiddles(transform);
    for (int index = 0; complete && index < transform->fft_count; index++)
        complete = create_axis_tables(&transform->ffts[index], shape->dtype);
    if (complete)
        return transform;
    transform_destroy(transform);
    return NULL;
}

void transform_destroy(Transform *transform) {
    if (!transform)
        return;
    for (int index = 0; index < transform->fft_count; index++) {
        line_destroy(&transform->ffts[index].line);
        free(transform->ffts[index].places);
    }
    free(transform->fold_twiddles);
    free(transform);
}

void transform_run(const Transform *transform, TransformDirection direction, void *data,
                   int64_t count, void *scratch) {
    transform_kernels_for(transform->instructions, transform->dtype)
        ->run(transform, direction, data, count, scratch);
}
