/* How the fused kernels cut a problem. The planner and the kernels both work from this.
 *
 * A *team* of threads loads a *tile*, transforms it, multiplies it by the filter's spectrum,
 * transforms it back and stores the outputs that did not wrap round (overlap-save). The tile never
 * leaves the chip. It is a stretch of a row for the line kernels and a rectangle for the plane
 * kernels; along the other axes the filter has one tap. A *bank* kernel keeps the tile's spectrum
 * for several filters. */
#ifndef OLACONV_FFT_CUDA_FUSED_FUSED_H
#define OLACONV_FFT_CUDA_FUSED_FUSED_H

#include "fft/cuda/transform/sizes.h"
#include "internal/gpu_cost.h"

BEGIN_C_LINKAGE

/* The kernels that are built. After its transform's sizes, each has the data type, whether it is a
 * bank, the teams in a block, and the blocks that a multiprocessor should hold. F16 stands
 * for bf16 too. */
#define LINE_KERNELS(EACH)                                                                         \
    EACH(1, 16, F32, false, 8, 6)                                                                  \
    EACH(2, 16, F32, false, 4, 6)                                                                  \
    EACH(1, 32, F32, false, 4, 4)                                                                  \
    EACH(2, 32, F32, false, 1, 8)                                                                  \
    EACH(4, 32, F32, false, 1, 4)                                                                  \
    EACH(8, 32, F32, false, 1, 2)                                                                  \
    EACH(16, 32, F32, false, 1, 1)                                                                 \
    EACH(1, 32, F32, true, 4, 3)                                                                   \
    EACH(4, 32, F32, true, 1, 3)                                                                   \
    EACH(1, 16, F16, false, 8, 6)                                                                  \
    EACH(1, 32, F16, false, 4, 4)                                                                  \
    EACH(4, 32, F16, false, 1, 3)                                                                  \
    EACH(8, 32, F16, false, 1, 2)                                                                  \
    EACH(1, 16, C64, false, 8, 6)                                                                  \
    EACH(1, 32, C64, false, 4, 4)                                                                  \
    EACH(4, 32, C64, false, 1, 4)                                                                  \
    EACH(16, 32, C64, false, 1, 1)                                                                 \
    EACH(1, 32, C64, true, 4, 3)                                                                   \
    EACH(4, 32, C64, true, 1, 3)

#define PLANE_KERNELS(EACH)                                                                        \
    EACH(20, F32, false, 8, 5)                                                                     \
    EACH(32, F32, false, 4, 5)                                                                     \
    EACH(40, F32, false, 4, 4)                                                                     \
    EACH(48, F32, false, 2, 6)                                                                     \
    EACH(64, F32, false, 1, 8)                                                                     \
    EACH(72, F32, false, 3, 2)                                                                     \
    EACH(80, F32, false, 2, 3)                                                                     \
    EACH(96, F32, false, 1, 4)                                                                     \
    EACH(128, F32, false, 1, 2)                                                                    \
    EACH(64, F32, true, 1, 6)                                                                      \
    EACH(32, F16, false, 4, 5)                                                                     \
    EACH(64, F16, false, 1, 8)                                                                     \
    EACH(72, F16, false, 3, 2)                                                                     \
    EACH(96, F16, false, 1, 4)                                                                     \
    EACH(64, C64, false, 1, 8)                                                                     \
    EACH(128, C64, false, 1, 2)

/* Plane kernels that sum directly along the rows, over at most so many taps. */
#define NARROW_KERNELS(EACH)                                                                       \
    EACH(64, 1, F32, false, 1, 10)                                                                 \
    EACH(128, 1, F32, false, 1, 2)                                                                 \
    EACH(64, 5, F32, false, 1, 10)                                                                 \
    EACH(64, 9, F32, false, 1, 10)                                                                 \
    EACH(72, 13, F32, false, 3, 2)

enum {
    MAX_SIDE = 144,
    MAX_COUNT = 1 << 30, /* of tiles and of filters, which are counted in ints */
};

typedef struct FusedKernel {
    int threads, points; /* in a team, and in each thread */
    olaconv_dtype dtype;
    bool is_bank, is_plane;
    int teams, resident_blocks;
    int row_taps; /* 0 unless it is narrow */
} FusedKernel;

/* A FusedKernel for an entry of a list. */
#define AS_LINE(first, points, type, is_bank, ...)                                                 \
    {(first) * (points), points, OLACONV_##type, is_bank, false, __VA_ARGS__, 0},
#define AS_PLANE(side, type, is_bank, ...)                                                         \
    {side, (side) / 2, OLACONV_##type, is_bank, true, __VA_ARGS__, 0},
#define AS_NARROW(side, taps, type, is_bank, ...)                                                  \
    {side, (side) / 2, OLACONV_##type, is_bank, true, __VA_ARGS__, taps},

typedef struct FusedKernels {
    const FusedKernel *entry;
    int count;
} FusedKernels;

extern const FusedKernels fused_lines, fused_planes;

/* Along one axis, tile t starts at coordinate t * outputs * step - pad - lead. The lead is taps of
 * zero before the filter, which bring loads into line with memory. */
typedef struct Cut {
    int size, lead, outputs, tiles;
} Cut;

typedef struct Fusion {
    int index; /* in its list of kernels */
    FusedKernel kernel;
    Cut axis[AXES];
    int filters, sets;     /* that a team applies, and such sets in a group */
    int tiles;             /* in the whole problem, once for each set */
    int team_bytes;        /* of shared memory */
    int64_t spectra_start; /* in points; a prepared filter begins with its transform's table */
} Fusion;

/* Of a narrow tile's row: two runs of whole vectors. */
static inline HOST_DEVICE CONSTEXPR int narrow_outputs(int side, int taps) {
    return (side - taps + 1) / 8 * 8;
}

/* With tile_repair.cuh. Some of the other kernels lack the registers for it. */
static inline HOST_DEVICE CONSTEXPR bool repairs_its_tiles(bool is_plane, bool is_bank, int teams) {
    return is_plane && !is_bank && teams == 1;
}

static inline int64_t tile_points(const Fusion *fusion) {
    return (int64_t)fusion->kernel.threads * fusion->kernel.points;
}

static inline bool kernel_suits(const FusedKernel *kernel, const Geometry *geometry) {
    return kernel->dtype == (is_half(geometry->input_dtype) ? OLACONV_F16 : geometry->input_dtype);
}

/* Kernels on halves convert them, add a bias and rectify as they load and store. */
bool fused_takes(const Geometry *geometry);

/* No outputs if the filter is too long. Loads and stores start at multiples of `alignment`. */
Cut cut_axis(const Geometry *geometry, const Axis *axis, int size, int alignment);
/* Aligns a row's tiles if that costs few more of them. */
Cut cut_row(const Geometry *geometry, int size);

/* Each returns NULL, or a reason to decline. */
const char *why_not_register_ffts(const Geometry *geometry);
const char *why_not_lines(const Geometry *geometry);
const char *why_not_planes(const Geometry *geometry);

Fusion fuse(const Geometry *geometry, const FusedKernels *kernels, int index, int filters);
bool fusion_fits(const Fusion *fusion, const DeviceFacts *facts);
int64_t spectra_bytes(const Geometry *geometry, const Fusion *fusion);
/* All but its time, workspace and parameters. */
Candidate fused_candidate(const Geometry *geometry, const Fusion *fusion);

double fusion_work_seconds(const Request *request, const Fusion *fusion); /* without its traffic */
/* What strides along the rows add to the cache's traffic, given the bytes read and written. */
double strided_bytes(const Request *request, const Fusion *fusion, double read, double written);
double spectra_seconds(const Request *request, const Fusion *fusion); /* to prepare them */
double fusion_seconds(const Request *request, const Fusion *fusion);
void price_fusion(const Request *request, Candidate *candidate);
const char *propose_line_fusions(const Request *request);
const char *propose_plane_fusions(const Request *request);

extern const Solver cuda_fused_line_solver, cuda_fused_plane_solver;

END_C_LINKAGE

#endif
