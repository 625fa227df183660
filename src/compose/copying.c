#include "src/compose/copying.h"

#include "internal/runs.h"

/* Lanes are cut to a warp's width if the threads change order, and otherwise to a block's. */
enum { USUAL_THREADS = 256, EXCHANGED_LANES = 32, LEAST_STRETCH = 16 };

static void swap(Extent *a, Extent *b) {
    const Extent first = *a;
    *a = *b;
    *b = first;
}

/* Moves the extent with the smallest stride on one side to the front. */
static void bring_fastest(Extent *extents, int count, Side side) {
    for (int i = 1; i < count; i++)
        if (extents[i].length > 1 &&
            (extents[0].length == 1 ||
             magnitude(extents[i].stride[side]) < magnitude(extents[0].stride[side])))
            swap(&extents[0], &extents[i]);
}

static bool continues(const Extent *inner, const Extent *outer) {
    return outer->stride[READ] == inner->stride[READ] * inner->length &&
           outer->stride[WRITTEN] == inner->stride[WRITTEN] * inner->length;
}

/* In the output's order, fastest first, and then any of length 1. */
static void list_extents(Extent extents[DIMENSIONS], const Geometry *pass) {
    for (int i = 0; i < DIMENSIONS; i++) {
        const Axis axis = dimension_in_bytes(pass, i);
        extents[i] = (Extent){axis.output, {axis.input_stride, axis.output_stride}};
    }
    for (int i = 0; i < DIMENSIONS;) {
        bring_fastest(extents + i, DIMENSIONS - i, WRITTEN);
        if (i > 0 && extents[i].length > 1 && continues(&extents[i - 1], &extents[i])) {
            extents[i - 1].length *= extents[i].length;
            extents[i] = (Extent){.length = 1};
        } else {
            i++;
        }
    }
}

bool plan_copying(Copying *copying, const Geometry *pass) {
    Extent *extents = copying->extent;
    list_extents(extents, pass);
    bring_fastest(extents + 1, DIMENSIONS - 1, READ);
    const bool changes_order = extents[1].length > 1 && magnitude(extents[1].stride[READ]) <
                                                            magnitude(extents[0].stride[READ]);
    if (extents[0].length > extents[1].length &&
        (changes_order || extents[0].length > USUAL_THREADS))
        swap(&extents[LANES], &extents[PLACES]);
    for (Side side = READ; side < SIDES; side++)
        copying->has_lanes_inside[side] =
            magnitude(extents[LANES].stride[side]) < magnitude(extents[PLACES].stride[side]);

    const bool *inside = copying->has_lanes_inside;
    const int64_t runs = divide_up(extents[PLACES].length, RUN);
    int64_t most_lanes = inside[READ] != inside[WRITTEN] ? EXCHANGED_LANES : USUAL_THREADS;
    if (!inside[READ] && !inside[WRITTEN])
        most_lanes = larger(USUAL_THREADS / round_up(runs, LEAST_STRETCH), 1);
    copying->lanes = (int)even_part(extents[LANES].length, most_lanes);
    const int64_t unit = inside[READ] && inside[WRITTEN] ? 1
                         : copying->lanes > 8            ? LEAST_STRETCH
                                                         : 2 * LEAST_STRETCH;
    copying->stretch = (int)round_up(
        even_part(runs, larger(USUAL_THREADS / copying->lanes / unit, 1) * unit), unit);

    copying->blocks = 1;
    for (int i = 0; i < DIMENSIONS; i++) {
        copying->count[i] = divide_up(extents[i].length, i == LANES    ? copying->lanes
                                                         : i == PLACES ? copying->stretch * RUN
                                                                       : 1);
        copying->blocks = saturating_product(copying->blocks, copying->count[i]);
    }
    const Extent *places = &extents[PLACES];
    return !is_complex(pass->sum_dtype) && copying->blocks <= INT32_MAX &&
           larger(magnitude(places->stride[READ]), magnitude(places->stride[WRITTEN])) <=
               INT32_MAX / copying->stretch;
}
