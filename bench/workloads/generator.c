#include "bench/workloads/generator.h"
#include "bench/common/random.h"
#include "bench/common/report.h"

#include <math.h>

typedef struct Range {
    int least, most;
} Range;

/* A family of problems, with the range of each of its dimensions. */
typedef struct Kind {
    const char *name;
    int axes;
    Range side, taps, inputs, outputs, groups; /* inputs and outputs are channels per group */
    bool is_layer;
} Kind;

static const Kind kinds[] = {
    {"signal", 1, {10000, 1 << 25}, {2, 50000}, {1, 1}, {1, 1}, {1, 1}, false},
    {"bank", 1, {10000, 1 << 21}, {8, 2000}, {1, 1}, {2, 64}, {1, 1}, false},
    {"tracks", 1, {256, 1 << 18}, {3, 8192}, {1, 1}, {1, 1}, {2, 1024}, false},
    {"image", 2, {128, 5000}, {2, 200}, {1, 1}, {1, 1}, {1, 1}, false},
    {"colours", 2, {128, 3000}, {2, 64}, {1, 1}, {1, 1}, {3, 3}, false},
    {"volume", 3, {24, 400}, {2, 40}, {1, 1}, {1, 1}, {1, 1}, false},
    {"depthwise", 2, {14, 128}, {3, 31}, {1, 1}, {1, 1}, {16, 512}, true},
    {"stem", 2, {24, 256}, {3, 11}, {1, 6}, {4, 64}, {1, 1}, true},
    {"dense", 2, {14, 128}, {3, 15}, {8, 128}, {8, 128}, {1, 1}, true},
    {"sequence", 1, {100, 20000}, {3, 64}, {2, 128}, {4, 128}, {1, 1}, true},
};

static bool one_in(uint64_t *state, int count) {
    return next_fraction(state) * count < 1;
}

/* Log-uniform over the range. */
static int64_t draw(uint64_t *state, Range range) {
    return (int64_t)(range.least * pow((range.most + 1.0) / range.least, next_fraction(state)));
}

enum { OPTIONS = 8 };

static int pick(uint64_t *state) {
    return (int)(OPTIONS * next_fraction(state));
}

/* False if the problem is too large or too small, or its filter is longer than its input. */
static bool draw_shape(Workload *row, uint64_t *state, const Kind *kind, double most_elements) {
    const int64_t inputs = draw(state, kind->inputs), outputs = draw(state, kind->outputs);
    row->groups = draw(state, kind->groups);
    row->in_channels = row->groups * inputs;
    row->out_channels = row->groups * outputs;
    row->batch = kind->is_layer     ? draw(state, (Range){1, 2000})
                 : one_in(state, 3) ? draw(state, (Range){2, 64})
                                    : 1;
    const bool is_square = kind->is_layer || !one_in(state, 4);
    double elements = (double)(row->batch * row->groups) * fmax((double)inputs, (double)outputs);
    bool fits = true;
    for (int axis = 0; axis < kind->axes; axis++) {
        row->size[axis] = kind->is_layer && axis ? row->size[0] : draw(state, kind->side);
        if (is_square && axis) {
            row->taps[axis] = row->taps[0];
        } else {
            row->taps[axis] = draw(state, kind->taps);
            row->taps[axis] |= !one_in(state, 6); /* most filters have an odd length */
        }
        elements *= (double)row->size[axis];
        fits &= row->taps[axis] <= row->size[axis];
    }
    return fits && elements <= most_elements && elements >= most_elements / 256;
}

static bool has_room_to_dilate(const Workload *row) {
    for (int axis = 0; axis < row->axes; axis++)
        if (2 * row->taps[axis] > row->size[axis])
            return false;
    return true;
}

/* A value's share of each list is its probability. */
static const olaconv_dtype signal_dtypes[OPTIONS] = {
    OLACONV_F32, OLACONV_F32, OLACONV_F32, OLACONV_F32,
    OLACONV_F32, OLACONV_F32, OLACONV_F64, OLACONV_C64,
};
static const olaconv_dtype layer_dtypes[OPTIONS] = {
    OLACONV_F32, OLACONV_F32, OLACONV_F32, OLACONV_F32,
    OLACONV_F16, OLACONV_F16, OLACONV_F16, OLACONV_BF16,
};
static const olaconv_mode modes[OPTIONS] = {
    OLACONV_SAME, OLACONV_SAME,  OLACONV_SAME,  OLACONV_SAME,
    OLACONV_SAME, OLACONV_VALID, OLACONV_VALID, OLACONV_FULL,
};
static const olaconv_boundary boundaries[OPTIONS] = {
    OLACONV_BOUNDARY_CONSTANT, OLACONV_BOUNDARY_CONSTANT, OLACONV_BOUNDARY_CONSTANT,
    OLACONV_BOUNDARY_CONSTANT, OLACONV_BOUNDARY_NEAREST,  OLACONV_BOUNDARY_SYMMETRIC,
    OLACONV_BOUNDARY_MIRROR,   OLACONV_BOUNDARY_WRAP,
};
static const Epilogue epilogues[OPTIONS] = {
    [4] = {.has_bias = true}, /* the first four are empty */
    {.has_bias = true, .activation = OLACONV_ACTIVATION_RELU},
    {.has_bias = true, .activation = OLACONV_ACTIVATION_RELU},
    {.activation = OLACONV_ACTIVATION_RELU},
};

static Workload draw_workload(uint64_t *state, int number, double most_elements) {
    const Kind *kind = &kinds[number % (int)(sizeof kinds / sizeof *kinds)];
    Workload row = {.axes = kind->axes, .boundary = OLACONV_BOUNDARY_CONSTANT};
    snprintf(row.name, sizeof row.name, "%s-%d", kind->name, number);
    while (!draw_shape(&row, state, kind, most_elements))
        continue;
    row.dtype = (kind->is_layer ? layer_dtypes : signal_dtypes)[pick(state)];
    const int64_t step = one_in(state, 6) ? 2 : 1;
    const int64_t dilation = one_in(state, 12) && has_room_to_dilate(&row) ? 2 : 1;
    for (int axis = 0; axis < row.axes; axis++) {
        row.step[axis] = step;
        row.dilation[axis] = dilation;
    }
    row.mode = modes[pick(state)];
    if (!kind->is_layer)
        row.boundary = boundaries[pick(state)];
    if (one_in(state, 4))
        row.layout = kind->axes == 1 && one_in(state, 2) ? CHANNELS_LAST_INPUT : CHANNELS_LAST;
    if (kind->is_layer)
        row.epilogue = epilogues[pick(state)];
    return row;
}

WorkloadList random_workloads(uint64_t seed, int count, double most_elements) {
    const WorkloadList list = {resize(NULL, count, sizeof *list.rows), count};
    for (int number = 0; number < count; number++)
        list.rows[number] = draw_workload(&seed, number, most_elements);
    return list;
}
