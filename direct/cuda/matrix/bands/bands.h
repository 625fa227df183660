/* How the band kernels cut a problem. The planner and the kernels both work from this.
 *
 * Along a row, the outputs are the samples times a band (Toeplitz) matrix. Tensor cores take its
 * entries in pairs, and an entry depends only on the distance from an output's first sample. So a
 * row of the filter is prepared as a *table*, with a word for the two taps at each distance:
 *
 *     taps     a b c
 *     table    ... 00 0a ab bc c0 00 ...
 *                        ^ origin */
#ifndef OLACONV_DIRECT_CUDA_MATRIX_BANDS_BANDS_H
#define OLACONV_DIRECT_CUDA_MATRIX_BANDS_BANDS_H

#include "internal/gpu_cost.h"

BEGIN_C_LINKAGE

/* For lines.cuh. A warp has a tile of a row, in two *sheets* of 16 *segments*. */
enum {
    SEGMENT = 32,
    SHEET = 16 * SEGMENT,
    LINE_SHEETS = 2,
    LINE_TILE = LINE_SHEETS * SHEET,
    LINE_ORIGIN = SEGMENT + 8, /* for a segment's last output, after the largest shift */
    LINE_WARPS = 4,
    LINE_BLOCKS = 7, /* in a multiprocessor, for its registers */
};

/* For maps.cuh. A *unit* is 16 columns of a row, in 8 batch items. */
enum {
    UNIT_COLUMNS = 16,
    UNIT_ITEMS = 8,
    ITEM_BYTES = 2 * UNIT_COLUMNS,
    UNIT_BYTES = (UNIT_ITEMS + 1) * ITEM_BYTES, /* so that two units start in different banks */
    MAP_ROWS = 8,                               /* the most that a warp has */
    MAP_WARPS = 32,
};

typedef struct Bands {
    bool has_maps; /* or else lines */
    int origin, table_words;
    int warps, shared_bytes; /* in a block */
    int64_t blocks;

    int tiles;      /* in a line */
    int warp_bytes; /* of shared memory: its table, and then its samples */

    int channels;                  /* in a block of maps */
    int rows, row_groups;          /* a warp's rows, and the warps down a map */
    int input_units, output_units; /* across it */
    int channel_bytes, tables_at;  /* in shared memory */
} Bands;

/* The segments that hold the samples of one segment's outputs, if the first is `shift` in. */
static inline HOST_DEVICE int segments_read(int extent, int shift) {
    return (shift + SEGMENT - 1 + extent - 1) / SEGMENT + 1;
}

/* The prepared filter has every channel's tables, then a float for each channel that is NaN unless
 * all its taps are finite, and then the taps as DirectSum reads them. These count words. */
static inline int64_t flags_at(const Geometry *geometry, const Bands *bands) {
    return saturating_product(channel_pair_count(geometry) * geometry->axis[Y].taps,
                              bands->table_words);
}

static inline int64_t plain_taps_at(const Geometry *geometry, const Bands *bands) {
    return flags_at(geometry, bands) + channel_pair_count(geometry);
}

/* It marks the filter's layout, and so tells these candidates from the solver's others. */
enum { BANDED = -1 };

static inline bool has_bands(const Candidate *candidate) {
    return candidate->filter_layout[0] == BANDED;
}

/* True if it offered any. */
bool offer_bands(const Request *request);
void price_bands(const Request *request, Candidate *candidate);
olaconv_status prepare_bands(const FilterJob *job);
olaconv_status run_bands(const Job *job);

END_C_LINKAGE

#endif
