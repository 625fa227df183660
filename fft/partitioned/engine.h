/* What a backend does for a live stream. An engine keeps no account of time: the schedule hands it
 * tasks, and everything before sample 0 counts as zero without being read. */
#ifndef OLACONV_FFT_PARTITIONED_ENGINE_H
#define OLACONV_FFT_PARTITIONED_ENGINE_H

#include "fft/partitioned/partitioning.h"
#include "runtime/threads/workers.h"

BEGIN_C_LINKAGE

/* A rank-3 tensor in the engine's memory. Strides count reals; an element's parts are adjacent. */
typedef struct Lines {
    void *data; /* NULL for an input of zeros */
    int64_t channels;
    int64_t outer_stride, channel_stride, stride;
} Lines;

/* The stride of an axis of one element may be anything, so it is not used. */
static inline Lines lines_of(const olaconv_tensor *tensor, const void *data) {
    int64_t strides[3];
    for (int axis = 0; axis < 3; axis++)
        strides[axis] =
            tensor->shape[axis] > 1
                ? tensor->stride[axis] * (is_complex((olaconv_dtype)tensor->dtype) ? 2 : 1)
                : 0;
    const Lines lines = {(void *)data, tensor->shape[1], strides[0], strides[1], strides[2]};
    return lines;
}

static inline Lines lines_from(Lines lines, int64_t sample, olaconv_dtype dtype) {
    if (lines.data)
        lines.data = (char *)lines.data + sample * lines.stride * real_bytes(dtype);
    return lines;
}

static inline HOST_DEVICE int64_t line_offset(const Lines *lines, int64_t line) {
    return line / lines->channels * lines->outer_stride +
           line % lines->channels * lines->channel_stride;
}

/* The caller's filter, as the response to an impulse: a line for each pair of channels. */
typedef struct Response {
    Lines lines;
    bool conjugate;
} Response;

typedef enum Stage {
    STAGE_FORWARD, /* input lines: the window's spectrum goes into the delay line */
    STAGE_SUM, /* bins of output lines, a multiple of SHORTEST_PARTITION: the terms with p > 0 */
    STAGE_INVERSE, /* output lines: the terms with p = 0 join those, and are transformed back */
    STAGES,
} Stage;

/* One stage of one block of a level, for the lines or bins from `first` up to `end`. */
typedef struct StageTask {
    Stage stage;
    int level;
    int64_t block;
    int64_t first, end;
    /* The head's samples from `from` up to `to` in the block are new, and the rest have yet to
     * come. Its forward stage takes them from `samples` into the history. Its inverse stage adds
     * the other levels' results, and writes to `samples`. */
    int64_t from, to;
    Lines samples;
} StageTask;

/* The partitions that reach back no further than window 0. */
static inline HOST_DEVICE int64_t live_partitions(const Level *level, int64_t block) {
    return smaller(level->count, block + 1);
}

/* output = share * newer + (1 - share) * older, for `count` elements of each line. */
typedef struct Blend {
    Lines newer;
    const void *older; /* laid out as `newer` is; not read once the share is 1 */
    Lines output;
    int64_t lines, parts, count;
    double share, growth; /* for the first element, and from one to the next */
} Blend;

typedef struct Convolver Convolver;

typedef struct Engine {
    int64_t (*most_points)(const DeviceFacts *facts, olaconv_dtype dtype);
    /* Fills the tables, unless the call is cancelled. */
    olaconv_status (*create)(Convolver *convolver, const DeviceFacts *facts,
                             struct CUstream_st *stream, Workers *workers);
    /* Optional: frees `own`, also after a create that failed. */
    void (*destroy)(Convolver *convolver);
    /* For a GPU: refuses a CUDA stream that tasks cannot run on. */
    olaconv_status (*check_stream)(struct CUstream_st *stream);

    /* None of these allocates, locks or synchronises. The first fills in what comes from the filter
     * alone, unless the call is cancelled. */
    olaconv_status (*prepare)(const Convolver *convolver, const Response *response,
                              struct CUstream_st *stream, Workers *workers);
    olaconv_status (*run)(const Convolver *convolver, const StageTask *task,
                          struct CUstream_st *stream);
    olaconv_status (*blend)(const Convolver *convolver, const Blend *blend,
                            struct CUstream_st *stream);
} Engine;

struct Convolver {
    const Engine *engine;
    Partitioning partitioning;
    void *state;      /* partitioning.bytes in the engine's memory, holding anything at first */
    void *own;        /* the engine's */
    int64_t position; /* the samples taken so far */
    bool is_behind;   /* a block of the head has ended, and the work that follows is still to do */
    int64_t fade_start, fade_end; /* the positions between which the other bank has a part */
};

extern const Engine cpu_partitioned_engine, cuda_partitioned_engine;

END_C_LINKAGE

#endif
