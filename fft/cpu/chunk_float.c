/* Overlap-add's kernels for float. */
#define REAL float
#include "fft/cpu/chunk_template.h"

void run_chunk_float(const Job *job, const Transform *transform, const Blocking *blocking,
                     const Chunk *chunk) {
    run_chunk(job, transform, blocking, chunk);
}
