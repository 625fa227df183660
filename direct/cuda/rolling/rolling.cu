// Direct convolution with small float32 filters, by a sliding window of sums in registers.
//
// A lane owns a column of 4 outputs for a whole band of rows, and holds one unfinished sum for each
// row of the filter. Each input row adds to all of those sums and finishes the oldest. No halo rows
// are reloaded inside a band, so a sample is read from shared memory about twice and nearly every
// instruction is a multiply-add. With a filter 3 rows high:
//
//                   lane 0 lane 1 .. lane 31
//     output y - 2  [####] [####]    [####]   += row y * filter row 2, and is stored
//     output y - 1  [####] [####]    [####]   += row y * filter row 1
//     output y      [####] [####]    [####]    = row y * filter row 0
//
// rolling.h says how a problem is cut.
#include "direct/cuda/rolling/stage.cuh"
#include "direct/cuda/rolling/store.cuh"
#include "direct/cuda/rolling/sums.cuh"
#include "runtime/cuda/launch.cuh"

template <int WIDTH, int HEIGHT, int LINES, Accesses ACCESSES, int RESIDENT_THREADS>
static __global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    roll_down(const __grid_constant__ RollArguments roll) {
    constexpr int ROW_BYTES = STAGED_ROW * sizeof(float);
    const Rolling &rolling = roll.rolling;
    const Band band(roll);
    const Stager<ACCESSES == VECTORS> stager(roll, band);
    Writer<ACCESSES> writer(roll, band);
    const int own_sheet = roll.columns.quotient(band.column + min(band.lane, rolling.lanes - 1));
    int own_at = (min(band.lane, rolling.lanes - 1) + own_sheet * rolling.halo) * VECTOR_BYTES +
                 band.warp_plane * rolling.stage_rows * ROW_BYTES;

    __syncthreads();
    wait_for_previous_kernel();
    stager.start(band, 0, 0);
    writer.start(band);
    typename SumsChoice<WIDTH, HEIGHT, LINES, ACCESSES>::Type sums(
        roll, band,
        roll.taps + (int64_t{band.group} * rolling.sets * rolling.channels + band.channel) *
                        rolling.channel_taps);

    const int lead = roll.height - 1, rows = lead + band.rows;
#pragma unroll 1
    for (int row = 0, buffer_at = 0; row < rows;) {
        wait_for_copies();
        __syncthreads(); // this stage has arrived, and all warps have left the other buffer
        const int end = min(row + rolling.stage_rows, rows);
        const int jump = rolling.buffer_bytes - 2 * buffer_at; // to the other buffer
        buffer_at += jump;
        if (end < rows)
            stager.start(band, end, buffer_at);
#pragma unroll 1
        for (; row < end; row += STEP_ROWS, own_at += STEP_ROWS * ROW_BYTES)
            sums.step(shared_at<float>(own_at), row - lead, band.rows, writer);
        own_at += jump - rolling.stage_rows * ROW_BYTES;
    }
}

// Writes [group][output channel][input channel][z][y from the last][slot].
static __global__ void pack_rows(Geometry geometry, Rolling rolling, Weights<float> weights,
                                 float *taps, int64_t count) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t group = index;
        const int64_t x = take_digit(group, rolling.tap_slots);
        const int64_t y = geometry.axis[Y].taps - 1 - take_digit(group, geometry.axis[Y].taps);
        const int64_t z = take_digit(group, geometry.axis[Z].taps);
        const int64_t input = take_digit(group, geometry.input_channels);
        const int64_t output = take_digit(group, int64_t{rolling.sets} * rolling.channels);
        taps[index] = x < geometry.axis[X].taps && output < geometry.output_channels
                          ? weights.at(group * geometry.output_channels + output, input, z, y, x)
                          : 0;
    }
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int64_t count = job->candidate->filter_bytes / int64_t{sizeof(float)};
    return launch(pack_rows, starting_early(strided_grid(count)), job->stream, *job->geometry,
                  parameters_of<Rolling>(job->candidate), Weights<float>(*job),
                  static_cast<float *>(job->prepared), count);
}

template <int WIDTH, int HEIGHT, int LINES, Accesses ACCESSES, int THREADS>
static constexpr auto kernel_if_built() -> void (*)(RollArguments) {
    if constexpr (THREADS > 0)
        return roll_down<WIDTH, HEIGHT, LINES, ACCESSES, THREADS>;
    else
        return nullptr;
}

template <int WIDTH, int HEIGHT, int LINES, int... THREADS>
static olaconv_status run_kernel(const Job &job, const Rolling &rolling) {
    constexpr int RESIDENT[] = {THREADS...};
    constexpr void (*KERNELS[])(RollArguments) = {
        kernel_if_built<WIDTH, HEIGHT, LINES, POOLED, RESIDENT[POOLED]>(),
        kernel_if_built<WIDTH, HEIGHT, LINES, RECTIFIED, RESIDENT[RECTIFIED]>(),
        roll_down<WIDTH, HEIGHT, LINES, ELEMENTS, RESIDENT[ELEMENTS]>,
        roll_down<WIDTH, HEIGHT, LINES, VECTOR_STORES, RESIDENT[VECTOR_STORES]>,
        roll_down<WIDTH, HEIGHT, LINES, VECTORS, RESIDENT[VECTORS]>};
    const int stored = aligned_length(static_cast<float *>(job.output), COLUMN);
    const int loaded = aligned_length(static_cast<const float *>(job.input), COLUMN);
    const Accesses aligned = stored == 1 && job.geometry->epilogue.pooling ? POOLED
                             : stored < COLUMN                             ? ELEMENTS
                             : loaded < COLUMN                             ? VECTOR_STORES
                                                                           : VECTORS;
    const auto accesses =
        static_cast<Accesses>(smaller(aligned, rolling_accesses(job.geometry, &rolling)));
    const RollArguments roll(job, *job.geometry, rolling, accesses);
    const int threads = roll.warps * WARP,
              scratch_bytes = accesses == ELEMENTS ? threads * VECTOR_BYTES : 0;
    return launch(KERNELS[accesses],
                  {rolling.blocks, threads, rolling.shared_bytes + scratch_bytes, true}, job.stream,
                  roll);
}

static olaconv_status run(const Job *job) {
#define LAUNCHER(...) run_kernel<__VA_ARGS__>,
    static constexpr olaconv_status (*launchers[])(const Job &,
                                                   const Rolling &) = {ROLLING_KERNELS(LAUNCHER)};
    const auto rolling = parameters_of<Rolling>(job->candidate);
    Geometry geometry = *job->geometry;
    geometry.batch /= rolling.launches;
    Job each = *job;
    each.geometry = &geometry;
    for (int64_t item = 0; item < rolling.launches; item++) {
        each.input = static_cast<const float *>(job->input) + item * geometry.input_batch_stride;
        each.output = static_cast<float *>(job->output) + item * geometry.output_batch_stride;
        TRY(launchers[rolling.kernel](each, rolling));
    }
    return OLACONV_OK;
}

extern "C" const Solver cuda_rolling_solver = {
    .name = "cuda-rolling",
    .summary = "sums in registers that roll down the image",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = rolling_takes,
    .propose = propose_rollings,
    .price = price_rolling,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
