/* Overlap-add's kernels for double. */
#define REAL double
#include "fft/cpu/chunk_template.h"

void run_chunk_double(const Job *job, const Transform *transform, const Blocking *blocking,
                      const Chunk *chunk) {
    run_chunk(job, transform, blocking, chunk);
}
