// A thread's sums, and the list of strips that it sweeps into them at each stage.
#ifndef OLACONV_DIRECT_CUDA_TILE_SUMS_CUH
#define OLACONV_DIRECT_CUDA_TILE_SUMS_CUH

#include "direct/cuda/sweep.cuh"
#include "direct/cuda/tile.cuh"

struct alignas(16) StripRecord {
    int samples, taps; // in bytes from the thread's first
    int height;        // 0 where a later tap phase is too short to have this strip
    short kind, products;
};
static_assert(sizeof(StripRecord) == STRIP_RECORD_BYTES);

static __device__ __forceinline__ int take_small_digit(int &index, int radix) {
    if (radix == 1)
        return 0;
    const int digit = index % radix;
    index /= radix;
    return digit;
}

template <class T, class Tap>
static __device__ __forceinline__ StripRecord describe_strip(const TileArguments<T, Tap> &tile,
                                                             int index) {
    const Tiling &tiling = tile.tiling;
    const TileAxis &x = tiling.axis[X], &y = tiling.axis[Y], &z = tiling.axis[Z];
    const int left =
        SWEEP_WIDTH * take_small_digit(index, (tiling.lead + x.taps - 1) / SWEEP_WIDTH + 1);
    const int top = SWEEP_HEIGHT * take_small_digit(index, (y.taps - 1) / SWEEP_HEIGHT + 1);
    const int phase_x = take_small_digit(index, x.tap_phases);
    const int phase_y = take_small_digit(index, y.tap_phases);
    const int depth = take_small_digit(index, tile.filter_taps[Z]), channel = index;
    int slice = depth;
    const int phase_z = take_small_digit(slice, z.tap_period);

    // A phase has as many taps as the first, or one fewer.
    const int columns = x.taps - ((x.taps - 1) * x.tap_period + phase_x >= tile.filter_taps[X]);
    const int rows = y.taps - ((y.taps - 1) * y.tap_period + phase_y >= tile.filter_taps[Y]);
    const int lead = left == 0 ? tiling.lead : 0;
    const int width = min(tiling.lead + columns - left, int{SWEEP_WIDTH}) - lead;
    const int height = width > 0 ? min(rows - top, int{SWEEP_HEIGHT}) : 0;

    const int plane =
        (slice * tiling.maps * tiling.choice.stage_channels + channel) * tiling.tap_phases +
        (phase_z * y.tap_phases + phase_y) * x.tap_phases + phase_x;
    const int filter_row = depth * tile.filter_taps[Y] + top * y.tap_period + phase_y;
    const int slot = (filter_row * x.tap_phases + phase_x) * tiling.tap_slots + left;
    return {(plane * tiling.input_plane + top * x.staged + left) * int{sizeof(T)},
            (channel * tiling.channel_taps + slot * tiling.shape.channels) * int{sizeof(Tap)},
            height, static_cast<short>(sweep_kind(lead, width)),
            static_cast<short>(height * width)};
}

template <class T, class Tap>
static __device__ __forceinline__ void describe_strips(const TileArguments<T, Tap> &tile) {
    const Tiling &tiling = tile.tiling;
    // From the last thread down, since the first warp describes the tiles.
#pragma unroll 1
    for (int index = tiling.threads - 1 - thread_index(); index < tiling.strips;
         index += tiling.threads)
        shared_at<StripRecord>(tiling.strips_at)[index] = describe_strip(tile, index);
}

template <class T, class Tap, int ROWS, int CHANNELS>
class Accumulator {
  public:
    Vector<T> sums[ROWS][CHANNELS] = {};

    __device__ __forceinline__ explicit Accumulator(const TileArguments<T, Tap> &tile)
        : tiling(tile.tiling) {
        const TileChoice &choice = tiling.choice;
        int item = thread_index();
        const int x = tile.threads_along[X].take(item), phase = tile.phases.take(item);
        const int y = tile.threads_along[Y].take(item), z = tile.threads_along[Z].take(item);
        const int set = tile.sets.take(item), group = tile.groups.take(item);
        const int map = z * tiling.maps + (item * choice.groups + group) * choice.phases + phase;
        first_sample = (map * choice.stage_channels * tiling.tap_phases * tiling.input_plane +
                        y * ROWS * tiling.axis[X].staged + x * VECTOR_LENGTH<T>)*int{sizeof(T)};
        first_tap = (group * choice.sets + set) * tile.bank_vectors.value * VECTOR_BYTES;
    }

    __device__ __forceinline__ void start() {
        terms = 0;
        for_each([](Vector<T> &sum, Vector<T> &) { sum = {}; });
        if (tiling.long_sum)
            for_each([](Vector<T> &, Vector<T> &total) { total = {}; });
    }

    __device__ __forceinline__ void add_stage(int buffer) {
        const char *samples =
            shared_at<char>(tiling.samples_at + buffer * tiling.samples_bytes + first_sample);
        const char *taps = shared_at<char>(
            tiling.taps_at + (tiling.fixed_taps ? 0 : buffer * tiling.taps_bytes) + first_tap);
        const int tap_pitch =
            tiling.axis[Y].tap_period * tiling.axis[X].tap_phases * tiling.tap_slots * CHANNELS;
#pragma unroll 1
        for (int index = 0; index < tiling.strips; index++) {
            const StripRecord strip = shared_at<StripRecord>(tiling.strips_at)[index];
            if (strip.height == 0)
                continue;
            if (terms + strip.products > SUM_BLOCK) {
                for_each([](Vector<T> &sum, Vector<T> &total) {
                    total = add(total, sum);
                    sum = {};
                });
                terms = 0;
            }
            terms += strip.products;
            sweep_any(sums,
                      Strip<T, Tap>{reinterpret_cast<const T *>(samples + strip.samples),
                                    reinterpret_cast<const Tap *>(taps + strip.taps),
                                    tiling.axis[X].staged, tap_pitch, strip.height},
                      strip.kind);
        }
    }

    __device__ __forceinline__ void finish() {
        if (tiling.long_sum)
            for_each([](Vector<T> &sum, Vector<T> &total) { sum = add(sum, total); });
    }

  private:
    const Tiling &tiling;
    int first_sample, first_tap; // in bytes from the start of a buffer
    int terms = 0;               // in the sums since they were last moved to the totals

    static __device__ __forceinline__ Vector<T> add(Vector<T> sum, Vector<T> addend) {
#pragma unroll
        for (int i = 0; i < VECTOR_LENGTH<T>; i++)
            sum.at[i] = sum.at[i] + addend.at[i];
        return sum;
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
