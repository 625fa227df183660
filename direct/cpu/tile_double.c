/* The tiled solver's kernels for double. */
#define REAL double
#include "direct/cpu/tile_template.h"

void run_tiles_double(const Job *job, const Tiling *tiling) {
    run_tiles(job, tiling);
}
