// Computes the marked outputs again, each by the cheapest means that keeps the promise, and then
// gives NaN and infinity to the outputs that they reach.
//
// Every choice rests on whole counts, and no sum depends on the order in which work is handed out.
// So the results have the same bits on every run.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_REFINE_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_REFINE_CUH

#include "src/compose/guard/cuda/gather.cuh"
#include "src/compose/guard/cuda/patches.cuh"
#include "src/compose/guard/cuda/scatter.cuh"

constexpr int SURVEY_SLOTS = 60; // for each sample
constexpr int REFINE_BLOCKS = 2; // in a multiprocessor

struct Refining {
    CellShape cell;
    Gathering gathering;
    Patching patching;
    int cells;
    float slots_per_mark, survey_slots;
    float patch_slots_per_brick;

    Refining(const Job &job, const GuardState &guard, const GuardLayout &layout,
             const PatchShape &patch)
        : cell(guard, layout.cells), gathering(*job.geometry, layout.bricks),
          patching(job, patch, layout.patches),
          cells(static_cast<int>(job.geometry->batch * cell.inputs.value * layout.cells.total)),
          slots_per_mark(GATHER_SLOTS * static_cast<float>(terms_in_sum(job.geometry))),
          survey_slots(static_cast<float>(cells) * (SURVEY_SLOTS << CELL_BITS)),
          patch_slots_per_brick(slots_per_mark *
                                static_cast<float>(patch.least_marks * layout.patches.total) /
                                static_cast<float>(layout.blocks.total * layout.bricks.total)) {}
};

// False if it would take more than so many instructions.
template <class T, class Tap>
static __device__ __forceinline__ bool
try_scatter(const Guarded<T, Tap> &guard, const CellShape &cell, const Brick<T, Tap> &brick,
            unsigned marks, float slots) {
    // One warp does it alone, so a long scatter must be a clear gain.
    constexpr float LONG_SCATTER = 200, CLEAR_GAIN = 8; // in samples; and a factor
    const float even = slots * (1 / (SCATTER_SLOTS * int{BRICK_OUTPUTS}));
    const float most = fminf(even, fmaxf(LONG_SCATTER, even / CLEAR_GAIN));
    Scatter<T, Tap, false> scatter(guard, cell, brick);
    const float work = scatter.work(most);
    if (work > most)
        return false;
    if (work > 0)
        scatter.add_terms();
    const Activation activation = guard.activations.of(brick.channel);
    brick.for_each_result(
        marks, [&](int run, T &result) { result = guard.finished(scatter.sums[run], activation); });
    return true;
}

// The share of a brick's terms that direct sums cannot skip for lying among the zeros outside.
template <class T, class Tap>
static __device__ __forceinline__ float share_inside(const Guarded<T, Tap> &guard,
                                                     const Region &brick) {
    const Samples<T> samples(guard.source, guard.geometry, brick);
    float share = 1;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        const FilterAxis &filter = guard.filter[axis];
        const int inside =
            min(samples.end[axis], filter.span(brick.size[axis])) - samples.begin[axis];
        share *=
            __saturatef(__fdividef(static_cast<float>(inside), static_cast<float>(filter.extent)));
    }
    return guard.has_zeros_outside ? share : 1;
}

// Scatters a brick's samples if they are few. Otherwise it asks for the patches, or after those for
// direct sums.
template <class T, class Tap>
static __device__ __forceinline__ void route_brick(const Guarded<T, Tap> &guard,
                                                   const Refining &refining, MarkedBrick &entry,
                                                   bool has_survey, bool patches_follow) {
    const MarkedBrick listed = entry;
    if (listed.marks == 0)
        return;
    const Brick<T, Tap> brick(guard, listed.brick);
    // Only patches take marks away.
    const bool is_all_marked = listed.marks == brick.size[Y] * brick.size[X] &&
                               (patches_follow || refining.patching.held == 0);
    const unsigned marks = is_all_marked ? brick.own_runs : brick.find_marks(brick.own_runs);
    int count = sum_over_lanes(__popc(marks), WARP);
    const bool has_finite_taps = !guard.facts[brick.channel].has_non_finite;
    // What direct sums would cost, in the marks of a brick that is gathered far from the ends.
    const float cost =
        static_cast<float>(min(count, refining.gathering.most_marks)) * share_inside(guard, brick);
    const float slots = fminf(refining.slots_per_mark * cost,
                              patches_follow ? refining.patch_slots_per_brick : INFINITY);
    if (count > 0 && has_survey && has_finite_taps &&
        try_scatter(guard, refining.cell, brick, marks, slots))
        count = 0;
    if (count > 0 && patches_follow && has_finite_taps)
        vote_for_patches(guard, refining.patching, brick, static_cast<int>(cost) + 1);
    if (lane_index() > 0)
        return;
    entry.marks = count;
    if (count == 0 || patches_follow)
        return;
    guard.dense_bricks[atomicAdd(&guard.tally->dense_bricks, 1U)] = listed.brick;
    atomicAdd(&guard.tally->dense_marks, static_cast<unsigned long long>(count));
}

// A sum with a term that is not finite does not depend on its finite terms. Where a tap is not
// finite, every output has been computed by the definition already.
template <class T, class Tap>
static __device__ __forceinline__ void add_non_finite(const Guarded<T, Tap> &guard,
                                                      const CellShape &cell, int number) {
    const Brick<T, Tap> brick(guard, number);
    if (brick.is_empty() || guard.facts[brick.channel].has_non_finite)
        return;
    Scatter<T, Tap, true> scatter(guard, cell, brick);
    if (!scatter.add_terms())
        return;
    const Activation activation = guard.activations.of(brick.channel);
    brick.for_each_result(brick.own_runs, [&](int run, T &result) {
        SumOf<T> sum = scatter.sums[run];
        if (is_finite(sum))
            return;
        if constexpr (Traits<T>::COMPLEX)
            sum = {isfinite(sum.re) ? result.re : sum.re, isfinite(sum.im) ? result.im : sum.im};
        result = guard.finished(sum, activation);
    });
}

template <class T, class Tap>
static __global__ void __launch_bounds__(PATCH_THREADS,
                                         sizeof(RealOf<T>) < sizeof(double) ? REFINE_BLOCKS : 1)
    refine_outputs(const __grid_constant__ Guarded<T, Tap> guard,
                   const __grid_constant__ Refining refining) {
    wait_for_previous_kernel();
    const Tally &tally = *guard.tally;
    if (tally.marks == 0 && !tally.has_non_finite)
        return;
    Phases phases(*guard.tally);
    const bool has_survey =
        tally.has_non_finite ||
        static_cast<float>(smaller(static_cast<int64_t>(tally.marks),
                                   int64_t{tally.marked_bricks} * refining.gathering.most_marks)) *
                refining.slots_per_mark >
            refining.survey_slots;
    phases.for_warps(has_survey ? refining.cells : 0,
                     [&](int cell) { survey_cell(guard, refining.cell, cell); });
#pragma unroll 1
    for (int patches_follow = has_survey && refining.patching.held > 0; patches_follow >= 0;
         patches_follow--) {
        phases.for_warps(static_cast<int>(tally.marked_bricks), [&](int entry) {
            route_brick(guard, refining, guard.marked_bricks[entry], has_survey, patches_follow);
        });
        if constexpr (sizeof(RealOf<T>) < sizeof(double))
            if (patches_follow)
                convolve_patches(phases, guard, refining.patching);
    }

    const auto dense = static_cast<int>(tally.dense_bricks);
    const int part_bits = refining.gathering.part_bits_for(dense, tally.dense_marks);
    phases.for_warps(dense << part_bits, [&](int task) {
        Gather<T, Tap>(guard, refining.gathering, guard.dense_bricks[task >> part_bits])
            .sum_part(task & ((1 << part_bits) - 1), part_bits);
    });

    const int warps = tally.has_non_finite ? min(2 * Phases::warps() - 1, guard.all_bricks) : 0;
    phases.for_warps(warps, [&](int warp) {
        for_each_wanted(
            warp, warps, guard.all_bricks,
            [&](int brick) {
                const int block = guard.block_of_group(guard.bricks.total.quotient(brick));
                return guard.samples_report(block).has_non_finite != 0;
            },
            [&](int brick) { add_non_finite(guard, refining.cell, brick); });
    });
}

#endif
