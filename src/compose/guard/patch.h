/* A *patch* is a box of one channel's outputs, with a copy in double of the samples under them. The
 * copy has its boundary filled in, so every patch is the same unpadded problem. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_PATCH_H
#define OLACONV_SRC_COMPOSE_GUARD_PATCH_H

#include "src/compose/guard/marks.h"

/* That problem, packed, with about `reach` times the filter's extent of outputs along each axis.
 * Its rows are whole runs, or whole rows of the output. */
Geometry patch_geometry(const Geometry *geometry, int reach);

typedef struct Patch {
    const Marks *marks;
    const Geometry *shape;
    int64_t item, channel;
    int64_t first[AXES], count[AXES]; /* the last patch along an axis may have fewer outputs */
} Patch;

int64_t patch_count(const Geometry *geometry, const Geometry *shape);

/* A channel's patches are consecutive. */
Patch patch_at(const Marks *marks, const Geometry *shape, int64_t index);

/* The entries of Marks.cycles for one of its rows. */
static inline float *row_cycles(const Patch *patch, int64_t z, int64_t y) {
    const Geometry *geometry = patch->marks->job->geometry;
    const int64_t map = patch->item * geometry->groups * geometry->output_channels + patch->channel;
    return patch->marks->cycles +
           run_number(patch->marks, map, patch->first[Z] + z, patch->first[Y] + y, patch->first[X]);
}

/* What direct sums would take for its runs that are marked, or the direct solver for them all. */
double patch_cycles(const Patch *patch);

#endif
