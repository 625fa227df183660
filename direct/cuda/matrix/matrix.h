/* How the matrix kernels cut a problem. The planner and the kernels both work from this.
 *
 * An mma instruction multiplies 16 x K taps by K x 8 samples.
 *
 * The 16 rows are a *set* of output channels, each at a few neighbouring *positions* along X.
 * Each of the 8 *columns* is a place in the tile where such a run of positions starts.
 *
 * Along K, a column is four *cells*. A cell is the 8 bytes of samples that one lane holds of the
 * fragment, and is read straight from the staged input. The four are either neighbours along a
 * row, or the same pixels in four *slices*. A slice is the 1 or 4 input channels that are staged
 * interleaved, and a *K block* is the 1, 4 or 16 input channels that one mma covers.
 *
 * A warp keeps the sums of its columns for a *band* of output rows. A staged row then serves
 * every row of the filter, and a fragment of taps serves every row of the band.
 *
 * A block stays at one place in the image, and takes the tile there from other batch items in
 * each *iteration*. Its tables of addresses therefore hold for all of its tiles. */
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
    LOAD_TILE_SIDE = 4,   /* a thread stages a *load tile* at a time: 4 samples of 4 lines */
    FILTER_TILE_ROWS = 8, /* filter rows that one unrolled inner loop takes, at most */
    /* Tensor cores truncate as they add, so sums of floats drift if they take more steps than
     * this. */
    STEPS_IN_SUM = 16,
    BLOCK_STATE_BYTES = 208,
    MATRIX_THREADS = 512, /* in a block at most, and in a multiprocessor */
};

/* How the filter becomes Toeplitz matrices. With one position, they are plain GEMM operands. */
typedef struct Toeplitz {
    int positions, sets;
    int pixel_channels, slices; /* channels in a slice, and slices in a K block: 1 or 4 each */
    int k_blocks;
    /* Staging starts `lead` pixels early to align the loads. Columns skip the whole cells among
     * those, and the remaining `lead_taps` pixels meet zero taps. */
    int lead, lead_taps;
    int steps, step_pixels; /* matrices along a row of the filter */
    /* Filter rows p, p + phases, ... form one phase: they read input rows that are one output
     * row's step apart, so they can share a sliding window. */
    int phases;
    int tap_parts; /* 2 for f32 taps on half data */
} Toeplitz;

/* The dimensions of a tile. PIXEL counts outputs along X. */
enum { PIXEL, ROW, CHANNEL, ITEM, TILE_DIMENSIONS };

/* Byte offsets in shared memory. There are two buffers of samples, at 0 and at `second`. A
 * tile's results overwrite the buffer that was multiplied last. The tables follow the buffers. */
typedef struct MatrixOffsets {
    int second, totals, taps, pixels, lines, stages, channel_constants, places, block_state, moves;
    /* The total size, without and with the moves for the ends of unaligned runs. */
    int end, unaligned_end;
} MatrixOffsets;

typedef struct Matrix {
    int kernel, rows; /* the index in MATRIX_KERNELS, and the rows in a band */
    Format format;
    Toeplitz toeplitz;
    int columns, bands, sets, items; /* of a block's tile */
    int column_warps;                /* for each set */
    bool has_totals;                 /* partial sums of floats are collected in shared memory */
    bool holds_taps;                 /* in shared memory, for all iterations */
    int tiles[TILE_DIMENSIONS];      /* tiles[ITEM] counts blocks, each with several tiles */
    /* A *stage* is some K blocks under one Z plane of the filter. If there are too few tiles to
     * fill the card, split-K divides the stages among *parts*, whose sums are added in the
     * workspace. */
    int stage_k_blocks, plane_stages, part_stages, parts;
    /* The blocks that share the whole tiles along the batch. A partial tile has one more. */
    int batch_blocks;
    int64_t blocks;
    int staged_rows, staged_pixels;
    int row_bytes, item_bytes, slice_bytes;
    /* The rows are the signals of a 1-D batch, and row offsets count from the tile's first row. */
    bool has_signals;
    bool loads_pixels; /* the channels are interleaved, and a cell is loaded as it lies */
    bool transposes;   /* a cell's channels are loaded separately, and interleaved later */
    /* The input rows that a stage loads: those of every item and, unless loads_pixels, of every
     * channel. */
    int lines;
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

/* If true, samples arrive in the second buffer and are repacked into the first. Otherwise the
 * two are an ordinary double buffer. */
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
    int run_ends; /* partial vectors in a run: a head, and a tail if there can be one */
    int bytes;    /* 0 if the output's offsets would overflow an int */
} ResultTile;

typedef struct ChannelFacts {
    int number; /* the exponent that the taps were scaled by, or what the zero point adds to a sum
                 */
    /* A tap far below the largest loses bits in a half. A scaled sum at least this large keeps the
     * accuracy promise whatever samples such taps meet. */
    float least_sum;
} ChannelFacts;

/* A prepared filter holds the facts of each output channel, the matrices and, unless sums are
 * exact, the plain taps. */
typedef struct MatrixFilter {
    int64_t k_block_matrices, set_matrices;
    int64_t matrices_at, plain_at, bytes;
} MatrixFilter;

bool has_signals(const Geometry *geometry);
/* Signals become the rows of one image. */
Geometry as_planes(const Geometry *geometry);
/* The geometry whose output the kernel writes: the caller's, or one part's dense float sums. */
Geometry as_stored(const Geometry *geometry, int parts);

Toeplitz toeplitz_form(const Geometry *planes, Format format, int positions, int k_block);
/* Lays out shared memory for a matrix whose kernel, Toeplitz form, tile and parts are chosen.
 * Returns the tiles in one batch item, or 0 if it does not fit. */
int64_t lay_out_matrix(Matrix *matrix, ResultTile *results, const Geometry *geometry,
                       const DeviceFacts *facts);
ResultTile result_tile(const Geometry *stored, const Matrix *matrix);
/* True if some run starts or ends inside a vector, judging by the strides within a group and a
 * plane. The launch checks the pointer and the other strides. */
bool has_unaligned_runs(const ResultTile *tile);
MatrixFilter matrix_filter(const Geometry *geometry, const Matrix *matrix);

/* The issue slots that a warp spends on its tables, over those for one tile. */
double setup_share(const Request *request, const Matrix *matrix);
void price_matrix(const Request *request, Candidate *candidate);
bool matrix_takes(const Geometry *geometry);
const char *propose_matrices(const Request *request);

END_C_LINKAGE

#endif
