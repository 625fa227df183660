// A complex FFT in double precision over up to three axes, of any power-of-two size, by the blocks
// of a kernel that is already running. The solvers' transforms are faster, but each needs launches
// of its own, which the guard cannot make after it has seen the data.
//
// A point's index is the bits of its coordinates, Z's the highest. A *step* does the butterflies
// over up to three of those bits, from the top down, by decimation in frequency. A *pass* does the
// steps that a tile in shared memory has the points for:
//
//     index         | pass 0 |  pass 1  |      last pass      |
//     pass 0's tile |########|          |                 |###|    the low bits make whole lines
//
// The inverse undoes the same steps in the opposite order, so no spectrum is ever sorted.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_PATCH_FFT_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_PATCH_FFT_CUH

#include "fft/cuda/transform/register_fft.cuh"
#include "src/compose/guard/cuda/phases.cuh"

constexpr int TILE_POINTS = 1 << PATCH_TILE_BITS, PATCH_THREADS = TILE_POINTS / 8;
constexpr int PATCH_SHARED_BYTES =
    Phases::SHARED_BYTES + (TILE_POINTS + TILE_POINTS / 8) * sizeof(C128);

static __device__ __forceinline__ double power_of_two(int exponent) {
    return __longlong_as_double((1023LL + exponent) << 52);
}

struct PatchFft {
    // Bits of the index: its own lowest, their number, and its axis's lowest.
    struct Step {
        int low, bits, axis_low;
    };

    struct Pass {
        int low, bits, first_step, end_step;
    };

    int bits = 0, axis_low[AXES] = {}, axis_bits[AXES] = {}, passes = 0;
    Pass pass[3] = {};
    Step step[16] = {};

    PatchFft() = default;

    // There must be more points than a tile holds.
    explicit PatchFft(const int (&bits_along)[AXES]) {
        constexpr int MAX_OUTER_BITS = PATCH_TILE_BITS - 3;
        static_assert(MAX_PATCH_BITS <= PATCH_TILE_BITS + 2 * MAX_OUTER_BITS);
        for (int axis = X; axis >= Z; axis--) {
            axis_low[axis] = bits;
            bits += axis_bits[axis] = bits_along[axis];
        }
        for (int high = bits, steps = 0; high > 0; passes++) {
            const int outer = high - PATCH_TILE_BITS;
            const int low =
                outer == 0 ? 0 : PATCH_TILE_BITS + (outer > MAX_OUTER_BITS ? outer / 2 : 0);
            pass[passes] = {low, high - low, steps, 0};
            for (int axis = Z; axis < AXES; axis++)
                for (const auto end = static_cast<int>(larger(low, axis_low[axis])); high > end;) {
                    const auto taken = static_cast<int>(smaller(3, high - end));
                    step[steps++] = {high -= taken, taken, axis_low[axis]};
                }
            pass[passes].end_step = steps;
        }
    }

    __device__ __forceinline__ int coordinate(int index, int axis) const {
        return index >> axis_low[axis] & ((1 << axis_bits[axis]) - 1);
    }
};

// One tile of one pass, in shared memory. The whole block must call each function.
class PatchTile {
  public:
    __device__ __forceinline__ PatchTile(const PatchFft &fft, int pass_index, int number)
        : fft(fft), pass(fft.pass[pass_index]), line_bits(PATCH_TILE_BITS - pass.bits) {
        const int between = pass.low - line_bits;
        origin = (number & ((1 << between) - 1)) << line_bits |
                 number >> between << (pass.low + pass.bits);
    }

    // `visit` gets each of this thread's points, and its index in the patch.
    template <int UNROLLED, class Visit>
    __device__ __forceinline__ void for_each_point(Visit visit) const {
#pragma unroll UNROLLED
        for (int turn = 0; turn < TILE_POINTS / PATCH_THREADS; turn++) {
            const int place = turn * PATCH_THREADS + thread_index();
            visit(point(place), index_of(place));
        }
        __syncthreads();
    }

    // Stages in this thread's points what `read` gives for their indices, several loads at a time.
    template <int AT_ONCE, class Read>
    __device__ __forceinline__ void fill(Read read) const {
#pragma unroll 1
        for (int first = thread_index(); first < TILE_POINTS; first += AT_ONCE * PATCH_THREADS) {
            C64 values[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                values[i] = read(index_of(first + i * PATCH_THREADS));
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                point(first + i * PATCH_THREADS).re = __builtin_bit_cast(double, values[i]);
        }
    }

    static __device__ __forceinline__ C64 staged(const C128 &point) {
        return __builtin_bit_cast(C64, point.re);
    }

    __device__ __forceinline__ void transform(bool is_inverse) const {
#pragma unroll 1
        for (int turn = pass.first_step; turn < pass.end_step; turn++) {
            const PatchFft::Step step =
                fft.step[is_inverse ? pass.first_step + pass.end_step - 1 - turn : turn];
            with_length<8>(1 << step.bits, [&]<int RADIX>() {
                if constexpr (RADIX > 1)
                    run_butterflies<RADIX>(step, is_inverse);
            });
            __syncthreads();
        }
    }

  private:
    const PatchFft &fft;
    const PatchFft::Pass pass;
    const int line_bits;
    int origin;

    // A gap after each eight points spreads the last step's accesses over the banks.
    static __device__ __forceinline__ C128 &point(int place) {
        return shared_at<C128>(Phases::SHARED_BYTES)[place + (place >> 3)];
    }

    __device__ __forceinline__ int index_of(int place) const {
        return origin | (place & ((1 << line_bits) - 1)) | place >> line_bits << pass.low;
    }

    template <int RADIX>
    __device__ __forceinline__ void run_butterflies(PatchFft::Step step, bool is_inverse) const {
        const int shift = step.low - pass.low + line_bits, twiddle_bits = step.low - step.axis_low;
#pragma unroll 1
        for (int number = thread_index(); number < TILE_POINTS / RADIX; number += PATCH_THREADS) {
            const int first = (number & ((1 << shift) - 1)) | number >> shift
                                                                            << (shift + step.bits);
            C128 points[RADIX];
#pragma unroll
            for (int k = 0; k < RADIX; k++)
                points[k] = point(first + (k << shift));
            const int offset = index_of(first) >> step.axis_low & ((1 << twiddle_bits) - 1);
            const double turns = offset * power_of_two(-twiddle_bits - step.bits);
            if (is_inverse) {
                if (twiddle_bits > 0)
                    apply_twiddles(points, turns);
                inverse_register_fft<NO_SHIFT>(points);
            } else {
                register_fft(points, FixedShift<NO_SHIFT>{});
                if (twiddle_bits > 0)
                    apply_twiddles(points, -turns);
            }
#pragma unroll
            for (int k = 0; k < RADIX; k++)
                point(first + (k << shift)) = points[k];
        }
    }

    template <int RADIX>
    static __device__ __forceinline__ void apply_twiddles(C128 (&points)[RADIX], double turns) {
        const C128 root = root_of_turns<C128>(turns);
        C128 twiddle = root;
#pragma unroll
        for (int k = 1; k < RADIX; k++, twiddle = twiddle * root)
            points[k] = points[k] * twiddle;
    }
};

#endif
