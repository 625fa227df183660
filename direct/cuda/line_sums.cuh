// Correlates lines of samples in shared memory with lines of taps, into a run of sums in registers.
//
// A line of samples is a ring of runs. The last tap meets the newest run, each sum its own sample,
// and earlier taps reach back into older runs. A part of the taps thus reads two runs:
//
//     samples   [ older run . . . . a b c ][ d e f g . . . newer run ]       with 4 taps
//     sum 0                         a b c    d
//     sum 1                           b c    d e
//
// There is code for each length of a part, so only real taps are multiplied, and a sample that is
// loaded once serves up to RUN products.
#ifndef OLACONV_DIRECT_CUDA_LINE_SUMS_CUH
#define OLACONV_DIRECT_CUDA_LINE_SUMS_CUH

#include "direct/cuda/line_taps.h"
#include "internal/cuda/runs.cuh"

// Evenly spaced lines in evenly spaced planes, which all add to the same sums. Their taps follow
// one another. Pitches are in bytes, which saves an instruction wherever one is added.
template <class T>
struct Lines {
    const T *samples, *taps;
    int oldest = 0; // the place in the ring of the first run that is read; it has lead_runs + 1
    int count = 1, line_pitch = 0;
    int planes = 1, plane_pitch = 0;
    int run_pitch = RUN * int{sizeof(T)};
    int tap_pitch = VECTOR_BYTES; // from one vector of taps to the next
};

template <int TAPS, class T>
static __device__ __forceinline__ void add_part(T (&sums)[RUN], const T *older, const T *newer,
                                                const T *part, int tap_pitch) {
    constexpr int LENGTH = VECTOR_LENGTH<T>, REACH = TAPS - 1;
    T taps[whole_vectors(TAPS, LENGTH) / LENGTH][LENGTH];
#pragma unroll
    for (int first = 0; first < TAPS; first += LENGTH)
        load_vectors(taps[first / LENGTH], bytes_after(part, first / LENGTH * tap_pitch));
#pragma unroll
    for (int first = -whole_vectors(REACH, LENGTH); first < RUN; first += LENGTH) {
        T samples[LENGTH];
        load_vectors(samples, first < 0 ? older + (RUN + first) : newer + first);
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
#pragma unroll
            for (int tap = 0; tap < TAPS; tap++)
                if (const int sum = first + i + REACH - tap; sum >= 0 && sum < RUN)
                    add_product(sums[sum], samples[i], taps[tap / LENGTH][tap % LENGTH]);
    }
}

// Calls `action` with `count`, which is from LEAST to MOST, as its template argument.
template <int LEAST, int MOST, class Action>
static __device__ __forceinline__ void with_count(int count, Action action) {
    constexpr int MIDDLE = (LEAST + MOST) / 2;
    if constexpr (LEAST == MOST)
        action.template operator()<LEAST>();
    else if (count <= MIDDLE)
        with_count<LEAST, MIDDLE>(count, action);
    else
        with_count<MIDDLE + 1, MOST>(count, action);
}

// Adds one part of every line. Planes do not get a loop of their own, round which the compiler
// would move every sum.
template <int TAPS, bool HAS_PLANES, class T>
static __device__ __forceinline__ void add_parts(T (&sums)[RUN], const Lines<T> &lines,
                                                 const LineTaps &line, const T *older,
                                                 const T *newer, const T *taps) {
    const int plane_jump = lines.plane_pitch - (lines.count - 1) * lines.line_pitch;
    int left = lines.planes * lines.count, left_in_plane = lines.count;
#pragma unroll 1
    do {
        add_part<TAPS>(sums, older, newer, taps, lines.tap_pitch);
        const bool ends_plane = HAS_PLANES && --left_in_plane == 0;
        left_in_plane = ends_plane ? lines.count : left_in_plane;
        older = bytes_after(older, ends_plane ? plane_jump : lines.line_pitch);
        newer = bytes_after(newer, ends_plane ? plane_jump : lines.line_pitch);
        taps = bytes_after(taps, line.vectors * lines.tap_pitch);
    } while (--left > 0);
}

// MOST_TAPS is RUN + 1, or less for a kernel that is given only lines so short.
template <int MOST_TAPS, bool HAS_PLANES = false, class T>
static __device__ __forceinline__ void add_lines(T (&sums)[RUN], const Lines<T> &lines,
                                                 const LineTaps &line) {
    constexpr int RUN_VECTORS = RUN / VECTOR_LENGTH<T>;
    int place = lines.oldest;
    const T *older = nullptr, *newer = bytes_after(lines.samples, place * lines.run_pitch);
    const auto move_on = [&] {
        place = place == line.lead_runs ? 0 : place + 1;
        older = newer;
        newer = bytes_after(lines.samples, place * lines.run_pitch);
    };
    move_on();
    with_count<1, MOST_TAPS>(line.first_part, [&]<int TAPS>() {
        add_parts<TAPS, HAS_PLANES>(sums, lines, line, older, newer, lines.taps);
    });
    if constexpr (MOST_TAPS > RUN)
#pragma unroll 1
        for (int left = line.parts - 1; left > 0; left--) {
            move_on();
            add_parts<RUN, HAS_PLANES>(
                sums, lines, line, older, newer,
                bytes_after(lines.taps, (line.vectors - left * RUN_VECTORS) * lines.tap_pitch));
        }
}

// The same, several times slower, with only the terms for which is_chosen(line, index, tap).
template <class T, class IsChosen>
static __device__ __forceinline__ void add_chosen_taps(T (&sums)[RUN], const Lines<T> &lines,
                                                       const LineTaps &line, IsChosen is_chosen) {
    constexpr int LENGTH = VECTOR_LENGTH<T>;
    const int ring = (line.lead_runs + 1) * RUN;
    const int start = (lines.oldest + line.lead_runs) * RUN - (line.count - 1);
#pragma unroll 1
    for (int number = 0; number < lines.planes * lines.count; number++)
#pragma unroll 1
        for (int slot = 0; slot < line.vectors * LENGTH; slot++) {
            const int index = tap_in_slot(&line, slot);
            const T tap = bytes_after(lines.taps, (number * line.vectors + slot / LENGTH) *
                                                      lines.tap_pitch)[slot % LENGTH];
            if (index < 0 || !is_chosen(number, index, tap))
                continue;
            const T *const samples =
                bytes_after(lines.samples, number / lines.count * lines.plane_pitch +
                                               number % lines.count * lines.line_pitch);
            for_each_in_run([&](int i) {
                const int unwrapped = start + index + i;
                const auto place =
                    static_cast<unsigned>(unwrapped < ring ? unwrapped : unwrapped - ring);
                add_product(sums[i],
                            bytes_after(samples, place / RUN * lines.run_pitch)[place % RUN], tap);
            });
        }
}

// A finite sum has met no NaN or infinity, so it does not matter which zero taps it took.
template <class T>
static __device__ __forceinline__ bool are_finite(const T (&sums)[RUN]) {
    T probe = 0;
    for_each_in_run([&](int i) { add_product(probe, sums[i], T{0}); });
    return probe == 0;
}

#endif
