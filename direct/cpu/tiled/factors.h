/* Applies a separable filter to a staged tile, one factor after another. The inner loops are those
 * of any filter, and what lies between two passes is small enough to stay in the cache:
 *
 *     staged tile --Z--> slab of 4 planes --Y--> band of 4 rows --X--> sums, or the output
 *
 * X comes last because its loads are unaligned, and the other passes have removed their halos by
 * then. A slab or a band that would pass the tile's end moves back. */
#ifndef OLACONV_DIRECT_CPU_TILED_FACTORS_H
#define OLACONV_DIRECT_CPU_TILED_FACTORS_H

#include "direct/cpu/tiled/copy.h"
#include "direct/cpu/tiled/work.h"

typedef struct Passes {
    Summation along[AXES]; /* with the first channel's taps */
    Tiling band_tiling;
    Real *slabs;   /* [part][held channel][phase along Y and X][slab] */
    Real *band;    /* [phase along X][band] */
    Stacks across; /* one for each vector of a staged row */
} Passes;

/* The samples of one phase lie `place_pitch` reals apart, and the phases `phase_pitch`. The vectors
 * of a stack are `places` apart. Returns where the next list may start. */
static Column *list_pass(Summation *pass, Column *columns, int64_t taps, int64_t phases,
                         int64_t phase_pitch, int64_t place_pitch, int64_t places) {
    const int64_t period = places * phases, periods = divide_up(taps, period);
    const int64_t spans = divide_up(periods, TALLEST);
    ColumnList list = {columns, 0};
    for (int64_t span = 0; span < spans; span++) {
        const int64_t begin = span * periods / spans * period;
        const int64_t end = smaller((span + 1) * periods / spans * period, taps);
        for (int64_t tap = begin; tap < smaller(begin + period, end); tap++)
            append_column(
                &list, (Column){(int32_t)(tap % phases * phase_pitch + tap / phases * place_pitch),
                                (int32_t)tap, (int32_t)divide_up(end - tap, period)});
    }
    pass->columns = columns;
    pass->last_end = list.end;
    pass->tap_stride = period;
    pass->sample_stride = pass->result_stride = places * place_pitch;
    return list.end + 1;
}

/* Between the phases along X of what the pass along Y reads. */
static inline int64_t source_pitch(const Work *work) {
    return filters_depth(work->stated) ? slab_size(work->tiling) : work->tiling->box;
}

static Passes list_passes(const Work *work, Scratch *scratch) {
    const TileAxis *axis = work->tiling->axis;
    int64_t *across = (int64_t *)(scratch->memory + work->share->across);
    Passes passes = {.band_tiling = band_tiling(work->tiling),
                     .slabs = (Real *)(scratch->memory + work->share->slabs),
                     .band = (Real *)(scratch->memory + work->share->band),
                     .across = {across, across, 0}};
    const int64_t phase_pitch[AXES] = {axis[Y].phases * axis[X].phases * work->tiling->box,
                                       axis[X].phases * source_pitch(work), passes.band_tiling.box};
    const int64_t place_pitch[AXES] = {axis[Y].run * axis[X].run, axis[X].run, axis[X].shift};
    const int64_t places[AXES] = {1, 1, LANES / common_divisor(axis[X].shift, LANES)};
    Column *columns = scratch->columns;
    for (int along = 0; along < AXES; along++) {
        const int64_t count = work->stated->axis[along].taps;
        passes.along[along] = (Summation){.taps = (const Real *)work->job->filter +
                                                  taps_before_factor(work->stated, along),
                                          .prefetch = &scratch->prefetch};
        columns = list_pass(&passes.along[along], columns, count, axis[along].phases,
                            phase_pitch[along], place_pitch[along], places[along]);
    }
    return passes;
}

static inline int64_t staged_length(const Work *work, const Tile *tile, int along) {
    const TileAxis *axis = &work->tiling->axis[along];
    return larger(tile->outputs[along], axis->least) + axis->halo;
}

static void list_band_stacks(Passes *passes, Stacks *stacks, const Work *work, const Tile *tile) {
    const int64_t width = work->tiling->axis[X].least, length = larger(tile->outputs[X], width);
    stacks->count = 0;
    for (int64_t y = 0; y < STACK_HEIGHT; y++)
        for (int64_t x = 0; x < width / STACK_HEIGHT; x += LANES) /* stacks interleave */
            list_line(stacks, box_index(work->tiling, 0, 0, y, x),
                      output_offset(work->job->geometry, 0, 0, 0, y, x),
                      starts_covering(length, width));
    fill_last_register_tile(stacks);
    passes->across.count = 0;
    list_line(&passes->across, 0, 0, starts_covering(staged_length(work, tile, X), LANES));
    fill_last_register_tile(&passes->across);
}

/* About how many columns the passes over one channel of a tile add. */
static int64_t pass_columns(const Passes *passes, const Stacks *stacks, const Tile *tile) {
    int64_t in_band = 0;
    for (int along = passes->along[Z].columns->height > 1 ? Z : Y; along < AXES; along++)
        in_band += (passes->along[along].last_end - passes->along[along].columns) *
                   (along == X ? stacks : &passes->across)->count / STACKS;
    return in_band * tile->items * tile->outputs[Z] * divide_up(tile->outputs[Y], STACK_HEIGHT);
}

/* Some channels of one item of a tile. */
typedef struct Bundle {
    const Work *work;
    const Scratch *scratch;
    const Passes *passes;
    const Tile *tile;
    int64_t item, first_channel, channels;
} Bundle;

static inline Summation pass_for(const Bundle *bundle, int along, int64_t slot) {
    Summation pass = bundle->passes->along[along];
    pass.taps += (bundle->first_channel + slot) * factor_taps(bundle->work->stated);
    return pass;
}

static inline const Real *staged_plane(const Bundle *bundle, int64_t slot, int64_t part,
                                       int64_t z) {
    return staged_samples(bundle->work, bundle->scratch, bundle->tile, bundle->first_channel + slot,
                          part) +
           box_index(bundle->work->tiling, bundle->item, z, 0, 0);
}

static inline Real *slabs_of(const Bundle *bundle, int64_t slot, int64_t part) {
    const Tiling *tiling = bundle->work->tiling;
    return bundle->passes->slabs + (part * tiling->held_channels + slot) * tiling->axis[Y].phases *
                                       tiling->axis[X].phases * slab_size(tiling);
}

static void fill_slabs(const Bundle *bundle, int64_t slot, int64_t part, int64_t z) {
    const Work *work = bundle->work;
    const Tiling *tiling = work->tiling;
    const Real *plane = staged_plane(bundle, slot, part, z);
    Real *slabs = slabs_of(bundle, slot, part);
    Summation pass = pass_for(bundle, Z, slot);
    for (int64_t phase = 0; phase < tiling->axis[Y].phases * tiling->axis[X].phases; phase++) {
        for (int64_t y = 0; y < staged_length(work, bundle->tile, Y); y++) {
            pass.samples = plane + phase * tiling->box + y * tiling->axis[X].run;
            pass.results = slabs + phase * slab_size(tiling) + y * tiling->axis[X].run;
            sum_in_workspace(work, &pass, &bundle->passes->across, work->stated->axis[Z].taps);
        }
    }
}

/* `rows` starts with the first that the band reads. Its sums go to the output from the
 * element `offset` on, if that is not NULL. */
static void sum_band(const Bundle *bundle, int64_t slot, int64_t part, const Real *rows,
                     const int64_t *offset) {
    const Work *work = bundle->work;
    const Passes *passes = bundle->passes;
    const Stacks *stacks = &bundle->scratch->stacks;
    const int64_t band_size = passes->band_tiling.box;
    Summation pass = pass_for(bundle, Y, slot);
    for (int64_t phase = 0; phase < work->tiling->axis[X].phases; phase++) {
        pass.samples = rows + phase * source_pitch(work);
        pass.results = passes->band + phase * band_size;
        sum_in_workspace(work, &pass, &passes->across, work->stated->axis[Y].taps);
    }
    pass = pass_for(bundle, X, slot);
    pass.samples = passes->band;
    if (has_epilogue(work->stated))
        set_epilogue(&pass, work, bundle->first_channel + slot, part);
    if (offset) {
        aim_at_output(&pass, work->job, *offset);
        sum_listed(work, &pass, stacks, stacks->destinations);
    } else {
        pass.results =
            bundle->scratch->sums + (part * work->tiling->held_channels + slot) * band_size;
        sum_in_workspace(work, &pass, stacks, work->stated->axis[X].taps);
    }
}

/* The plane z of the outputs, which with a Z factor is the plane `level` of the slabs. */
static void sum_plane(const Bundle *bundle, int64_t z, int64_t level) {
    const Work *work = bundle->work;
    const Geometry *geometry = work->job->geometry;
    const Tiling *tiling = work->tiling;
    const Tile *tile = bundle->tile;
    const bool stores_stacks = can_store_stacks(geometry, tiling, tile->outputs);
    Tile band = {.first_item = tile->first_item + bundle->item,
                 .first = {tile->first[Z] + z, 0, tile->first[X]},
                 .items = 1,
                 .outputs = {1, smaller(tile->outputs[Y], STACK_HEIGHT), tile->outputs[X]}};
    for (int64_t top = 0; top < tile->outputs[Y]; top += STACK_HEIGHT) {
        const int64_t y = smaller(top, tile->outputs[Y] - band.outputs[Y]);
        band.first[Y] = tile->first[Y] + y;
        for (int64_t slot = 0; slot < bundle->channels; slot++) {
            const int64_t offset =
                output_offset(geometry, band.first_item, bundle->first_channel + slot,
                              band.first[Z], band.first[Y], band.first[X]);
            for (int64_t part = 0; part < part_count(geometry->sum_dtype); part++) {
                const Real *plane = filters_depth(geometry) ? slabs_of(bundle, slot, part) +
                                                                  box_index(tiling, 0, level, 0, 0)
                                                            : staged_plane(bundle, slot, part, z);
                sum_band(bundle, slot, part, plane + y * tiling->axis[X].run,
                         stores_stacks ? &offset : NULL);
            }
        }
        if (!stores_stacks)
            store_channels(bundle->scratch->sums, work->job, &bundle->passes->band_tiling, &band,
                           bundle->first_channel, bundle->channels, 1);
    }
}

static void sum_factors(Bundle bundle) {
    const Work *work = bundle.work;
    const int64_t depth = bundle.tile->outputs[Z], parts = part_count(work->stated->sum_dtype);
    const int64_t planes = smaller(depth, work->tiling->axis[Z].least);
    for (bundle.item = 0; bundle.item < bundle.tile->items; bundle.item++) {
        for (int64_t front = 0; front < depth && workers_poll(work->job->workers, 0);
             front += planes) {
            const int64_t first = smaller(front, depth - planes);
            for (int64_t slot = 0; filters_depth(work->stated) && slot < bundle.channels; slot++)
                for (int64_t part = 0; part < parts; part++)
                    fill_slabs(&bundle, slot, part, first);
            for (int64_t z = front; z < first + planes; z++)
                sum_plane(&bundle, z, z - first);
        }
    }
}

#endif
