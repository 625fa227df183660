/* Searches a solver's variants, which are the points of a grid with an index along each dimension.
 *
 * A thorough search prices every point. A quick one takes each *family*, the first dimension, and
 * moves along one other dimension at a time for as long as the price falls. */
#ifndef OLACONV_RUNTIME_GRID_SEARCH_H
#define OLACONV_RUNTIME_GRID_SEARCH_H

#include "internal/solver.h"

BEGIN_C_LINKAGE

enum { MAX_GRID_DIMENSIONS = 8, GRID_MEMO_SIZE = 4096 };

typedef struct GridPoint {
    int index[MAX_GRID_DIMENSIONS];
} GridPoint;

typedef struct GridSearch {
    const Request *request;
    GridPoint size;  /* 0 ends the dimensions */
    GridPoint start; /* a likely point, for the first family */
    /* Offers the point's variant and gives its seconds, or INFINITY if it has none. */
    double (*price)(struct GridSearch *search, const GridPoint *point);
    void *context;

    uint64_t key[GRID_MEMO_SIZE]; /* hashes; 0 is free */
    float seconds[GRID_MEMO_SIZE];
} GridSearch;

void search_grid(GridSearch *search);

/* Many points lead to one variant, which must be offered once. This calls `offer` only the first
 * time that it meets these bytes, and gives the same seconds after that. */
double offer_once(GridSearch *search, const void *variant, size_t bytes,
                  double (*offer)(const GridSearch *search, const void *variant));

END_C_LINKAGE

#endif
