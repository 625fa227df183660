/* How the guard on a GPU divides a problem, and where it keeps what it learns. guard.cu describes
 * the method. Four grids cut each map into boxes:
 *
 *     blocks    of outputs, which share one transform of the solver and so one error bound
 *     bricks    of 256 outputs, which one warp checks or computes again
 *     cells     of 64 segments of 32 samples, for finding the samples that are not zero
 *     patches   of outputs, which share one transform in double precision */
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_LAYOUT_H
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_LAYOUT_H

#include "internal/gpu_cost.h"
#include "runtime/error.h"

BEGIN_C_LINKAGE

enum {
    BRICK_RUNS = 8, /* of WARP outputs along X */
    BRICK_OUTPUTS = BRICK_RUNS * WARP,
    CELL_SEGMENTS = 64,
    PATCH_TILE_BITS = 11, /* a block of threads transforms 2^11 of a patch's points at a time */
    MAX_PATCH_BITS = 27,
};

/* The instructions that a term takes, where a thread gathers it, and where a warp scatters it. */
static CONSTEXPR const float GATHER_SLOTS = 5, SCATTER_SLOTS = 7;

typedef struct BoxGrid {
    int64_t size[AXES], count[AXES];
    int64_t in_map;
} BoxGrid;

typedef struct PatchShape {
    int bits[AXES];      /* a patch has 2^bits samples along each axis */
    int held;            /* patches in the workspace at a time; 0 if none are used */
    int64_t bytes;       /* of those, with their filters' spectra */
    int64_t least_marks; /* that would take longer as direct sums */
} PatchShape;

/* The guard's parameters in a candidate. */
typedef struct GuardPlan {
    int processors;
    PatchShape patch;
} GuardPlan;

/* Offsets are in bytes. The parts before `cleared_bytes` start each execution as zeros. */
typedef struct GuardLayout {
    BoxGrid blocks, bricks, cells, patches;
    int64_t sample_reports, sum_reports, doubts, patch_states, cleared_bytes;
    int64_t limits, marked_bricks, dense_bricks, chosen_patches, cell_states, bytes;
} GuardLayout;

/* The bytes in an entry of each part. */
enum {
    TALLY_BYTES = 64,
    SAMPLE_REPORT_BYTES = 16,
    SUM_REPORT_BYTES = 8,
    PATCH_STATE_BYTES = 16,
    MARKED_BRICK_BYTES = 8,
    CELL_BYTES = 24,
    TAP_FACTS_BYTES = 80,
};

/* The guard's part of a prepared filter. Long filters are summarised in slices. */
enum { SLICE_TAPS = 4096 };

typedef struct GuardFilterLayout {
    int64_t gains, facts, slice_facts, taps, bytes;
    int64_t slices; /* of an output channel */
} GuardFilterLayout;

static inline HOST_DEVICE int64_t terms_in_sum(const Geometry *geometry) {
    return geometry->input_channels * tap_count(geometry);
}

BoxGrid box_grid(const int64_t length[AXES], const int64_t size[AXES]);
int64_t patch_outputs(const Axis *axis, int bits);
BoxGrid patch_grid(const Geometry *geometry, const int bits[AXES]);
GuardLayout guard_layout(const Geometry *geometry, const FftBlocks *blocks,
                         const PatchShape *patch);
GuardFilterLayout guard_filter_layout(const Geometry *geometry);
/* Kernels number the blocks, the bricks and the cells under a brick in ints. */
bool is_countable(const Geometry *geometry, const GuardLayout *layout);

/* What the guard adds to a solver's time, on ordinary data. */
double guard_seconds(const Request *request, const Candidate *solver);

/* The shape that is quickest for a whole map, within a limit on the workspace. */
PatchShape choose_patches(const Geometry *geometry, const DeviceFacts *facts, int64_t limit);

olaconv_status prepare_guard_on_gpu(const FilterJob *job);
olaconv_status run_guarded_on_gpu(const Job *job);

END_C_LINKAGE

#endif
