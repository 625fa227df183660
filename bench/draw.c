#include "draw.h"
#include "random.h"
#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>

typedef struct Range {
    int least, most;
} Range;

typedef struct Kind {
    const char *name;
    int axes;
    Range side, taps, inputs, outputs, groups; /* the channels are those of a group */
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

/* Equal ratios are equally likely. */
static int64_t draw(uint64_t *state, Range range) {
    return (int64_t)(range.least * pow((range.most + 1.0) / range.least, next_fraction(state)));
}

static const char *pick(uint64_t *state, const char *const words[8]) {
    return words[(int)(8 * next_fraction(state))];
}

typedef struct Lengths {
    int64_t batch, inputs, outputs, groups, size[3], taps[3];
    bool can_dilate;
} Lengths;

/* False if the problem is too large, or its filter is longer than its input. */
static bool draw_lengths(Lengths *lengths, uint64_t *state, const Kind *kind,
                         double most_elements) {
    lengths->inputs = draw(state, kind->inputs);
    lengths->outputs = draw(state, kind->outputs);
    lengths->groups = draw(state, kind->groups);
    lengths->batch = kind->is_layer     ? draw(state, (Range){1, 2000})
                     : one_in(state, 3) ? draw(state, (Range){2, 64})
                                        : 1;
    const bool is_square = kind->is_layer || !one_in(state, 4);
    double elements = (double)(lengths->batch * lengths->groups) *
                      fmax((double)lengths->inputs, (double)lengths->outputs);
    bool fits = lengths->can_dilate = true;
    for (int axis = 0; axis < kind->axes; axis++) {
        lengths->size[axis] = kind->is_layer && axis ? lengths->size[0] : draw(state, kind->side);
        lengths->taps[axis] =
            is_square && axis ? lengths->taps[0] : draw(state, kind->taps) | !one_in(state, 6);
        elements *= (double)lengths->size[axis];
        fits &= lengths->taps[axis] <= lengths->size[axis];
        lengths->can_dilate &= 2 * lengths->taps[axis] <= lengths->size[axis];
    }
    return fits && elements <= most_elements && elements >= most_elements / 256;
}

static void write_axes(FILE *text, const int64_t *values, int axes) {
    for (int axis = 0; axis < axes; axis++)
        fprintf(text, "%c%" PRId64, axis ? 'x' : '\t', values[axis]);
}

static void write_row(FILE *text, uint64_t *state, int number, double most_elements) {
    static const char *const data_types[] = {"f32", "f32", "f32", "f32",
                                             "f32", "f32", "f64", "c64"};
    static const char *const layer_types[] = {"f32", "f32", "f32", "f32",
                                              "f16", "f16", "f16", "bf16"};
    static const char *const paddings[] = {"same", "same",  "same",  "same",
                                           "same", "valid", "valid", "full"};
    static const char *const boundaries[] = {"constant", "constant",  "constant", "constant",
                                             "nearest",  "symmetric", "mirror",   "wrap"};
    static const char *const epilogues[] = {"none", "none",      "none",      "none",
                                            "bias", "bias+relu", "bias+relu", "relu"};
    const Kind *kind = &kinds[number % (int)(sizeof kinds / sizeof *kinds)];
    Lengths lengths;
    while (!draw_lengths(&lengths, state, kind, most_elements))
        continue;
    fprintf(text, "%s-%d\t%s\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64, kind->name, number,
            pick(state, kind->is_layer ? layer_types : data_types), lengths.batch,
            lengths.groups * lengths.inputs, lengths.groups * lengths.outputs, lengths.groups);
    write_axes(text, lengths.size, kind->axes);
    write_axes(text, lengths.taps, kind->axes);
    fprintf(text, "\t%d", one_in(state, 6) ? 2 : 1);
    fprintf(text, "\t%d", one_in(state, 12) && lengths.can_dilate ? 2 : 1);
    fprintf(text, "\t%s", pick(state, paddings));
    fprintf(text, "\t%s", kind->is_layer ? "constant" : pick(state, boundaries));
    fprintf(text, "\t%s", one_in(state, 4) ? "channels-last" : "channels-first");
    fprintf(text, "\t%s\n", kind->is_layer ? pick(state, epilogues) : "none");
}

char *draw_workloads(uint64_t seed, int count, double most_elements) {
    char *characters = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&characters, &length);
    if (!text)
        die(EXIT_FAILURE, "out of memory");
    fputs("name\tdtype\tbatch\tin_channels\tout_channels\tgroups\tsize\tfilter\tstride\tdilation\t"
          "padding\tboundary\tlayout\tepilogue\n",
          text);
    for (int number = 0; number < count; number++)
        write_row(text, &seed, number, most_elements);
    output_close(text, "the problems");
    return characters;
}
