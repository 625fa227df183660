// The inner loop of the tiled kernel, where its speed comes from.
//
// A thread keeps ROWS rows of samples in registers and slides them down the filter. For each filter
// row it loads one new row of samples and one row of taps, both in 16-byte vectors, and does
// ROWS x CHANNELS x WIDTH vectors of multiply-adds: some 30 to 50 for each load. The width is fixed
// at compile time because it indexes registers. The height need not be: the loop is unrolled ROWS
// times, after which every row is back in the registers where it started.
#ifndef OLACONV_DIRECT_CUDA_SWEEP_CUH
#define OLACONV_DIRECT_CUDA_SWEEP_CUH

#include "direct/cuda/tiling.h"
#include "internal/cuda/numbers.cuh"

// A strip of the filter, at most SWEEP_WIDTH taps wide, and the samples under its first tap.
template <class T, class Tap>
struct Strip {
    const T *samples;
    const Tap *taps;
    int sample_pitch, tap_pitch;
    int height;
};

static constexpr HOST_DEVICE int whole_vectors(int count, int length) {
    return (count + length - 1) / length * length;
}

// Adds filter rows from turn TURN to turn ROWS - 1; false once the strip is finished. Only real
// taps are multiplied, never padding, so a NaN stays within the filter's footprint.
template <int TURN, int LEAD, int WIDTH, class T, class Tap, int ROWS, int CHANNELS, int SPAN>
static __device__ __forceinline__ bool take_turns(Vector<T> (&sums)[ROWS][CHANNELS],
                                                  T (&window)[ROWS][SPAN], Strip<T, Tap> &strip) {
    Tap taps[whole_vectors((LEAD + WIDTH) * CHANNELS, VECTOR_LENGTH<Tap>)];
    load_vectors(taps, strip.taps);
    load_vectors(window[(TURN + ROWS - 1) % ROWS], strip.samples);
#pragma unroll
    for (int tap = LEAD; tap < LEAD + WIDTH; tap++)
#pragma unroll
        for (int channel = 0; channel < CHANNELS; channel++)
#pragma unroll
            for (int row = 0; row < ROWS; row++)
#pragma unroll
                for (int i = 0; i < VECTOR_LENGTH<T>; i++)
                    add_product(sums[row][channel].at[i], window[(TURN + row) % ROWS][tap + i],
                                taps[tap * CHANNELS + channel]);
    if (--strip.height == 0)
        return false;
    strip.samples += strip.sample_pitch;
    strip.taps += strip.tap_pitch;
    if constexpr (TURN + 1 < ROWS)
        return take_turns<TURN + 1, LEAD, WIDTH>(sums, window, strip);
    else
        return true;
}

template <int LEAD, int WIDTH, class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void sweep(Vector<T> (&sums)[ROWS][CHANNELS],
                                             Strip<T, Tap> strip) {
    T window[ROWS][whole_vectors(LEAD + WIDTH - 1 + VECTOR_LENGTH<T>, VECTOR_LENGTH<T>)];
#pragma unroll
    for (int row = 0; row < ROWS - 1; row++)
        load_vectors(window[row], strip.samples + row * strip.sample_pitch);
    strip.samples += (ROWS - 1) * strip.sample_pitch;
#pragma unroll 1
    while (take_turns<0, LEAD, WIDTH>(sums, window, strip)) {
    }
}

static constexpr HOST_DEVICE int sweep_kind(int lead, int width) {
    return lead * SWEEP_WIDTH + width;
}

template <class T, class Tap, int ROWS, int CHANNELS>
static __device__ __forceinline__ void sweep_any(Vector<T> (&sums)[ROWS][CHANNELS],
                                                 const Strip<T, Tap> &strip, int kind) {
#define PLAIN_SWEEP(WIDTH)                                                                         \
    case sweep_kind(0, WIDTH):                                                                     \
        return sweep<0, (WIDTH), T>(sums, strip);
#define LEADING_SWEEP(LEAD, WIDTH)                                                                 \
    case sweep_kind(LEAD, WIDTH):                                                                  \
        if constexpr (CHANNELS == 1 && (LEAD) < VECTOR_LENGTH<T>)                                  \
            sweep<(LEAD), (WIDTH), T>(sums, strip);                                                \
        return;

    switch (kind) {
        // clang-format off
        PLAIN_SWEEP(1) PLAIN_SWEEP(2) PLAIN_SWEEP(3) PLAIN_SWEEP(4)
        PLAIN_SWEEP(5) PLAIN_SWEEP(6) PLAIN_SWEEP(7) PLAIN_SWEEP(8)
        LEADING_SWEEPS(LEADING_SWEEP)
            // clang-format on
            default : return;
    }
#undef PLAIN_SWEEP
#undef LEADING_SWEEP
}

#endif
