/* Runs a live stream's tasks on the caller's thread. */
#include "fft/partitioned/blend.h"
#include "fft/partitioned/cpu/stages.h"
#include "fft/partitioned/guard.h"
#include "runtime/error.h"

#include <stdlib.h>

/* A decaying signal ends in denormal numbers, which some processors take a hundred times longer
 * over. So tasks flush them to zero, and then put the caller's mode back. */
#if defined(__x86_64__)
static const uint64_t FLUSH_DENORMALS = 0x8040; /* both results and operands */

static uint64_t arithmetic_mode(void) {
    return __builtin_ia32_stmxcsr();
}

static void set_arithmetic_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
static const uint64_t FLUSH_DENORMALS = 1 << 24;

static uint64_t arithmetic_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_arithmetic_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
static const uint64_t FLUSH_DENORMALS = 0;

static uint64_t arithmetic_mode(void) {
    return 0;
}

static void set_arithmetic_mode(uint64_t mode) {
    (void)mode;
}
#endif

/* A longer transform leaves a core's own cache. */
static int64_t most_points(const DeviceFacts *facts, olaconv_dtype dtype) {
    (void)facts;
    return (256 << 10) / (2 * real_bytes(dtype));
}

static bool equip(CpuState *bench, const Partitioning *partitioning, const DeviceFacts *facts) {
    const olaconv_dtype dtype = partitioning->shape.dtype;
    bench->kernels = stage_kernels_for(facts->instructions, dtype);
    int64_t scratch_bytes = 0;
    for (int index = 0; index < partitioning->levels; index++) {
        const TransformShape shape = {.dtype = dtype,
                                      .size = {1, 1, partitioning->level[index].points},
                                      .instructions = facts->instructions};
        bench->transforms[index] = transform_create(&shape);
        if (!bench->transforms[index])
            return false;
        scratch_bytes = larger(scratch_bytes, transform_scratch_bytes(&shape));
    }
    const int64_t window_bytes = 2 * longest_level(partitioning)->points * real_bytes(dtype);
    if (posix_memalign(&bench->window, BUFFER_ALIGNMENT, (size_t)(window_bytes + scratch_bytes)))
        return false;
    bench->scratch = (char *)bench->window + window_bytes;
    return true;
}

static void prepare_guard(const Convolver *convolver, const Response *response, Workers *workers) {
    const Guard guard = {&convolver->partitioning, convolver->state};
    const StreamShape *shape = &convolver->partitioning.shape;
    const int64_t piece = divide_up(1 << 18, shape->outputs);
    for (int64_t channel = 0; channel < shape->groups * shape->inputs; channel++) {
        double gain = 0;
        for (int64_t first = 0; first < shape->taps; first += piece) {
            if (!workers_poll(workers, 0))
                return;
            gain +=
                keep_taps(&guard, response, channel, first, smaller(first + piece, shape->taps), 1);
        }
        set_limit(&guard, channel, gain);
    }
}

static olaconv_status create(Convolver *convolver, const DeviceFacts *facts,
                             struct CUstream_st *stream, Workers *workers) {
    (void)stream;
    CpuState *bench = convolver->own = calloc(1, sizeof *bench);
    if (!bench || !equip(bench, &convolver->partitioning, facts))
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a stream's transforms");
    /* Only so that no page is first touched while processing. */
    const int64_t bytes = convolver->partitioning.bytes, piece = 1 << 20;
    for (int64_t done = 0; done < bytes && workers_poll(workers, 0); done += piece)
        memset((char *)convolver->state + done, 0, (size_t)smaller(piece, bytes - done));
    bench->kernels->write_tables(convolver);
    return OLACONV_OK;
}

static olaconv_status prepare(const Convolver *convolver, const Response *response,
                              struct CUstream_st *stream, Workers *workers) {
    (void)stream;
    const CpuState *bench = convolver->own;
    bench->kernels->prepare(convolver, response, workers);
    prepare_guard(convolver, response, workers);
    return OLACONV_OK;
}

static void destroy(Convolver *convolver) {
    CpuState *bench = convolver->own;
    if (!bench)
        return;
    for (int index = 0; index < MAX_LEVELS; index++)
        transform_destroy(bench->transforms[index]);
    free(bench->window);
    free(bench);
}

static void correct(const Convolver *convolver, const StageTask *task) {
    const Guard guard = {&convolver->partitioning, convolver->state};
    double values[256];
    for (int64_t line = task->first; line < task->end; line++) {
        for (int64_t part = 0; part < convolver->partitioning.parts; part++) {
            if (!needs_correction(&guard, task, line, part))
                continue;
            for (int64_t first = task->from; first < task->to; first += LENGTH_OF(values))
                correct_outputs(&guard, task, line, part, first, values,
                                (int)smaller(LENGTH_OF(values), task->to - first));
        }
    }
}

static olaconv_status run(const Convolver *convolver, const StageTask *task,
                          struct CUstream_st *stream) {
    (void)stream;
    const CpuState *bench = convolver->own;
    const uint64_t mode = arithmetic_mode();
    set_arithmetic_mode(mode | FLUSH_DENORMALS);
    bench->kernels->run[task->stage](convolver, task);
    set_arithmetic_mode(mode);
    /* In the caller's mode, since infinity times a tap that was flushed to zero would be NaN. */
    if (task->level == 0 && task->stage == STAGE_INVERSE)
        correct(convolver, task);
    return OLACONV_OK;
}

static olaconv_status blend_lines(const Convolver *convolver, const Blend *blend,
                                  struct CUstream_st *stream) {
    (void)stream;
    for (int64_t line = 0; line < blend->lines; line++) {
        for (int64_t part = 0; part < blend->parts; part++) {
            const BlendPlane plane = blend_plane(blend, line, part);
            if (is_double(convolver->partitioning.shape.dtype))
                for (int64_t n = 0; n < blend->count; n++)
                    blend_real(blend, true, plane, n);
            else
                for (int64_t n = 0; n < blend->count; n++)
                    blend_real(blend, false, plane, n);
        }
    }
    return OLACONV_OK;
}

const Engine cpu_partitioned_engine = {
    .most_points = most_points,
    .create = create,
    .destroy = destroy,
    .prepare = prepare,
    .run = run,
    .blend = blend_lines,
};
