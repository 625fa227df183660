/* How overlap-add cuts a problem.
 *
 * The output is cut into *chunks*, each a box of batch items, groups and positions, small enough
 * for the workspace. A chunk is independent of the others: it reads the samples under its outputs.
 * Those samples are cut into *blocks* of `hop`, each padded with zeros to the transform's `size`:
 *
 *     cut       tile[b][i] = extended(x)[first_input + b * hop + i]
 *               for i < hop and b * hop + i < inputs
 *     filter    taps[extent - 1 - j * dilation] = w[j] / points, and zeros elsewhere
 *     convolve  tile[b] = inverse(sum over channels of forward(tile[b]) * forward(taps))
 *     gather    y[first_output + o] = sum over b of tile[b][lead + o * step - b * hop]
 *
 * The gather takes the b in [0, blocks) whose index is in [0, size); at most two on each axis. So
 * each output has one writer, and the order of its sum is fixed.
 *
 * Transforms are complex. Two real tiles of one map travel as the real and imaginary parts of one:
 * tile t is part t % 2 of transform t / 2. Batch items never share a transform, since its error
 * would mix them. Tiles are numbered along Z, Y and X. The workspace holds
 * [group][channel][item][transform][point] for the inputs, then the same for the outputs unless the
 * product is taken in place. A prepared filter is [group][output channel][input channel][point]. */
#ifndef OLACONV_FFT_CUDA_OVERLAP_ADD_BLOCKING_H
#define OLACONV_FFT_CUDA_OVERLAP_ADD_BLOCKING_H

#include "internal/solver.h"

BEGIN_C_LINKAGE

typedef struct BlockAxis {
    int64_t size; /* of the transform: a product of 2, 3 and 5; 1 if the axis is not transformed */
    int64_t hop;
    int64_t blocks; /* in a chunk */
    int64_t window; /* outputs in a chunk */
} BlockAxis;

typedef struct Blocking {
    BlockAxis axis[AXES];
    int64_t items, groups; /* in a chunk */
} Blocking;

typedef struct ChunkAxis {
    int64_t first_output, outputs;
    int64_t first_input, inputs; /* on the extended axis */
    int64_t lead;                /* may be negative where the outputs begin in zero padding */
} ChunkAxis;

/* The last chunk along any dimension may hold less than the blocking has room for. */
typedef struct Chunk {
    int64_t first_item, items;
    int64_t first_group, groups;
    ChunkAxis axis[AXES];
} Chunk;

/* Counts for a full chunk. No position, tile or line within a chunk reaches 2^31. */
typedef struct ChunkSizes {
    int64_t points;       /* in one transform */
    int64_t tiles;        /* for each channel of one item */
    int64_t transforms;   /* for each channel */
    int64_t input_bytes;  /* a multiple of BUFFER_ALIGNMENT */
    int64_t output_bytes; /* likewise; 0 when one channel goes to one, in place */
} ChunkSizes;

ChunkSizes chunk_sizes(const Geometry *geometry, const Blocking *blocking);
int64_t chunk_count(const Geometry *geometry, const Blocking *blocking);
Chunk chunk_at(const Geometry *geometry, const Blocking *blocking, int64_t index);

/* One axis of the chunk that has these outputs. */
ChunkAxis chunk_axis(const Geometry *geometry, int index, int64_t first_output, int64_t outputs);

/* The solver's `price` and `propose`. The latter offers each plausible block size, with the largest
 * chunk that fits. */
void price_blocking(const Request *request, Candidate *candidate);
const char *propose_blockings(const Request *request);

/* The blocking in one of those candidates. */
Blocking blocking_of(const Candidate *candidate);

END_C_LINKAGE

#endif
