/* Runs a problem in host memory on the GPU. Chunks pass through a ring of slots, with one stream
 * for uploads, one for the solver and one for downloads, so that all three overlap. */
#ifndef OLACONV_SRC_HOST_PIPELINE_H
#define OLACONV_SRC_HOST_PIPELINE_H

#include "internal/solver.h"
#include "src/host/chunking.h"

typedef struct Pipeline Pipeline;

/* All three need the GPU to be the current one. The problem and the chunking must outlast the
 * pipeline. Whether or not creation succeeds, call pipeline_destroy, which accepts NULL. */
olaconv_status pipeline_create(Pipeline **made, int ordinal, const olaconv_problem *problem,
                               const Chunking *chunking);
void pipeline_destroy(Pipeline *pipeline);

/* The tree solves one chunk, and the job has the caller's arrays. Returns when nothing more will
 * touch the arrays, even on failure. */
olaconv_status pipeline_run(Pipeline *pipeline, const Node *tree, const Job *job);

#endif
