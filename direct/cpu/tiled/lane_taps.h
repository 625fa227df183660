/* A flat row of groups, in which each lane has its own taps. A vector that starts at colour c loads
 * them from place c of a table that runs through the colours and starts again:
 *
 *     samples   g b r g b r g b      one tap   [r g b r g b r g b r g]
 *                                                 |<------------->|
 *
 * The stacks of a register tile share their taps, so they are listed by their first colour. */
#ifndef OLACONV_DIRECT_CPU_TILED_LANE_TAPS_H
#define OLACONV_DIRECT_CPU_TILED_LANE_TAPS_H

#include "direct/cpu/tiled/work.h"

/* The table has a row for each tap and then one for the bias. The columns come to count its rows.
 */
static void list_lane_taps(const Work *work, Scratch *scratch) {
    const Job *job = work->job;
    const int64_t taps = tap_count(work->stated), pitch = lane_tap_pitch(work->tiling, LANES);
    Real *table = (Real *)(scratch->memory + work->share->lane_taps);
    for (int64_t place = 0; place < pitch; place++) {
        const int64_t colour = place % work->tiling->colours;
        for (int64_t tap = 0; tap < taps; tap++)
            table[tap * pitch + place] = ((const Real *)job->filter)[colour * taps + tap];
        table[taps * pitch + place] =
            work->stated->epilogue.has_bias ? ((const Real *)job->bias)[colour] : 0;
    }
    for (Column *column = scratch->columns; column < scratch->phase_ends[0]; column++)
        column->tap *= (int32_t)pitch;
}

/* The vectors at x, x + period and so on, below `end`, in every line of stacks. */
static void list_colour(const Work *work, Scratch *scratch, const Tile *tile, int64_t x,
                        int64_t period, int64_t end) {
    Stacks *stacks = &scratch->stacks;
    const int64_t first = stacks->count;
    list_lines_of_stacks(stacks, work->job->geometry, work->tiling, tile,
                         (Starts){x, period, end, end});
    int32_t *colours = (int32_t *)(scratch->memory + work->share->first_colours);
    for (int64_t stack = first; stack < stacks->count; stack += STACKS)
        colours[stack / STACKS] = (int32_t)(x % work->tiling->colours);
}

static void list_stacks_by_colour(const Work *work, Scratch *scratch, const Tile *tile) {
    const int64_t colours = work->tiling->colours,
                  period = colours / common_divisor(colours, LANES) * LANES;
    const int64_t last = larger(tile->outputs[X] - LANES, 0);
    scratch->stacks.count = 0;
    for (int64_t x = 0; x < period && x <= last; x += LANES)
        list_colour(work, scratch, tile, x, period, last + 1);
    if (last % LANES != 0) /* the vector that moves back */
        list_colour(work, scratch, tile, last, period, last + 1);
}

/* `summation` is for one colour's taps. */
static void sum_by_colour(const Work *work, const Scratch *scratch, const Tile *tile,
                          Summation summation, const int64_t *destinations) {
    const int64_t colours = work->tiling->colours, pitch = lane_tap_pitch(work->tiling, LANES);
    const int32_t *first_colours = (const int32_t *)(scratch->memory + work->share->first_colours);
    const Real *table = (const Real *)(scratch->memory + work->share->lane_taps);
    const int64_t start = tile->first[X] % colours, bias = tap_count(work->stated) * pitch;
    summation.tap_stride *= pitch;
    for (int64_t stack = 0; stack < scratch->stacks.count; stack += STACKS) {
        const int64_t colour = start + first_colours[stack / STACKS];
        summation.taps = table + (colour < colours ? colour : colour - colours);
        summation.lane_bias = summation.taps + bias;
        sum_lane_stacks(&summation, scratch->stacks.sources + stack, destinations + stack);
    }
}

#endif
