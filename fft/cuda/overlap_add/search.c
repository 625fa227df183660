/* Finds the blockings worth pricing: transform sizes for each axis, then the largest chunk. */
#include "fft/cuda/overlap_add/cost.h"

#include "internal/gpu_cost.h"
#include "internal/variant_name.h"
#include "runtime/grid_search.h"

#include <math.h>
#include <string.h>

enum {
    MAX_LENGTHS = 64,   /* transform sizes tried on one axis */
    MAX_SPAN = 1 << 30, /* of a chunk, in samples along an axis and in points in all */
};

typedef struct Lengths {
    int64_t size[MAX_LENGTHS];
    int count;
} Lengths;

/* The least product of 2, 3 and 5 that is at least `length`. */
static int64_t smooth_length(int64_t length) {
    int64_t best = INT64_MAX;
    for (int64_t fives = 1; fives < 5 * length; fives *= 5)
        for (int64_t odd = fives; odd < 3 * length; odd *= 3) {
            int64_t size = odd;
            while (size < length)
                size *= 2;
            best = smaller(best, size);
        }
    return best;
}

/* The shortest transform that takes a chunk's axis as one block. A circular convolution is correct
 * wherever nothing wraps onto it, so only the wanted outputs must be clear of the wrap. */
static int64_t single_block_length(const Axis *axis, const ChunkAxis *chunk) {
    const int64_t extent = filter_extent(axis), whole = chunk->inputs + extent - 1;
    const int64_t last = smaller(chunk->lead + (chunk->outputs - 1) * axis->step, whole - 1);
    return larger(larger(chunk->inputs, extent), larger(last + 1, whole - larger(chunk->lead, 0)));
}

/* Blocks of one size under `window` outputs. `blocks` is 0 if that size cannot do it. */
static BlockAxis cover(const Geometry *geometry, int index, int64_t size, int64_t window) {
    const Axis *axis = &geometry->axis[index];
    const ChunkAxis chunk = chunk_axis(geometry, index, 0, window);
    const int64_t halo = filter_extent(axis) - 1, hop = size - halo;
    if ((window - 1) * axis->step + halo >= MAX_SPAN)
        return (BlockAxis){size, size, 0, window};
    if (size >= single_block_length(axis, &chunk))
        return (BlockAxis){size, size, 1, window};
    /* A tail must end within the next block. */
    return (BlockAxis){size, hop, hop >= halo ? divide_up(chunk.inputs, hop) : 0, window};
}

static void add_length(Lengths *lengths, int64_t size) {
    for (int i = 0; i < lengths->count; i++)
        if (lengths->size[i] == size)
            return;
    if (lengths->count < MAX_LENGTHS && size <= MAX_SPAN)
        lengths->size[lengths->count++] = size;
}

/* Depends on the axis alone, so that a variant exists for every batch size or for none. */
static Lengths plausible_lengths(const Geometry *geometry, int index) {
    const Axis *axis = &geometry->axis[index];
    const int64_t extent = filter_extent(axis);
    const ChunkAxis all = chunk_axis(geometry, index, 0, axis->output);
    const int64_t whole = single_block_length(axis, &all);
    Lengths lengths = {.count = 0};
    if (extent > MAX_SPAN)
        return lengths;
    if (extent == 1) {
        add_length(&lengths, 1);
        if (index == X && whole > 1) /* no use to the transform, but tiles get whole cache lines */
            add_length(&lengths, smooth_length(smaller(whole, 32)));
        return lengths;
    }

    /* Past this the halo is a few per cent of a block, and larger blocks only cost more. */
    const int64_t largest =
        smaller(tap_count(geometry) == axis->taps ? 256 * extent : 24 * extent, MAX_SPAN);
    add_length(&lengths, smooth_length(extent)); /* the least workspace */
    for (int64_t size = 2; size <= largest && size < 2 * whole; size *= 2) {
        if (size >= extent)
            add_length(&lengths, size);
        if (size / 2 * 3 >= extent && size / 2 * 3 < whole)
            add_length(&lengths, size / 2 * 3);
    }
    if (whole <= largest)
        add_length(&lengths, smooth_length(whole));
    return lengths;
}

typedef struct Fitting {
    const Geometry *geometry;
    int64_t budget;
    Blocking blocking;
} Fitting;

/* SATURATED if the chunk cannot be run at all. */
static int64_t workspace_bytes(const Fitting *fitting) {
    const Geometry *geometry = fitting->geometry;
    const ChunkSizes sizes = chunk_sizes(geometry, &fitting->blocking);
    const int64_t channels =
        fitting->blocking.groups * larger(geometry->input_channels, geometry->output_channels);
    int64_t outputs = saturating_product(channels, fitting->blocking.items);
    for (int axis = 0; axis < AXES; axis++)
        outputs = saturating_product(outputs, fitting->blocking.axis[axis].window);
    if (sizes.tiles == 0 || outputs > MAX_SPAN ||
        saturating_product(saturating_product(sizes.transforms, sizes.points), channels) > MAX_SPAN)
        return SATURATED;
    return sizes.input_bytes + sizes.output_bytes +
           estimated_scratch_bytes(geometry, &fitting->blocking);
}

/* The dimensions of a chunk, in the order in which they grow: the axes, then these. */
enum { ITEMS = -1, GROUPS = -2 };

static bool resize(Fitting *fitting, int dimension, int64_t length) {
    Blocking *blocking = &fitting->blocking;
    if (dimension == ITEMS)
        blocking->items = length;
    else if (dimension == GROUPS)
        blocking->groups = length;
    else
        blocking->axis[dimension] =
            cover(fitting->geometry, dimension, blocking->axis[dimension].size, length);
    return workspace_bytes(fitting) <= fitting->budget;
}

/* Makes one dimension as long as fits, up to `limit`, then evens it out over `total`. */
static void grow(Fitting *fitting, int dimension, int64_t limit, int64_t total) {
    int64_t fits = 1, too_long = smaller(limit, total);
    if (resize(fitting, dimension, too_long))
        fits = too_long;
    while (too_long - fits > 1) {
        const int64_t middle = fits + (too_long - fits) / 2;
        *(resize(fitting, dimension, middle) ? &fits : &too_long) = middle;
    }
    resize(fitting, dimension, even_part(total, fits));
}

static void fit_chunk(Fitting *fitting, int64_t limit) {
    const Geometry *geometry = fitting->geometry;
    /* A chunk repeats its halo, so it should be a few blocks wide even if those are large. */
    const int64_t least = workspace_bytes(fitting);
    fitting->budget = smaller(limit, larger(AMPLE_CHUNK_BYTES, 8 * least));
    if (least > fitting->budget)
        return;

    /* All axes widen together at first, since a thin chunk would be mostly halo. */
    bool whole = true;
    const Blocking smallest = fitting->blocking;
    for (int axis = 0; axis < AXES; axis++)
        whole = resize(fitting, axis, geometry->axis[axis].output);
    if (!whole) {
        fitting->blocking = smallest;
        for (int64_t blocks = 1; blocks <= 16; blocks *= 4)
            for (int axis = X; axis >= Z; axis--)
                grow(fitting, axis,
                     divide_up(blocks * smallest.axis[axis].size, geometry->axis[axis].step),
                     geometry->axis[axis].output);
        for (int axis = X; axis >= Z; axis--)
            grow(fitting, axis, INT64_MAX, geometry->axis[axis].output);
    }
    grow(fitting, ITEMS, INT64_MAX, geometry->batch);
    grow(fitting, GROUPS, INT64_MAX, geometry->groups);
}

static Seams seams_of(const Geometry *geometry, int index, const BlockAxis *blocks) {
    const Axis *axis = &geometry->axis[index];
    Seams seams = {.chunk = blocks->window < axis->output ? blocks->window * axis->step : 0};
    if (blocks->blocks > 1) {
        const int64_t lead = chunk_axis(geometry, index, 0, blocks->window).lead;
        seams.period = blocks->hop;
        seams.first = (blocks->hop - lead % blocks->hop) % blocks->hop;
    }
    return seams;
}

static double offer_blocking(const GridSearch *search, const void *variant) {
    const Request *request = search->request;
    const int64_t *size = variant;
    const Geometry *geometry = request->geometry;
    Fitting fitting = {geometry, 0, {.items = 1, .groups = 1}};
    for (int axis = 0; axis < AXES; axis++)
        fitting.blocking.axis[axis] = cover(geometry, axis, size[axis], 1);
    if (workspace_bytes(&fitting) >= SATURATED)
        return INFINITY;
    fit_chunk(&fitting, request->workspace_limit);

    const Blocking *blocking = &fitting.blocking;
    const int64_t spectrum_bytes =
        size[Z] * size[Y] * size[X] * 2 * real_bytes(geometry->sum_dtype);
    Candidate candidate = {
        .workspace_bytes = workspace_bytes(&fitting),
        .filter_bytes = saturating_product(channel_pair_count(geometry), spectrum_bytes),
        .filter_layout = {size[Z], size[Y], size[X]},
        .blocks = {.points = (double)(size[Z] * size[Y] * size[X]), .error_factor = 1.5},
    };
    VariantName name = name_of(&candidate);
    for (int axis = 0; axis < AXES; axis++) {
        /* The guard sees a map as one block. The errors of overlapping tiles add as squares. */
        candidate.blocks.outputs[axis] = geometry->axis[axis].output;
        candidate.blocks.error_factor *= sqrt(blocking->axis[axis].blocks > 1 ? 2 : 1);
        candidate.seams[axis] = seams_of(geometry, axis, &blocking->axis[axis]);
        if (candidate.variant[0] || size[axis] > 1 || axis == X)
            add_count(&name, candidate.variant[0] ? "x" : "", size[axis]);
    }
    memcpy(candidate.parameters, blocking, sizeof *blocking);
    price_blocking(request, &candidate);
    request->offer(request, &candidate);
    return candidate.workspace_bytes <= request->workspace_limit ? candidate.seconds : INFINITY;
}

/* There is one family, and then a dimension for each axis. */
static double price_sizes(GridSearch *search, const GridPoint *point) {
    const Lengths *lengths = search->context;
    int64_t size[AXES];
    for (int axis = 0; axis < AXES; axis++)
        size[axis] = lengths[axis].size[point->index[1 + axis]];
    return offer_once(search, size, sizeof size, offer_blocking);
}

const char *propose_blockings(const Request *request) {
    Lengths lengths[AXES];
    GridSearch search = {
        .request = request, .size = {{1}}, .price = price_sizes, .context = lengths};
    for (int axis = 0; axis < AXES; axis++) {
        lengths[axis] = plausible_lengths(request->geometry, axis);
        search.size.index[1 + axis] = lengths[axis].count;
        search.start.index[1 + axis] = lengths[axis].count / 2;
        if (lengths[axis].count == 0)
            return "the filter spans more than 2^30 samples";
    }
    search_grid(&search);
    return NULL;
}
