/* Two tables hold all that there is to know of axes, channels, steps and dilations: one of columns
 * and one of stacks. So the same inner loops serve every problem. */
#ifndef OLACONV_DIRECT_CPU_TILED_TABLES_H
#define OLACONV_DIRECT_CPU_TILED_TABLES_H

#include "direct/cpu/tiled/tile.h"

static inline int64_t tap_place(const Tiling *tiling, const int64_t tap[AXES]) {
    int64_t phase = 0, place[AXES];
    for (int along = 0; along < AXES; along++) {
        const TileAxis *axis = &tiling->axis[along];
        phase = phase * axis->phases + tap[along] % axis->phases;
        place[along] = tap[along] / axis->phases * axis->shift;
    }
    return phase * tiling->box + box_index(tiling, 0, place[Z], place[Y], place[X]);
}

/* Lists the columns of one input plane, for the taps of one output phase along X, whose samples
 * count from a period's first. The sliding axis is cut into even spans, in which the taps a period
 * apart make one column. */
static inline int64_t list_plane_columns(Column *columns, const Geometry *geometry,
                                         const Tiling *tiling, Phase phase) {
    const Axis *axis = geometry->axis;
    const int sliding = sliding_axis(tiling);
    const int64_t taps = sliding == X ? phase.count : axis[Y].taps;
    const int64_t period = column_period(geometry, tiling, LANES);
    const int64_t periods = divide_up(taps, period), spans = divide_up(periods, TALLEST);
    const int64_t slow_count = sliding == X ? axis[Y].taps : 1;
    const int64_t fast_count = sliding == X ? 1 : phase.count;
    int64_t count = 0;
    for (int64_t slow = 0; slow < axis[Z].taps * slow_count; slow++) {
        for (int64_t span = 0; span < spans; span++) {
            const int64_t begin = span * periods / spans * period;
            const int64_t end = smaller((span + 1) * periods / spans * period, taps);
            for (int64_t first = begin; first < smaller(begin + period, end); first++) {
                for (int64_t fast = 0; fast < fast_count; fast++) {
                    int64_t tap[AXES] = {slow / slow_count, slow % slow_count, fast};
                    tap[sliding] = first;
                    const int64_t index = (tap[Z] * axis[Y].taps + tap[Y]) * axis[X].taps +
                                          phase.first + tap[X] * phase.period;
                    tap[X] += phase.sample;
                    columns[count++] = (Column){(int32_t)tap_place(tiling, tap), (int32_t)index,
                                                (int32_t)divide_up(end - first, period)};
                }
            }
        }
    }
    return count;
}

/* One sum's columns, with an end after each block. */
typedef struct ColumnList {
    Column *end;
    int block_terms;
} ColumnList;

static inline void append_column(ColumnList *list, Column column) {
    if (list->block_terms + column.height > SUM_BLOCK) {
        list->end++;
        list->block_terms = 0;
    }
    list->block_terms += column.height;
    *list->end++ = column;
    *list->end = (Column){0};
}

/* Lists the columns of each output phase's sum in turn, and where each has its last end. The table
 * has room for those, and then for one plane's columns. */
static inline void list_columns(Column *columns, const Column **phase_ends,
                                const Geometry *geometry, const Tiling *tiling) {
    const int64_t taps = tap_count(geometry), planes = term_count(geometry) / taps;
    const int64_t plane_reals = phase_count(tiling) * tiling->box;
    const int64_t first_sample = phase_of(&geometry->axis[X], 0).sample;
    Column *pattern = columns + listed_column_limit(geometry, tiling);
    for (int64_t number = 0; number < tiling->output_phases; number++) {
        Phase phase = phase_of(&geometry->axis[X], number);
        phase.sample -= first_sample;
        const int64_t count = list_plane_columns(pattern, geometry, tiling, phase);
        ColumnList list = {columns, 0};
        *columns = (Column){0};
        for (int64_t plane = 0; plane < planes; plane++)
            for (const Column *column = pattern; column < pattern + count; column++)
                append_column(&list,
                              (Column){(int32_t)(column->offset + plane * plane_reals),
                                       (int32_t)(column->tap + plane * taps), column->height});
        phase_ends[number] = list.end;
        columns = list.end + 1;
    }
}

/* Where each stack starts: in a box, and from the tile's first output. */
typedef struct Stacks {
    int64_t *sources, *destinations;
    int64_t count; /* a multiple of STACKS */
} Stacks;

/* Along a line, stacks start at `first`, `first + step` and so on, below `end`. Any that is past
 * `last` moves back to there. */
typedef struct Starts {
    int64_t first, step, end, last;
} Starts;

static inline Starts starts_covering(int64_t length, int64_t width) {
    return (Starts){0, width, length, length - width};
}

static inline void list_line(Stacks *stacks, int64_t source, int64_t destination, Starts starts) {
    for (int64_t x = starts.first; x < starts.end; x += starts.step) {
        stacks->sources[stacks->count] = source + smaller(x, starts.last);
        stacks->destinations[stacks->count++] = destination + smaller(x, starts.last);
    }
}

static inline void fill_last_register_tile(Stacks *stacks) {
    for (; stacks->count % STACKS != 0; stacks->count++) {
        stacks->sources[stacks->count] = stacks->sources[stacks->count - 1];
        stacks->destinations[stacks->count] = stacks->destinations[stacks->count - 1];
    }
}

/* Adds whole register tiles to the list. */
static inline void list_lines_of_stacks(Stacks *stacks, const Geometry *geometry,
                                        const Tiling *tiling, const Tile *tile, Starts starts) {
    const int64_t height = tiling->is_flat ? 1 : larger(tile->outputs[Y], tiling->axis[Y].least);
    /* Stacks of rows interleave to cover a band. */
    const int64_t band = tiling->stacking == STACK_ROWS ? tiling->axis[Y].least : 1;
    const int64_t in_band = divide_up(band, STACK_HEIGHT);
    for (int64_t item = 0; item < tile->items; item++)
        for (int64_t z = 0; z < tile->outputs[Z]; z++)
            for (int64_t top = 0; top < height; top += band)
                for (int64_t row = 0; row < in_band; row++) {
                    const int64_t y = smaller(top, height - band) + row;
                    list_line(stacks, box_index(tiling, item, z, y, 0),
                              output_offset(geometry, item, 0, z, y, 0), starts);
                }
    fill_last_register_tile(stacks);
}

static inline void list_stacks(Stacks *stacks, const Geometry *geometry, const Tiling *tiling,
                               const Tile *tile) {
    const TileAxis *axis = tiling->axis;
    const int64_t rows_before = tiling->is_flat ? larger(tile->outputs[Y], axis[Y].least) - 1 : 0;
    const int64_t length = rows_before * axis[X].run + larger(tile->outputs[X], axis[X].least);
    stacks->count = 0;
    list_lines_of_stacks(stacks, geometry, tiling, tile,
                         starts_covering(length, stack_width(tiling, LANES)));
}

#endif
