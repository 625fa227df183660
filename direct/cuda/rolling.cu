// Direct convolution with small float32 filters, by sums that roll down the image.
//
// A tile loads the rows above and below it again, and so does each of its threads. Here a lane
// keeps its column for a whole band, so a sample is read from shared memory about twice and nearly
// every instruction is a multiply-add. rolling.h says how a problem is cut.
#include "direct/cuda/rolling_stage.cuh"
#include "direct/cuda/rolling_sums.cuh"
#include "internal/cuda/launch.cuh"

template <class Sums, bool VECTORS, int RESIDENT_THREADS>
static __global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    roll_down(const __grid_constant__ RollArguments roll) {
    const Rolling &rolling = roll.rolling;
    const Band band(roll);
    const Stager stager(roll, band);
    Writer<VECTORS> writer(roll, band);
    const bool has_outputs = band.channel + band.warp_channel < roll.output_channels;
    const int own_sheet = roll.columns.quotient(band.column + min(band.lane, rolling.lanes - 1));
    const int own_at =
        (min(band.lane, rolling.lanes - 1) + own_sheet * rolling.halo) * VECTOR_BYTES +
        band.warp_plane * rolling.stage_rows * STAGED_ROW * int{sizeof(float)};

    __syncthreads();
    wait_for_previous_kernel();
    stager.start(band, 0, 0);
    Sums sums(roll, band,
              roll.taps + (int64_t{band.group} * rolling.sets * rolling.channels + band.channel) *
                              rolling.channel_taps);

    const int lead = roll.height - 1, rows = lead + band.rows;
#pragma unroll 1
    for (int row = 0, buffer_at = 0; row < rows;) {
        wait_for_copies();
        __syncthreads(); // this stage has arrived, and all warps have left the other buffer
        const float *staged = shared_at<float>(buffer_at + own_at);
        const int end = min(row + rolling.stage_rows, rows);
        buffer_at = rolling.buffer_bytes - buffer_at;
        if (end < rows)
            stager.start(band, end, buffer_at);
#pragma unroll 1
        for (; row < end && has_outputs; row += STEP_ROWS, staged += STEP_ROWS * STAGED_ROW)
            sums.step(staged, row - lead, band.rows, writer);
        row = end;
    }
}

// Writes [group][output channel][input channel][z][y from the last][slot].
static __global__ void pack_rows(Geometry geometry, Rolling rolling, Weights<float> weights,
                                 float *taps, int64_t count) {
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
    return launch(pack_rows, strided_grid(count), job->stream, *job->geometry,
                  parameters_of<Rolling>(job->candidate), Weights<float>(*job),
                  static_cast<float *>(job->prepared), count);
}

static olaconv_status run(const Job *job) {

#define BOTH_STORES(WIDTH, HEIGHT, LINES, THREADS, SCALAR_THREADS)                                 \
    {roll_down<SumsFor<WIDTH, HEIGHT, LINES>, false, SCALAR_THREADS>,                              \
     roll_down<SumsFor<WIDTH, HEIGHT, LINES>, true, THREADS>},

    static constexpr void (*kernels[][2])(RollArguments) = {ROLLING_KERNELS(BOTH_STORES)};
    const auto rolling = parameters_of<Rolling>(job->candidate);
    const RollArguments roll(*job, *job->geometry, rolling);
    return launch(kernels[rolling.kernel][roll.stores_vectors],
                  {rolling.blocks, roll.warps * WARP, rolling.shared_bytes, true}, job->stream,
                  roll);
}

extern "C" const Solver cuda_rolling_solver = {
    .name = "cuda-rolling",
    .summary = "sums in registers that roll down the image",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .splits_products = false,
    .propose = propose_rollings,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
