/* Overlap-add on one chunk, as fft/blocking.h describes it.
 *
 * Transforms are planar, so a channel's tiles are one sequence of planes of `points` reals: one
 * plane for a real tile and two for a complex one. Each pair of planes is a transform. A chunk that
 * is not full numbers only the blocks that hold samples, and so does less work. */
#ifndef OLACONV_FFT_CPU_CHUNK_H
#define OLACONV_FFT_CPU_CHUNK_H

#include "fft/blocking.h"
#include "fft/cpu/transform.h"

static inline int64_t used_blocks(const Blocking *blocking, const Chunk *chunk, int along) {
    return divide_up(larger(chunk->axis[along].inputs, 0), blocking->axis[along].hop);
}

/* The transform's scratch follows the tiles in the workspace. */
void run_chunk_float(const Job *job, const Transform *transform, const Blocking *blocking,
                     const Chunk *chunk);
void run_chunk_double(const Job *job, const Transform *transform, const Blocking *blocking,
                      const Chunk *chunk);

#endif
