/* A *patch* is a box of one channel's outputs, with a copy in double of the samples under them. The
 * copy has its boundary filled in, so every patch is the same unpadded problem. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_PATCH_H
#define OLACONV_SRC_COMPOSE_GUARD_PATCH_H

#include "src/compose/guard/marks.h"

/* That problem, packed. Its rows are whole runs, or whole rows of the output. */
Geometry patch_geometry(const Geometry *geometry);

typedef struct Patch {
    const Marks *marks;
    const Geometry *shape;
    int64_t item, channel;
    int64_t first[AXES], count[AXES]; /* the last patch along an axis may have fewer outputs */
} Patch;

int64_t patch_count(const Geometry *geometry, const Geometry *shape);

/* A channel's patches are consecutive. */
Patch patch_at(const Marks *marks, const Geometry *shape, int64_t index);

/* What direct sums would take for its runs that are marked. */
double patch_cycles(const Patch *patch);

/* Samples that no output reads are zeros. */
void gather_samples(const Patch *patch, double *samples);

/* 0 or 1. Compilers vectorise loops over these, and not over bools. */
typedef unsigned char Flag;

/* Sets a flag for each of the shape's outputs. */
void find_marked_outputs(const Patch *patch, Flag *is_marked);

/* An output is the sum of two parts, each with the patch's shape. */
typedef struct PatchSums {
    const double *scattered; /* the terms of outliers; NULL for none */
    const double *rest;      /* NULL for zeros; not finite where it is not known */
    const double *meetings;  /* NULL, or how many samples that the output needs `rest` left out */
    bool is_partial;         /* `rest` is not known anywhere */
} PatchSums;

/* Stores and unmarks the marked outputs that are known, and the runs that they complete. */
void accept_sums(const Patch *patch, PatchSums sums, Flag *is_marked);

#endif
