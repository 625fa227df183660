/* How the warpgroup kernel cuts a layer's matrix product. The planner and the kernels both work
 * from this.
 *
 * A *row* is one output position of one batch item, a *column* is an output channel of a group, and
 * a *term* is one tap of one input channel. A *stage* is 128 bytes of terms. A block keeps to one
 * tile of columns and one *part* of the terms, and walks through tiles of rows, in which each
 * warpgroup has 64.
 *
 * The workspace holds the repacked input, if there is one, and then the sums of several parts. */
#ifndef OLACONV_DIRECT_CUDA_WARPGROUP_WARPGROUP_H
#define OLACONV_DIRECT_CUDA_WARPGROUP_WARPGROUP_H

#include "internal/gpu_cost.h"

BEGIN_C_LINKAGE

enum {
    WARPGROUP_THREADS = 4 * WARP,
    WARPGROUP_ROWS = 64,
    STAGE_BYTES = 128,
    NARROW_TILE = 64, /* in columns */
    WIDE_TILE = 128,
    MAX_SLOTS = 16,
    SLOT_ALIGNMENT = 1024,
};

/* How a thread fetches its samples. */
typedef enum Fetching {
    FETCH_VECTORS,  /* of channels-last data, with zeros outside */
    FETCH_ELEMENTS, /* of any layout, with zeros outside */
    FETCH_SLOWLY,   /* with any boundary; only in narrow tiles */
} Fetching;

typedef struct Product {
    int columns; /* in a tile */
    int warpgroups;
    Fetching fetching;      /* vectors only if the pointer allows it too */
    bool has_channels_last; /* among the terms; otherwise the taps are */
    bool is_repacked;
    int rows, terms;
    int parts, stages; /* in a part */
    int column_tiles;  /* in a group */
    int walkers;       /* the blocks that share one */
    /* Stages of taps in shared memory. If all fit, they are loaded once. */
    int slots, slot_bytes;
    int least_shared_bytes;
    /* For the test of samples.cuh: the bits of each axis's field, or 0 if it needs none. */
    int field_bits[AXES];
} Product;

/* As many as the registers of a multiprocessor allow. */
static inline HOST_DEVICE CONSTEXPR int most_warpgroups(bool is_split, int columns,
                                                        Fetching fetching) {
    if (is_split || fetching == FETCH_SLOWLY)
        return columns == WIDE_TILE || fetching == FETCH_SLOWLY ? 2 : 3;
    return columns == WIDE_TILE && fetching == FETCH_ELEMENTS ? 3 : 4;
}

/* What a thread needs to fetch a term's sample. */
typedef struct TermPlace {
    int offset;
    unsigned shift;
} TermPlace;

/* After the slots come the barriers, the bias and a table of TermPlaces. */
static inline HOST_DEVICE int bias_at(const Product *product) {
    return product->slots * product->slot_bytes + 2 * MAX_SLOTS * (int)sizeof(uint64_t);
}

static inline HOST_DEVICE int table_at(const Product *product) {
    return bias_at(product) + product->columns * (int)sizeof(float);
}

/* `length` is the bytes that one load fetches. */
static inline int64_t product_shared_bytes(const Product *product, int64_t length) {
    return SLOT_ALIGNMENT + table_at(product) +
           (int64_t)product->stages * (STAGE_BYTES / length) * (int64_t)sizeof(TermPlace);
}

/* A *repacked* input is a copy from which vectors can be fetched: its channels are last, with zeros
 * to fill each group's last vector, and it has the samples of any boundary but zeros. This gives
 * the problem on that copy, or else the caller's. */
Geometry kernels_problem(const Geometry *geometry, const Product *product);

/* For the kernel's problem. */
static inline int64_t repacked_bytes(const Geometry *problem, const Product *product) {
    const int64_t count = saturating_product(problem->batch, problem->input_batch_stride);
    return product->is_repacked ? saturating_product(count, element_bytes(problem->input_dtype))
                                : 0;
}

/* The parts' sums are floats, as [part][row][group][channel]. A thread has a *share* of 8 channels,
 * and a group has whole shares. */
enum { SHARE = 8 };

static inline int64_t part_bytes(const Geometry *geometry, const Product *product) {
    const int64_t row = geometry->groups * round_up(geometry->output_channels, SHARE);
    return product->parts > 1 ? saturating_product(row * (int64_t)sizeof(float),
                                                   (int64_t)product->parts * product->rows)
                              : 0;
}

/* The results that one instruction may store, if the output's address allows it. */
static inline int store_length(const Geometry *geometry) {
    const Axis *axis = geometry->axis;
    const int64_t strides = geometry->output_channels | geometry->output_batch_stride |
                            axis[Z].output_stride | axis[Y].output_stride | axis[X].output_stride |
                            VECTOR_BYTES / element_bytes(geometry->output_dtype);
    return geometry->output_channel_stride == 1 ? (int)(strides & -strides) : 1;
}

bool warpgroup_takes(const Geometry *geometry);
void price_product(const Request *request, Candidate *candidate);
const char *propose_products(const Request *request);

END_C_LINKAGE

#endif
