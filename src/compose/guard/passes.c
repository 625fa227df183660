/* These loops choose by masks and not by branches, so that the compiler vectorises them. */
#include "src/compose/guard/passes.h"

#include "internal/cpu/real_bits.h"
#include "src/compose/guard/direct_sums.h"

extern const DirectSums IN_THIS_BUILD(direct_sums);

/* ---- Samples ---- */

static int64_t first_coordinate(const Patch *patch, int along) {
    const Axis *axis = &patch->marks->job->geometry->axis[along];
    return patch->first[along] * axis->step - axis->pad;
}

static int64_t samples_read(const Patch *patch, int along) {
    const Axis *axis = &patch->shape->axis[along];
    return (patch->count[along] - 1) * axis->step + filter_extent(axis);
}

/* `source` is the input's row, or NULL if that is outside. */
SPECIALISED void gather_row(const Patch *patch, const Real *source, int64_t parts, double *row) {
    const Geometry *geometry = patch->marks->job->geometry;
    const Axis *axis = &geometry->axis[X];
    const int64_t first = first_coordinate(patch, X), count = samples_read(patch, X);
    const bool is_constant = geometry->boundary == OLACONV_BOUNDARY_CONSTANT;
    for (int64_t i = 0, length = 1; i < count; i += length) {
        const int64_t x = source ? extended_index(first + i, axis->input, geometry->boundary) : -1;
        if (x < 0) {
            length = source && first + i < 0 ? smaller(count - i, -(first + i)) : count - i;
            for (int64_t real = i * parts; real < (i + length) * parts; real++)
                row[real] = geometry->fill[real % parts];
        } else {
            const bool is_stretch = axis->input_stride == 1 && (is_constant || x == first + i);
            const Real *reals = source + x * axis->input_stride * parts;
            length = is_stretch ? smaller(count - i, axis->input - x) : 1;
            for (int64_t real = 0; real < length * parts; real++)
                row[i * parts + real] = reals[real];
        }
    }
}

static void gather_plane(const Patch *patch, const Real *source, double *plane) {
    const Geometry *geometry = patch->marks->job->geometry;
    const Axis *axis = &geometry->axis[Y];
    const int64_t parts = part_count(geometry->sum_dtype);
    for (int64_t row = 0; row < samples_read(patch, Y); row++) {
        const int64_t y =
            extended_index(first_coordinate(patch, Y) + row, axis->input, geometry->boundary);
        const Real *line = source && y >= 0 ? source + y * axis->input_stride * parts : NULL;
        double *copy = plane + row * patch->shape->axis[Y].input_stride * parts;
        if (parts == 1)
            gather_row(patch, line, 1, copy);
        else
            gather_row(patch, line, 2, copy);
    }
}

static void gather_samples(const Patch *patch, double *samples) {
    const Job *job = patch->marks->job;
    const Geometry *geometry = job->geometry, *shape = patch->shape;
    const Axis *axis = &geometry->axis[Z];
    const int64_t parts = part_count(geometry->sum_dtype);
    const int64_t first_input =
        patch->channel / geometry->output_channels * geometry->input_channels;
    if (patch->count[Z] * patch->count[Y] * patch->count[X] < output_count(shape))
        memset(samples, 0, (size_t)(input_count(shape) * parts) * sizeof *samples);
    for (int64_t input = 0; input < geometry->input_channels; input++) {
        const Real *map = (const Real *)job->input +
                          parts * (patch->item * geometry->input_batch_stride +
                                   (first_input + input) * geometry->input_channel_stride);
        for (int64_t plane = 0; plane < samples_read(patch, Z); plane++) {
            const int64_t z =
                extended_index(first_coordinate(patch, Z) + plane, axis->input, geometry->boundary);
            gather_plane(patch, z < 0 ? NULL : map + z * axis->input_stride * parts,
                         samples + parts * (input * shape->input_channel_stride +
                                            plane * shape->axis[Z].input_stride));
        }
    }
}

static double double_of(uint32_t high_word, uint32_t low_word) {
    const uint64_t bits = (uint64_t)high_word << 32 | low_word;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A double's high word stands for it, with its last bit set if any of the low word's is. */
static SampleRange range_of(const Geometry *shape, const double *samples) {
    enum { INFINITE = 0x7ff00000 };
    const int64_t count = input_count(shape) * part_count(shape->sum_dtype);
    uint32_t below_least = UINT32_MAX, largest = 0, top = 0;
    uint32_t zeros = 0, infinities = 0, positives = 0, negatives = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, samples + i, sizeof bits);
        const uint32_t word = (uint32_t)(bits >> 32) | ((uint32_t)bits != 0);
        const uint32_t size = word & INT32_MAX, finite = size & -(uint32_t)(size < INFINITE);
        below_least = size - 1 < below_least ? size - 1 : below_least;
        largest = finite > largest ? finite : largest;
        top = size > top ? size : top;
        zeros |= size == 0;
        infinities |= size == INFINITE;
        positives |= size & -(uint32_t)(word == size);
        negatives |= size & -(uint32_t)(word != size);
    }
    return (SampleRange){largest ? double_of((below_least + 1) & ~1U, 0) : 0,
                         largest ? double_of(largest, UINT32_MAX) : 0,
                         zeros,
                         positives && negatives,
                         top > INFINITE,
                         infinities};
}

/* From 2^52 on every double is whole, so adding that rounds a smaller one. */
static bool are_whole(const Geometry *shape, const double *samples) {
    enum { AT_ONCE = 256 };
    const int64_t count = input_count(shape) * part_count(shape->sum_dtype);
    int64_t fractions = 0;
    for (int64_t first = 0; first < count && !fractions; first += AT_ONCE) {
        for (int64_t i = first; i < smaller(first + AT_ONCE, count); i++) {
            const double size = fabs(samples[i]);
            fractions |= (size < 0x1p52) & (size + 0x1p52 - 0x1p52 != size);
        }
    }
    return !fractions;
}

static void indicate_above(const Geometry *shape, const double *samples, double limit,
                           double *indicators) {
    const int64_t count = input_count(shape);
    if (!is_complex(shape->sum_dtype)) {
        for (int64_t i = 0; i < count; i++)
            indicators[i] = fabs(samples[i]) <= limit ? 0 : 1;
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        indicators[2 * i] = sample_size(samples + 2 * i, 2) <= limit ? 0 : 1;
        indicators[2 * i + 1] = 0;
    }
}

/* ---- Outputs ---- */

typedef struct MarksLeft {
    RealBits any, open; /* the second are not excluded */
} MarksLeft;

SPECIALISED MarksLeft accept_run(Real *restrict outputs, int64_t stride, int64_t parts,
                                 int64_t count, PatchSums sums) {
    MarksLeft left = {0};
    for (int64_t i = 0; i < count; i++) {
        const double *value = sums.values + i * parts, size = sample_size(value, parts);
        int64_t bits;
        memcpy(&bits, value, sizeof bits);
        const RealBits is_zero = -(RealBits)(size < sums.zero_below);
        const RealBits is_known =
            is_zero | -(RealBits)((bits != MARK_BITS) & !(size < sums.known_from));
        const RealBits was_marked = -(RealBits)is_mark(outputs[i * stride]);
        const RealBits is_open = was_marked & ((RealBits)sums.is_excluded[i] - 1);
        const RealBits takes = is_open & is_known;
        for (int64_t part = 0; part < parts; part++) {
            Real *output = outputs + i * stride + part;
            *output = real_of((bits_of((Real)value[part]) & ~is_zero & takes) |
                              (bits_of(*output) & ~takes));
        }
        left.any |= was_marked & ~takes;
        left.open |= is_open & ~takes;
    }
    return left;
}

static bool accept_row(const Patch *patch, int64_t z, int64_t y, PatchSums sums) {
    const Job *job = patch->marks->job;
    const int64_t parts = part_count(job->geometry->sum_dtype);
    const int64_t stride = job->geometry->axis[X].output_stride * parts;
    const int64_t first =
        z * patch->shape->axis[Z].output_stride + y * patch->shape->axis[Y].output_stride;
    float *cycles = row_cycles(patch, z, y);
    bool is_open = false;
    for (int64_t x = 0; x < patch->count[X]; x += RUN_RESULTS, cycles++) {
        if (*cycles == 0)
            continue;
        const SumRun run = {
            patch->item, patch->channel,
            .first = {patch->first[Z] + z, patch->first[Y] + y, patch->first[X] + x},
            .count = smaller(RUN_RESULTS, patch->count[X] - x)};
        Real *outputs = (Real *)job->output + run_offset(job->geometry, &run) * parts;
        PatchSums own = sums;
        own.values += (first + x) * parts;
        own.is_excluded += first + x;
        const MarksLeft left = parts == 2    ? accept_run(outputs, stride, 2, run.count, own)
                               : stride == 1 ? accept_run(outputs, 1, 1, run.count, own)
                                             : accept_run(outputs, stride, 1, run.count, own);
        *cycles = left.any ? (float)IN_THIS_BUILD(direct_sums).cycles(job, run) : 0;
        is_open |= left.open != 0;
    }
    return is_open;
}

static bool accept_sums(const Patch *patch, PatchSums sums) {
    bool is_open = false;
    for (int64_t z = 0; z < patch->count[Z]; z++)
        for (int64_t y = 0; y < patch->count[Y]; y++)
            is_open |= accept_row(patch, z, y, sums);
    return is_open;
}

const GuardPasses IN_THIS_BUILD(guard_passes) = {gather_samples, range_of, are_whole,
                                                 indicate_above, accept_sums};
