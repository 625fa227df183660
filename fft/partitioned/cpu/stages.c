/* The stages of a live stream, compiled once for each instruction set and precision.
 *
 * Spectra are kept as [line or pair][bin run][slot or partition], where a bin run is a few vectors
 * of consecutive bins. A sum then stays in registers, and reads the delay line and the filter
 * sequentially. */
#include "fft/partitioned/cpu/stages.h"

#include "fft/partitioned/guard.h"
#include "internal/cpu/vector.h"

enum { BIN_RUN_VECTORS = 2, BIN_RUN_LENGTH = BIN_RUN_VECTORS * LANES };
_Static_assert(SHORTEST_PARTITION % BIN_RUN_LENGTH == 0, "tasks must hold whole bin runs");

typedef struct BinRun {
    Vector real[BIN_RUN_VECTORS], imaginary[BIN_RUN_VECTORS];
} BinRun;

static inline void *state_at(const Convolver *convolver, int64_t offset) {
    return (char *)convolver->state + offset;
}

/* The delay line is a ring that fills backwards, so that a sum reads it forwards, as it does the
 * filter. */
static inline int64_t slot_of(const Level *level, int64_t window) {
    return level->count - 1 - window % level->count;
}

static inline void copy_reals(Real *to, int64_t to_stride, const Real *from, int64_t from_stride,
                              int64_t count) {
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, (size_t)count * sizeof *to);
    else
        for (int64_t i = 0; i < count; i++)
            to[i * to_stride] = from[i * from_stride];
}

static inline void clear_reals(Real *reals, int64_t count) {
    memset(reals, 0, (size_t)count * sizeof *reals);
}

/* ---- Transforms ---- */

/* The cosines and then the sines of pi n / (2 size). Multiplying by them moves the points of a
 * transform to where z^size = i. Sizes differ, so their tables fit side by side. */
static inline Real *twist_of(const Convolver *convolver, const Level *level) {
    const Partitioning *partitioning = &convolver->partitioning;
    Real *tables = state_at(convolver, partitioning->tables_at);
    return tables + 4 * (longest_level(partitioning)->size - level->size);
}

static void write_tables(const Convolver *convolver) {
    for (int index = 0; index < convolver->partitioning.levels; index++) {
        const Level *level = &convolver->partitioning.level[index];
        Real *twist = twist_of(convolver, level);
        for (int64_t n = 0; n < level->size; n++) {
            const double angle = 1.57079632679489661923 * (double)n / (double)level->size;
            twist[n] = (Real)cos(angle);
            twist[level->size + n] = (Real)sin(angle);
        }
    }
}

/* Transforms the window, and keeps it as spectrum `slot` of a line or a pair. */
static void keep_spectrum(const Convolver *convolver, int index, BinRun *spectra, int64_t line,
                          int64_t slot) {
    const CpuState *bench = convolver->own;
    const Level *level = &convolver->partitioning.level[index];
    const int64_t points = level->points, count = level->count;
    Real *real = bench->window, *imaginary = real + points;
    const Real *twist = twist_of(convolver, level);
    for (int64_t n = 0; points == level->size && n < points; n += LANES) {
        const Vector cosine = load_vector(twist + n), sine = load_vector(twist + points + n);
        const Vector earlier = load_vector(real + n), later = load_vector(imaginary + n);
        store_vector(real + n, earlier * cosine - later * sine);
        store_vector(imaginary + n, earlier * sine + later * cosine);
    }
    transform_run(bench->transforms[index], TRANSFORM_FORWARD, real, 1, bench->scratch);

    BinRun *bin_runs = spectra + line * (points / BIN_RUN_LENGTH) * count + slot;
    for (int64_t bin_run = 0; bin_run < points / BIN_RUN_LENGTH; bin_run++) {
        memcpy(bin_runs[bin_run * count].real, real + bin_run * BIN_RUN_LENGTH,
               sizeof bin_runs->real);
        memcpy(bin_runs[bin_run * count].imaginary, imaginary + bin_run * BIN_RUN_LENGTH,
               sizeof bin_runs->real);
    }
}

/* Turns the spectrum in the window into samples, of which only the later half is wanted. */
static inline void restore_samples(const Convolver *convolver, int index) {
    const CpuState *bench = convolver->own;
    const Level *level = &convolver->partitioning.level[index];
    const int64_t size = level->size;
    Real *window = bench->window;
    transform_run(bench->transforms[index], TRANSFORM_INVERSE, window, 1, bench->scratch);

    const Real scale = (Real)1 / (Real)level->points, *twist = twist_of(convolver, level);
    for (int64_t n = 0; n < size; n += LANES) {
        Vector later = load_vector(window + size + n);
        if (level->points == size)
            later = later * load_vector(twist + n) -
                    load_vector(window + n) * load_vector(twist + size + n);
        else
            store_vector(window + 3 * size + n, load_vector(window + 3 * size + n) * scale);
        store_vector(window + size + n, later * scale);
    }
}

/* ---- The filter ---- */

static inline void load_partition(Real *window, const Partitioning *partitioning,
                                  const Level *level, const Response *response, int64_t pair,
                                  int64_t partition) {
    const Lines *lines = &response->lines;
    const int64_t first = level->first_tap + partition * level->size;
    const int64_t count = smaller(level->size, partitioning->shape.taps - first);
    const Real *taps = (const Real *)lines->data + line_offset(lines, pair) + first * lines->stride;
    clear_reals(window, 2 * level->points);
    for (int64_t part = 0; part < partitioning->shape.filter_parts; part++)
        copy_reals(window + part * level->points, 1, taps + part, lines->stride, count);
    for (int64_t n = 0; response->conjugate && n < count; n++)
        window[level->points + n] = -window[level->points + n];
}

static void prepare(const Convolver *convolver, const Response *response, Workers *workers) {
    const CpuState *bench = convolver->own;
    const Partitioning *partitioning = &convolver->partitioning;
    const StreamShape *shape = &partitioning->shape;
    for (int index = 0; index < partitioning->levels; index++) {
        const Level *level = &partitioning->level[index];
        for (int64_t pair = 0; pair < shape->groups * shape->outputs * shape->inputs; pair++) {
            for (int64_t partition = 0; partition < level->count; partition++) {
                if (!workers_poll(workers, 0))
                    return;
                load_partition(bench->window, partitioning, level, response, pair, partition);
                keep_spectrum(convolver, index, state_at(convolver, level->filter_at), pair,
                              partition);
            }
        }
    }
}

/* ---- Products ---- */

/* The terms of one output line's sum, for some of the partitions. */
typedef struct Terms {
    const BinRun *delay_line, *filter; /* of the first input; the filter's at the first partition */
    int64_t inputs, partitions;
    int64_t slots, first_slot, bin_runs;
} Terms;

static inline Terms terms_of(const Convolver *convolver, const StageTask *task, int64_t line,
                             int64_t first, int64_t end) {
    const StreamShape *shape = &convolver->partitioning.shape;
    const Level *level = &convolver->partitioning.level[task->level];
    const BinRun *delay_line = state_at(convolver, level->delay_line_at);
    const BinRun *filter = state_at(convolver, level->filter_at);
    const int64_t bin_runs = level->points / BIN_RUN_LENGTH;
    return (Terms){
        .delay_line = delay_line + first_input_line(shape, line) * bin_runs * level->count,
        .filter = filter + first_pair(shape, line) * bin_runs * level->count + first,
        .inputs = shape->inputs,
        .partitions = end - first,
        .slots = level->count,
        .first_slot = slot_of(level, task->block + level->count - first),
        .bin_runs = bin_runs,
    };
}

SPECIALISED void add_bin_run(BinRun *total, const BinRun *addend) {
#pragma GCC unroll 2
    for (int v = 0; v < BIN_RUN_VECTORS; v++) {
        total->real[v] += addend->real[v];
        total->imaginary[v] += addend->imaginary[v];
    }
}

SPECIALISED BinRun sum_terms(const Terms *terms, int64_t bin_run) {
    BinRun total = {0}, run = {0};
    int64_t added = 0;
    for (int64_t input = 0; input < terms->inputs; input++) {
        const int64_t start = (input * terms->bin_runs + bin_run) * terms->slots;
        int64_t slot = terms->first_slot;
        for (int64_t partition = 0; partition < terms->partitions; partition++) {
            const BinRun *x = terms->delay_line + start + slot,
                         *h = terms->filter + start + partition;
#pragma GCC unroll 2
            for (int v = 0; v < BIN_RUN_VECTORS; v++) {
                run.real[v] += x->real[v] * h->real[v] - x->imaginary[v] * h->imaginary[v];
                run.imaginary[v] += x->real[v] * h->imaginary[v] + x->imaginary[v] * h->real[v];
            }
            slot = slot + 1 < terms->slots ? slot + 1 : 0;
            if (++added % PRODUCTS_IN_A_RUN == 0) {
                add_bin_run(&total, &run);
                run = (BinRun){0};
            }
        }
    }
    add_bin_run(&total, &run);
    return total;
}

/* ---- Stages ---- */

/* Both comparisons are always made, so that loops vectorise. */
static inline int is_within(Real sample, Real limit) {
    return (sample <= limit) & (sample >= -limit);
}

static inline Census census_of(const Real *samples, int64_t count, Real limit) {
    int zeros = 0, ordinary = 0;
    for (int64_t i = 0; i < count; i++) {
        zeros += samples[i] == 0;
        ordinary += is_within(samples[i], limit);
    }
    return (Census){
        .has_zero = zeros > 0, .has_nonzero = zeros < count, .has_outlier = ordinary < count};
}

static inline void copy_without_outliers(Real *restrict to, const Real *restrict from,
                                         int64_t count, Real limit) {
    for (int64_t i = 0; i < count; i++)
        to[i] = is_within(from[i], limit) ? from[i] : 0;
}

static void run_forward(const Convolver *convolver, const StageTask *task) {
    const CpuState *bench = convolver->own;
    const Partitioning *partitioning = &convolver->partitioning;
    const Level *level = &partitioning->level[task->level];
    const Lines *input = &task->samples;
    const int64_t size = level->size, length = partitioning->history_length;
    const int64_t later = task->block * size % length, earlier = (later + length - size) % length;
    const Guard guard = {partitioning, convolver->state};

    for (int64_t line = task->first; line < task->end; line++) {
        const Real limit = (Real)limit_of(&guard, line);
        for (int64_t part = 0; part < partitioning->parts; part++) {
            const int64_t plane = line * partitioning->parts + part;
            Real *history = (Real *)state_at(convolver, partitioning->history_at) + plane * length;
            if (input->data)
                copy_reals(history + later + task->from, 1,
                           (const Real *)input->data + line_offset(input, line) + part,
                           input->stride, task->to - task->from);
            else
                clear_reals(history + later + task->from, task->to - task->from);
            if (task->level == 0)
                note_samples(&guard, task, plane,
                             census_of(history + later + task->from, task->to - task->from, limit),
                             limit);

            Real *window = (Real *)bench->window + part * 2 * size;
            if (task->block > 0)
                copy_without_outliers(window, history + earlier, size, limit);
            else
                clear_reals(window, size);
            copy_without_outliers(window + size, history + later, task->to, limit);
            clear_reals(window + size + task->to, size - task->to);
        }
        keep_spectrum(convolver, task->level, state_at(convolver, level->delay_line_at), line,
                      slot_of(level, task->block));
    }
}

static void run_sum(const Convolver *convolver, const StageTask *task) {
    const Level *level = &convolver->partitioning.level[task->level];
    BinRun *sums = state_at(convolver, level->sums_at);
    for (int64_t line = task->first / level->points; line * level->points < task->end; line++) {
        const Terms terms = terms_of(convolver, task, line, 1, live_partitions(level, task->block));
        const int64_t start = line * terms.bin_runs;
        const int64_t end = smaller(terms.bin_runs, task->end / BIN_RUN_LENGTH - start);
        for (int64_t bin_run = larger(0, task->first / BIN_RUN_LENGTH - start); bin_run < end;
             bin_run++)
            sums[start + bin_run] = sum_terms(&terms, bin_run);
    }
}

static inline Real *results_of(const Convolver *convolver, const Level *level, int64_t plane,
                               int64_t time) {
    Real *results = state_at(convolver, level->results_at);
    return results + plane * 2 * level->size + (time & (2 * level->size - 1));
}

/* Joins the head's block of one part with the other levels', and writes the new samples. */
static inline void write_output(const Convolver *convolver, const StageTask *task, Real *block,
                                int64_t line, int64_t part) {
    const Partitioning *partitioning = &convolver->partitioning;
    const int64_t time = task->block * partitioning->level[0].size;
    for (int index = 1; index < partitioning->levels; index++) {
        const Level *level = &partitioning->level[index];
        const Real *results = results_of(convolver, level, line * partitioning->parts + part, time);
        for (int64_t n = task->from / LANES * LANES; time >= level->first_tap && n < task->to;
             n += LANES)
            store_vector(block + n, load_vector(block + n) + load_vector(results + n));
    }
    const Lines *output = &task->samples;
    copy_reals((Real *)output->data + line_offset(output, line) + part, output->stride,
               block + task->from, 1, task->to - task->from);
}

static void run_inverse(const Convolver *convolver, const StageTask *task) {
    const CpuState *bench = convolver->own;
    const Level *level = &convolver->partitioning.level[task->level];
    const int64_t size = level->size, parts = convolver->partitioning.parts;
    const BinRun *sums = state_at(convolver, level->sums_at);
    Real *window = bench->window;

    for (int64_t line = task->first; line < task->end; line++) {
        const Terms terms = terms_of(convolver, task, line, 0, 1);
        for (int64_t bin_run = 0; bin_run < terms.bin_runs; bin_run++) {
            BinRun sum = sum_terms(&terms, bin_run);
            if (live_partitions(level, task->block) > 1)
                add_bin_run(&sum, &sums[line * terms.bin_runs + bin_run]);
            memcpy(window + bin_run * BIN_RUN_LENGTH, sum.real, sizeof sum.real);
            memcpy(window + level->points + bin_run * BIN_RUN_LENGTH, sum.imaginary,
                   sizeof sum.real);
        }
        restore_samples(convolver, task->level);
        for (int64_t part = 0; part < parts; part++) {
            Real *block = window + (2 * part + 1) * size;
            if (task->level == 0)
                write_output(convolver, task, block, line, part);
            else
                copy_reals(results_of(convolver, level, line * parts + part, task->block * size), 1,
                           block, 1, size);
        }
    }
}

const StageKernels IN_THIS_BUILD(stage_kernels) = {
    .write_tables = write_tables,
    .prepare = prepare,
    .run = {[STAGE_FORWARD] = run_forward, [STAGE_SUM] = run_sum, [STAGE_INVERSE] = run_inverse},
};
