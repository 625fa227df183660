// Direct convolution with register blocking, for images, volumes, signals and layers alike.
//
// A block stages an input tile and its halo in shared memory, a few channels at a time and double
// buffered. Each thread accumulates a register tile of ROWS rows x one 16-byte vector x CHANNELS
// output channels, so every sample and tap that it loads feeds many multiply-adds.
//
//     +------+------+------+----+
//     |  t0  |  t1  |  t2  |    |    t0 .. t5: the threads' register tiles,
//     +------+------+------+    |    which make up the block's output tile
//     |  t3  |  t4  |  t5  |    |
//     +------+------+------+    |    The halo is the filter's size less one.
//     |          halo           |
//     +-------------------------+
//
// tiling.h says how a problem is cut and pieces.h how a large filter is, loop.cuh has the pipeline,
// and register_tile.cuh the inner loop.
#include "direct/cuda/tiled/finish.cuh"
#include "direct/cuda/tiled/loop.cuh"
#include "direct/cuda/tiled/pieces.h"
#include "direct/cuda/tiled/sums.cuh"
#include "runtime/cuda/launch.cuh"
#include "runtime/error.h"

// Accumulates a stage that has arrived, and stores the tile if that was its last. All threads call
// this.
template <class T, class Tap, int ROWS, int CHANNELS, int STEP>
static __device__ __forceinline__ void
finish_stage(const TileArguments<T, Tap> &tile, const TileRecord &record, int stage, int buffer,
             ThreadOutputs &owned, Accumulator<T, Tap, ROWS, CHANNELS, STEP> &accumulator) {
    const Tiling &tiling = tile.tiling;
    const bool directly = tiling.choice.stores_directly, ends_tile = stage + 1 == tiling.stages;
    if (stage == 0 && record.new_output_tables) {
        owned = thread_outputs(tile, record, thread_index());
        if (!directly)
            build_tables(tile.output_tile, record, OLACONV_BOUNDARY_CONSTANT,
                         CHANNELS / tiling.round_channels, tile.round_rows);
    }

    const int end_row = min(owned.rows, tiling.axis[Y].outputs - tile.pass_rows + 1);
#pragma unroll 1
    for (int row = 0; row < end_row; row += tile.pass_rows) {
        if (stage == 0)
            accumulator.start();
        accumulator.add_stage(buffer, row);
        if (!ends_tile)
            return;
        accumulator.finish();
        if (tile.adds_to_output)
            add_earlier_pieces(tile, record, owned, row, accumulator.sums);
        if (tile.epilogue.has_effect)
            apply_epilogue(tile, record, owned.channels, accumulator.sums);
        if (directly)
            with_length<VECTOR_LENGTH<T>>(record.store_length, [&]<int WIDTH>() {
                store_directly<WIDTH>(tile, tile.output + record.output_offset, owned, row,
                                      accumulator.sums);
            });
    }
    if (ends_tile && !directly)
        store_through_shared(tile, record, tiling.samples_at + buffer * tiling.samples_bytes, owned,
                             accumulator.sums);
}

template <class T, class Tap, int ROWS, int CHANNELS, int STEP, int RESIDENT_THREADS>
static __global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    correlate_tiles(const __grid_constant__ TileArguments<T, Tap> tile) {
    describe_filter_tiles<CHANNELS>(tile);
    Accumulator<T, Tap, ROWS, CHANNELS, STEP> accumulator(tile);
    ThreadOutputs owned = {};

    for_each_stage(tile, [&](const TileRecord &record, int stage, int buffer) {
        finish_stage(tile, record, stage, buffer, owned, accumulator);
    });
}

// Writes the layout that Tiling describes, with zeros in the slots and channels that no tap fills.
template <class Tap>
static __global__ void pack_taps(Geometry geometry, Tiling tiling, Weights<Tap> weights, Tap *taps,
                                 int64_t count) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < count; index += grid_stride()) {
        int64_t group = index;
        const int64_t member = take_digit(group, tiling.shape.channels);
        const int64_t slot = take_digit(group, tiling.tap_slots) - tiling.lead;
        const int64_t x =
            slot * tiling.axis[X].tap_period + take_digit(group, tiling.axis[X].tap_phases);
        const int64_t y = take_digit(group, geometry.axis[Y].taps);
        const int64_t z = take_digit(group, geometry.axis[Z].taps);
        const int64_t input = take_digit(group, geometry.input_channels);
        const int64_t output = take_digit(group, tiling.sets) * tiling.shape.channels + member;
        const bool real =
            slot >= 0 && x < geometry.axis[X].taps && output < geometry.output_channels;
        taps[index] =
            real ? weights.at(group * geometry.output_channels + output, input, z, y, x) : Tap{};
    }
}

// The pieces have equal shares of the prepared filter.
static olaconv_status prepare_filter(const FilterJob *job) {
    const TiledPlan plan = tiled_plan_of(job->candidate);
    const int64_t pieces = piece_count(job->geometry, &plan);
    for (int64_t number = 0; number < pieces; number++) {
        const FilterPiece piece = tiled_piece(job->geometry, &plan, number);
        TRY(with_sum_type(job->geometry->tap_dtype, [&]<class Tap>(Tap) {
            const int64_t share = job->candidate->filter_bytes / pieces / int64_t{sizeof(Tap)};
            const int64_t count = piece.geometry.groups * piece.tiling.sets *
                                  piece.geometry.input_channels * piece.tiling.channel_taps;
            Weights<Tap> weights(*job);
            weights.view.offset =
                tap_offset(job->view, 0, 0, piece.first[Z], piece.first[Y], piece.first[X]);
            return launch(pack_taps<Tap>, starting_early(strided_grid(count)), job->stream,
                          piece.geometry, piece.tiling, weights,
                          static_cast<Tap *>(job->prepared) + number * share, count);
        }));
    }
    return OLACONV_OK;
}

template <class T, class Tap, int ROWS, int CHANNELS, int STEP, int RESIDENT_THREADS>
static olaconv_status run_shape(const Job &job, const Tiling &tiling, bool is_later_piece) {
    return launch(correlate_tiles<T, Tap, ROWS, CHANNELS, STEP, RESIDENT_THREADS>,
                  {tiling.choice.blocks, tiling.threads, tiling.shared_bytes, true}, job.stream,
                  TileArguments<T, Tap>(job, tiling, is_later_piece));
}

static olaconv_status run(const Job *job) {
#define LAUNCHER(...) run_shape<__VA_ARGS__>,
    static constexpr olaconv_status (*launchers[])(const Job &, const Tiling &,
                                                   bool) = {THREAD_SHAPES(LAUNCHER)};
    const TiledPlan plan = tiled_plan_of(job->candidate);
    const int64_t pieces = piece_count(job->geometry, &plan);
    for (int64_t number = 0; number < pieces; number++) {
        const FilterPiece piece = tiled_piece(job->geometry, &plan, number);
        Job own = *job;
        own.geometry = &piece.geometry;
        own.filter =
            static_cast<const char *>(job->filter) + job->candidate->filter_bytes / pieces * number;
        TRY(launchers[plan.choice.shape](own, piece.tiling, number > 0));
    }
    return OLACONV_OK;
}

extern "C" const Solver cuda_tiled_solver = {
    .name = "cuda-tiled",
    .summary = "register tiles over shared memory",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = tiled_takes,
    .propose = propose_tilings,
    .price = price_tiling,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_SMOOTH_ACTIVATION,
};
