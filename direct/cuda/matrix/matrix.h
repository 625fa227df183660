/* How the matrix kernels cut a problem. The planner and the kernels both work from this.
 *
 * A tensor core multiplies 16 x K taps by K x 8 samples, where K is four *cells* of 8 bytes. The 16
 * rows are a *set* of output channels, each at a few neighbouring *positions* along X; with one
 * channel that is a banded matrix. The 8 *columns* are places where such positions start. A
 * column's cells are read straight from the staged input, so nothing is ever unrolled in memory:
 * they are neighbours along a row, or the same pixels of four *slabs* of channels.
 *
 * A warp keeps the sums of its columns in a *band* of rows. A staged row then serves every row of
 * the filter, and a matrix of taps every row of the band.
 *
 * A block *walks* along the batch with its tile in one place. It works out its addresses once, into
 * tables, and loads each tile's samples while it multiplies the last one's. */
#ifndef OLACONV_DIRECT_CUDA_MATRIX_MATRIX_H
#define OLACONV_DIRECT_CUDA_MATRIX_MATRIX_H

#include "internal/gpu_cost.h"

BEGIN_C_LINKAGE

/* Floats are staged whole, and then scaled and split into two halves each. */
typedef enum Format { HALVES, BFLOATS, BYTES, SPLIT_FLOATS, ROUNDED_FLOATS } Format;

/* The kernels that are built: the format and the rows in a band. Pooling needs an even number. */
#define MATRIX_KERNELS(EACH)                                                                       \
    EACH(HALVES, 6)                                                                                \
    EACH(HALVES, 7)                                                                                \
    EACH(BFLOATS, 6)                                                                               \
    EACH(BFLOATS, 7)                                                                               \
    EACH(BYTES, 6)                                                                                 \
    EACH(BYTES, 7)                                                                                 \
    EACH(SPLIT_FLOATS, 6)                                                                          \
    EACH(SPLIT_FLOATS, 7)                                                                          \
    EACH(ROUNDED_FLOATS, 6)

enum {
    MATRIX_ROWS = 16,
    MATRIX_COLUMNS = 8,
    MATRIX_BYTES = 512, /* of taps */
    COLUMN_CELLS = 4,   /* four neighbouring lanes hold one each */
    FRAGMENT_WORDS = 4, /* the registers in a lane's fragment of taps, or of sums */
    SLICE_CHANNELS = 4,
    LOAD_TILE_SIDE =
        4, /* a thread stages a *load tile* of 4 samples from each of 4 lines at a time */
    FILTER_TILE_ROWS = 8, /* rows of the filter that slide over one window of staged rows */
    STEPS_IN_SUM = 16,    /* of floats: tensor cores truncate, so a longer sum would drift */
    BLOCK_STATE_BYTES = 208,
    MATRIX_THREADS = 512, /* in a block at most, and in a multiprocessor */
};

/* How the filter becomes matrices. */
typedef struct Toeplitz {
    int positions, sets;
    int pixel_channels,
        slices; /* each is 1 or SLICE_CHANNELS; a *bundle* is their product in channels */
    int k_blocks;
    int lead, lead_taps;    /* pixels staged early, to align loads; the part that is zero taps */
    int steps, step_pixels; /* matrices along a row of the filter */
    int phases;    /* the filter's rows p, p + phases, ... meet the rows of successive outputs */
    int tap_parts; /* 2 for f32 taps on half data */
} Toeplitz;

/* The dimensions of a tile. PIXEL counts outputs along X. */
enum { PIXEL, ROW, CHANNEL, ITEM, TILE_DIMENSIONS };

/* Where things lie in shared memory. Samples are multiplied in the buffer at 0 or in the second,
 * and the results then take their place. The rest are the tables of matrix_tile.cuh. */
typedef struct MatrixOffsets {
    int second, totals, taps, pixels, lines, stages, channel_constants, places, block_state, moves;
    int end, unaligned_end; /* the second with moves for the ends of runs */
} MatrixOffsets;

typedef struct Matrix {
    int kernel, rows; /* in MATRIX_KERNELS, and in a band */
    Format format;
    Toeplitz toeplitz;
    int columns, bands, sets, items; /* of a block's tile */
    int column_warps;                /* for each set */
    bool has_totals;                 /* floats are summed in several goes */
    bool holds_taps;                 /* in shared memory, for the whole walk */
    int tiles[TILE_DIMENSIONS];      /* along the batch, blocks */
    /* A *stage* is some bundles under one plane of the filter. If few tiles would leave the card
     * idle, the stages are shared out among *parts*, whose sums meet in the workspace. */
    int stage_k_blocks, plane_stages, part_stages, parts;
    int batch_blocks; /* blocks that share the whole tiles along the batch; a partial one has its
                         own */
    int64_t blocks;
    int staged_rows, staged_pixels;
    int row_bytes, item_bytes, slice_bytes;
    bool has_signals;  /* as rows, whose offsets then count from the tile's first */
    bool loads_pixels; /* the channels are interleaved, and a cell is loaded as it lies */
    bool transposes;   /* or else a cell holds several channels, which are loaded apart */
    int lines;         /* that a stage loads: rows of every item and, unless interleaved, channel */
    MatrixOffsets at;
} Matrix;

static inline HOST_DEVICE CONSTEXPR bool has_floats(Format format) {
    return format == SPLIT_FLOATS || format == ROUNDED_FLOATS;
}

static inline HOST_DEVICE CONSTEXPR int sample_bytes(Format format) {
    return has_floats(format) ? 4 : format == BYTES ? 1 : 2;
}

static inline HOST_DEVICE CONSTEXPR int cell_samples(Format format) {
    return format == BYTES ? 8 : 4;
}

static inline HOST_DEVICE CONSTEXPR int warp_columns(Format format) {
    return has_floats(format) ? MATRIX_COLUMNS : 2 * MATRIX_COLUMNS;
}

/* The matrices for one step of one row of the filter. */
static inline HOST_DEVICE CONSTEXPR int step_matrices(Format format) {
    return format == SPLIT_FLOATS ? 2 : 1;
}

static inline int lowest_bit(int64_t bits) {
    return (int)(bits & -bits);
}

static inline HOST_DEVICE int matrix_threads(const Matrix *matrix) {
    return matrix->sets * matrix->column_warps * WARP;
}

/* Samples arrive in the second buffer and are arranged into the first. If not, the two
 * take turns. */
static inline HOST_DEVICE bool repacks(Format format, const Matrix *matrix) {
    return has_floats(format) || matrix->transposes;
}

/* A block's results wait in shared memory at addresses that agree with the output's modulo a
 * vector, so they leave in aligned vectors whatever the sizes. A *run* is contiguous in both. */
typedef struct ResultTile {
    int extent[TILE_DIMENSIONS], pitch[TILE_DIMENSIONS]; /* pitches and strides are in bytes */
    int64_t length[TILE_DIMENSIONS], stride[TILE_DIMENSIONS];
    bool in_run[TILE_DIMENSIONS];
    int runs, run_bytes;
    int run_ends; /* parts of vectors: one before the whole ones, and one after if it can be */
    int bytes;    /* no bytes if the layout is beyond the kernel */
} ResultTile;

/* A prepared filter holds an int for each output channel, the matrices and, unless sums are exact,
 * the plain taps. The int is the exponent that the taps were scaled by, or what the input's zero
 * point adds to a sum. */
typedef struct MatrixFilter {
    int64_t k_block_matrices, set_matrices;
    int64_t matrices_at, plain_at, bytes;
} MatrixFilter;

bool has_signals(const Geometry *geometry);
/* Signals become the rows of one image. */
Geometry as_planes(const Geometry *geometry);
/* With the output that the kernel writes: the caller's, or one part's sums. */
Geometry as_stored(const Geometry *geometry, int parts);

Toeplitz toeplitz_form(const Geometry *planes, Format format, int positions, int k_block);
/* Lays out shared memory for a matrix that has its kernel, weave, tile and parts. Gives the tiles
 * in one batch item, or 0 if it does not fit. */
int64_t lay_out_matrix(Matrix *matrix, ResultTile *results, const Geometry *geometry,
                       const DeviceFacts *facts);
ResultTile result_tile(const Geometry *stored, const Matrix *matrix);
/* As far as the strides within a group and a plane tell, some run starts or ends within
 * a vector. */
bool has_unaligned_runs(const ResultTile *tile);
MatrixFilter matrix_filter(const Geometry *geometry, const Matrix *matrix);

/* The issue slots that a warp spends on its tables, over those for one tile. */
double setup_share(const Request *request, const Matrix *matrix);
void price_matrix(const Request *request, Candidate *candidate);
bool matrix_takes(const Geometry *geometry);
const char *propose_matrices(const Request *request);

END_C_LINKAGE

#endif
