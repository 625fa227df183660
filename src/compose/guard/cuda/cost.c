/* The guard's time on a GPU, and the shapes of its boxes and patches. */
#include "src/compose/guard/cuda/layout.h"

#include "src/compose/guard/layer_noise.h"

static int64_t product_of(const int64_t *factors, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product = saturating_product(product, factors[i]);
    return product;
}

static LayerNoise noise_of(const Geometry *geometry, const FftBlocks *fft) {
    return layer_noise(geometry, fft, guard_tolerance(geometry));
}

/* One channel's error grows as the root of the number of terms. Trying too few costs a whole direct
 * sum, so a layer has a wide margin, for data that is sparse or has long tails. */
int64_t terms_to_try(const Geometry *geometry, const FftBlocks *fft) {
    static const double MARGIN = 8, MOST = 1 << 16; /* which keeps a float's sum accurate */
    const double of_one_channel = fmin(64 + sqrt((double)terms_in_sum(geometry)), 512);
    return (int64_t)fmin(of_one_channel + MARGIN * noise_of(geometry, fft).terms, MOST);
}

static int64_t common_along(const Axis *axis, int64_t outputs) {
    return axis->dilation > 1 ? 1 : axis->taps - (outputs - 1) * axis->step;
}

static double common_samples(const Geometry *geometry, const int64_t box[AXES]) {
    double count = (double)geometry->input_channels;
    for (int along = 0; along < AXES; along++)
        count *= (double)common_along(&geometry->axis[along], box[along]);
    return count;
}

static int longest_side(const int64_t box[AXES]) {
    return box[X] >= larger(box[Y], box[Z]) ? X : box[Y] >= box[Z] ? Y : Z;
}

ScreenShape choose_screen(const Geometry *geometry, const FftBlocks *fft, const BoxGrid *blocks,
                          bool taps_add_up) {
    static const int64_t MAX_OUTPUTS = 1 << 15, MAX_BOXES = 1 << 22;
    /* The inequality gives m^2 / (4.5 n) for m samples of noise under n taps. After a ReLU, twice
     * as many are needed. */
    static const double LOOSENESS = 4.5, MARGIN = 2.2;
    const double terms = (double)terms_in_sum(geometry), for_one_channel = 0.6 * pow(terms, 0.75),
                 for_others = sqrt(LOOSENESS * terms * noise_of(geometry, fft).limit);
    ScreenShape shape = {.common[INPUT_CHANNEL] = geometry->input_channels};
    int64_t *box = shape.box;
    for (int along = 0; along < AXES; along++) {
        /* Padding of more than half the filter leaves the first box without common samples. */
        const Axis *axis = &geometry->axis[along];
        const int64_t parts = axis->pad <= axis->taps / 2 ? 2 : axis->taps < 4096 ? 4 : 8;
        const int64_t spread = (taps_add_up ? axis->taps * 9 / 10 : axis->taps) / parts;
        box[along] =
            axis->dilation > 1 ? 1 : even_part(blocks->size[along], spread / axis->step + 1);
    }
    while (product_of(box, AXES) > MAX_OUTPUTS)
        box[longest_side(box)] = divide_up(box[longest_side(box)], 2);
    while (for_others > 0 && product_of(box, AXES) > 1 &&
           common_samples(geometry, box) < for_one_channel + MARGIN * for_others)
        box[longest_side(box)] = box[longest_side(box)] * 7 / 8;
    for (int along = 0; along < AXES; along++)
        shape.common[along] = common_along(&geometry->axis[along], box[along]);

    const double reads = for_one_channel + for_others;
    const double outputs = (double)(product_of(box, AXES) * geometry->output_channels);
    if (reads < fmin(common_samples(geometry, box),
                     (8 + noise_of(geometry, fft).mean_terms) * outputs) &&
        box_grid(blocks->size, box).total <= MAX_BOXES)
        shape.likely_reads = reads;
    return shape;
}

/* The share of blocks of noise that the solver's reports leave in doubt: all of them if the filter
 * is too short to hold a window, and otherwise those that meet zeros outside the input. */
static double screened_share(const Geometry *geometry, const FftBlocks *fft,
                             const BoxGrid *blocks) {
    const Axis *axis = &geometry->axis[fft->window_axis];
    if (fft->window_spacing == 0 || axis->dilation > 1 ||
        axis->taps < (2 * WINDOW_SAMPLES - 1) * (int64_t)fft->window_spacing)
        return 1;
    double inner = 1;
    for (int along = 0; along < AXES && has_zeros_outside(geometry); along++)
        if (geometry->axis[along].taps > 1)
            inner *= fmax(1 - 2.0 / (double)blocks->count[along], 0);
    return 1 - inner;
}

/* The share of outputs whose boxes have too few samples, because the padding is over half the
 * filter: at the start of a causal filter, or round a full convolution. Rows of bricks that hold
 * some are checked whole. */
static double starved_share(const Geometry *geometry, const ScreenShape *screen,
                            const BoxGrid *bricks) {
    double others = 1;
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const int64_t after = read_extent(axis) - axis->pad - axis->input;
        const int ends = (axis->pad > axis->taps / 2) + (after > axis->taps / 2);
        const int64_t width = larger(screen->box[along], bricks->size[along]);
        others *= fmax(1 - (double)(ends * width) / (double)axis->output, 0);
    }
    return 1 - others;
}

/* The constants were measured on an H200. The solver's kernels also find the instruction cache cold
 * after the guard's, which counts as part of the launches. */
double guard_seconds(const Request *request, const Candidate *solver, const GuardLayout *layout) {
    static const double LAUNCHES_SECONDS = 16e-6, REPORTS_SHARE = 0.07, MEMORY_COST = 1.3;
    static const double SLOTS_PER_TURN = 300, SLOTS_PER_BRICK = 1800, BOXES_IN_TURN = 8;
    static const double SLOTS_PER_TERM = 20, CYCLES_PER_TERM = 80, MOST_WAITED = 5000;
    const Geometry *geometry = request->geometry;
    const BoxGrid *blocks = &layout->blocks;
    const ScreenShape screen = choose_screen(geometry, &solver->blocks, blocks, false);
    const double share = screened_share(geometry, &solver->blocks, blocks);
    const double groups = (double)(geometry->batch * geometry->groups);
    const double suspects = share * groups * (double)blocks->total;
    const double boxes = (double)box_grid(blocks->size, screen.box).total;

    const double starved = starved_share(geometry, &screen, &layout->bricks);
    double slots = 0, bricks = suspects * (double)layout->bricks.total;
    if (screen.likely_reads > 0) {
        slots = suspects * ceil(boxes / BOXES_IN_TURN) * SLOTS_PER_TURN;
        bricks *= starved;
    }
    slots += bricks * (double)geometry->output_channels *
             (SLOTS_PER_BRICK +
              BRICK_RUNS * SLOTS_PER_TERM * noise_of(geometry, &solver->blocks).mean_terms);
    /* The caches serve the samples that a layer's small boxes share. */
    const double bytes =
        2 * fmin(screen.likely_reads * suspects * boxes, (double)input_count(geometry)) *
        (double)element_bytes(geometry->input_dtype);
    /* Some corners of a layer go on to direct sums, which a warp takes term by term. */
    const double wait = starved > 0 && geometry->input_channels > 1
                            ? CYCLES_PER_TERM * fmin((double)terms_in_sum(geometry), MOST_WAITED)
                            : 0;
    return LAUNCHES_SECONDS + REPORTS_SHARE * solver->seconds +
           wait / request->facts->cycles_per_second +
           fmax(issue_seconds(request->facts, slots * WARP),
                memory_seconds(request->facts, MEMORY_COST * bytes));
}

double guard_setup_seconds(const Request *request) {
    static const double LAUNCHES_SECONDS = 8e-6, SLOTS_PER_BYTE = 30;
    return gpu_setup_seconds(request->facts, LAUNCHES_SECONDS, SLOTS_PER_BYTE,
                             guard_filter_layout(request->geometry).bytes);
}

int64_t marks_worth_a_brick(const Geometry *geometry, const BoxGrid *bricks) {
    const bool lies_along_x = bricks->size[X] > WARP;
    const Axis *axis = &geometry->axis[lies_along_x ? X : Y];
    if (bricks->size[X] < WARP || axis->step > 1 || axis->dilation > 1)
        return BRICK_OUTPUTS;
    /* A short column wastes loads and products. */
    const double column = (double)(lies_along_x ? divide_up(axis->taps, WARP) : axis->taps);
    return smaller((int64_t)(BRICK_OUTPUTS * SLIDING_SLOTS / GATHER_SLOTS * (1 + 6 / column)),
                   BRICK_OUTPUTS);
}

/* Two real samples make one point. */
static int point_bits(const Geometry *geometry, const int bits[AXES]) {
    return bits[Z] + bits[Y] + bits[X] - !is_complex(geometry->sum_dtype);
}

/* The axis along which a patch of twice the length leaves the fewest points to transform, if that
 * is at most `most` times as many as now. Otherwise -1. */
static int best_axis_to_grow(const Geometry *geometry, const int bits[AXES], double most) {
    int best = -1;
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const double ratio = 2 *
                             (double)divide_up(axis->output, patch_outputs(axis, bits[along] + 1)) /
                             (double)divide_up(axis->output, patch_outputs(axis, bits[along]));
        if (ratio <= most) {
            most = ratio;
            best = along;
        }
    }
    return best;
}

/* Double precision helps only float data, and would need a spectrum for each pair of channels that
 * a layer sums. */
PatchShape choose_patches(const Geometry *geometry, const BoxGrid *bricks, const DeviceFacts *facts,
                          int64_t limit) {
    /* A round of patches this large stays in the last cache. */
    static const int64_t ROUND_BYTES = 32 << 20;
    static const double SLOTS_PER_POINT = 2000, DOUBLES_PER_POINT = 200;
    const PatchShape none = {0};
    if (is_double(geometry->sum_dtype) || geometry->input_channels > 1)
        return none;
    PatchShape shape = {0};
    for (int axis = 0; axis < AXES; axis++)
        while (INT64_C(1) << shape.bits[axis] < filter_extent(&geometry->axis[axis]))
            shape.bits[axis]++;

    const int64_t room = smaller(limit, larger(ROUND_BYTES, 4 * (int64_t)least_bytes(geometry)));
    const int64_t point_bytes = element_bytes(OLACONV_C128);
    int bits = point_bits(geometry, shape.bits);
    for (; bits < MAX_PATCH_BITS && ldexp(4.0 * (double)point_bytes, bits) <= (double)room;
         bits++) {
        const int axis = best_axis_to_grow(geometry, shape.bits, bits > PATCH_TILE_BITS ? 0.85 : 2);
        if (axis < 0)
            break;
        shape.bits[axis]++;
    }
    if (bits <= PATCH_TILE_BITS || bits > MAX_PATCH_BITS || 2 * point_bytes << bits > room)
        return none;

    const BoxGrid grid = patch_grid(geometry, shape.bits);
    const double slots = SLOTS_PER_POINT + DOUBLES_PER_POINT * facts->double_slowdown;
    shape.least_marks =
        (int64_t)ceil(ldexp(slots, bits) / (GATHER_SLOTS * (double)terms_in_sum(geometry)));
    const int64_t outputs = grid.size[Z] * grid.size[Y] * grid.size[X];
    if (shape.least_marks > outputs * marks_worth_a_brick(geometry, bricks) / BRICK_OUTPUTS)
        return none;
    /* With one filter, all the patches share its spectrum. */
    const int64_t channels = geometry->groups * geometry->output_channels;
    const int64_t buffers = larger(smaller(room, ROUND_BYTES) / point_bytes >> bits, 2);
    shape.held = (int)smaller(channels == 1 ? buffers - 1 : buffers / 2,
                              geometry->batch * channels * grid.total);
    shape.bytes = (channels == 1 ? shape.held + 1 : 2 * shape.held) * point_bytes << bits;
    return shape;
}
