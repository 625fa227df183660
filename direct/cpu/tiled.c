/* The CPU's fast direct solver: chooses the tile that tile.c stages and sums.
 *
 * Staging costs one copy of the input. In return the inner loop has no boundary test and no stride,
 * and every output channel of a group reads the same tile from the cache. */
#include "direct/cpu/tiling.h"
#include "internal/cpu/costs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(Tiling) <= sizeof(((Candidate *)0)->parameters), "a candidate holds it");

/* Beyond this a tile's sums and totals would push its samples out of the first-level cache. */
enum { MAX_TILE_OUTPUTS = 4096 };

enum { CACHE_LINE_BYTES = 64 };

static const double CYCLES_PER_TILE = 70;
static const double CYCLES_PER_STRIP = 3; /* for each block of terms */
static const double CYCLES_PER_STRIP_TERM = 0.8;
static const double CYCLES_PER_UNCACHED_BYTE = 0.05;

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

static TileAxis lay_out_axis(const Axis *axis, int64_t outputs) {
    const int64_t divisor = greatest_common_divisor(axis->step, axis->dilation);
    const int64_t shift = axis->dilation / divisor;
    const int64_t phases = shift < outputs ? smaller(axis->step / divisor, axis->taps) : axis->taps;
    return (TileAxis){outputs, phases, shift, outputs + (axis->taps - 1) / phases * shift};
}

static int64_t strip_count(const Geometry *geometry, const Tiling *tiling) {
    const TileAxis *axis = tiling->axis;
    return round_up(axis[Z].outputs * axis[Y].outputs * axis[X].outputs /
                        lane_count(geometry->dtype),
                    STRIPS_AT_ONCE);
}

static int64_t staged_count(const Geometry *geometry, const Tiling *tiling) {
    return saturating_product(tiling->plane,
                              geometry->input_channels * part_count(geometry->dtype));
}

/* Returns where the next `bytes` of the workspace start. */
static int64_t reserve(Candidate *candidate, int64_t bytes) {
    const int64_t start = candidate->workspace_bytes;
    candidate->workspace_bytes += round_up(bytes, CACHE_LINE_BYTES);
    return start;
}

static double estimate_seconds(const Request *request, const Tiling *tiling) {
    const Geometry *geometry = request->geometry;
    const Axis *along_x = &geometry->axis[X];
    const TileAxis *axis = tiling->axis;
    double tiles = (double)(geometry->batch * geometry->groups);
    for (int along = 0; along < AXES; along++)
        tiles *= (double)divide_up(geometry->axis[along].output, axis[along].outputs);

    const double staged = (double)staged_count(geometry, tiling);
    const double staging =
        staged / (double)axis[X].run *
        run_cycles(geometry, axis[X].run, along_x->input_stride == 1 && along_x->step == 1);

    const int64_t terms = term_count(geometry);
    const double staged_bytes = staged * (double)real_bytes(geometry->dtype);
    const double summing =
        (double)strip_count(geometry, tiling) *
            ((double)terms * CYCLES_PER_STRIP_TERM +
             (double)divide_up(terms, SUM_BLOCK) * CYCLES_PER_STRIP) +
        (staged_bytes > PRIVATE_CACHE_BYTES ? staged_bytes * CYCLES_PER_UNCACHED_BYTE : 0);
    const double storing = (double)(axis[Z].outputs * axis[Y].outputs) *
                           run_cycles(geometry, axis[X].outputs, along_x->output_stride == 1);

    const double planes = (double)(geometry->output_channels * part_count(geometry->dtype));
    const double cycles = tiles * (CYCLES_PER_TILE + staging + planes * (summing + storing));
    return cycles / request->facts->cycles_per_second + streaming_seconds(geometry, request->facts);
}

/* The candidate whose tiles are as even as `limit` outputs along each axis allows. Fails if offsets
 * in the staged tile would not fit in 32 bits. */
static bool lay_out(Candidate *candidate, const Request *request, const int64_t limit[AXES]) {
    const Geometry *geometry = request->geometry;
    const int64_t lanes = lane_count(geometry->dtype);
    *candidate = (Candidate){.filter_bytes = real_taps_bytes(geometry)};

    Tiling tiling = {.plane = 1};
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const int64_t outputs =
            round_up(even_part(axis->output, limit[along]), along == X ? lanes : 1);
        const TileAxis layout = lay_out_axis(axis, outputs);
        tiling.axis[along] = layout;
        tiling.plane =
            saturating_product(tiling.plane, saturating_product(layout.phases, layout.run));
        if (outputs < axis->output)
            candidate->seams[along].period = outputs * axis->step;
    }
    if (staged_count(geometry, &tiling) > INT32_MAX)
        return false;

    const int64_t strips = strip_count(geometry, &tiling);
    const int64_t totals = term_count(geometry) > SUM_BLOCK ? strips * lanes : 0;
    reserve(candidate, staged_count(geometry, &tiling) * real_bytes(geometry->dtype));
    tiling.term_offsets_at = reserve(candidate, term_count(geometry) * (int64_t)sizeof(int32_t));
    tiling.strip_offsets_at = reserve(candidate, strips * (int64_t)sizeof(int32_t));
    tiling.sums_at = reserve(candidate, strips * VECTOR_BYTES);
    tiling.totals_at = reserve(candidate, totals * (int64_t)sizeof(double));

    candidate->seconds = estimate_seconds(request, &tiling);
    memcpy(candidate->parameters, &tiling, sizeof tiling);
    return true;
}

/* The faster of two that fit the workspace limit, and otherwise the smaller. */
static bool is_better(const Candidate *candidate, const Candidate *rival, int64_t limit) {
    if (candidate->workspace_bytes <= limit && rival->workspace_bytes <= limit)
        return candidate->seconds < rival->seconds;
    return candidate->workspace_bytes < rival->workspace_bytes;
}

static Tiling tiling_of(const Candidate *candidate) {
    Tiling tiling;
    memcpy(&tiling, candidate->parameters, sizeof tiling);
    return tiling;
}

/* Tries each power of two along each axis, up to the first that covers the axis. */
static const char *propose(const Request *request) {
    const Axis *axis = request->geometry->axis;
    const int64_t lanes = lane_count(request->geometry->dtype);
    Candidate best = {0}, candidate;
    bool found = false;
    for (int64_t z = 1; z < 2 * axis[Z].output && z <= MAX_TILE_OUTPUTS; z *= 2) {
        for (int64_t y = 1; y < 2 * axis[Y].output && z * y <= MAX_TILE_OUTPUTS; y *= 2) {
            for (int64_t x = lanes;
                 x < 2 * larger(axis[X].output, lanes) && z * y * x <= MAX_TILE_OUTPUTS; x *= 2) {
                if (lay_out(&candidate, request, (const int64_t[AXES]){z, y, x}) &&
                    (!found || is_better(&candidate, &best, request->workspace_limit))) {
                    best = candidate;
                    found = true;
                }
            }
        }
    }
    if (!found)
        return "the samples under one output do not fit in a tile";

    const Tiling tiling = tiling_of(&best);
    (void)snprintf(best.variant, sizeof best.variant, "%" PRId64 "x%" PRId64 "x%" PRId64,
                   tiling.axis[Z].outputs, tiling.axis[Y].outputs, tiling.axis[X].outputs);
    request->offer(request, &best);
    return NULL;
}

static olaconv_status run(const Job *job) {
    const Tiling tiling = tiling_of(job->candidate);
    tile_kernels_for(OLACONV_INSTRUCTIONS_PORTABLE, job->geometry->dtype)->run(job, &tiling);
    return OLACONV_OK;
}

const Solver cpu_tiled_solver = {
    .name = "cpu-tiled",
    .summary = "stages a tile of the input and sums it in vector registers",
    .backend = OLACONV_BACKEND_CPU,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .propose = propose,
    .prepare_filter = prepare_real_taps,
    .run = run,
};
