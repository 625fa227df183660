/* How the tiled kernel cuts a problem. The planner and the kernel both work from this.
 *
 * Phases remove steps and dilation. Output o and tap j read coordinate o * step + j * dilation.
 * With g = gcd(step, dilation), write
 *
 *     o = O * output_period + p,   output_period = dilation / g
 *     j = J * tap_period + q,      tap_period = step / g
 *
 * and the coordinate is (O + J) * spacing + p * step + q * dilation, where spacing is the least
 * common multiple. So for each p and q this is a plain correlation over every spacing-th sample.
 * A tap phase q acts as one more input channel, and an output phase p as one more batch item.
 *
 * An *item* is an output phase of one group of one batch item. A block takes a box of outputs from
 * some items, for some *sets* of output channels. A thread takes one vector (16 bytes) of outputs
 * in each of `rows` rows and `channels` channels. A signal has no rows, so it is *folded*: the
 * tile's rows are consecutive stretches of it. */
#ifndef OLACONV_DIRECT_CUDA_TILING_H
#define OLACONV_DIRECT_CUDA_TILING_H

#include "internal/solver.h"

BEGIN_C_LINKAGE

/* The kernels that are built: data type, filter type, a thread's rows and channels, and the threads
 * that a multiprocessor should hold, which caps the registers of each. */
#define THREAD_SHAPES(EACH)                                                                        \
    EACH(F32, F32, 8, 1, 384)                                                                      \
    EACH(F32, F32, 6, 1, 512)                                                                      \
    EACH(F32, F32, 4, 1, 640)                                                                      \
    EACH(F32, F32, 4, 4, 384)                                                                      \
    EACH(F32, F32, 2, 4, 640)                                                                      \
    EACH(F32, F32, 2, 8, 512)                                                                      \
    EACH(F32, F32, 1, 16, 512)                                                                     \
    EACH(F64, F64, 4, 1, 384)                                                                      \
    EACH(F64, F64, 2, 4, 512)                                                                      \
    EACH(C64, C64, 2, 1, 640)                                                                      \
    EACH(C64, C64, 1, 8, 512)                                                                      \
    EACH(C64, F32, 4, 1, 384)                                                                      \
    EACH(C128, C128, 2, 1, 384)                                                                    \
    EACH(C128, F64, 2, 1, 512)

typedef struct ThreadShape {
    olaconv_dtype dtype, filter_dtype;
    int rows, channels;
    int resident_threads;
} ThreadShape;

/* A filter's rows are swept this many taps at a time. */
enum { SWEEP_WIDTH = 8 };

/* Whole vectors can be staged only if a tile starts at an aligned sample, so its first tap may be a
 * `lead` into the first vector. These first sweeps, as lead and width, exist for one-channel shapes
 * and cover centred filters of 3 taps and more. A lead of 0 goes with any width. */
#define LEADING_SWEEPS(EACH) EACH(1, 3) EACH(1, 7) EACH(2, 5) EACH(2, 6) EACH(3, 3) EACH(3, 5)

/* What the planner chooses: a block's threads are the product of the counts. */
typedef struct TileChoice {
    int shape; /* index in THREAD_SHAPES */
    int threads[AXES];
    int sets, items;
    int stage_channels; /* input channels in shared memory at a time */
} TileChoice;

typedef struct TileAxis {
    int64_t spacing;
    int output_period, output_phases;
    int tap_period, tap_phases;
    int taps;      /* in the first tap phase, which has the most */
    int outputs;   /* in a tile */
    int64_t reach; /* how far one tile is from the next, in outputs of a phase */
    int64_t tiles;
    int staged; /* samples of one phase in shared memory */
} TileAxis;

/* How threads share out a stack of planes in shared memory, to fill or to empty it. A unit of work
 * is up to `run` rows of one column. Units are numbered by inner plane, column, run and outer
 * plane, so that neighbouring threads touch neighbouring addresses in global memory. */
typedef struct WalkShape {
    int planes, inner_planes;
    int rows, columns;
    int run;
} WalkShape;

/* Bytes in the kernel's tables, for an item and for a staged plane. */
enum { ITEM_RECORD_BYTES = 32, PLANE_RECORD_BYTES = 32 };

/* All that follows from a choice. Sizes are in elements unless they say bytes. */
typedef struct Tiling {
    TileChoice choice;
    ThreadShape shape;
    TileAxis axis[AXES];
    int vector; /* elements in 16 bytes */
    int lead;
    bool folded;
    bool long_sum;       /* more than SUM_BLOCK products, so totals are kept in shared memory */
    bool loads_vectors;  /* provided that the pointer is aligned too */
    bool stores_vectors; /* likewise; otherwise outputs leave through shared memory */
    bool input_interleaved, output_interleaved; /* planes lie closer than a plane's own samples */
    int threads;
    int64_t sets, items, blocks; /* in the whole problem; sets are per group */

    /* Staged planes are [z][item][channel][tap phase], and outputs [z][item][channel]. */
    int tap_phases;
    int input_plane, output_plane;
    /* Taps are [group][set][input channel][z][y][x phase][slot][channel of the set]. */
    int tap_slots, channel_taps;
    int tap_items; /* the block's items that have taps of their own */

    /* Shared memory: the item table, the plane table, then these byte offsets. */
    int taps_at, samples_at, outputs_at;
    int shared_bytes;
} Tiling;

int thread_shape_count(void);
ThreadShape thread_shape(int index);

/* One axis's phases; the fields from `outputs` on are zero. */
TileAxis axis_phases(const Axis *axis);

bool is_folded(const Geometry *geometry);

/* The items, as channels or as phases, that lie side by side in memory; 1 if there are none. */
int64_t interleaved_items(const Geometry *geometry);

/* False if the tile is too large for any card. */
bool derive_tiling(Tiling *tiling, const Geometry *geometry, const TileChoice *choice);

Tiling tiling_of(const Geometry *geometry, const Candidate *candidate);
WalkShape input_walk(const Tiling *tiling, bool vectors);
WalkShape output_walk(const Tiling *tiling);

double tiling_seconds(const Request *request, const Tiling *tiling);
const char *propose_tilings(const Request *request);

END_C_LINKAGE

#endif
