/* The tiled solver's kernels for float. */
#define REAL float
#include "direct/cpu/tile_template.h"

void run_tiles_float(const Job *job, const Tiling *tiling) {
    run_tiles(job, tiling);
}
