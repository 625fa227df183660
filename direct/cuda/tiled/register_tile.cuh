// The inner loop of the tiled kernel, where its speed comes from.
//
// For each row of the filter, a thread loads the taps and ROWS rows of samples in 16-byte vectors,
// and does ROWS x CHANNELS vectors of multiply-adds from registers for each tap: 15 to 25 for each
// load. Only real taps are multiplied, never padding, so a NaN stays within the filter's footprint.
#ifndef OLACONV_DIRECT_CUDA_TILED_REGISTER_TILE_CUH
#define OLACONV_DIRECT_CUDA_TILED_REGISTER_TILE_CUH

#include "direct/cuda/tiled/tiling.h"
#include "internal/cuda/numbers.cuh"

// A rectangle of taps, at most FILTER_TILE_WIDTH wide, and the samples under its first tap.
struct FilterTile {
    const char *samples, *taps;
    int sample_pitch, tap_pitch; // in bytes
    int height;
};

// A loaded vector lies in consecutive registers, so with a step of 2 a tap would meet samples from
// only one register bank, and conflict. Adding zero makes copies, which the compiler is free to
// spread over both banks.
template <class T>
static __device__ __forceinline__ void copy_to_new_registers(Vector<T> &vector) {
#pragma unroll
    for (int i = 0; i < VECTOR_LENGTH<T>; i++)
        vector.at[i] = vector.at[i] + T{};
}

// Several channels: an outer product of samples and taps for each position along the filter's row.
//
// The register file feeds two new operands a cycle, so the third must repeat from one instruction
// to the next. Going back and forth over the pixels makes a sample repeat where the tap changes.
// The test of the width after each tap also stops the compiler from mixing taps, which would undo
// that.
template <class T, class Tap, int STEP, int ROWS, int CHANNELS>
static __device__ __forceinline__ void accumulate_channels(Vector<T> (&sums)[ROWS][CHANNELS],
                                                           FilterTile filter_tile, int width) {
    constexpr int LENGTH = VECTOR_LENGTH<T>, PIXELS = ROWS * LENGTH, REACH = (LENGTH - 1) * STEP;
#pragma unroll 1
    do {
        Vector<T> window[ROWS][whole_vectors(FILTER_TILE_WIDTH + REACH, LENGTH) / LENGTH];
#pragma unroll
        for (int tap = 0; tap < FILTER_TILE_WIDTH; tap++) {
            Tap taps[CHANNELS];
            load_vectors(taps, reinterpret_cast<const Tap *>(filter_tile.taps) + tap * CHANNELS);
#pragma unroll
            for (int x = tap == 0 ? 0 : tap + REACH; x <= tap + REACH; x++)
#pragma unroll
                for (int row = 0; row < ROWS && x % LENGTH == 0; row++) {
                    window[row][x / LENGTH] = reinterpret_cast<const Vector<T> *>(
                        filter_tile.samples + row * filter_tile.sample_pitch)[x / LENGTH];
                    if constexpr (STEP > 1)
                        copy_to_new_registers(window[row][x / LENGTH]);
                }
#pragma unroll
            for (int channel = 0; channel < CHANNELS; channel++)
#pragma unroll
                for (int step = 0; step < PIXELS; step++) {
                    const int pixel = channel % 2 ? PIXELS - 1 - step : step;
                    const int row = pixel / LENGTH, i = pixel % LENGTH, x = tap + i * STEP;
                    add_product(sums[row][channel].at[i], window[row][x / LENGTH].at[x % LENGTH],
                                taps[channel]);
                }
            if (tap + 1 == width)
                break;
        }
        filter_tile.samples += filter_tile.sample_pitch;
        filter_tile.taps += filter_tile.tap_pitch;
    } while (--filter_tile.height > 0);
}

// One channel: loading every row anew would take too many loads, so the rows stay in registers and
// slide down the filter. The loop is unrolled ROWS times, after which each is back where it
// started.
template <class T, class Tap, int ROWS, int LEAD, int WIDTH>
class SlidingWindow {
  public:
    __device__ __forceinline__ SlidingWindow(Vector<T> (&sums)[ROWS][1],
                                             const FilterTile &filter_tile)
        : sums(sums), filter_tile(filter_tile) {
#pragma unroll
        for (int row = 0; row < ROWS - 1; row++)
            load_row(row);
    }

    __device__ __forceinline__ void run() {
#pragma unroll 1
        while (take_turns<0, ROWS>()) {
        }
    }

    // For a filter tile as high as it is wide. Straight-line code lets loads run ahead of their
    // use.
    __device__ __forceinline__ void run_square() {
        filter_tile.height = WIDTH;
        take_turns<0, WIDTH>();
    }

  private:
    static constexpr int LENGTH = VECTOR_LENGTH<T>;
    Vector<T> (&sums)[ROWS][1];
    FilterTile filter_tile;
    T window[ROWS][whole_vectors(LEAD + WIDTH - 1 + LENGTH, LENGTH)] = {};

    __device__ __forceinline__ void load_row(int slot) {
        load_vectors(window[slot], reinterpret_cast<const T *>(filter_tile.samples));
        filter_tile.samples += filter_tile.sample_pitch;
    }

    // A filter row for each turn from TURN up to END; false once the filter tile is finished.
    template <int TURN, int END>
    __device__ __forceinline__ bool take_turns() {
        Tap taps[whole_vectors(LEAD + WIDTH, VECTOR_LENGTH<Tap>)];
        load_vectors(taps, reinterpret_cast<const Tap *>(filter_tile.taps));
        filter_tile.taps += filter_tile.tap_pitch;
        load_row((TURN + ROWS - 1) % ROWS);
#pragma unroll
        for (int tap = LEAD; tap < LEAD + WIDTH; tap++)
#pragma unroll
            for (int row = 0; row < ROWS; row++)
#pragma unroll
                for (int i = 0; i < LENGTH; i++)
                    add_product(sums[row][0].at[i], window[(TURN + row) % ROWS][tap + i],
                                taps[tap]);
        if (--filter_tile.height == 0)
            return false;
        if constexpr (TURN + 1 < END)
            return take_turns<TURN + 1, END>();
        else
            return true;
    }
};

// A *kind* selects an unrolled inner loop. Square filter tiles are numbered after all the pairs of
// a lead and a width, and 0 is a filter tile with no taps.
static constexpr HOST_DEVICE int loop_kind(int lead, int width) {
    return lead * FILTER_TILE_WIDTH + width;
}

static constexpr HOST_DEVICE int square_kind(int width) {
    return loop_kind(4, width);
}

template <class T, int CHANNELS>
constexpr bool HAS_SQUARES = CHANNELS == 1 && sizeof(T) == sizeof(float);

// The lead of a centred filter.
template <class T>
static constexpr HOST_DEVICE int centred_lead(int width) {
    return (FILTER_TILE_WIDTH - width / 2) % VECTOR_LENGTH<T>;
}

template <class T, class Tap, int ROWS>
static __device__ __forceinline__ void
accumulate_one_channel(Vector<T> (&sums)[ROWS][1], const FilterTile &filter_tile, int kind) {
#define LOOP(LEAD, WIDTH)                                                                          \
    case loop_kind(LEAD, WIDTH):                                                                   \
        if constexpr ((LEAD) < VECTOR_LENGTH<T>)                                                   \
            SlidingWindow<T, Tap, ROWS, (LEAD), (WIDTH)>(sums, filter_tile).run();                 \
        return;
#define SQUARE(WIDTH)                                                                              \
    case square_kind(WIDTH):                                                                       \
        if constexpr (HAS_SQUARES<T, 1>)                                                           \
            SlidingWindow<T, Tap, ROWS, centred_lead<T>(WIDTH), (WIDTH)>(sums, filter_tile)        \
                .run_square();                                                                     \
        return;

    switch (kind) {
        // clang-format off
        LOOP(0, 1) LOOP(0, 2) LOOP(0, 3) LOOP(0, 4)
        LOOP(0, 5) LOOP(0, 6) LOOP(0, 7) LOOP(0, 8)
        LOOPS_WITH_LEAD(LOOP)
        SQUARE(5) SQUARE(7)
            // clang-format on
            default : return;
    }
#undef LOOP
#undef SQUARE
}

template <class T, class Tap, int STEP, int ROWS, int CHANNELS>
static __device__ __forceinline__ void accumulate(Vector<T> (&sums)[ROWS][CHANNELS],
                                                  const FilterTile &filter_tile, int kind) {
    if constexpr (CHANNELS == 1)
        accumulate_one_channel<T, Tap>(sums, filter_tile, kind);
    else if (kind != 0) // there is no lead, so the kind is the width
        accumulate_channels<T, Tap, STEP>(sums, filter_tile, kind);
}

template <class T, int CHANNELS>
static __device__ __forceinline__ int kind_of_filter_tile(int lead, int width, int height) {
    if (width <= 0 || height <= 0)
        return 0;
    const bool square = HAS_SQUARES<T, CHANNELS> && height == width && (width == 5 || width == 7) &&
                        lead == centred_lead<T>(width);
    return square ? square_kind(width) : loop_kind(lead, width);
}

#endif
