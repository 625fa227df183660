// Direct convolution on tensor cores, for layers with few or many channels and for depthwise ones.
//
// The input is staged once and never unrolled: the tensor cores' operands are overlapping windows
// on it. A block loads, multiplies and stores in turn, and the other blocks of its multiprocessor
// fill the gaps. matrix.h says how a problem becomes matrices.
#include "direct/cuda/matrix_filter.cuh"
#include "direct/cuda/matrix_stage.cuh"
#include "direct/cuda/matrix_store.cuh"

template <Format FORMAT, int ROWS>
static __global__ void __launch_bounds__(MATRIX_THREADS, 1)
    multiply_tiles(const __grid_constant__ MatrixArguments<SampleOf<FORMAT>> arguments) {
    const Matrix &matrix = arguments.matrix;
    const MatrixTile tile(arguments);
    const MatrixStager stager(tile);
    MatrixSums<FORMAT, ROWS> sums(tile);
    const int end = min((tile.part + 1) * matrix.part_stages,
                        matrix.plane_stages * static_cast<int>(tile.geometry.axis[Z].taps));

    wait_for_previous_kernel();
#pragma unroll 1
    for (int stage = tile.part * matrix.part_stages; stage < end; stage++) {
        int tap_z = stage, exponent = 0;
        const int first_bundle = arguments.plane_stages.take(tap_z) * matrix.stage_bundles;
        __syncthreads();
        stager.load(tap_z, first_bundle);
        sums.start_stage(tap_z, first_bundle);
        __syncthreads();
        if constexpr (has_floats(FORMAT)) {
            exponent = split_stage(matrix);
            __syncthreads();
        }
        sums.add_stage(min(matrix.stage_bundles, matrix.weave.bundles - first_bundle), exponent);
    }
    sums.finish();

    const MatrixWriter<FORMAT, ROWS> writer(tile);
    __syncthreads();
    const bool has_nan = __syncthreads_or(!writer.keep(sums));
    writer.write();
    if constexpr (FORMAT != BYTES)
        if (has_nan && matrix.parts == 1) {
            __syncthreads();
            writer.repair();
        }
}

// Adds the parts' sums in order, and finishes them.
template <class T>
static __global__ void add_parts(const __grid_constant__ Definition<T, float> definition,
                                 const __grid_constant__ Finisher<float> finisher,
                                 const __grid_constant__ Sink<WideOf<T>> parts, int count,
                                 const int *notes) {
    const Geometry &geometry = definition.geometry;
    const auto sum_at = [&](const Spot &spot) {
        const WideOf<T> *part =
            parts.at(spot.item, spot.channel, spot.position[Z], spot.position[Y], spot.position[X]);
        WideOf<T> sum = IS_SAME<T, int8_t> ? notes[spot.channel] : 0;
#pragma unroll 8
        for (int i = 0; i < count; i++)
            sum += part[i * output_count(&geometry)];
        return static_cast<float>(sum);
    };
    for_each_result(geometry, [&](const Spot &spot) {
        const float result = finisher.result_at(spot, sum_at);
        if (!IS_SAME<T, int8_t> && isnan(result))
            definition.write_result(spot);
        else
            finisher.write(spot, result);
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
    MatrixArguments<T> arguments(own, matrix);
    if (matrix.parts > 1)
        arguments.activations.scales = nullptr;
    TRY(launch(multiply_tiles<FORMAT, ROWS>,
               {matrix.blocks, matrix.sets * matrix.column_warps * WARP, matrix.shared_bytes, true},
               job.stream, arguments));
    if (matrix.parts == 1)
        return OLACONV_OK;
    own.geometry = &whole;
    return launch(add_parts<T>, strided_grid(result_count(job.geometry)), job.stream,
                  Definition<T, float>(job, arguments.definition.taps),
                  Finisher<float>(job, !has_floats(FORMAT)), Sink<WideOf<T>>(own), matrix.parts,
                  static_cast<const int *>(job.filter));
}

static olaconv_status run(const Job *job) {
#define LAUNCHER(...) run_kernel<__VA_ARGS__>,
    static constexpr olaconv_status (*launchers[])(const Job &,
                                                   const Matrix &) = {MATRIX_KERNELS(LAUNCHER)};
    const auto matrix = parameters_of<Matrix>(job->candidate);
    return launchers[matrix.kernel](*job, matrix);
}

static olaconv_status create(const Geometry *, Candidate *candidate, void **) {
    return parameters_of<Matrix>(candidate).format == BFLOATS
               ? require_compute_80(weave_taps, "bf16", OLACONV_ERROR_UNSUPPORTED)
               : OLACONV_OK;
}

extern "C" const Solver cuda_matrix_solver = {
    .name = "cuda-matrix",
    .summary = "matrix products on tensor cores, over windows on the staged input",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = matrix_takes,
    .propose = propose_matrices,
    .create = create,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_matrices,
    .run = run,
};
