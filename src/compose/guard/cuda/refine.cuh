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

constexpr int SURVEY_SLOTS = 40; // for each sample
constexpr int REFINE_BLOCKS = 2; // in a multiprocessor

struct Refining {
    CellShape cell;
    Gathering gathering;
    Patching patching;
    int64_t cells;
    float slots_per_mark, survey_slots;
    float patch_slots_per_brick;

    Refining(const Job &job, const GuardLayout &layout, const PatchShape &patch)
        : cell(layout.cells), gathering(*job.geometry), patching(job, patch),
          cells(job.geometry->batch * job.geometry->groups * job.geometry->input_channels *
                layout.cells.in_map),
          slots_per_mark(GATHER_SLOTS * static_cast<float>(terms_in_sum(job.geometry))),
          survey_slots(static_cast<float>(cells * CELL_SEGMENTS * WARP * SURVEY_SLOTS)),
          patch_slots_per_brick(slots_per_mark *
                                static_cast<float>(patch.least_marks * layout.patches.in_map) /
                                static_cast<float>(layout.bricks.in_map)) {}
};

// Returns a bit for each run in which this lane's output is marked.
template <class T, class Tap>
static __device__ __forceinline__ unsigned find_marks(const Guarded<T, Tap> &guard,
                                                      const OutputBox &brick) {
    unsigned marks = 0;
#pragma unroll
    for (int run = 0; run < BRICK_RUNS; run++) {
        const OutputIndex place = guard.output_in(brick, run, lane_index());
        if (guard.holds(brick, place) && guard.is_mark(guard.result_at(place)))
            marks |= 1U << run;
    }
    return marks;
}

// False if it would take more than so many instructions.
template <class T, class Tap>
static __device__ __forceinline__ bool try_scatter(const Guarded<T, Tap> &guard,
                                                   const CellShape &cell, const OutputBox &brick,
                                                   unsigned marks, float slots) {
    const float most = slots / (SCATTER_SLOTS * int{BRICK_OUTPUTS});
    Scatter<T, Tap, false> scatter(guard, cell, brick);
    const float samples = scatter.samples_to_visit(most);
    if (samples > most)
        return false;
    if (samples > 0)
        scatter.add_terms();
#pragma unroll
    for (int run = 0; run < BRICK_RUNS; run++)
        if (marks >> run & 1)
            guard.store_sum(guard.output_in(brick, run, lane_index()), scatter.sums[run]);
    return true;
}

// Scatters a brick's samples if they are few. Otherwise it asks for the patches, or after those for
// direct sums.
template <class T, class Tap>
static __device__ __forceinline__ void route_brick(const Guarded<T, Tap> &guard,
                                                   const Refining &refining, MarkedBrick &listed,
                                                   bool has_survey, bool patches_follow) {
    if (listed.marks == 0)
        return;
    const OutputBox brick = guard.output_box(guard.bricks, listed.brick);
    const unsigned marks = find_marks(guard, brick);
    int count = sum_over_lanes(__popc(marks), WARP);
    const bool has_finite_taps = !guard.facts[brick.channel].has_non_finite;
    const float slots = fminf(refining.slots_per_mark * static_cast<float>(count),
                              patches_follow ? refining.patch_slots_per_brick : INFINITY);
    if (count > 0 && has_survey && has_finite_taps &&
        try_scatter(guard, refining.cell, brick, marks, slots))
        count = 0;
    if (count > 0 && patches_follow && has_finite_taps)
        vote_for_patches(guard, refining.patching, brick, count);
    if (lane_index() > 0)
        return;
    listed.marks = count;
    if (count > 0 && !patches_follow)
        guard.dense_bricks[atomicAdd(&guard.tally->dense_bricks, 1U)] = listed.brick;
}

// A sum with a term that is not finite does not depend on its finite terms. Where a tap is not
// finite, every output has been computed by the definition already.
template <class T, class Tap>
static __device__ __forceinline__ void add_non_finite(const Guarded<T, Tap> &guard,
                                                      const CellShape &cell, int64_t number) {
    const OutputBox brick = guard.output_box(guard.bricks, number);
    Scatter<T, Tap, true> scatter(guard, cell, brick);
    if (!scatter.add_terms() || guard.facts[brick.channel].has_non_finite)
        return;
#pragma unroll
    for (int run = 0; run < BRICK_RUNS; run++) {
        const OutputIndex place = guard.output_in(brick, run, lane_index());
        SumOf<T> sum = scatter.sums[run];
        if (!guard.holds(brick, place) || is_finite(sum))
            continue;
        if constexpr (Traits<T>::COMPLEX)
            sum = {isfinite(sum.re) ? guard.result_at(place).re : sum.re,
                   isfinite(sum.im) ? guard.result_at(place).im : sum.im};
        guard.store_sum(place, sum);
    }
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
        static_cast<float>(tally.marks) * refining.slots_per_mark > refining.survey_slots;
    phases.for_warps(has_survey ? refining.cells : 0,
                     [&](int64_t cell) { survey_cell(guard, refining.cell, cell); });
#pragma unroll 1
    for (int patches_follow = has_survey && refining.patching.held > 0; patches_follow >= 0;
         patches_follow--) {
        phases.for_warps(tally.marked_bricks, [&](int64_t entry) {
            route_brick(guard, refining, guard.marked_bricks[entry], has_survey, patches_follow);
        });
        if constexpr (sizeof(RealOf<T>) < sizeof(double))
            if (patches_follow)
                convolve_patches(phases, guard, refining.patching);
    }
    const int parts = refining.gathering.parts;
    phases.for_warps(int64_t{tally.dense_bricks} * parts, [&](int64_t task) {
        Gather<T, Tap>(guard, refining.gathering, guard.dense_bricks[task / parts])
            .sum_part(static_cast<int>(task % parts));
    });
    phases.for_warps(tally.has_non_finite ? guard.maps * guard.bricks.in_map : 0,
                     [&](int64_t brick) { add_non_finite(guard, refining.cell, brick); });
}

#endif
