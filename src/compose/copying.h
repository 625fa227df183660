/* How a GPU cuts a pass that only converts reals and moves them to another layout.
 *
 * Dimensions that are contiguous in both tensors become one. A block then takes a tile of two: a
 * few *lanes* of the first, and a run's worth of *stretches* of the second, which is the longer.
 * A thread has one lane, and the same place in each stretch. In each tensor, neighbouring threads
 * go along whichever of the two has the smaller stride. */
#ifndef OLACONV_SRC_COMPOSE_COPYING_H
#define OLACONV_SRC_COMPOSE_COPYING_H

#include "internal/dimensions.h"
#include "internal/solver.h"

BEGIN_C_LINKAGE

typedef enum Side { READ, WRITTEN, SIDES } Side;

typedef struct Extent {
    int64_t length, stride[SIDES]; /* in bytes */
} Extent;

enum { LANES, PLACES, COPY_THREADS = 512 };

typedef struct Copying {
    Extent extent[DIMENSIONS]; /* LANES, PLACES and the rest */
    int lanes, stretch;
    bool has_lanes_inside[SIDES];
    int64_t count[DIMENSIONS], blocks; /* of blocks along each, and in all */
} Copying;

/* For a pass that meets no boundary and has no epilogue. False if the kernel cannot take it. */
bool plan_copying(Copying *copying, const Geometry *pass);

olaconv_status copy_on_gpu(const Job *job, const Copying *copying);

END_C_LINKAGE

#endif
