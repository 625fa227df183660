/* How the rolling kernels cut a problem. The planner and the kernels both work from this.
 *
 * A *column* is one vector of outputs (16 bytes) in every row of one batch item. A warp takes up to
 * 32 consecutive columns, which run on from one item to the next, down a *band* of rows. The warps
 * of a block take the same columns in different output channels and planes, and so share their
 * input: a *line* for each input channel and plane, staged a few rows at a time. */
#ifndef OLACONV_DIRECT_CUDA_ROLLING_H
#define OLACONV_DIRECT_CUDA_ROLLING_H

#include "internal/gpu_cost.h"

BEGIN_C_LINKAGE

/* The kernels that are built: how they sum (rolling_sums.cuh), the filter's width and greatest
 * height, and the threads that a multiprocessor should hold, which caps the registers of each: with
 * vector stores, and without. A problem gets the first that takes it. */
#define ROLLING_KERNELS(EACH)                                                                      \
    EACH(OneLine, 3, 3, 768, 768)                                                                  \
    EACH(OneLine, 4, 4, 768, 640)                                                                  \
    EACH(OneLine, 5, 5, 768, 640)                                                                  \
    EACH(OneLine, 6, 6, 640, 512)                                                                  \
    EACH(OneLine, 7, 7, 640, 512)                                                                  \
    EACH(OneLine, 8, 8, 384, 384)                                                                  \
    EACH(ManyLines, 1, 8, 512, 512)                                                                \
    EACH(ManyLines, 2, 8, 512, 512)                                                                \
    EACH(ManyLines, 3, 8, 512, 512)                                                                \
    EACH(ManyLines, 4, 8, 512, 512)                                                                \
    EACH(ManyLines, 5, 8, 512, 512)                                                                \
    EACH(ManyLines, 6, 8, 512, 512)                                                                \
    EACH(ManyLines, 7, 8, 384, 384)                                                                \
    EACH(ManyLines, 8, 8, 384, 384)

typedef struct RollingKernel {
    bool many_lines;
    int width, height;
    int resident_threads[2]; /* by whether it stores vectors */
} RollingKernel;

enum {
    ROLLING_TAPS = 8, /* at most, across and down */
    COLUMN = 4,       /* outputs side by side */
    ROW_COPIES = 5,   /* that each lane makes to stage a row */
    STAGED_ROW = ROW_COPIES * WARP,
    STEP_ROWS = 4, /* that are staged and summed at once */
};

typedef struct Rolling {
    int kernel;
    int columns;          /* in a row */
    int halo;             /* the vectors staged beyond an item's last column */
    int lanes;            /* in use */
    int channels, planes; /* of the output; a block has a warp for each pair */
    int band;
    int lines, stage_rows;
    int tap_slots;                  /* in a row of the prepared filter */
    int channel_taps;               /* slots for one output channel */
    int sets, chunks, slabs, bands; /* the blocks along channels, columns, planes and rows */
    int64_t blocks;
    /* Bytes of shared memory, which starts with the two buffers of samples. */
    int buffer_bytes, taps_at, outputs_at, rows_at, lines_at, shared_bytes;
} Rolling;

RollingKernel rolling_kernel(int index);
int rolling_resident_blocks(const Request *request, const Rolling *rolling);
double rolling_seconds(const Request *request, const Rolling *rolling);
const char *propose_rollings(const Request *request);

END_C_LINKAGE

#endif
