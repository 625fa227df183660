// Convolves the patches that have many marks again, in double precision, which adds 29 bits of
// range.
//
// A real patch is folded along one axis: its two halves become the real and the imaginary parts of
// half as many points, each turned by an angle. That is the right-angle convolution of
// register_fft.cuh.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_PATCHES_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_PATCHES_CUH

#include "src/compose/guard/cuda/patch_fft.cuh"

struct Patching {
    PatchFft fft;
    int held, folded_axis = Z;
    unsigned long long least_marks;
    C128 *buffers; // of the patches, and then of their filters

    Patching(const Job &job, const PatchShape &shape)
        : held(shape.held), least_marks(shape.least_marks),
          buffers(reinterpret_cast<C128 *>(static_cast<char *>(job.workspace) +
                                           job.candidate->children.workspace_offset)) {
        if (held == 0)
            return;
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
                                                        const OutputBox &brick, int marks) {
    const Overlap patches(guard.patches, brick);
    for (int index = lane_index(); index < patches.count; index += WARP) {
        const int64_t patch = patches.number(brick.map, index);
        const auto before =
            atomicAdd(&guard.patch_states[patch].marks, static_cast<unsigned long long>(marks));
        if (before < patching.least_marks && before + marks >= patching.least_marks)
            guard.chosen_patches[atomicAdd(&guard.tally->chosen_patches, 1U)] =
                static_cast<int>(patch);
    }
}

// Moves a patch's points from its samples or taps, and to its marked outputs.
template <class T, class Tap>
class PatchIo {
  public:
    __device__ __forceinline__ PatchIo(const Guarded<T, Tap> &guard, const Patching &patching,
                                       int number)
        : guard(guard), patching(patching), patch(guard.output_box(guard.patches, number)),
          state(guard.patch_states[number]) {}

    // NaN and infinity load as zero, as they do in the solver.
    __device__ __forceinline__ void load_samples(const PatchTile &tile) const {
        const T *const map = guard.input_map(patch, 0);
        double squares = 0, least = INFINITY;
        load(tile, [&](int64_t(&place)[AXES]) {
#pragma unroll
            for (int axis = 0; axis < AXES; axis++)
                place[axis] += patch.first[axis] * guard.geometry.axis[axis].step;
            const auto sample = as_complex(finite_part(guard.extended_sample(map, place)));
            squares += double{sample.re} * sample.re + double{sample.im} * sample.im;
            least = is_zero(sample) ? least : fmin(least, IS_COMPLEX ? 0.0 : sample.re);
            return sample;
        });
        MANY_WARPS.report(state.norm, key_of(sqrt(sum_over_lanes(squares, WARP))));
        MANY_WARPS.report(state.least, key_of(fmax(least, 0.0)));
    }

    // The taps are reversed, which makes a convolution of the correlation.
    __device__ __forceinline__ void load_taps(const PatchTile &tile) const {
        load(tile, [&](int64_t(&place)[AXES]) {
            int64_t index = 0;
            bool is_tap = true;
#pragma unroll
            for (int along = 0; along < AXES; along++) {
                const Axis &axis = guard.geometry.axis[along];
                const int64_t tap = guard.tap_at(along, filter_extent(&axis) - 1 - place[along]);
                is_tap &= tap >= 0;
                index = index * axis.taps + tap;
            }
            return as_complex(is_tap ? guard.taps_of(patch.channel)[index] : Tap{});
        });
    }

    // Stores the marked outputs that keep the promise now. By Percival's analysis, each sum's error
    // is a small multiple of the roundoff times the operands' L2 norms.
    __device__ __forceinline__ void store_sums(const PatchTile &tile) const {
        const TapFacts &taps = guard.facts[patch.channel];
        const double warps =
            power_of_two(patching.fft.bits - PATCH_TILE_BITS) * int{PATCH_THREADS / WARP};
        const double error = 0x1p-47 * sqrt(warps) * state.norm.bound<double>() * taps.norm;
        // A sum of whole numbers must round to the exact float.
        const double limit = 1.02 * error / (taps.has_fraction ? guard.tolerance : 0x1p-26);
        // Where every term is zero or clearly positive, a sum that is not has only zero terms.
        const bool finds_zeros = state.least.bound<double>() * taps.least > 2 * error;
        const auto store = [&](int index, int half, C128 sum) {
            OutputIndex output = {patch.item, patch.channel, {}};
            if (!find_output(output.position, index, half) ||
                !guard.is_mark(guard.result_at(output)))
                return;
            if (size_of(sum) >= limit)
                guard.store_sum(output, narrowed_sum(sum));
            else if (finds_zeros && size_of(sum) <= error)
                guard.store_sum(output, {});
        };
        tile.for_each_point<2>([&](C128 point, int index) {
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
    const Guarded<T, Tap> &guard;
    const Patching &patching;
    const OutputBox patch;
    PatchState &state;

    static __device__ __forceinline__ SumOf<T> narrowed_sum(C128 sum) {
        if constexpr (IS_COMPLEX)
            return {static_cast<float>(sum.re), static_cast<float>(sum.im)};
        else
            return static_cast<float>(sum.re);
    }

    __device__ __forceinline__ int64_t coordinate(int index, int half, int axis) const {
        return patching.fft.coordinate(index, axis) +
               (axis == patching.folded_axis ? half << patching.fft.axis_bits[axis] : 0);
    }

    __device__ __forceinline__ C128 turn_of(int index) const {
        const int axis = patching.folded_axis;
        return root_of_turns<C128>(patching.fft.coordinate(index, axis) *
                                   power_of_two(-patching.fft.axis_bits[axis] - 2));
    }

    template <class Read>
    __device__ __forceinline__ void load(const PatchTile &tile, Read read) const {
        const auto value = [&](int index, int half) {
            int64_t place[AXES] = {coordinate(index, half, Z), coordinate(index, half, Y),
                                   coordinate(index, half, X)};
            const C64 parts = read(place);
            return C128{parts.re, parts.im};
        };
        tile.for_each_point<2>([&](C128 &point, int index) {
            point = IS_COMPLEX ? value(index, 0)
                               : C128{value(index, 0).re, value(index, 1).re} * turn_of(index);
        });
    }

    // False for a sum that has wrapped round, or that a step passes over.
    __device__ __forceinline__ bool find_output(int64_t (&position)[AXES], int index,
                                                int half) const {
        bool exists = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            int64_t place =
                coordinate(index, half, axis) - (filter_extent(&guard.geometry.axis[axis]) - 1);
            exists = exists && place >= 0 && guard.steps[axis].take(place) == 0;
            position[axis] = patch.first[axis] + place;
            exists &= position[axis] <= patch.last[axis];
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
            phases.for_blocks(int64_t{patches + filters} << tile_bits, [&](int64_t task) {
                const auto buffer = static_cast<int>(task >> tile_bits);
                const int slot = buffer < patches ? buffer : buffer - patches;
                run_stage(guard, patching, stage, guard.chosen_patches[first + slot], slot,
                          buffer >= patches, static_cast<int>(task) & ((1 << tile_bits) - 1));
            });
        }
    }
}

#endif
