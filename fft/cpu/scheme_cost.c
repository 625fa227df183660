/* What a scheme costs, and how threads should share it. The constants were fitted to timings of
 * every variant on a Zen 4 core, in cycles of the nominal clock. */
#include "fft/cpu/scheme.h"

#include <math.h>

/* What a core has to itself, and what it can count on of the cache that all share. */
static const double OWN_CACHE_BYTES = 1 << 20, SHARED_CACHE_BYTES = 16 << 20;

static const double CYCLES_PER_BLOCK = 300, CYCLES_PER_BAND = 40, CYCLES_PER_ROW = 15;
static const double CYCLES_PER_LONE_REAL = 1.2; /* that is not moved as part of a vector */

/* For a complex vector. */
static const double CYCLES_PER_MOVE = 3, CYCLES_PER_FOLD = 4;
static const double CYCLES_PER_PRODUCT = 3, CYCLES_PER_WIDE_PRODUCT = 2;

/* For a byte. */
static const double CYCLES_TO_TRANSPOSE = 0.08, CYCLES_TO_STREAM = 0.5;
static const double CYCLES_FROM_SHARED_CACHE = 0.04, CYCLES_FROM_MEMORY = 0.1;
static const double CYCLES_TO_MAP = 0.7; /* on the first touch of a page */

static const double CYCLES_PER_ROOT = 40, CYCLES_TO_WAKE = 1e4, CYCLES_TO_START = 1e5;

typedef struct Model {
    const Geometry *geometry;
    const Phases *phases;
    olaconv_instructions instructions;
    double vector_bytes; /* of a complex one */
} Model;

/* For each byte of a set that is read again and again. */
static double miss_cycles(double bytes) {
    return CYCLES_FROM_SHARED_CACHE * fmax(1 - OWN_CACHE_BYTES / 2 / bytes, 0) +
           CYCLES_FROM_MEMORY * fmax(1 - SHARED_CACHE_BYTES / 2 / bytes, 0);
}

static double spectrum_bytes(const Model *model, const Scheme *scheme) {
    return (double)(scheme->bands * scheme->columns) * model->vector_bytes;
}

/* One way, for a block of which only some planes and strips matter. */
static double transform_cycles(const Model *model, const Scheme *scheme, double planes,
                               double strips) {
    const double rows = (double)scheme->rows, bands = (double)scheme->bands;
    const double in_strip =
        planes * (line_cycles(scheme->rows, model->instructions) + rows * CYCLES_PER_MOVE) +
        rows * line_cycles(scheme->planes, model->instructions);
    const double in_square = (double)scheme->lanes * (model->vector_bytes * CYCLES_TO_TRANSPOSE +
                                                      scheme->is_folded * CYCLES_PER_FOLD);
    return CYCLES_PER_BLOCK + strips * in_strip +
           bands * (CYCLES_PER_BAND + strips * in_square +
                    line_cycles(scheme->columns, model->instructions));
}

/* A block with `samples` along each axis, and their way from or to a tensor. */
static double block_cycles(const Model *model, const Scheme *scheme, const double samples[AXES],
                           bool are_adjacent) {
    const double parts = is_complex(model->geometry->dtype) ? 2 : 1;
    const double width = fmin(samples[X], (double)scheme->columns);
    const double reals = samples[Z] * samples[Y] * samples[X] * parts;
    return transform_cycles(model, scheme, samples[Z], ceil(width / (double)scheme->lanes)) +
           reals / width * CYCLES_PER_ROW + (are_adjacent ? 0 : reals * CYCLES_PER_LONE_REAL);
}

/* The work of one thread alone, in the parts that threads share in different ways. */
typedef struct Cycles {
    double inputs, outputs;
} Cycles;

static Cycles count_cycles(const Model *model, const Scheme *scheme) {
    const Geometry *geometry = model->geometry;
    const Phases *phases = model->phases;
    double loaded[AXES], stored[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        stored[axis] = (double)phases[axis].length / (double)scheme->blocks[axis];
        loaded[axis] =
            fmin(stored[axis] + (double)phases[axis].taps - 1, (double)scheme->size[axis]);
    }
    const double tiles = (double)(geometry->groups * scheme->tiles);
    const double inputs = (double)scheme->inputs, outputs = (double)geometry->output_channels;
    const double bytes = spectrum_bytes(model, scheme);
    const Rooms rooms = rooms_of(scheme);
    const double held = (double)(rooms.spectra + rooms.blocks) * model->vector_bytes;
    const double missed = bytes * miss_cycles(held + inputs * outputs * bytes);

    const double products =
        (double)(geometry->groups * round_up(scheme->tiles, scheme->tiles_at_once)) * inputs *
        (double)round_up(geometry->output_channels, scheme->outputs_at_once);
    const double per_product =
        bytes / model->vector_bytes *
            (scheme->tiles_at_once > 1 ? CYCLES_PER_WIDE_PRODUCT : CYCLES_PER_PRODUCT) +
        missed / scheme->tiles_at_once +
        scheme->keeps_spectra * bytes * miss_cycles(held) / scheme->outputs_at_once;

    const Axis *across = &geometry->axis[X];
    const double per_pass = bytes * miss_cycles(held) * (scheme->planes > 1 ? 3 : 2);
    const double element = (double)element_bytes(geometry->dtype) * CYCLES_TO_STREAM;
    return (Cycles){
        tiles * inputs *
                (per_pass + block_cycles(model, scheme, loaded,
                                         across->input_stride == 1 && phases[X].sample_step == 1)) +
            (double)input_count(geometry) * element,
        tiles * outputs *
                (per_pass +
                 block_cycles(model, scheme, stored,
                              across->output_stride == 1 && phases[X].output_step == 1)) +
            (double)output_count(geometry) * element + products * per_product};
}

/* The part of a loop that its busiest thread runs. */
static double share_of(int64_t tasks, int threads) {
    return (double)divide_up(larger(tasks, 1), threads) / (double)larger(tasks, 1);
}

static double shared_cycles(const Model *model, const Scheme *scheme, Cycles cycles) {
    const Geometry *geometry = model->geometry;
    const int threads = scheme->threads;
    const double all = cycles.inputs + cycles.outputs;
    const int64_t rounds = geometry->groups * divide_up(scheme->tiles, scheme->tiles_at_once);
    if (threads == 1)
        return all;
    if (scheme->sharing == SHARE_ROUNDS)
        return all * share_of(rounds, threads) + CYCLES_TO_WAKE;

    /* In the inner loops, data moves from one core's cache to another's. */
    const double blocks = (double)(geometry->groups * scheme->tiles) *
                          (double)(scheme->inputs + geometry->output_channels);
    const double handed = blocks * spectrum_bytes(model, scheme) * CYCLES_FROM_MEMORY / threads;
    if (scheme->sharing == SHARE_CHANNELS)
        return cycles.inputs * share_of(scheme->tiles_at_once * scheme->inputs, threads) +
               cycles.outputs *
                   share_of(divide_up(geometry->output_channels, scheme->outputs_at_once),
                            threads) +
               handed + 2 * (double)rounds * CYCLES_TO_WAKE;
    return all * share_of(smaller(scheme->strips, scheme->bands), threads) + handed +
           blocks * (scheme->planes > 1 ? 3 : 2) * CYCLES_TO_WAKE;
}

/* For the workspace and the threads. */
static double start_cycles(const Model *model, const Scheme *scheme) {
    return (double)scheme_workspace_bytes(scheme, model->instructions) * CYCLES_TO_MAP /
               scheme->threads +
           (scheme->threads - 1) * CYCLES_TO_START;
}

static double filter_cycles(const Model *model, const Scheme *scheme) {
    const Geometry *geometry = model->geometry;
    const Phases *phases = model->phases;
    const double pairs = (double)(geometry->groups * geometry->output_channels * scheme->inputs);
    const double taps[AXES] = {(double)phases[Z].taps, (double)phases[Y].taps,
                               (double)phases[X].taps};
    const double bytes = spectrum_bytes(model, scheme);
    const double roots =
        (double)(scheme->planes + scheme->rows + scheme->columns +
                 scheme->is_folded * scheme->rows * (scheme->lanes + scheme->strips) / 4);
    return 2 * roots * CYCLES_PER_ROOT +
           (pairs * (block_cycles(model, scheme, taps, false) + bytes * CYCLES_TO_MAP) +
            bytes * CYCLES_TO_MAP * (double)scheme->filter_strips / (double)scheme->strips) /
               scheme->threads;
}

static bool fits(const Scheme *scheme, const Request *request) {
    return scheme_workspace_bytes(scheme, request->facts->instructions) <= request->workspace_limit;
}

/* Threads play no part in this, since it may change the rounding. */
static Cycles choose_width(const Model *model, Scheme *scheme, const Request *request) {
    const Cycles cycles = count_cycles(model, scheme);
    Scheme wide = *scheme;
    wide.tiles_at_once = WIDE_TILES(vector_bytes(model->instructions));
    wide.outputs_at_once = WIDE_OUTPUTS;
    if (!scheme->keeps_spectra || !fits(&wide, request))
        return cycles;
    const Cycles widely = count_cycles(model, &wide);
    if (widely.inputs + widely.outputs + start_cycles(model, &wide) >=
        cycles.inputs + cycles.outputs + start_cycles(model, scheme))
        return cycles;
    *scheme = wide;
    return widely;
}

SchemeCost tune_scheme(Scheme *scheme, const Request *request, const Phases phases[AXES]) {
    const DeviceFacts *facts = request->facts;
    const Model model = {request->geometry, phases, facts->instructions,
                         2 * vector_bytes(facts->instructions)};
    const Cycles cycles = choose_width(&model, scheme, request);
    double running = shared_cycles(&model, scheme, cycles), starting = start_cycles(&model, scheme);

    /* Threads start one after another, and each must repay that in one call. */
    const int most = (int)fmin(sqrt(running / CYCLES_TO_START), facts->processors);
    Scheme trial = *scheme;
    for (trial.sharing = SHARE_ROUNDS; trial.sharing <= SHARE_PASSES; trial.sharing++) {
        for (trial.threads = most; trial.threads > 1; trial.threads = trial.threads * 3 / 4) {
            const double run = shared_cycles(&model, &trial, cycles);
            const double start = start_cycles(&model, &trial);
            if (run + start >= running + starting || !fits(&trial, request))
                continue;
            *scheme = trial;
            running = run;
            starting = start;
        }
    }
    return (SchemeCost){running / facts->cycles_per_second,
                        (starting + filter_cycles(&model, scheme)) / facts->cycles_per_second};
}
