#include "src/compose/guard/outliers.h"

#include "runtime/threads/workers.h"

#include <string.h>

/* The values of a double's exponent field. The last is that of NaN and infinity. */
enum { EXPONENTS = 2048, NOT_FINITE = EXPONENTS - 1, EXPONENT_BIAS = 1023 };

/* Finite outliers are worth removing if that lowers the largest sample by so many bits. */
enum { LEAST_GAIN = 4 };

static int exponent_of(double size) {
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    return (int)(bits >> 52 & NOT_FINITE);
}

/* Above every double with this exponent, but for the last finite one. */
static double end_of(int exponent) {
    return exponent < 0 ? 0 : fmin(ldexp(2, exponent - EXPONENT_BIAS), DBL_MAX);
}

Outliers find_outliers(const Geometry *shape, const double *samples, int64_t most) {
    const int64_t parts = part_count(shape->sum_dtype), count = input_count(shape);
    /* Neighbours mostly share an exponent, so they take turns at the tables and need not wait. */
    enum { TABLES = 4 };
    int32_t counts[TABLES][EXPONENTS] = {0};
    int64_t zeros = 0, nans = 0;
    for (int64_t index = 0; index < count; index++) {
        const double size = sample_size(samples + index * parts, parts);
        counts[(uint64_t)index % TABLES][exponent_of(size)]++;
        zeros += size == 0;
        nans += isnan(size) != 0;
    }
    for (int exponent = 0; exponent < EXPONENTS; exponent++)
        for (int table = 1; table < TABLES; table++)
            counts[0][exponent] += counts[table][exponent];
    counts[0][0] -= (int32_t)zeros;

    int top = NOT_FINITE - 1;
    while (top >= 0 && counts[0][top] == 0)
        top--;
    int rest = top;
    int64_t taken = 0;
    for (; rest >= 0 && taken + counts[0][rest] <= most; rest--)
        taken += counts[0][rest];
    if (rest >= 0 && top - rest < LEAST_GAIN)
        return (Outliers){INFINITY, counts[0][NOT_FINITE], end_of(top), zeros > 0, nans};
    return (Outliers){rest < 0 ? DBL_TRUE_MIN : end_of(rest), counts[0][NOT_FINITE] + taken,
                      end_of(rest), zeros > 0, nans};
}

/* Along one axis, the outputs that read a sample are among those from `begin` to `end`. */
typedef struct Readers {
    int64_t begin, end;
} Readers;

static Readers readers_of(const Axis *axis, int64_t coordinate) {
    return (Readers){divide_up(larger(coordinate - filter_extent(axis) + 1, 0), axis->step),
                     smaller(coordinate / axis->step + 1, axis->output)};
}

static void scatter_row(const Patch *patch, const double *sample, int64_t coordinate,
                        const double *weights, double *sums) {
    const Geometry *shape = patch->shape;
    const Axis *axis = &shape->axis[X];
    const Readers readers = readers_of(axis, coordinate);
    const bool skips_zeros = patch->marks->job->geometry->skips_zero_taps;
    const int64_t parts = part_count(shape->sum_dtype), tap_parts = part_count(shape->tap_dtype);
    const double real = sample[0], imaginary = sample[parts - 1];
    if (parts == 1 && axis->step == 1 && axis->dilation == 1) {
        for (int64_t x = readers.begin; x < readers.end; x++) {
            const double weight = weights[coordinate - x], term = weight * real;
            sums[x] += skips_zeros && weight == 0 ? 0 : term;
        }
        return;
    }
    for (int64_t x = readers.begin; x < readers.end; x++) {
        const int64_t tap = tap_at(axis, coordinate - x * axis->step);
        if (tap < 0 || (skips_zeros && sample_size(weights + tap * tap_parts, tap_parts) == 0))
            continue;
        const double *weight = weights + tap * tap_parts;
        sums[x * parts] += weight[0] * real - (tap_parts == 2 ? weight[1] * imaginary : 0);
        if (parts == 2)
            sums[2 * x + 1] += weight[0] * imaginary + (tap_parts == 2 ? weight[1] * real : 0);
    }
}

static void scatter_sample(const Patch *patch, const double *samples, int64_t index,
                           const double *weights, double *sums) {
    const Geometry *shape = patch->shape;
    const Axis *axis = shape->axis;
    const int64_t parts = part_count(shape->sum_dtype);
    int64_t place[AXES], input = index;
    for (int along = X; along >= Z; input /= axis[along--].input)
        place[along] = input % axis[along].input;
    const Readers planes = readers_of(&axis[Z], place[Z]), rows = readers_of(&axis[Y], place[Y]);
    for (int64_t z = planes.begin; z < planes.end; z++) {
        const int64_t tap_z = tap_at(&axis[Z], place[Z] - z * axis[Z].step);
        for (int64_t y = rows.begin; tap_z >= 0 && y < rows.end; y++) {
            const int64_t tap_y = tap_at(&axis[Y], place[Y] - y * axis[Y].step);
            const int64_t row = (input * axis[Z].taps + tap_z) * axis[Y].taps + tap_y;
            if (tap_y >= 0)
                scatter_row(patch, samples + index * parts, place[X],
                            weights + row * axis[X].taps * part_count(shape->tap_dtype),
                            sums + (z * axis[Z].output_stride + y * axis[Y].output_stride) * parts);
        }
    }
}

bool scatter_outliers(const Patch *patch, const Outliers *outliers, const double *weights,
                      double *samples, double *sums) {
    const int64_t parts = part_count(patch->shape->sum_dtype), count = input_count(patch->shape);
    const double least = outliers->least;
    for (int64_t index = 0; index < count; index++) {
        double *sample = samples + index * parts;
        if (fabs(sample[0]) < least && fabs(sample[parts - 1]) < least)
            continue;
        if (!workers_poll(patch->marks->job->workers, 0))
            return false;
        scatter_sample(patch, samples, index, weights, sums);
        sample[0] = sample[parts - 1] = 0;
    }
    return true;
}
