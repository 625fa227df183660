/* How the rolling kernels cut a problem. The planner and the kernels both work from this.
 *
 * A *sheet* is one batch item, or a *slab* of a few planes of one. A *column* is one vector of
 * outputs (16 bytes) in every row of a sheet. A warp takes a *chunk* of up to 32 consecutive
 * columns, which run on from one sheet to the next, down a *band* of rows. The warps of a block
 * take the same columns in different output channels and planes, and so share their input: a *line*
 * for each input channel and plane, staged a few rows at a time. */
#ifndef OLACONV_DIRECT_CUDA_ROLLING_H
#define OLACONV_DIRECT_CUDA_ROLLING_H

#include "internal/gpu_cost.h"

BEGIN_C_LINKAGE

/* The kernels that are built: the filter's width, its greatest height, the lines that one output
 * sums, and the threads that a multiprocessor should hold, which caps the registers of each: with
 * vector stores, and without. A problem gets the first that takes it. */
enum { ANY_LINES = 0 };
#define ROLLING_KERNELS(EACH)                                                                      \
    EACH(3, 3, 1, 768, 768)                                                                        \
    EACH(4, 4, 1, 768, 640)                                                                        \
    EACH(5, 5, 1, 768, 640)                                                                        \
    EACH(6, 6, 1, 640, 512)                                                                        \
    EACH(7, 7, 1, 640, 512)                                                                        \
    EACH(7, 7, 1, 512, 640)                                                                        \
    EACH(8, 8, 1, 384, 384)                                                                        \
    EACH(3, 3, 3, 768, 640)                                                                        \
    EACH(4, 4, 4, 512, 384)                                                                        \
    EACH(5, 5, 5, 384, 384)                                                                        \
    EACH(5, 5, 5, 512, 512)                                                                        \
    EACH(1, 8, ANY_LINES, 512, 512)                                                                \
    EACH(2, 8, ANY_LINES, 512, 512)                                                                \
    EACH(3, 8, ANY_LINES, 512, 512)                                                                \
    EACH(4, 8, ANY_LINES, 512, 512)                                                                \
    EACH(5, 8, ANY_LINES, 512, 512)                                                                \
    EACH(6, 8, ANY_LINES, 512, 512)                                                                \
    EACH(7, 8, ANY_LINES, 384, 384)                                                                \
    EACH(8, 8, ANY_LINES, 384, 384)

typedef struct RollingKernel {
    int width, height, lines;
    int resident_threads[2]; /* by whether it stores vectors */
} RollingKernel;

enum {
    ROLLING_TAPS = 8, /* at most, across and down */
    COLUMN = 4,       /* outputs side by side */
    CELL_BYTES = 8,   /* in the table of a staged row */
    ROW_COPIES = 5,   /* that each lane makes to stage a row */
    STAGED_ROW = ROW_COPIES * WARP,
    STEP_ROWS = 4, /* that are staged and summed at once */
};

typedef struct Rolling {
    int kernel;
    int columns;          /* in a row */
    int halo;             /* the vectors staged beyond a sheet's last column */
    int lanes;            /* in use */
    int channels, planes; /* of the output; a block has a warp for each pair */
    int band;
    int lines, stage_rows;
    int tap_slots;    /* in a row of the prepared filter */
    int channel_taps; /* slots for one output channel */
    int slabs;
    int sets, chunks, bands; /* the blocks along channels, columns and rows */
    int64_t blocks;
    /* Bytes of shared memory, which starts with the two buffers of samples. */
    int buffer_bytes, taps_at, outputs_at, cells_at, rows_at, lines_at, shared_bytes;
} Rolling;

static inline bool fills_whole_columns(const Geometry *geometry) {
    return output_rows_align(geometry, COLUMN) && geometry->axis[X].output % COLUMN == 0;
}

RollingKernel rolling_kernel(int index);
int rolling_resident_blocks(const Request *request, const Rolling *rolling);
double rolling_seconds(const Request *request, const Rolling *rolling);
const char *propose_rollings(const Request *request);

END_C_LINKAGE

#endif
