/* A *section* is a box of the batch, the groups and the outputs, with all of a group's channels. It
 * is the job's own problem with other pads, so the solver reads the job's input and its real taps.
 * Only its finite sums replace marks: it multiplies by zero taps, and has larger typical errors
 * than an FFT's loud outputs. */
#include "src/compose/guard/sections.h"

#include "direct/cpu/taps.h"
#include "internal/children.h"
#include "runtime/pages.h"
#include "runtime/threads/workers.h"
#include "src/compose/guard/direct_sums.h"
#include "src/compose/guard/planning.h"
#include "src/compose/layout.h"

#include <stdlib.h>

extern const Solver cpu_tiled_solver;

/* A section repays its planning, and is soon over if the call is cancelled. */
static const double SECTION_CYCLES = 2e7;
enum { MOST_OUTPUTS = 1 << 17, THREAD_BYTES = 4 << 20 };

enum { GROUP = AXES, ITEM, DIMENSIONS };
static const int fastest_first[DIMENSIONS] = {X, Y, Z, GROUP, ITEM};

typedef struct Grid {
    const Marks *marks;
    int64_t length[DIMENSIONS], size[DIMENSIONS];
} Grid;

typedef struct Section {
    const Marks *marks;
    int64_t first[DIMENSIONS];
    Geometry geometry; /* with a packed output */
} Section;

double dense_cycles_per_output(const Geometry *geometry, const DeviceFacts *facts) {
    const Node node = plan_on_one_thread(&cpu_tiled_solver, geometry, facts);
    return node.solver
               ? node.candidate.seconds * facts->cycles_per_second / (double)output_count(geometry)
               : INFINITY;
}

static Section section_at(const Grid *grid, int64_t index) {
    Section section = {grid->marks, .geometry = *grid->marks->job->geometry};
    Geometry *geometry = &section.geometry;
    int64_t count[DIMENSIONS];
    for (int dimension = 0; dimension < DIMENSIONS; dimension++) {
        const int64_t size = grid->size[dimension],
                      along = divide_up(grid->length[dimension], size);
        section.first[dimension] = index % along * size;
        count[dimension] = smaller(size, grid->length[dimension] - section.first[dimension]);
        index /= along;
    }
    geometry->batch = count[ITEM];
    geometry->groups = count[GROUP];
    for (int axis = 0; axis < AXES; axis++) {
        geometry->axis[axis].output = count[axis];
        geometry->axis[axis].pad -= section.first[axis] * geometry->axis[axis].step;
    }
    set_output_layout(
        geometry, packed_like((Layout){0}, geometry->groups * geometry->output_channels, count));
    return section;
}

/* The job's run that is the section's own run `number`, and its entry in Marks.cycles. */
static float *find_run(const Section *section, int64_t number, SumRun *own, SumRun *run) {
    const Geometry *geometry = section->marks->job->geometry;
    *run = *own = numbered_run(&section->geometry, number);
    run->item += section->first[ITEM];
    run->channel += section->first[GROUP] * geometry->output_channels;
    for (int axis = 0; axis < AXES; axis++)
        run->first[axis] += section->first[axis];
    const int64_t map = run->item * geometry->groups * geometry->output_channels + run->channel;
    return section->marks->cycles +
           run_number(section->marks, map, run->first[Z], run->first[Y], run->first[X]);
}

static bool is_dense(const Section *section) {
    double cycles = 0;
    SumRun own, run;
    for (int64_t number = result_run_count(&section->geometry); number-- > 0;)
        cycles += *find_run(section, number, &own, &run);
    return cycles > section->marks->dense_cycles * (double)output_count(&section->geometry);
}

static void take_sums(const Section *section, const char *sums) {
    const Job *job = section->marks->job;
    SumRun own, run;
    for (int64_t number = result_run_count(&section->geometry); number-- > 0;) {
        float *cycles = find_run(section, number, &own, &run);
        if (*cycles == 0)
            continue;
        direct_sums_of(job)->take_finite(job, run,
                                         sums + run_offset(&section->geometry, &own) *
                                                    element_bytes(job->geometry->sum_dtype));
        *cycles = (float)direct_sums_of(job)->cycles(job, run);
    }
}

static void sum_section(const void *context, int64_t index, int thread) {
    (void)thread;
    const Section section = section_at(context, index);
    const Job *job = section.marks->job;
    const Geometry *geometry = job->geometry;
    if (!is_dense(&section))
        return;
    const Node node =
        plan_on_one_thread(&cpu_tiled_solver, &section.geometry, section.marks->facts);
    const int64_t bytes = element_bytes(geometry->sum_dtype), group = section.first[GROUP];
    const int64_t sum_bytes = round_up(output_count(&section.geometry) * bytes, BUFFER_ALIGNMENT);
    char *sums = node.solver ? allocate_host_memory(sum_bytes + node.candidate.workspace_bytes,
                                                    BUFFER_ALIGNMENT)
                             : NULL;
    if (!sums)
        return;
    const int64_t sample = section.first[ITEM] * geometry->input_batch_stride +
                           group * geometry->input_channels * geometry->input_channel_stride;
    const int64_t tap = first_tap(geometry, group * geometry->output_channels, 0);
    (void)run_node(
        &node, &(Job){.filter = (const char *)job->filter + tap * real_bytes(geometry->tap_dtype),
                      .input = (const char *)job->input + sample * bytes,
                      .output = sums,
                      .workspace = sums + sum_bytes});
    take_sums(&section, sums);
    free(sums);
}

void sum_dense_sections(const Marks *marks, double cycles) {
    const Geometry *geometry = marks->job->geometry;
    const Axis *axis = geometry->axis;
    if (cycles < PLANNING_CYCLES || isinf(marks->dense_cycles))
        return;
    Grid grid = {marks, .length = {axis[Z].output, axis[Y].output, axis[X].output, geometry->groups,
                                   geometry->batch}};
    int64_t room = (int64_t)fmin(SECTION_CYCLES / marks->dense_cycles, MOST_OUTPUTS) /
                   geometry->output_channels;
    int64_t sections = 1;
    for (const int *next = fastest_first; next < fastest_first + DIMENSIONS; next++) {
        const int64_t least = *next == X ? RUN_RESULTS : 1;
        const int64_t size = round_up(even_part(grid.length[*next], larger(room, 1)), least);
        grid.size[*next] = smaller(size, grid.length[*next]);
        room /= grid.size[*next];
        sections *= divide_up(grid.length[*next], size);
    }
    const int64_t most = smaller(memory_budget(geometry) / THREAD_BYTES, MAX_THREADS);
    workers_run(marks->job->workers, threads_repaid_by(cycles, (int)most), sections, sum_section,
                &grid);
}
