// Convolves the patches that have many marks again, in double precision, which adds 29 bits of
// range.
//
// A real patch is folded along one axis: its two halves become the real and the imaginary parts of
// half as many points, each turned by an angle. That is the right-angle convolution of
// register_fft.cuh.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_PATCHES_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_PATCHES_CUH

#include "src/compose/guard/cuda/patch_fft.cuh"
#include "src/compose/guard/cuda/samples.cuh"

struct Patching {
    PatchFft fft;
    Boxes patches;
    WideDivisor outputs[AXES]; // in a patch
    Divisor steps[AXES];
    int held, folded_axis = Z;
    unsigned least_marks;
    C128 *buffers; // of the patches, and then of their filters

    Patching(const Job &job, const PatchShape &shape, const BoxGrid &grid)
        : patches(grid), held(shape.held), least_marks(static_cast<unsigned>(shape.least_marks)),
          buffers(reinterpret_cast<C128 *>(static_cast<char *>(job.workspace) +
                                           job.candidate->children.workspace_offset)) {
        if (held == 0)
            return;
        for (int axis = 0; axis < AXES; axis++) {
            outputs[axis] = WideDivisor(grid.size[axis]);
            steps[axis] = Divisor(step_within(&job.geometry->axis[axis], grid.size[axis]));
        }
        int bits[AXES] = {shape.bits[Z], shape.bits[Y], shape.bits[X]};
        while (bits[folded_axis] == 0)
            folded_axis++;
        bits[folded_axis] -= !is_complex(job.geometry->sum_dtype);
        fft = PatchFft(bits);
    }
};

// Counts a brick's marks in each patch that it meets. The marks that tip the scale list the patch.
static __device__ __forceinline__ void vote_for_patches(const GuardState &guard,
                                                        const Patching &patching,
                                                        const Region &brick, int marks) {
    int first[AXES], last[AXES];
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        first[axis] = static_cast<int>(patching.outputs[axis].quotient(brick.first[axis]));
        last[axis] = static_cast<int>(
            patching.outputs[axis].quotient(brick.first[axis] + brick.size[axis] - 1));
    }
#pragma unroll 1
    for (int y = first[Y]; y <= last[Y]; y++)
#pragma unroll 1
        for (int x = first[X] + lane_index(); x <= last[X]; x += WARP) {
            const int patch = patching.patches.number_of(brick.map, {first[Z], y, x});
            const auto before =
                atomicAdd(&guard.patch_states[patch].marks, static_cast<unsigned>(marks));
            if (before < patching.least_marks && before + marks >= patching.least_marks)
                guard.chosen_patches[atomicAdd(&guard.tally->chosen_patches, 1U)] = patch;
        }
}

// Moves a patch's points from its samples or taps, and to its outputs.
template <class T, class Tap>
class PatchIo {
  public:
    __device__ __forceinline__ PatchIo(const Guarded<T, Tap> &guard, const Patching &patching,
                                       int number)
        : guard(guard), patching(patching), patch(guard.region_of(patching.patches, number)),
          state(guard.patch_states[number]) {}

    // NaN and infinity load as zero, as they do in the solver.
    __device__ __forceinline__ void load_samples(const PatchTile &tile) const {
        const Samples<T> samples(guard.source, guard.geometry, patch);
        load<POINTS_AT_ONCE>(tile, [&](const int(&place)[AXES]) {
            return as_complex(guard.value_of(samples.at(0, place)));
        });
        double squares = 0;
        float largest = 0, least = INFINITY;
        bool has_fraction = false;
        turn(tile, [&](C64 &sample) {
            sample = finite_part(sample);
            squares += double{sample.re} * sample.re + double{sample.im} * sample.im;
            largest = fmaxf(largest, size_of(sample));
            least = sample.re == 0 ? least : fminf(least, IS_COMPLEX ? 0 : sample.re);
            least = sample.im == 0 ? least : fminf(least, IS_COMPLEX ? 0 : sample.im);
            has_fraction |= sample.re != rintf(sample.re) || sample.im != rintf(sample.im);
        });
        MANY_WARPS.report(state.norm, key_of(sqrt(sum_over_lanes(squares, WARP))));
        MANY_WARPS.report(state.largest, largest);
        MANY_WARPS.report(state.least, key_of(fmaxf(least, 0)));
        if (has_fraction)
            MANY_WARPS.raise(state.has_fraction);
    }

    // The taps are reversed, which makes a convolution of the correlation.
    __device__ __forceinline__ void load_taps(const PatchTile &tile) const {
        load<1>(tile, [&](const int(&place)[AXES]) {
            int index = 0;
#pragma unroll
            for (int axis = 0; axis < AXES; axis++) {
                const FilterAxis &filter = guard.filter[axis];
                const int tap = filter.tap_at(filter.extent - 1 - place[axis]);
                index = min(index, tap) < 0 ? -1 : index * filter.taps.value + tap;
            }
            return as_complex(index >= 0 ? guard.taps_of(patch.channel)[index] : Tap{});
        });
        turn(tile, [](C64 &) {});
    }

    // Stores each output that keeps the promise now, marked or not.
    __device__ __forceinline__ void store_sums(const PatchTile &tile) const {
        const TapFacts &taps = guard.facts[patch.channel];
        const double error = error_bound(taps);
        const bool rounds = !taps.has_fraction && !state.has_fraction && error < 0.25;
        // A sum of whole numbers must round to the exact float, even among other samples, which it
        // does if its error is below a quarter of a float's roundoff.
        const double limit =
            rounds ? 0 : 1.02 * error * (taps.has_fraction ? guard.inverse_tolerance : 0x1p26);
        // Where every term is zero or clearly positive, a sum that is not has only zero terms.
        const bool finds_zeros = state.least.bound<float>() * taps.least > 2 * error;
        const Activation activation = guard.activations.of(patch.channel);
        const int64_t origin = guard.result_offset(patch);
        const auto store = [&](int index, int half, C128 sum) {
            int64_t offset = origin;
            if (rounds)
                sum = with_parts(sum, [](double part) { return rint(part) + 0; });
            const bool is_zero_sum = finds_zeros && size_of(sum) <= error;
            if (find_output(offset, index, half) && (size_of(sum) >= limit || is_zero_sum))
                guard.sink.data[offset] =
                    guard.finished(is_zero_sum ? SumOf<T>{} : narrowed_sum(sum), activation);
        };
        tile.for_each_point<1>([&](C128 point, int index) {
            point = point * power_of_two(-patching.fft.bits);
            if constexpr (IS_COMPLEX) {
                store(index, 0, point);
            } else {
                point = point * conjugate(turn_of(index));
                store(index, 0, {point.re, 0});
                store(index, 1, {point.im, 0});
            }
        });
    }

  private:
    static constexpr bool IS_COMPLEX = Traits<T>::COMPLEX;
    static constexpr int POINTS_AT_ONCE = 4;
    const Guarded<T, Tap> &guard;
    const Patching &patching;
    const Region patch;
    PatchState &state;

    // By Percival's analysis, a sum's error is a multiple of the roundoff, here 64, times the
    // operands' L2 norms. Where the samples are even, the solvers' model is tighter. It is doubled
    // here for twiddles that are powers of one another.
    __device__ __forceinline__ double error_bound(const TapFacts &taps) const {
        const double points = power_of_two(patching.fft.bits),
                     sample = state.largest.bound<float>();
        const double warps = points / TILE_POINTS * int{PATCH_THREADS / WARP};
        const TilePeaks peaks = {sample, (Traits<Tap>::COMPLEX ? 2 : 1) * sample * taps.sizes,
                                 points, taps.sizes};
        return fmin(0x1p-47 * sqrt(warps) * state.norm.bound<double>() * taps.norm,
                    2 * tile_error(IS_COMPLEX ? OLACONV_C128 : OLACONV_F64, peaks, taps.norm));
    }

    static __device__ __forceinline__ SumOf<T> narrowed_sum(C128 sum) {
        if constexpr (IS_COMPLEX)
            return {static_cast<float>(sum.re), static_cast<float>(sum.im)};
        else
            return static_cast<float>(sum.re);
    }

    __device__ __forceinline__ int coordinate(int index, int half, int axis) const {
        return patching.fft.coordinate(index, axis) +
               (axis == patching.folded_axis ? half << patching.fft.axis_bits[axis] : 0);
    }

    __device__ __forceinline__ C128 turn_of(int index) const {
        const int axis = patching.folded_axis;
        return root_of_turns<C128>(patching.fft.coordinate(index, axis) *
                                   power_of_two(-patching.fft.axis_bits[axis] - 2));
    }

    template <int UNROLLED, class Read>
    __device__ __forceinline__ void load(const PatchTile &tile, Read read) const {
        const auto value = [&](int index, int half) {
            const int place[AXES] = {coordinate(index, half, Z), coordinate(index, half, Y),
                                     coordinate(index, half, X)};
            return read(place);
        };
        tile.fill<UNROLLED>([&](int index) {
            return IS_COMPLEX ? value(index, 0) : C64{value(index, 0).re, value(index, 1).re};
        });
    }

    // Widens what was loaded, after `note` has seen it, and turns a real patch's points.
    template <class Note>
    __device__ __forceinline__ void turn(const PatchTile &tile, Note note) const {
        tile.for_each_point<1>([&](C128 &point, int index) {
            C64 value = PatchTile::staged(point);
            note(value);
            point = {value.re, value.im};
            if constexpr (!IS_COMPLEX)
                point = point * turn_of(index);
        });
    }

    // False for a sum that has wrapped round, or that a step passes over.
    __device__ __forceinline__ bool find_output(int64_t &offset, int index, int half) const {
        bool exists = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const int distance = coordinate(index, half, axis) - (guard.filter[axis].extent - 1);
            int place = max(distance, 0);
            exists &= patching.steps[axis].take(place) == 0;
            exists &= distance >= 0 && place < patch.size[axis];
            offset += place * guard.sink.stride[axis];
        }
        return exists;
    }
};

// One tile's part in a *stage* of a round of patches. With P passes, the stages are:
//
//     0 to P - 2    the forward passes but the last, of the patches and the filters
//     P - 1         the filters' last forward pass
//     P             the patches' last forward pass, the product, and their first inverse pass
//     P + 1 on      the other inverse passes
template <class T, class Tap>
static __device__ __forceinline__ void run_stage(const Guarded<T, Tap> &guard,
                                                 const Patching &patching, int stage, int patch,
                                                 int slot, bool is_filter, int tile_number) {
    constexpr int ALL = TILE_POINTS / PATCH_THREADS;
    const PatchFft &fft = patching.fft;
    const PatchTile tile(fft, stage < fft.passes ? stage : 2 * fft.passes - 1 - stage, tile_number);
    C128 *const filter =
        patching.buffers +
        (int64_t{patching.held + (guard.channels.value > 1 ? slot : 0)} << fft.bits);
    C128 *const buffer = is_filter ? filter : patching.buffers + (int64_t{slot} << fft.bits);
    if (stage > 0)
        tile.for_each_point<ALL>([&](C128 &point, int index) { point = buffer[index]; });
    else if (is_filter)
        PatchIo<T, Tap>(guard, patching, patch).load_taps(tile);
    else
        PatchIo<T, Tap>(guard, patching, patch).load_samples(tile);
#pragma unroll 1
    for (int direction = stage > fft.passes; direction <= (stage >= fft.passes); direction++) {
        if (direction == 1 && stage == fft.passes)
            tile.for_each_point<ALL>(
                [&](C128 &point, int index) { point = point * filter[index]; });
        tile.transform(direction == 1);
    }
    if (stage < 2 * fft.passes - 1)
        tile.for_each_point<ALL>([&](C128 point, int index) { buffer[index] = point; });
    else
        PatchIo<T, Tap>(guard, patching, patch).store_sums(tile);
}

template <class T, class Tap>
static __device__ __forceinline__ void
convolve_patches(Phases &phases, const Guarded<T, Tap> &guard, const Patching &patching) {
    const auto chosen = static_cast<int>(guard.tally->chosen_patches);
    const int passes = patching.fft.passes, tile_bits = patching.fft.bits - PATCH_TILE_BITS;
    for (int first = 0; first < chosen; first += patching.held) {
        const int count = min(patching.held, chosen - first);
#pragma unroll 1
        for (int stage = 0; stage < 2 * passes; stage++) {
            const int patches = stage == passes - 1 ? 0 : count;
            const int filters = stage >= passes ? 0 : guard.channels.value > 1 ? count : first == 0;
            phases.for_blocks((patches + filters) << tile_bits, [&](int task) {
                const int buffer = task >> tile_bits;
                const int slot = buffer < patches ? buffer : buffer - patches;
                run_stage(guard, patching, stage, guard.chosen_patches[first + slot], slot,
                          buffer >= patches, task & ((1 << tile_bits) - 1));
            });
        }
    }
}

#endif
