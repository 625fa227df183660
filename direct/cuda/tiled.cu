// Register-tiled direct convolution, for images, volumes, signals and layers alike.
//
// A block takes its tiles in stages of a few input channels. While its threads sweep one stage from
// shared memory into sums in their registers, the next is on its way into a second buffer, so
// memory and arithmetic are busy at once. tiling.h says how a problem is cut, tile_tables.cuh why
// any layout is cheap, and sweep.cuh why the arithmetic is fast.
#include "direct/cuda/tile_load.cuh"
#include "direct/cuda/tile_store.cuh"
#include "direct/cuda/tile_sums.cuh"
#include "internal/cuda/launch.cuh"

template <class T, class Tap, int ROWS, int CHANNELS, int RESIDENT_THREADS>
static __global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    correlate_tiles(const __grid_constant__ TileArguments<T, Tap> tile) {
    const Tiling &tiling = tile.tiling;
    if (thread_index() < WARP)
        describe_tiles(tile);
    describe_strips(tile);
    Accumulator<T, Tap, ROWS, CHANNELS> accumulator(tile);
    Share share = {};
    bool has_output_tables = false;

    // The first turn of the loop only starts the first stage.
    int which = -1, stage = tiling.stages - 1;
#pragma unroll 1
    for (int buffer = 1;; buffer ^= 1) {
        wait_for_copies();
        __syncthreads(); // this stage has arrived, and all threads have left the other buffer
        const bool ends_tile = stage + 1 == tiling.stages;
        const bool ends_block = ends_tile && which >= 0 && tile_records()[which].is_last;
        const int next_which = which + ends_tile, next_stage = ends_tile ? 0 : stage + 1;
        if (!ends_block)
            start_stage(tile, next_which, next_stage, buffer ^ 1);

        if (which >= 0) {
            const TileRecord &record = tile_records()[which];
            if (stage == 0) {
                if (record.new_output_tables) {
                    share = share_of<ROWS>(tile, record);
                    has_output_tables = false;
                }
                accumulator.start();
            }
            if (share.rows > 0)
                accumulator.add_stage(buffer);
            if (ends_tile) {
                accumulator.finish();
                if (record.stores_vectors) {
                    store_vectors(tile, tile.output + record.output_offset, share,
                                  accumulator.sums);
                } else {
                    if (!has_output_tables)
                        build_tables(tile.output_tile, record, OLACONV_BOUNDARY_CONSTANT,
                                     CHANNELS / tiling.round_channels, tile.round_rows);
                    has_output_tables = true;
                    store_through_shared(tile, record,
                                         tiling.samples_at + buffer * tiling.samples_bytes, share,
                                         accumulator.sums);
                }
            }
        }
        if (ends_block)
            return;
        which = next_which;
        stage = next_stage;
    }
}

// Writes the layout that Tiling describes, with zeros in the slots and channels that no tap fills.
template <class Tap>
static __global__ void pack_taps(Geometry geometry, Tiling tiling, Weights<Tap> weights, Tap *taps,
                                 int64_t count) {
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

static olaconv_status prepare_filter(const FilterJob *job) {
    const Tiling tiling = tiling_of(job->geometry, job->candidate);
    return with_type(job->geometry->filter_dtype, [&](auto tap) {
        using Tap = decltype(tap);
        const int64_t count = job->candidate->filter_bytes / int64_t{sizeof tap};
        return launch(pack_taps<Tap>, strided_grid(count), job->stream, *job->geometry, tiling,
                      Weights<Tap>(*job), static_cast<Tap *>(job->prepared), count);
    });
}

template <class T, class Tap, int ROWS, int CHANNELS, int RESIDENT_THREADS>
static olaconv_status run_shape(const Job &job, const Tiling &tiling) {
    return launch(correlate_tiles<T, Tap, ROWS, CHANNELS, RESIDENT_THREADS>,
                  {tiling.choice.blocks, tiling.threads, tiling.shared_bytes}, job.stream,
                  TileArguments<T, Tap>(job, tiling));
}

static olaconv_status run(const Job *job) {
    using F32 = float;
    using F64 = double;
    using C64 = Complex<float>;
    using C128 = Complex<double>;
#define LAUNCHER(...) run_shape<__VA_ARGS__>,
    static constexpr olaconv_status (*launchers[])(const Job &,
                                                   const Tiling &) = {THREAD_SHAPES(LAUNCHER)};
    const Tiling tiling = tiling_of(job->geometry, job->candidate);
    return launchers[tiling.choice.shape](*job, tiling);
}

extern "C" const Solver cuda_tiled_solver = {
    .name = "cuda-tiled",
    .summary = "register tiles over shared memory",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .propose = propose_tilings,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
