#include "src/compose/guard/cuda/layout.h"

BoxGrid box_grid(const int64_t length[AXES], const int64_t size[AXES]) {
    BoxGrid grid = {.in_map = 1};
    for (int axis = 0; axis < AXES; axis++) {
        grid.size[axis] = size[axis];
        grid.count[axis] = divide_up(length[axis], size[axis]);
        grid.in_map = saturating_product(grid.in_map, grid.count[axis]);
    }
    return grid;
}

static BoxGrid output_grid(const Geometry *geometry, const int64_t size[AXES]) {
    const Axis *axis = geometry->axis;
    return box_grid((int64_t[]){axis[Z].output, axis[Y].output, axis[X].output}, size);
}

/* A brick's runs lie one below another if they then share samples, or if rows are short. */
static BoxGrid brick_grid(const Geometry *geometry) {
    const Axis *y = &geometry->axis[Y], *x = &geometry->axis[X];
    const bool stacks = y->output > 1 && (y->taps > 1 || x->output < BRICK_OUTPUTS / 2);
    return output_grid(geometry,
                       (int64_t[]){1, stacks ? BRICK_RUNS : 1, stacks ? WARP : BRICK_OUTPUTS});
}

/* Cells cut the extended input. They are shaped so that few meet a brick's samples. */
static BoxGrid cell_grid(const Geometry *geometry, const BoxGrid *bricks) {
    int64_t size[AXES] = {1, 1, WARP}, length[AXES], span[AXES];
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        length[along] = read_extent(axis);
        span[along] =
            (smaller(bricks->size[along], axis->output) - 1) * axis->step + filter_extent(axis);
    }
    for (int segments = 1; segments < CELL_SEGMENTS; segments *= 2) {
        int longest = X;
        for (int axis = Y; axis >= Z; axis--)
            if (size[axis] < length[axis] &&
                (size[longest] >= length[longest] ||
                 span[axis] / size[axis] > span[longest] / size[longest]))
                longest = axis;
        size[longest] *= 2;
    }
    return box_grid(length, size);
}

int64_t patch_outputs(const Axis *axis, int bits) {
    return smaller(((INT64_C(1) << bits) - filter_extent(axis)) / axis->step + 1, axis->output);
}

BoxGrid patch_grid(const Geometry *geometry, const int bits[AXES]) {
    int64_t size[AXES];
    for (int axis = 0; axis < AXES; axis++)
        size[axis] = patch_outputs(&geometry->axis[axis], bits[axis]);
    return output_grid(geometry, size);
}

static int64_t take_bytes(int64_t *end, int64_t count, int64_t bytes_each) {
    const int64_t start = *end;
    *end = smaller(round_up(start + saturating_product(count, bytes_each), BUFFER_ALIGNMENT),
                   SATURATED);
    return start;
}

GuardLayout guard_layout(const Geometry *geometry, const FftBlocks *blocks,
                         const PatchShape *patch) {
    GuardLayout layout = {.blocks = output_grid(geometry, blocks->outputs),
                          .bricks = brick_grid(geometry)};
    layout.cells = cell_grid(geometry, &layout.bricks);
    if (patch->held > 0)
        layout.patches = patch_grid(geometry, patch->bits);
    const int64_t groups = geometry->batch * geometry->groups;
    const int64_t maps = groups * geometry->output_channels;
    const int64_t bricks = maps * layout.bricks.in_map, patches = maps * layout.patches.in_map;

    int64_t *end = &layout.bytes;
    (void)take_bytes(end, 1, TALLY_BYTES);
    layout.sample_reports = take_bytes(end, groups * layout.blocks.in_map, SAMPLE_REPORT_BYTES);
    layout.sum_reports = take_bytes(end, maps * layout.blocks.in_map, SUM_REPORT_BYTES);
    layout.doubts = take_bytes(end, bricks, sizeof(bool));
    layout.patch_states = take_bytes(end, patches, PATCH_STATE_BYTES);
    layout.cleared_bytes = *end;
    layout.limits = take_bytes(end, maps * layout.blocks.in_map, sizeof(double));
    layout.marked_bricks = take_bytes(end, bricks, MARKED_BRICK_BYTES);
    layout.dense_bricks = take_bytes(end, bricks, sizeof(int));
    layout.chosen_patches = take_bytes(end, patches, sizeof(int));
    layout.cell_states =
        take_bytes(end, saturating_product(groups * geometry->input_channels, layout.cells.in_map),
                   CELL_BYTES);
    return layout;
}

GuardFilterLayout guard_filter_layout(const Geometry *geometry) {
    const int64_t channels = geometry->groups * geometry->output_channels;
    GuardFilterLayout layout = {.slices = divide_up(terms_in_sum(geometry), SLICE_TAPS)};
    int64_t *end = &layout.bytes;
    (void)take_bytes(end, 1, sizeof(unsigned)); /* whether any channel's taps are whole */
    layout.gains = take_bytes(end, channel_pair_count(geometry), sizeof(unsigned));
    layout.facts = take_bytes(end, channels, TAP_FACTS_BYTES);
    layout.slice_facts =
        take_bytes(end, saturating_product(channels, layout.slices), TAP_FACTS_BYTES);
    layout.taps = take_bytes(end, saturating_product(channels, terms_in_sum(geometry)),
                             element_bytes(geometry->tap_dtype));
    return layout;
}

bool is_countable(const Geometry *geometry, const GuardLayout *layout) {
    const int64_t maps = geometry->batch * geometry->groups * geometry->output_channels;
    return saturating_product(maps, larger(layout->blocks.in_map, layout->bricks.in_map)) <=
               INT32_MAX &&
           saturating_product(geometry->input_channels, layout->cells.in_map) <= INT32_MAX;
}
