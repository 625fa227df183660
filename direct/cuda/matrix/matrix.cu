// Direct convolution as an implicit GEMM on tensor cores, for layers with any number of channels.
//
// A block stages its input tile and halo in shared memory once. The mma operands are overlapping
// windows on that tile, so no im2col matrix is ever written. A layer with too few output channels
// for an mma's 16 rows fills them with shifted copies of the filter, which makes a Toeplitz matrix.
// With one channel, taps a b c and one row of samples (a matrix wider than K takes several steps):
//
//      taps, 16 x K        samples, K x 8       sums, 16 x 8
//     | a b c . . . |     | x0 x16 x32 .. |    | y0 y16 y32 .. |
//     | . a b c . . |  *  | x1 x17 x33 .. | =  | y1 y17 y33 .. |
//     | . . a b c . |     | x2 x18 x34 .. |    | y2 y18 y34 .. |
//
// A warp keeps such sums for a band of 6 or 7 output rows, so each fragment that it loads feeds
// several mma instructions. A block is persistent along the batch: it builds its address tables
// once, and loads the next stage while it multiplies this one. matrix.h defines the terms.
#include "direct/cuda/matrix/bands/bands.h"
#include "direct/cuda/matrix/epilogue.cuh"
#include "direct/cuda/matrix/filter.cuh"
#include "direct/cuda/matrix/repack.cuh"
#include "direct/cuda/matrix/stage.cuh"
#include "direct/cuda/matrix/store.cuh"
#include "runtime/error.h"

template <Format FORMAT, int ROWS>
static __global__ void __launch_bounds__(MATRIX_THREADS, 1)
    multiply_tiles(const __grid_constant__ MatrixArguments<SampleOf<FORMAT>> arguments) {
    const Matrix &matrix = arguments.matrix;
    const MatrixTile tile(arguments, static_cast<int>(blockIdx.x));
    const MatrixStager stager(tile);
    const MatrixWriter writer(tile);
    MatrixSums<FORMAT, ROWS> sums(tile);
    if (thread_index() == 0)
        tile.block_state().nan_tiles = 0;
    wait_for_previous_kernel();
    __syncthreads();
    stager.start_load(0, 0, matrix.at.second);
    const MatrixEpilogue<FORMAT, ROWS> epilogue(tile, writer.origin_at());
    sums.find_taps();
    __syncthreads();

    __builtin_assume(matrix.part_stages > 0);
    __builtin_assume(tile.iterations > 0);
    int buffer = 0;
#pragma unroll 1
    for (int iteration = 0; iteration < tile.iterations; iteration++) {
        sums.start();
        int exponent = 0;
#pragma unroll 1
        for (int stage = 0; stage < matrix.part_stages; stage++) {
            if (stage > 0)
                sums.move_to_totals(exponent);
            wait_for_copies();
            __syncthreads();
            if (repacks(FORMAT, &matrix)) {
                exponent = repack_stage(arguments);
                if (int &highest = tile.block_state().highest_exponent;
                    FORMAT == SPLIT_FLOATS && thread_index() == 0)
                    highest = stage == 0 ? exponent : max(highest, exponent);
                __syncthreads();
            } else {
                buffer = matrix.at.second - buffer;
            }
            const bool is_last = stage + 1 == matrix.part_stages;
            if (!is_last || iteration + 1 < tile.iterations)
                stager.start_load(iteration + is_last, is_last ? 0 : stage + 1,
                                  matrix.at.second - buffer);
            sums.add_stage(buffer, stager.stage_at(stage).k_blocks, exponent);
        }
        sums.add_totals(exponent);

        const bool has_marks = sums.mark_small_sums();
        if (__syncthreads_or(has_marks || sums.may_have_nan()) && thread_index() == 0)
            tile.block_state().nan_tiles |= 1U << (iteration & 31);
        epilogue.apply(sums, buffer);
        __syncthreads();
        writer.write(iteration, buffer);
    }
    if constexpr (FORMAT != BYTES)
        if (const unsigned nan_tiles = tile.block_state().nan_tiles;
            nan_tiles && matrix.parts == 1) {
            __syncthreads();
            const MatrixTile again(arguments, unhoisted(static_cast<int>(blockIdx.x)));
            for (int iteration = 0; iteration < again.iterations; iteration++)
                if (nan_tiles >> (iteration & 31) & 1)
                    repair_results(again, iteration);
        }
}

// The split-K reduction: adds the parts' sums in a fixed order, and applies the epilogue.
template <class T>
static __global__ void add_parts(const __grid_constant__ Numbering numbering,
                                 const __grid_constant__ DirectSum<T, float> direct_sum,
                                 const __grid_constant__ Finisher<float> finisher,
                                 const __grid_constant__ Sink<SumOf<T>> parts, int count) {
    wait_for_previous_kernel();
    const Geometry &geometry = direct_sum.geometry;
    const auto sum_at = [&](const OutputIndex &place) {
        const SumOf<T> *part = parts.at(place.item, place.channel, place.position[Z],
                                        place.position[Y], place.position[X]);
        SumOf<T> sum = 0;
#pragma unroll 8
        for (int i = 0; i < count; i++)
            sum += part[i * output_count(&geometry)];
        return static_cast<float>(sum);
    };
    numbering.for_each([&](const OutputIndex &place) {
        const float result = finisher.result_at(place, sum_at);
        if (!IS_SAME<T, int8_t> && isnan(result))
            direct_sum.write_result(place);
        else
            finisher.write(place, result);
    });
}

template <Format FORMAT, int ROWS>
static olaconv_status run_kernel(const Job &job, const Matrix &matrix) {
    using T = SampleOf<FORMAT>;
    const Geometry whole = as_stored(job.geometry, matrix.parts), stored = as_planes(&whole);
    Job own = job;
    own.geometry = &stored;
    if (matrix.parts > 1)
        own.output = job.workspace;
    const MatrixArguments<T> arguments(own, matrix);
    TRY(launch(multiply_tiles<FORMAT, ROWS>,
               {matrix.blocks, matrix_threads(&matrix),
                arguments.end_moves > 0 ? matrix.at.unaligned_end : matrix.at.end, true},
               job.stream, arguments));
    if (matrix.parts == 1)
        return OLACONV_OK;
    own.geometry = &whole;
    return launch(add_parts<T>, starting_early(strided_grid(result_count(job.geometry))),
                  job.stream, Numbering(*job.geometry),
                  DirectSum<T, float>(job, arguments.direct_sum.taps),
                  Finisher<float>(job, !has_floats(FORMAT)), Sink<SumOf<T>>(own), matrix.parts);
}

static olaconv_status run(const Job *job) {
#define LAUNCHER(...) run_kernel<__VA_ARGS__>,
    static constexpr olaconv_status (*launchers[])(const Job &,
                                                   const Matrix &) = {MATRIX_KERNELS(LAUNCHER)};
    if (has_bands(job->candidate))
        return run_bands(job);
    const auto matrix = parameters_of<Matrix>(job->candidate);
    return launchers[matrix.kernel](*job, matrix);
}

static const char *propose(const Request *request) {
    const char *const declined = propose_matrices(request);
    return offer_bands(request) ? nullptr : declined;
}

static void price(const Request *request, Candidate *candidate) {
    (has_bands(candidate) ? price_bands : price_matrix)(request, candidate);
}

static olaconv_status prepare_filter(const FilterJob *job) {
    return has_bands(job->candidate) ? prepare_bands(job) : prepare_matrices(job);
}

static olaconv_status create(const Geometry *geometry, Candidate *, void **) {
    return geometry->input_dtype == OLACONV_BF16
               ? require_compute_80(pack_filter, "bf16", OLACONV_ERROR_UNSUPPORTED)
               : OLACONV_OK;
}

extern "C" const Solver cuda_matrix_solver = {
    .name = "cuda-matrix",
    .summary = "matrix products on tensor cores, over windows on the staged input",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = matrix_takes,
    .propose = propose,
    .price = price,
    .create = create,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_SMOOTH_ACTIVATION,
};
