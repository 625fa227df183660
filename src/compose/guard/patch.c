#include "src/compose/guard/patch.h"

#include "internal/cpu/vector.h"

#include <string.h>

/* With three times the filter's extent, little of a transform goes to the halo. Patches are no
 * larger, so that a fault in one place does not cost a large area. */
static int64_t patch_outputs(const Geometry *geometry, int along) {
    const Axis *axis = &geometry->axis[along];
    int long_axes = 0;
    for (int other = 0; other < AXES; other++)
        long_axes += geometry->axis[other].output > 1;
    const int64_t least = long_axes < 2 ? 8192 : long_axes == 2 ? 128 : 24;
    const int64_t outputs =
        even_part(axis->output, larger(least, 3 * (filter_extent(axis) / axis->step)));
    return along == X ? smaller(round_up(outputs, RUN_RESULTS), axis->output) : outputs;
}

Geometry patch_geometry(const Geometry *geometry) {
    const olaconv_dtype dtype = is_complex(geometry->sum_dtype) ? OLACONV_C128 : OLACONV_F64;
    const olaconv_dtype tap_dtype = is_complex(geometry->tap_dtype) ? OLACONV_C128 : OLACONV_F64;
    Geometry patch = {.input_dtype = dtype,
                      .sum_dtype = dtype,
                      .output_dtype = dtype,
                      .weight_dtype = tap_dtype,
                      .tap_dtype = tap_dtype,
                      .boundary = OLACONV_BOUNDARY_CONSTANT,
                      .batch = 1,
                      .groups = 1,
                      .input_channels = geometry->input_channels,
                      .output_channels = 1,
                      .input_channel_stride = 1,
                      .output_channel_stride = 1};
    for (int along = X; along >= Z; along--) {
        const Axis *whole = &geometry->axis[along];
        Axis *axis = &patch.axis[along];
        *axis = (Axis){.taps = whole->taps,
                       .output = patch_outputs(geometry, along),
                       .step = whole->step,
                       .dilation = whole->dilation,
                       .input_stride = patch.input_channel_stride,
                       .output_stride = patch.output_channel_stride};
        axis->input = read_extent(axis);
        patch.input_channel_stride = saturating_product(axis->input_stride, axis->input);
        patch.output_channel_stride *= axis->output;
    }
    patch.input_batch_stride = saturating_product(patch.input_channel_stride, patch.input_channels);
    patch.output_batch_stride = patch.output_channel_stride;
    return patch;
}

static int64_t patches_along(const Geometry *geometry, const Geometry *shape, int axis) {
    return divide_up(geometry->axis[axis].output, shape->axis[axis].output);
}

int64_t patch_count(const Geometry *geometry, const Geometry *shape) {
    int64_t count = geometry->batch * geometry->groups * geometry->output_channels;
    for (int axis = 0; axis < AXES; axis++)
        count *= patches_along(geometry, shape, axis);
    return count;
}

Patch patch_at(const Marks *marks, const Geometry *shape, int64_t index) {
    const Geometry *geometry = marks->job->geometry;
    Patch patch = {.marks = marks, .shape = shape};
    for (int axis = X; axis >= Z; axis--) {
        const int64_t size = shape->axis[axis].output;
        patch.first[axis] = index % patches_along(geometry, shape, axis) * size;
        patch.count[axis] = smaller(size, geometry->axis[axis].output - patch.first[axis]);
        index /= patches_along(geometry, shape, axis);
    }
    patch.item = index % geometry->batch;
    patch.channel = index / geometry->batch;
    return patch;
}

/* One run of a patch. */
typedef struct PatchRun {
    int64_t number;       /* among the marks */
    int64_t index, count; /* among the shape's outputs */
    int64_t offset;       /* in the job's output */
} PatchRun;

static int64_t run_count(const Patch *patch) {
    return patch->count[Z] * patch->count[Y] * divide_up(patch->count[X], RUN_RESULTS);
}

static PatchRun run_at(const Patch *patch, int64_t number) {
    const Geometry *geometry = patch->marks->job->geometry;
    const int64_t across = divide_up(patch->count[X], RUN_RESULTS), row = number / across;
    const int64_t place[AXES] = {row / patch->count[Y], row % patch->count[Y],
                                 number % across * RUN_RESULTS};
    const int64_t map = patch->item * geometry->groups * geometry->output_channels + patch->channel;
    PatchRun run = {
        .number = run_number(patch->marks, map, patch->first[Z] + place[Z],
                             patch->first[Y] + place[Y], patch->first[X] + place[X]),
        .count = smaller(RUN_RESULTS, patch->count[X] - place[X]),
        .offset = patch->item * geometry->output_batch_stride +
                  patch->channel * geometry->output_channel_stride,
    };
    for (int axis = 0; axis < AXES; axis++) {
        run.index += place[axis] * patch->shape->axis[axis].output_stride;
        run.offset += (patch->first[axis] + place[axis]) * geometry->axis[axis].output_stride;
    }
    return run;
}

double patch_cycles(const Patch *patch) {
    double cycles = 0;
    const int64_t across = divide_up(patch->count[X], RUN_RESULTS);
    for (int64_t row = 0; row < run_count(patch); row += across) {
        const float *of_row = patch->marks->cycles + run_at(patch, row).number;
        for (int64_t run = 0; run < across; run++)
            cycles += of_row[run];
    }
    return cycles;
}

static int64_t first_coordinate(const Patch *patch, int along) {
    const Axis *axis = &patch->marks->job->geometry->axis[along];
    return patch->first[along] * axis->step - axis->pad;
}

static int64_t samples_read(const Patch *patch, int along) {
    const Axis *axis = &patch->shape->axis[along];
    return (patch->count[along] - 1) * axis->step + filter_extent(axis);
}

/* `origin` is the offset of the input's row, unless the row `is_outside`. */
static void gather_row(const Patch *patch, bool is_outside, int64_t origin, double *row) {
    const Job *job = patch->marks->job;
    const Geometry *geometry = job->geometry;
    const Axis *axis = &geometry->axis[X];
    const int64_t parts = part_count(geometry->sum_dtype), count = samples_read(patch, X);
    for (int64_t i = 0, length = 1; i < count; i += length) {
        const int64_t coordinate = first_coordinate(patch, X) + i;
        const int64_t x =
            is_outside ? -1 : extended_index(coordinate, axis->input, geometry->boundary);
        const bool is_stretch =
            x >= 0 && x == coordinate && (parts == 1 || axis->input_stride == 1);
        length = is_stretch ? smaller(count - i, axis->input - x) : 1;
        if (x < 0)
            memcpy(row + i * parts, geometry->fill, (size_t)parts * sizeof *row);
        else
            read_reals(job->input, geometry->sum_dtype, (origin + x * axis->input_stride) * parts,
                       parts == 1 ? axis->input_stride : 1, row + i * parts, length * parts);
    }
}

void gather_samples(const Patch *patch, double *samples) {
    const Geometry *geometry = patch->marks->job->geometry, *shape = patch->shape;
    const Axis *axis = geometry->axis;
    const int64_t parts = part_count(geometry->sum_dtype);
    const int64_t first_input =
        patch->channel / geometry->output_channels * geometry->input_channels;
    if (patch->count[Z] * patch->count[Y] * patch->count[X] < output_count(shape))
        memset(samples, 0, (size_t)(input_count(shape) * parts) * sizeof *samples);
    for (int64_t input = 0; input < geometry->input_channels; input++) {
        for (int64_t plane = 0; plane < samples_read(patch, Z); plane++) {
            for (int64_t row = 0; row < samples_read(patch, Y); row++) {
                const int64_t z = extended_index(first_coordinate(patch, Z) + plane, axis[Z].input,
                                                 geometry->boundary);
                const int64_t y = extended_index(first_coordinate(patch, Y) + row, axis[Y].input,
                                                 geometry->boundary);
                gather_row(patch, z < 0 || y < 0,
                           patch->item * geometry->input_batch_stride +
                               (first_input + input) * geometry->input_channel_stride +
                               z * axis[Z].input_stride + y * axis[Y].input_stride,
                           samples + parts * (input * shape->input_channel_stride +
                                              plane * shape->axis[Z].input_stride +
                                              row * shape->axis[Y].input_stride));
            }
        }
    }
}

void find_marked_outputs(const Patch *patch, Flag *is_marked) {
    const Job *job = patch->marks->job;
    const int64_t parts = part_count(job->geometry->sum_dtype);
    memset(is_marked, 0, (size_t)output_count(patch->shape));
    for (int64_t index = 0; index < run_count(patch); index++) {
        const PatchRun run = run_at(patch, index);
        if (patch->marks->cycles[run.number] == 0)
            continue;
        double stored[RUN_RESULTS];
        read_reals(job->output, job->geometry->sum_dtype, run.offset * parts,
                   job->geometry->axis[X].output_stride * parts, stored, run.count);
        for (int64_t i = 0; i < run.count; i++)
            is_marked[run.index + i] = isnan(stored[i]);
    }
}

/* Sets `values` for the outputs of a run, and returns through `is_known` which of them are whole. A
 * sum that is not finite stays so, whatever finite terms are still to come. */
SPECIALISED void find_sums(PatchSums sums, PatchRun run, int64_t parts, double *values,
                           Flag *is_known) {
    const int64_t first = run.index * parts;
    for (int64_t i = 0; i < run.count; i++)
        is_known[i] = !sums.is_partial;
    for (int64_t i = 0; sums.meetings && i < run.count; i++)
        is_known[i] &= sums.meetings[first + i * parts] < 0.5;
    for (int64_t i = 0; sums.rest && i < run.count; i++)
        is_known[i] &= !isnan(sums.rest[first + i * parts]);
    for (int64_t i = 0; i < run.count * parts; i++)
        values[i] = sums.rest && is_known[i / parts] ? sums.rest[first + i] : 0;
    if (!sums.scattered)
        return;
    const double *scattered = sums.scattered + first;
    for (int64_t i = 0; i < run.count * parts; i++)
        values[i] += scattered[i];
    for (int64_t i = 0; i < run.count; i++)
        is_known[i] |=
            !isfinite(scattered[i * parts]) & !isfinite(scattered[i * parts + parts - 1]);
}

/* True if the run still has marks. */
SPECIALISED bool accept_run(const Job *job, PatchSums sums, PatchRun run, int64_t parts,
                            Flag *is_marked) {
    double values[2 * RUN_RESULTS];
    Flag is_known[RUN_RESULTS] = {0};
    find_sums(sums, run, parts, values, is_known);
    const int64_t stride = job->geometry->axis[X].output_stride * parts;
    for (int64_t part = 0; part < parts; part++) {
        double stored[RUN_RESULTS];
        read_reals(job->output, job->geometry->sum_dtype, run.offset * parts + part, stride, stored,
                   run.count);
        for (int64_t i = 0; i < run.count; i++) {
            const double fresh = values[i * parts + part], old = stored[i];
            stored[i] = is_marked[i] & is_known[i] ? fresh : old;
        }
        write_reals(job->output, job->geometry->sum_dtype, run.offset * parts + part, stride,
                    stored, run.count);
    }
    for (int64_t i = 0; i < run.count; i++)
        is_marked[i] &= !is_known[i];
    return memchr(is_marked, true, (size_t)run.count) != NULL;
}

void accept_sums(const Patch *patch, PatchSums sums, Flag *is_marked) {
    const Job *job = patch->marks->job;
    for (int64_t index = 0; index < run_count(patch); index++) {
        const PatchRun run = run_at(patch, index);
        if (patch->marks->cycles[run.number] == 0)
            continue;
        const bool has_marks = is_complex(job->geometry->sum_dtype)
                                   ? accept_run(job, sums, run, 2, is_marked + run.index)
                                   : accept_run(job, sums, run, 1, is_marked + run.index);
        if (!has_marks)
            patch->marks->cycles[run.number] = 0;
    }
}
