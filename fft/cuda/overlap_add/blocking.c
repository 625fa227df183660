/* The arithmetic of a chosen blocking: its sizes and its chunks. */
#include "fft/cuda/overlap_add/blocking.h"

#include <string.h>

Blocking blocking_of(const Candidate *candidate) {
    Blocking blocking;
    _Static_assert(sizeof blocking <= sizeof candidate->parameters, "a blocking must fit");
    memcpy(&blocking, candidate->parameters, sizeof blocking);
    return blocking;
}

ChunkSizes chunk_sizes(const Geometry *geometry, const Blocking *blocking) {
    ChunkSizes sizes = {.points = 1, .tiles = 1};
    for (int axis = 0; axis < AXES; axis++) {
        sizes.points = saturating_product(sizes.points, blocking->axis[axis].size);
        sizes.tiles = saturating_product(sizes.tiles, blocking->axis[axis].blocks);
    }
    sizes.transforms = saturating_product(
        blocking->items, is_complex(geometry->sum_dtype) ? sizes.tiles : divide_up(sizes.tiles, 2));

    const int64_t channel_bytes =
        saturating_product(saturating_product(sizes.transforms, sizes.points),
                           blocking->groups * 2 * real_bytes(geometry->sum_dtype));
    sizes.input_bytes =
        round_up(saturating_product(channel_bytes, geometry->input_channels), BUFFER_ALIGNMENT);
    if (geometry->input_channels > 1 || geometry->output_channels > 1)
        sizes.output_bytes = round_up(saturating_product(channel_bytes, geometry->output_channels),
                                      BUFFER_ALIGNMENT);
    return sizes;
}

int64_t chunk_count(const Geometry *geometry, const Blocking *blocking) {
    int64_t count =
        divide_up(geometry->batch, blocking->items) * divide_up(geometry->groups, blocking->groups);
    for (int axis = 0; axis < AXES; axis++)
        count *= divide_up(geometry->axis[axis].output, blocking->axis[axis].window);
    return count;
}

ChunkAxis chunk_axis(const Geometry *geometry, int index, int64_t first_output, int64_t outputs) {
    const Axis *axis = &geometry->axis[index];
    const int64_t halo = filter_extent(axis) - 1;
    const int64_t start = first_output * axis->step - axis->pad;
    int64_t first = start, end = start + (outputs - 1) * axis->step + halo + 1;
    /* Zeros add nothing, so they need no blocks. Only an uncut axis leaves them out: its blocks can
     * move, while those of a cut axis stay the same distance from each chunk's start. */
    if (has_zeros_outside(geometry) && outputs == axis->output && first < axis->input && end > 0) {
        first = larger(first, 0);
        end = smaller(end, axis->input);
    }
    return (ChunkAxis){first_output, outputs, first, end - first, start - first + halo};
}

/* Takes the next digit off `*index`, as the start and length of a part of `total`. */
static int64_t take_part(int64_t *index, int64_t total, int64_t part, int64_t *length) {
    const int64_t parts = divide_up(total, part), first = *index % parts * part;
    *index /= parts;
    *length = smaller(part, total - first);
    return first;
}

/* Groups change last, so that consecutive chunks find their filter in the cache. */
Chunk chunk_at(const Geometry *geometry, const Blocking *blocking, int64_t index) {
    Chunk chunk;
    for (int axis = X; axis >= Z; axis--) {
        int64_t outputs;
        const int64_t first =
            take_part(&index, geometry->axis[axis].output, blocking->axis[axis].window, &outputs);
        chunk.axis[axis] = chunk_axis(geometry, axis, first, outputs);
    }
    chunk.first_item = take_part(&index, geometry->batch, blocking->items, &chunk.items);
    chunk.first_group = take_part(&index, geometry->groups, blocking->groups, &chunk.groups);
    return chunk;
}
