// A thread's sums, and the list of filter tiles that it adds to them at each stage.
#ifndef OLACONV_DIRECT_CUDA_TILED_SUMS_CUH
#define OLACONV_DIRECT_CUDA_TILED_SUMS_CUH

#include "direct/cuda/tiled/register_tile.cuh"
#include "direct/cuda/tiled/tile.cuh"

struct alignas(16) FilterTileRecord {
    int samples, taps; // in bytes from the thread's first
    int height;
    int kind; // see loop_kind; 0 if this tap phase is too short to reach the tile
};
static_assert(sizeof(FilterTileRecord) == FILTER_TILE_RECORD_BYTES);

template <int CHANNELS, class T, class Tap>
static __device__ __forceinline__ FilterTileRecord
describe_filter_tile(const TileArguments<T, Tap> &tile, int index) {
    const Tiling &tiling = tile.tiling;
    const TileAxis &x = tiling.axis[X], &y = tiling.axis[Y];
    const int left = FILTER_TILE_WIDTH *
                     take_small_digit(index, (tiling.lead + x.taps - 1) / FILTER_TILE_WIDTH + 1);
    const int top =
        FILTER_TILE_HEIGHT * take_small_digit(index, (y.taps - 1) / FILTER_TILE_HEIGHT + 1);
    const int phase_x = take_small_digit(index, x.tap_phases);
    const int phase_y = take_small_digit(index, y.tap_phases);
    const int depth = take_small_digit(index, tile.filter_taps[Z]), channel = index;

    // A phase has as many taps as the first, or one fewer.
    const int columns = x.taps - ((x.taps - 1) * x.tap_period + phase_x >= tile.filter_taps[X]);
    const int rows = y.taps - ((y.taps - 1) * y.tap_period + phase_y >= tile.filter_taps[Y]);
    const int lead = left == 0 ? tiling.lead : 0;
    const int width = min(tiling.lead + columns - left, int{FILTER_TILE_WIDTH}) - lead;
    const int height = min(rows - top, int{FILTER_TILE_HEIGHT});

    const int filter_row = depth * tile.filter_taps[Y] + top * y.tap_period + phase_y;
    const int slot = (filter_row * x.tap_phases + phase_x) * tiling.tap_slots + left;
    return {staged_row_at<T>(tiling, channel, depth, phase_y, phase_x, top) + left * int{sizeof(T)},
            (channel * tiling.channel_taps + slot * CHANNELS) * int{sizeof(Tap)}, height,
            kind_of_filter_tile<T, CHANNELS>(lead, width, height)};
}

template <int CHANNELS, class T, class Tap>
static __device__ __forceinline__ void describe_filter_tiles(const TileArguments<T, Tap> &tile) {
    const Tiling &tiling = tile.tiling;
    // From the last thread down, since the first warp describes the tiles.
#pragma unroll 1
    for (int index = tiling.threads - 1 - thread_index(); index < tiling.filter_tiles;
         index += tiling.threads)
        shared_at<FilterTileRecord>(tiling.filter_tiles_at)[index] =
            describe_filter_tile<CHANNELS>(tile, index);
}

template <class T, class Tap, int ROWS, int CHANNELS, int STEP>
class Accumulator {
  public:
    Vector<T> sums[ROWS][CHANNELS] = {};

    __device__ __forceinline__ explicit Accumulator(const TileArguments<T, Tap> &tile)
        : tile(tile), tiling(tile.tiling), first(first_places(tile, thread_index())) {}

    __device__ __forceinline__ void start() {
        terms = 0;
        for_each([](Vector<T> &sum, Vector<T> &) { sum = {}; });
        if (tiling.long_sum)
            for_each([](Vector<T> &, Vector<T> &total) { total = {}; });
    }

    __device__ __forceinline__ void add_stage(int buffer, int first_row) {
        const char *samples = shared_at<char>(first.sample + buffer * tiling.samples_bytes +
                                              first_row * tile.sample_pitch);
        const char *taps = shared_at<char>(first.tap + buffer * tile.tap_buffer_bytes);
        const FilterTileRecord *record = shared_at<FilterTileRecord>(tiling.filter_tiles_at),
                               *const end = record + tiling.filter_tiles;
#pragma unroll 1
        do {
            const FilterTileRecord filter_tile = *record;
            if (tiling.long_sum)
                make_room(filter_tile.height * tile.filter_tile_width);
            accumulate<T, Tap, STEP>(sums,
                                     {samples + filter_tile.samples, taps + filter_tile.taps,
                                      tile.sample_pitch, tile.tap_pitch, filter_tile.height},
                                     filter_tile.kind);
        } while (++record != end);
    }

    __device__ __forceinline__ void finish() {
        if (tiling.long_sum)
            for_each([](Vector<T> &sum, Vector<T> &total) { sum = add(sum, total); });
    }

  private:
    const TileArguments<T, Tap> &tile;
    const Tiling &tiling;
    FirstPlaces first;
    int terms = 0; // in the sums since they were last moved to the totals

    static __device__ __forceinline__ Vector<T> add(Vector<T> sum, Vector<T> addend) {
#pragma unroll
        for (int i = 0; i < VECTOR_LENGTH<T>; i++)
            sum.at[i] = sum.at[i] + addend.at[i];
        return sum;
    }

    __device__ __forceinline__ void make_room(int products) {
        if (terms + products > SUM_BLOCK) {
            for_each([](Vector<T> &sum, Vector<T> &total) {
                total = add(total, sum);
                sum = {};
            });
            terms = 0;
        }
        terms += products;
    }

    // Calls action(sum, total) for each vector. Only a long sum has totals.
    template <class Action>
    __device__ __forceinline__ void for_each(Action action) {
        Vector<T> *const totals =
            shared_at<Vector<T>>(tiling.totals_at) +
            (thread_index() / WARP * WARP * ROWS * CHANNELS + thread_index() % WARP);
#pragma unroll
        for (int row = 0; row < ROWS; row++)
#pragma unroll
            for (int channel = 0; channel < CHANNELS; channel++)
                action(sums[row][channel], totals[(row * CHANNELS + channel) * WARP]);
    }
};

#endif
