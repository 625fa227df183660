/* Overlap-add on the CPU: the solver's cost model, its state and its filter. fft/blocking.c chooses
 * the blocks, as it does for the GPU, and chunk_template.h does the work. */
#include "fft/cpu/chunk.h"
#include "internal/cpu/costs.h"
#include "internal/cpu/reals.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Each chunk recomputes its border, so chunks are as large as stays in a shared cache. */
enum { USEFUL_CHUNK_BYTES = 4 << 20 };

static const double CYCLES_PER_CHUNK = 500;
static const double CYCLES_PER_PLANE = 60;
static const double CYCLES_PER_PLANE_VECTOR = 2; /* to clear it, or to add it to the output */
static const double CYCLES_PER_GATHERED_ROW = 20;
static const double CYCLES_PER_PRODUCT_VECTOR = 5.5;
static const double CYCLES_PER_PRODUCT = 20; /* of one transform by one filter */

static TransformShape shape_of(const Geometry *geometry, const Blocking *blocking) {
    const BlockAxis *axis = blocking->axis;
    return (TransformShape){geometry->dtype, {axis[Z].size, axis[Y].size, axis[X].size}};
}

static int64_t scratch_bytes(const Geometry *geometry, const Blocking *blocking) {
    const TransformShape shape = shape_of(geometry, blocking);
    return round_up(transform_scratch_bytes(&shape), BUFFER_ALIGNMENT);
}

/* The planes that one channel has in an average chunk, counting an unpaired one's partner. */
static double average_planes(const Geometry *geometry, const Blocking *blocking) {
    const Chunk first = chunk_at(geometry, blocking, 0);
    const Chunk last = chunk_at(geometry, blocking, chunk_count(geometry, blocking) - 1);
    double planes = (double)(geometry->batch * part_count(geometry->dtype)) /
                    (double)divide_up(geometry->batch, blocking->items);
    for (int along = 0; along < AXES; along++) {
        const BlockAxis *axis = &blocking->axis[along];
        const int64_t windows = divide_up(geometry->axis[along].output, axis->window);
        double blocks = (double)used_blocks(blocking, &first, along);
        if (windows > 1)
            blocks += (double)used_blocks(blocking, &last, along) +
                      (double)(windows - 2) * (double)axis->blocks;
        planes *= blocks / (double)windows;
    }
    const bool is_unpaired =
        !is_complex(geometry->dtype) && chunk_sizes(geometry, blocking).tiles % 2 != 0;
    return planes + is_unpaired;
}

static double estimate_seconds(const Request *request, const Blocking *blocking) {
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const BlockAxis *axis = blocking->axis;
    const TransformShape shape = shape_of(geometry, blocking);
    const ChunkSizes sizes = chunk_sizes(geometry, blocking);
    const double inputs = (double)geometry->input_channels;
    const double outputs = (double)geometry->output_channels;
    const double vectors = (double)sizes.points / (double)lane_count(geometry->dtype);

    const double either_way =
        CYCLES_PER_PLANE + vectors * CYCLES_PER_PLANE_VECTOR + transform_cycles(&shape) / 2;
    const double cutting = (double)(axis[Z].hop * axis[Y].hop) *
                           run_cycles(geometry, axis[X].hop, geometry->axis[X].input_stride == 1);
    const double gathering = (double)(axis[Z].size * axis[Y].size) * CYCLES_PER_GATHERED_ROW;
    const double product = (CYCLES_PER_PRODUCT + vectors * CYCLES_PER_PRODUCT_VECTOR) / 2;
    const double per_plane = inputs * (cutting + either_way) + (inputs + 1) * outputs * product +
                             outputs * (either_way + gathering);

    /* Groups within a chunk run one after another, as if each were a chunk. */
    const double chunks = (double)chunk_count(geometry, blocking) /
                          (double)divide_up(geometry->groups, blocking->groups) *
                          (double)geometry->groups;
    const double rows =
        (double)(output_count(geometry) * part_count(geometry->dtype)) / (double)axis[X].window;
    const double cycles =
        chunks * (CYCLES_PER_CHUNK + average_planes(geometry, blocking) * per_plane) +
        rows * run_cycles(geometry, axis[X].window, geometry->axis[X].output_stride == 1);

    /* Every chunk reads its group's whole filter. */
    const double filter_bytes = inputs * outputs * vectors * 2 * VECTOR_BYTES;
    const bool is_filter_cached =
        2 * filter_bytes * (double)geometry->groups < (double)facts->cache_bytes;
    return cycles / facts->cycles_per_second + streaming_seconds(geometry, facts) +
           (is_filter_cached ? 0 : chunks * filter_bytes / facts->bytes_per_second);
}

static const char *propose(const Request *request) {
    static const BlockingModel model = {
        .useful_chunk_bytes = USEFUL_CHUNK_BYTES,
        .scratch_bytes = scratch_bytes,
        .seconds = estimate_seconds,
    };
    return propose_blockings(request, &model);
}

/* ---- State ---- */

typedef struct State {
    Transform *transform;
    void *scratch; /* a filter's own; threads share a plan, so its scratch is in the workspace */
} State;

static void destroy(void *opaque) {
    State *state = opaque;
    if (!state)
        return;
    transform_destroy(state->transform);
    free(state->scratch);
    free(state);
}

static olaconv_status create_state(const Geometry *geometry, const Candidate *candidate,
                                   bool owns_scratch, void **result) {
    const Blocking blocking = blocking_of(candidate);
    const TransformShape shape = shape_of(geometry, &blocking);
    const int64_t bytes = owns_scratch ? transform_scratch_bytes(&shape) : 0;
    State *state = calloc(1, sizeof *state);
    if (state) {
        state->transform = transform_create(&shape);
        state->scratch = bytes > 0 ? malloc((size_t)bytes) : NULL;
    }
    if (!state || !state->transform || (bytes > 0 && !state->scratch)) {
        destroy(state);
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY,
                    "no host memory for the tables of a %" PRId64 " x %" PRId64 " x %" PRId64
                    " transform",
                    shape.size[Z], shape.size[Y], shape.size[X]);
    }
    *result = state;
    return OLACONV_OK;
}

static olaconv_status create(const Geometry *geometry, Candidate *candidate, void **state) {
    return create_state(geometry, candidate, false, state);
}

static olaconv_status create_filter(const Geometry *geometry, const Candidate *candidate,
                                    void **state) {
    return create_state(geometry, candidate, true, state);
}

/* ---- Work ---- */

/* Writes the taps that join one pair of channels, reversed, dilated and scaled, among zeros. */
static void spread_taps(const FilterJob *job, const TransformShape *shape, int64_t pair,
                        void *planes) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const int64_t points = shape->size[Z] * shape->size[Y] * shape->size[X];
    const int64_t output = pair / geometry->input_channels, input = pair % geometry->input_channels;
    memset(planes, 0, (size_t)(2 * points * real_bytes(shape->dtype)));
    for (int64_t z = 0; z < axis[Z].taps; z++) {
        for (int64_t y = 0; y < axis[Y].taps; y++) {
            const int64_t row = (axis[Z].taps - 1 - z) * axis[Z].dilation * shape->size[Y] +
                                (axis[Y].taps - 1 - y) * axis[Y].dilation;
            for (int64_t x = 0; x < axis[X].taps; x++) {
                const int64_t point =
                    row * shape->size[X] + (axis[X].taps - 1 - x) * axis[X].dilation;
                const Weight weight =
                    read_weight(job, output, tap_offset(job->view, output, input, z, y, x));
                write_real(planes, shape->dtype, point, weight.real / (double)points);
                write_real(planes, shape->dtype, points + point, weight.imaginary / (double)points);
            }
        }
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const State *state = job->state;
    const Blocking blocking = blocking_of(job->candidate);
    const TransformShape shape = shape_of(job->geometry, &blocking);
    const int64_t pairs = channel_pair_count(job->geometry);
    const int64_t pair_bytes =
        2 * shape.size[Z] * shape.size[Y] * shape.size[X] * real_bytes(shape.dtype);
    for (int64_t pair = 0; pair < pairs; pair++)
        spread_taps(job, &shape, pair, (char *)job->prepared + pair * pair_bytes);
    transform_run(state->transform, TRANSFORM_FORWARD, job->prepared, pairs, state->scratch);
    return OLACONV_OK;
}

static olaconv_status run(const Job *job) {
    const State *state = job->state;
    const Blocking blocking = blocking_of(job->candidate);
    const int64_t chunks = chunk_count(job->geometry, &blocking);
    for (int64_t index = 0; index < chunks; index++) {
        const Chunk chunk = chunk_at(job->geometry, &blocking, index);
        if (is_double(job->geometry->dtype))
            run_chunk_double(job, state->transform, &blocking, &chunk);
        else
            run_chunk_float(job, state->transform, &blocking, &chunk);
    }
    return OLACONV_OK;
}

const Solver cpu_overlap_add_solver = {
    .name = "cpu-overlap-add",
    .summary = "overlap-add on the library's own FFT",
    .backend = OLACONV_BACKEND_CPU,
    .algorithm = OLACONV_ALGORITHM_FFT,
    .propose = propose,
    .create = create,
    .create_filter = create_filter,
    .destroy = destroy,
    .prepare_filter = prepare_filter,
    .run = run,
};
