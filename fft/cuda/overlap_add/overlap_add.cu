// Overlap-add on cuFFT. The input is cut into blocks that do not overlap, and each is padded with
// zeros, transformed, multiplied by the filter's spectrum and transformed back. A block's result is
// longer than the block, and its tail is added to the start of the next.
//
//     input     |   hop   |   hop   |   hop   |
//     tile 0    |         : tail |
//     tile 1              |         : tail |
//     tile 2                        |         : tail |
//
// Its cost for each output grows only with the logarithm of the transform's size. Each step crosses
// global memory, so the fused kernels are faster where they apply, but this takes every size and
// type. blocking.h has the index mathematics.
#include "fft/cuda/overlap_add/product.cuh"
#include "fft/cuda/overlap_add/reporting.cuh"
#include "fft/cuda/overlap_add/tiles.cuh"
#include "fft/cuda/overlap_add/transforms.h"
#include "runtime/cuda/gpu.h"

#include <stdlib.h>

// A plan makes the filter's transforms and lends them to its filters, so that a filter can be
// created during a graph capture, when cuFFT cannot plan.
struct State {
    Transforms *filter;
    Transforms *forward; // these two are a plan's
    Transforms *inverse; // null if it would be the same batch as `forward`
    void *scratch;       // a filter's own; a plan's is in the workspace
};

static void destroy(void *opaque) {
    auto *state = static_cast<State *>(opaque);
    transforms_destroy(state->filter);
    transforms_destroy(state->forward);
    transforms_destroy(state->inverse);
    if (state->scratch)
        gpu_release(state->scratch);
    free(state);
}

template <class Build>
static olaconv_status create_state(void **result, Build build) {
    auto *state = static_cast<State *>(calloc(1, sizeof(State)));
    if (!state)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a cuFFT plan");
    const olaconv_status status = build(*state);
    if (status == OLACONV_OK)
        *result = state;
    else
        destroy(state);
    return status;
}

static olaconv_status create(const Geometry *geometry, Candidate *candidate, void **result) {
    const Blocking blocking = blocking_of(candidate);
    const ChunkSizes sizes = chunk_sizes(geometry, &blocking);
    const int64_t per_channel = blocking.groups * sizes.transforms;
    return create_state(result, [&](State &state) {
        TRY(transforms_create(&state.forward, geometry->sum_dtype, &blocking,
                              per_channel * geometry->input_channels));
        int64_t scratch_bytes = transforms_scratch_bytes(state.forward);
        if (geometry->output_channels != geometry->input_channels) {
            TRY(transforms_create(&state.inverse, geometry->sum_dtype, &blocking,
                                  per_channel * geometry->output_channels));
            scratch_bytes = larger(scratch_bytes, transforms_scratch_bytes(state.inverse));
        }
        candidate->workspace_bytes = sizes.input_bytes + sizes.output_bytes + scratch_bytes;
        return transforms_create(&state.filter, geometry->sum_dtype, &blocking,
                                 channel_pair_count(geometry));
    });
}

static olaconv_status create_filter(const Geometry *, const Candidate *, const void *plan_state,
                                    void **result) {
    return create_state(result, [&](State &state) {
        state.filter = transforms_share(static_cast<const State *>(plan_state)->filter);
        const int64_t bytes = transforms_scratch_bytes(state.filter);
        return bytes == 0 ? OLACONV_OK : gpu_allocate(&state.scratch, bytes);
    });
}

// Lays each filter out reversed and dilated, with the scale that the two transforms lack.
template <class Tap>
static __global__ void spread_taps(Geometry geometry, Blocking blocking, int64_t points,
                                   Weights<Tap> weights, Complex<RealOf<Tap>> *spectra) {
    const auto scale = static_cast<RealOf<Tap>>(1.0 / static_cast<double>(points));
    const int64_t count = channel_pair_count(&geometry) * points;
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t output = index, tap[AXES];
        bool is_tap = true;
#pragma unroll
        for (int axis = X; axis >= Z; axis--) {
            const Axis &along = geometry.axis[axis];
            tap[axis] = tap_at(&along, filter_extent(&along) - 1 -
                                           take_digit(output, blocking.axis[axis].size));
            is_tap = is_tap && tap[axis] >= 0;
        }
        const int64_t input = take_digit(output, geometry.input_channels);
        spectra[index] =
            as_complex(is_tap ? weights.at(output, input, tap[Z], tap[Y], tap[X]) : Tap{}) * scale;
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const Geometry &geometry = *job->geometry;
    const auto *state = static_cast<const State *>(job->state);
    const Blocking blocking = blocking_of(job->candidate);
    const int64_t points = chunk_sizes(&geometry, &blocking).points;
    TRY(with_sum_type(geometry.tap_dtype, [&](auto tap) {
        using Tap = decltype(tap);
        return launch(spread_taps<Tap>, strided_grid(channel_pair_count(&geometry) * points),
                      job->stream, geometry, blocking, points, Weights<Tap>(*job),
                      static_cast<Complex<RealOf<Tap>> *>(job->prepared));
    }));
    TRY(transforms_run(state->filter, FORWARD, job->prepared, state->scratch, job->stream));
    return job->gains ? report_gains(*job, points) : OLACONV_OK;
}

// The steps of one chunk, on one execution's buffers.
template <class T>
struct Pipeline {
    using Real = RealOf<T>;
    using Point = Complex<Real>;
    const Job &job;
    const Geometry &geometry = *job.geometry;
    const Blocking blocking = blocking_of(job.candidate);
    const ChunkSizes sizes = chunk_sizes(&geometry, &blocking);
    Point *const inputs = static_cast<Point *>(job.workspace);
    Point *const outputs = sizes.output_bytes ? inputs + sizes.input_bytes / sizeof(Point) : inputs;
    void *const scratch = inputs + (sizes.input_bytes + sizes.output_bytes) / sizeof(Point);

    olaconv_status cut(const Chunk &chunk) const {
        const int64_t length = blocking.axis[X].size;
        const int64_t transforms = blocking.groups * geometry.input_channels * sizes.transforms;
        const Lines lines(transforms * sizes.points / length, length);
        return launch(cut_tiles<T>, lines.grid(), job.stream, Source<T>(job),
                      ChunkTiles(geometry, blocking, chunk, geometry.input_channels), lines,
                      inputs);
    }

    olaconv_status multiply(const Chunk &chunk) const {
        const Point *filter =
            static_cast<const Point *>(job.filter) +
            chunk.first_group * geometry.output_channels * geometry.input_channels * sizes.points;
        if (outputs == inputs) {
            const ScaleShape shape(sizes, chunk.groups);
            return launch(scale_spectra<Real>, shape.grid(), job.stream, inputs, filter, shape);
        }
        const MixShape shape(geometry, sizes, chunk.groups);
        return launch(mix_spectra<Real>, shape.grid(), job.stream, inputs, filter, outputs, shape);
    }

    olaconv_status gather(const Chunk &chunk) const {
        const Lines lines(chunk.groups * geometry.output_channels * chunk.items *
                              chunk.axis[Z].outputs * chunk.axis[Y].outputs,
                          chunk.axis[X].outputs);
        return launch(gather_tiles<T>, lines.grid(), job.stream, outputs,
                      ChunkTiles(geometry, blocking, chunk, geometry.output_channels),
                      ChunkOutputs(geometry, chunk), lines, Sink<T>(job));
    }

    template <bool ARE_SUMS>
    olaconv_status report(const Chunk &chunk) const {
        const ChunkTiles tiles(geometry, blocking, chunk,
                               ARE_SUMS ? geometry.output_channels : geometry.input_channels);
        return job.reports ? report_tiles<ARE_SUMS>(job, tiles, ARE_SUMS ? outputs : inputs)
                           : OLACONV_OK;
    }

    olaconv_status run() const {
        const auto *state = static_cast<const State *>(job.state);
        Transforms *inverse = state->inverse ? state->inverse : state->forward;
        for (int64_t index = 0; index < chunk_count(&geometry, &blocking); index++) {
            const Chunk chunk = chunk_at(&geometry, &blocking, index);
            TRY(cut(chunk));
            TRY(report<false>(chunk));
            TRY(transforms_run(state->forward, FORWARD, inputs, scratch, job.stream));
            TRY(multiply(chunk));
            TRY(transforms_run(inverse, INVERSE, outputs, scratch, job.stream));
            TRY(report<true>(chunk));
            TRY(gather(chunk));
        }
        return OLACONV_OK;
    }
};

static olaconv_status run(const Job *job) {
    return with_sum_type(job->geometry->sum_dtype,
                         [&](auto sample) { return Pipeline<decltype(sample)>{*job}.run(); });
}

extern "C" const Solver cuda_overlap_add_solver = {
    .name = "cuda-overlap-add",
    .summary = "overlap-add on cuFFT; takes every size and type",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_FFT,
    .takes = nullptr,
    .propose = propose_blockings,
    .price = price_blocking,
    .create = create,
    .create_filter = create_filter,
    .destroy = destroy,
    .prepare_filter = prepare_filter,
    .run = run,
};
