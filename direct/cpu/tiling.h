/* How the tiled CPU solver lays out one tile of the extended input.
 *
 * Along an axis, output o and tap j meet the sample at o * step + j * dilation. Two taps that are
 * `phases` = step / gcd(step, dilation) apart meet the same samples, `shift` = dilation / gcd
 * outputs apart. So the tile holds one *run* of every step-th sample for each phase:
 *
 *     staged[phase * run + i] = extended(x)[(first_output + i) * step + phase * dilation - pad]
 *
 * Tap j of output o is then at (j % phases) * run + (j / phases) * shift + o. That is a term's
 * offset plus an output's offset, with neighbouring outputs adjacent whatever the step. Where taps
 * are too far apart to share samples within a tile, each is a phase of its own.
 *
 * The staged tile is [input part][input channel][Z][Y][X]. A *strip* is one vector of outputs along
 * X. A register tile is STRIPS_AT_ONCE strips from any rows, so narrow images fill it too. */
#ifndef OLACONV_DIRECT_CPU_TILING_H
#define OLACONV_DIRECT_CPU_TILING_H

#include "direct/cpu/taps.h"
#include "internal/cpu/builds.h"

/* Enough independent sums to hide an addition's latency, within 16 vector registers. */
enum { STRIPS_AT_ONCE = 8 };

typedef struct TileAxis {
    int64_t outputs; /* along X, whole strips */
    int64_t phases, shift, run;
} TileAxis;

typedef struct Tiling {
    TileAxis axis[AXES];
    int64_t plane; /* staged reals for one part of one channel */
    /* Byte offsets in the workspace, which starts with the staged tile. */
    int64_t term_offsets_at, strip_offsets_at, sums_at, totals_at;
} Tiling;

typedef struct TileKernels {
    void (*run)(const Job *job, const Tiling *tiling);
} TileKernels;
DECLARE_BUILDS(TileKernels, tile_kernels)

#endif
