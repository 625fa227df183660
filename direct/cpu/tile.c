/* Stages tiles and sums them, in one precision. tiling.h gives the layout.
 *
 * Two tables of offsets hold all that there is to know of axes, channels, steps and dilations, so
 * one inner loop serves every problem. It runs over the filter's own taps and no others, which
 * keeps a NaN inside its footprint. */

#include "direct/cpu/tiling.h"
#include "internal/cpu/runs.h"

typedef struct Tile {
    const Job *job;
    const Tiling *tiling;
    Real *staged;
    int32_t *term_offsets, *strip_offsets;
    Real *sums;     /* [strip][lane] */
    double *totals; /* likewise, for sums of more than SUM_BLOCK terms */

    int64_t item, group;
    int64_t first[AXES], outputs[AXES];
    int64_t width;  /* outputs[X] in whole strips; the surplus lanes are never stored */
    int64_t strips; /* a multiple of STRIPS_AT_ONCE */
} Tile;

/* The index of a place in a staged plane. */
static inline int64_t staged_index(const Tiling *tiling, int64_t z, int64_t y, int64_t x) {
    const TileAxis *axis = tiling->axis;
    return (z * axis[Y].phases * axis[Y].run + y) * axis[X].phases * axis[X].run + x;
}

static inline int64_t tap_place(const TileAxis *axis, int64_t tap) {
    return tap % axis->phases * axis->run + tap / axis->phases * axis->shift;
}

static inline void list_terms(const Tile *tile) {
    const Geometry *geometry = tile->job->geometry;
    const Tiling *tiling = tile->tiling;
    int32_t *offsets = tile->term_offsets;
    int64_t taps = 0;
    for (int64_t z = 0; z < geometry->axis[Z].taps; z++)
        for (int64_t y = 0; y < geometry->axis[Y].taps; y++)
            for (int64_t x = 0; x < geometry->axis[X].taps; x++)
                offsets[taps++] = (int32_t)staged_index(tiling, tap_place(&tiling->axis[Z], z),
                                                        tap_place(&tiling->axis[Y], y),
                                                        tap_place(&tiling->axis[X], x));
    for (int64_t term = taps; term < term_count(geometry); term++)
        offsets[term] = (int32_t)(offsets[term - taps] + tiling->plane);
}

/* Repeats the first strip to fill the last register tile. */
static inline void list_strips(Tile *tile) {
    int64_t strips = 0;
    for (int64_t z = 0; z < tile->outputs[Z]; z++) {
        for (int64_t y = 0; y < tile->outputs[Y]; y++) {
            const int64_t row = staged_index(tile->tiling, z, y, 0);
            for (int64_t x = 0; x < tile->width; x += LANES)
                tile->strip_offsets[strips++] = (int32_t)(row + x);
        }
    }
    while (strips % STRIPS_AT_ONCE != 0)
        tile->strip_offsets[strips++] = 0;
    tile->strips = strips;
}

/* Stages one run along each axis: the box of samples for one combination of phases. */
static inline void stage_phase(const Tile *tile, const Plane *plane, Real *staged,
                               const int64_t phase[AXES]) {
    const Axis *axis = tile->job->geometry->axis;
    int64_t start[AXES], place[AXES], count[AXES];
    for (int along = 0; along < AXES; along++) {
        const TileAxis *layout = &tile->tiling->axis[along];
        start[along] = tile->first[along] * axis[along].step + phase[along] * axis[along].dilation -
                       axis[along].pad;
        place[along] = phase[along] * layout->run;
        count[along] =
            layout->run - layout->outputs + (along == X ? tile->width : tile->outputs[along]);
    }
    for (int64_t z = 0; z < count[Z]; z++)
        for (int64_t y = 0; y < count[Y]; y++)
            load_run(staged + staged_index(tile->tiling, place[Z] + z, place[Y] + y, place[X]),
                     count[X], tile->job, plane, start[Z] + z * axis[Z].step,
                     start[Y] + y * axis[Y].step, start[X], axis[X].step);
}

static inline void stage_tile(const Tile *tile) {
    const Geometry *geometry = tile->job->geometry;
    const TileAxis *axis = tile->tiling->axis;
    Real *staged = tile->staged;
    for (int64_t part = 0; part < part_count(geometry->dtype); part++) {
        for (int64_t input = 0; input < geometry->input_channels; input++) {
            const Plane plane = {tile->item, tile->group * geometry->input_channels + input, part};
            for (int64_t z = 0; z < axis[Z].phases; z++)
                for (int64_t y = 0; y < axis[Y].phases; y++)
                    for (int64_t x = 0; x < axis[X].phases; x++)
                        stage_phase(tile, &plane, staged, (const int64_t[AXES]){z, y, x});
            staged += tile->tiling->plane;
        }
    }
}

/* The inner kernel: one register tile over `terms` terms. Inlined, it would lose the general
 * registers that its strips need to its callers' loops. */
__attribute__((noinline)) static void sum_strips(Real *sums, const Real *staged,
                                                 const int32_t *strip_offsets,
                                                 const int32_t *term_offsets, const Real *taps,
                                                 int64_t terms) {
    const Real *strips[STRIPS_AT_ONCE];
    Vector running[STRIPS_AT_ONCE];
#pragma GCC unroll 8
    for (int strip = 0; strip < STRIPS_AT_ONCE; strip++) {
        strips[strip] = staged + strip_offsets[strip];
        running[strip] = (Vector){0};
    }
    for (int64_t term = 0; term < terms; term++) {
#pragma GCC unroll 8
        for (int strip = 0; strip < STRIPS_AT_ONCE; strip++)
            running[strip] += load_vector(strips[strip] + term_offsets[term]) * taps[term];
    }
#pragma GCC unroll 8
    for (int64_t strip = 0; strip < STRIPS_AT_ONCE; strip++)
        store_vector(sums + strip * LANES, running[strip]);
}

/* Leaves one output plane's tile in tile->sums. */
static inline void sum_tile(const Tile *tile, const Plane *plane) {
    const Geometry *geometry = tile->job->geometry;
    const Real *taps =
        (const Real *)tile->job->filter + first_tap(geometry, plane->channel, plane->part);
    const Real *staged = tile->staged + first_input_part(geometry, plane->part) *
                                            geometry->input_channels * tile->tiling->plane;
    const int64_t terms = term_count(geometry);
    const int64_t count = tile->strips * LANES;
    Real *restrict sums = tile->sums;
    double *restrict totals = tile->totals;

    for (int64_t term = 0; term < terms; term += SUM_BLOCK) {
        for (int64_t strip = 0; strip < tile->strips; strip += STRIPS_AT_ONCE)
            sum_strips(sums + strip * LANES, staged, tile->strip_offsets + strip,
                       tile->term_offsets + term, taps + term, smaller(SUM_BLOCK, terms - term));
        if (terms <= SUM_BLOCK)
            return;
        for (int64_t i = 0; i < count; i++)
            totals[i] = term == 0 ? sums[i] : totals[i] + sums[i];
    }
    for (int64_t i = 0; i < count; i++)
        sums[i] = (Real)totals[i];
}

static inline void store_tile(const Tile *tile, const Plane *plane) {
    for (int64_t z = 0; z < tile->outputs[Z]; z++)
        for (int64_t y = 0; y < tile->outputs[Y]; y++)
            store_run(tile->sums + (z * tile->outputs[Y] + y) * tile->width, tile->outputs[X],
                      tile->job, plane, tile->first[Z] + z, tile->first[Y] + y, tile->first[X]);
}

/* Computes every output channel of the group for the tile at tile->first. */
static inline void run_tile(Tile *tile) {
    const Geometry *geometry = tile->job->geometry;
    for (int along = 0; along < AXES; along++)
        tile->outputs[along] = smaller(tile->tiling->axis[along].outputs,
                                       geometry->axis[along].output - tile->first[along]);
    tile->width = round_up(tile->outputs[X], LANES);
    list_strips(tile);
    stage_tile(tile);

    for (int64_t output = 0; output < geometry->output_channels; output++) {
        for (int64_t part = 0; part < part_count(geometry->dtype); part++) {
            const Plane plane = {tile->item, tile->group * geometry->output_channels + output,
                                 part};
            sum_tile(tile, &plane);
            store_tile(tile, &plane);
        }
    }
}

static inline void run_tiles(const Job *job, const Tiling *tiling) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    char *workspace = job->workspace;
    Tile tile = {
        .job = job,
        .tiling = tiling,
        .staged = job->workspace,
        .term_offsets = (int32_t *)(workspace + tiling->term_offsets_at),
        .strip_offsets = (int32_t *)(workspace + tiling->strip_offsets_at),
        .sums = (Real *)(workspace + tiling->sums_at),
        .totals = (double *)(workspace + tiling->totals_at),
    };
    list_terms(&tile);

    int64_t *first = tile.first;
    for (tile.item = 0; tile.item < geometry->batch; tile.item++)
        for (tile.group = 0; tile.group < geometry->groups; tile.group++)
            for (first[Z] = 0; first[Z] < axis[Z].output; first[Z] += tiling->axis[Z].outputs)
                for (first[Y] = 0; first[Y] < axis[Y].output; first[Y] += tiling->axis[Y].outputs)
                    for (first[X] = 0; first[X] < axis[X].output;
                         first[X] += tiling->axis[X].outputs)
                        run_tile(&tile);
}

const TileKernels IN_THIS_BUILD(tile_kernels) = {run_tiles};
