/* One block on its way to the frequency domain and back. scheme.h gives the layout. */
#ifndef OLACONV_FFT_CPU_OVERLAP_SAVE_BLOCK_H
#define OLACONV_FFT_CPU_OVERLAP_SAVE_BLOCK_H

#include "fft/cpu/overlap_save/peaks.h"
#include "fft/cpu/overlap_save/scheme.h"
#include "fft/cpu/transform/complex.h"
#include "runtime/threads/workers.h"

extern const LineKernels IN_THIS_BUILD(line_kernels);

/* What all the tasks of one call have in common. */
typedef struct Work {
    const Geometry *geometry;
    const Scheme *scheme;
    const Tables *tables;
    Workers *workers;
    Phases phases[AXES];
    BufferSizes buffer_sizes;
    Complex *spectra, *blocks, *lines;
    int64_t strips_at_once;
} Work;

static inline Work work_of(const Geometry *geometry, const Scheme *scheme, const Tables *tables,
                           Workers *workers, void *memory) {
    const BufferSizes counts = buffer_counts(scheme);
    Work work = {geometry, scheme, tables, workers, .buffer_sizes = buffer_sizes_of(scheme)};
    for (int axis = 0; axis < AXES; axis++)
        work.phases[axis] = phases_of(&geometry->axis[axis]);
    work.lines = aligned_vectors(memory);
    work.blocks = work.lines + counts.lines * work.buffer_sizes.lines;
    work.spectra = work.blocks + counts.blocks * work.buffer_sizes.blocks;
    work.strips_at_once = strips_in_patch(scheme);
    return work;
}

/* Runs a loop of tasks: on all threads if it is the loop that they share, or else on this one. So
 * `thread` is 0 outside the shared loop, and always selects the right buffer. */
SPECIALISED void run_loop(const Work *work, Sharing loop, int thread, int64_t count, Task task,
                          const void *context) {
    if (loop == work->scheme->sharing && work->scheme->threads > 1) {
        workers_run(work->workers, work->scheme->threads, count, task, context);
        return;
    }
    /* The passes over a small block are too short to be worth polling in. */
    const Scheme *scheme = work->scheme;
    const bool polls =
        loop != SHARE_PASSES || scheme->planes * scheme->rows * scheme->columns >= 1 << 16;
    for (int64_t index = 0; index < count; index++) {
        if (polls && !workers_poll(work->workers, 0))
            return;
        task(context, index, thread);
    }
}

static inline void transform_lines(const Work *work, int axis, bool is_inverse, Lines lines) {
    const LineKernels *kernels = &IN_THIS_BUILD(line_kernels);
    (is_inverse ? kernels->inverse : kernels->forward)(&work->tables->lines[axis], &lines);
}

/* Neighbouring strips of one plane. */
typedef struct Patch {
    Complex *data;
    int64_t plane, first_strip, strips;
} Patch;

/* Some of a tile's samples or outputs. */
typedef struct Box {
    int64_t begin[AXES], end[AXES];
} Box;

/* Only the first `planes` and `strips` matter: the rest would be zeros on the way forward, and are
 * not stored on the way back. */
typedef struct Block {
    const Work *work;
    Complex *data;
    int64_t planes, strips;
    /* Fills a patch, or stores it. */
    void (*move)(const Work *work, const void *tensor, const Patch *patch);
    const void *tensor;
    Lookahead *ahead; /* or NULL */
    Peak *peak;       /* of its samples or its sums; NULL without a guard */
    Box samples;      /* where it has any, and not zeros from outside the input */
} Block;

static inline int64_t strips_under(const Scheme *scheme, int64_t samples) {
    return smaller(scheme->strips, divide_up(samples, LANES));
}

static inline int64_t patches_in_plane(const Block *block) {
    const int64_t at_once = block->work->strips_at_once;
    return block->strips <= at_once ? block->strips > 0 : divide_up(block->strips, at_once);
}

static inline Patch patch_at(const Block *block, int64_t index) {
    const Scheme *scheme = block->work->scheme;
    const int64_t at_once = block->work->strips_at_once, across = patches_in_plane(block);
    const int64_t plane = across > 1 ? index / across : index;
    const int64_t first = (index - plane * across) * at_once;
    return (Patch){block->data + first * scheme->strip_pitch + plane * scheme->rows, plane, first,
                   smaller(at_once, block->strips - first)};
}

static inline void clear_vectors(Complex *vectors, int64_t count) {
    if (count > 0)
        memset(vectors, 0, (size_t)count * sizeof *vectors);
}

/* The reals of `samples` in one strip of a plane. */
static inline int64_t reals_in_strip(const Block *block, int64_t plane, int64_t strip) {
    const Scheme *scheme = block->work->scheme;
    const Box *box = &block->samples;
    if (plane < box->begin[Z] || plane >= box->end[Z])
        return 0;
    int64_t before[2] = {box->begin[X], box->end[X]};
    for (int64_t *x = before; x < before + 2; x++) {
        const int64_t folds = scheme->is_folded ? *x / scheme->columns : 0;
        *x =
            folds * LANES + smaller(larger(*x - folds * scheme->columns - strip * LANES, 0), LANES);
    }
    return (before[1] - before[0]) * (box->end[Y] - box->begin[Y]) *
           part_count(block->work->geometry->sum_dtype);
}

/* Along Y. With a guard it takes a few strips at a time, which the first cache holds for both the
 * transform and the tally. */
static void transform_patch(const Block *block, const Patch *patch, bool is_inverse) {
    const Scheme *scheme = block->work->scheme;
    const int64_t pitch = scheme->strip_pitch;
    const bool are_short = 4 * scheme->rows * (int64_t)sizeof(Complex) <= NEAR_CACHE_BYTES;
    const int64_t at_once = !block->peak ? patch->strips : are_short ? 4 : 1;
    Tally tally = {0};
    for (int64_t first = 0; first < patch->strips; first += at_once) {
        Complex *data = patch->data + first * pitch;
        const Lines lines = {data, smaller(at_once, patch->strips - first), pitch, 1, block->ahead};
        if (is_inverse)
            transform_lines(block->work, Y, true, lines);
        for (int64_t strip = 0; block->peak && strip < lines.count; strip++)
            tally_run(&tally, block->peak, data + strip * pitch, scheme->rows,
                      reals_in_strip(block, patch->plane, patch->first_strip + first + strip));
        if (!is_inverse)
            transform_lines(block->work, Y, false, lines);
    }
    if (block->peak)
        add_tally(block->peak, &tally);
}

static inline void start_patch(const void *context, int64_t index, int thread) {
    (void)thread;
    const Block *block = context;
    const Patch patch = patch_at(block, index);
    block->move(block->work, block->tensor, &patch);
    transform_patch(block, &patch, false);
}

static inline void finish_patch(const void *context, int64_t index, int thread) {
    (void)thread;
    const Block *block = context;
    const Patch patch = patch_at(block, index);
    transform_patch(block, &patch, true);
    block->move(block->work, block->tensor, &patch);
}

static inline void start_depth(const void *context, int64_t strip, int thread) {
    (void)thread;
    const Block *block = context;
    const Scheme *scheme = block->work->scheme;
    Complex *data = block->data + strip * scheme->strip_pitch;
    clear_vectors(data + block->planes * scheme->rows,
                  (scheme->planes - block->planes) * scheme->rows);
    transform_lines(block->work, Z, false, (Lines){data, 1, 0, scheme->rows, block->ahead});
}

static inline void finish_depth(const void *context, int64_t strip, int thread) {
    (void)thread;
    const Block *block = context;
    const Scheme *scheme = block->work->scheme;
    Complex *data = block->data + strip * scheme->strip_pitch;
    transform_lines(block->work, Z, true, (Lines){data, 1, 0, scheme->rows, block->ahead});
    add_to_peak(block->peak, data + block->planes * scheme->rows,
                (scheme->planes - block->planes) * scheme->rows); /* what goes no further */
}

/* Fills a block, and transforms it along Y and Z. */
static inline void start_block(const Block *block, int thread) {
    const Work *work = block->work;
    const Scheme *scheme = work->scheme;
    const int64_t rows = scheme->planes * scheme->rows;
    run_loop(work, SHARE_PASSES, thread, block->planes * patches_in_plane(block), start_patch,
             block);
    if (scheme->planes > 1)
        run_loop(work, SHARE_PASSES, thread, block->strips, start_depth, block);
    /* Idle lanes must not hold subnormal numbers, which are slow. */
    for (int64_t strip = 0; strip < block->strips; strip++)
        clear_vectors(block->data + strip * scheme->strip_pitch + rows,
                      scheme->bands * LANES - rows);
}

/* Transforms a block back along Z and Y, and stores it. */
static inline void finish_block(const Block *block, int thread) {
    const Work *work = block->work;
    if (work->scheme->planes > 1)
        run_loop(work, SHARE_PASSES, thread, block->strips, finish_depth, block);
    run_loop(work, SHARE_PASSES, thread, block->planes * patches_in_plane(block), finish_patch,
             block);
}

/* ---- Bands ---- */

static void transpose_squares(Complex *destination, int64_t destination_pitch,
                              const Complex *source, int64_t source_pitch, int64_t count) {
    for (int64_t index = 0; index < 2 * count; index++) {
        const Vector *from = (const Vector *)(source + index / 2 * source_pitch) + index % 2;
        Vector *to = (Vector *)(destination + index / 2 * destination_pitch) + index % 2;
        Vector square[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = from[2 * i];
        transpose(square);
        UNROLLED for (int i = 0; i < LANES; i++) to[2 * i] = square[i];
    }
}

SPECIALISED void apply_fold_twiddles(const Block *block, int64_t band, Complex *line,
                                     bool is_inverse) {
    const Complex *of_lane = (const Complex *)block->work->tables->fold_twiddles +
                             band * (LANES + block->work->scheme->strips);
    for (int64_t strip = 0; strip < block->strips; strip++, line += LANES) {
        const Complex of_strip = of_lane[LANES + strip];
        for (int lane = 0; lane < LANES; lane++) {
            const Complex factor = times(of_strip, of_lane[lane]);
            line[lane] =
                is_inverse ? times_conjugate(line[lane], factor) : times(line[lane], factor);
        }
    }
}

/* Leaves one band's spectrum in `line`. */
static inline void start_band(const Block *block, int64_t band, Complex *line) {
    const Scheme *scheme = block->work->scheme;
    transpose_squares(line, LANES, block->data + band * LANES, scheme->strip_pitch, block->strips);
    clear_vectors(line + block->strips * LANES, scheme->columns - block->strips * LANES);
    if (scheme->is_folded)
        apply_fold_twiddles(block, band, line, false);
    transform_lines(block->work, X, false, (Lines){line, 1, 0, 1, block->ahead});
}

static inline void finish_band(const Block *block, int64_t band, Complex *line) {
    const Scheme *scheme = block->work->scheme;
    transform_lines(block->work, X, true, (Lines){line, 1, 0, 1, block->ahead});
    add_to_peak(block->peak, line + block->strips * LANES,
                scheme->columns - block->strips * LANES); /* what goes no further */
    clear_vectors(line + scheme->columns, block->strips * LANES - scheme->columns);
    if (scheme->is_folded)
        apply_fold_twiddles(block, band, line, true);
    transpose_squares(block->data + band * LANES, scheme->strip_pitch, line, LANES, block->strips);
}

#endif
