// Converts reals between any two types and layouts, as copying.h describes. Where the two tensors
// want the threads in different orders, whole runs change hands through shared memory.
#include "internal/cuda/block.cuh"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/runs.cuh"
#include "runtime/cuda/launch.cuh"
#include "src/compose/copying.h"

template <class T>
struct CopyArguments {
    Copying plan;
    Divisor count[DIMENSIONS], lanes, stretch;
    int run_pitch;
    const char *input;
    olaconv_dtype input_dtype;
    char *output;
    RunStorer<T> storer;

    CopyArguments(const Job &job, const Copying &copying)
        : plan(copying), lanes(plan.lanes), stretch(plan.stretch),
          run_pitch(odd_pitch(RUN, job.geometry->sum_dtype)),
          input(static_cast<const char *>(job.input)), input_dtype(job.geometry->input_dtype),
          output(static_cast<char *>(job.output)), storer(*job.geometry) {
        for (int i = 0; i < DIMENSIONS; i++)
            count[i] = Divisor(plan.count[i]);
    }
};

// A thread's run in one of the two tensors.
struct CopiedRun {
    int64_t offset = 0;
    int stride, count; // of its values that exist
    int slot;          // in shared memory; an odd pitch suits both orders of the threads

    template <class T>
    __device__ __forceinline__ CopiedRun(const CopyArguments<T> &copy, Side side) {
        const Copying &plan = copy.plan;
        const Extent &lanes = plan.extent[LANES], &places = plan.extent[PLACES];
        int lane = thread_index(), place = thread_index(), rest = static_cast<int>(blockIdx.x);
        if (plan.has_lanes_inside[side])
            lane = copy.lanes.take(place);
        else
            place = copy.stretch.take(lane);
        slot = (place * (plan.lanes | 1) + lane) * copy.run_pitch;
        const int64_t own_lane = int64_t{copy.count[LANES].take(rest)} * plan.lanes + lane;
        const int64_t own_place =
            int64_t{copy.count[PLACES].take(rest)} * (plan.stretch * RUN) + place;
        const auto left = static_cast<int>(smaller(places.length - own_place, plan.stretch * RUN));
        count = own_lane < lanes.length && left > 0 ? copy.stretch.quotient(left - 1) + 1 : 0;
        stride = plan.stretch * static_cast<int>(places.stride[side]);
        offset = own_lane * lanes.stride[side] + own_place * places.stride[side];
#pragma unroll
        for (int i = PLACES + 1; i < DIMENSIONS; i++)
            if (rest > 0)
                offset += copy.count[i].take(rest) * plan.extent[i].stride[side];
    }
};

template <class T>
static __global__ void __launch_bounds__(COPY_THREADS)
    copy_runs(const __grid_constant__ CopyArguments<T> copy) {
    const CopiedRun from(copy, READ);
    T values[RUN] = {};
    wait_for_previous_kernel();
    if (from.count > 0) {
        LoadedRun<T> loaded;
        const char *const run = settled(copy.input + from.offset);
        if (from.count == RUN)
            loaded.load(run, copy.input_dtype, EvenlySpaced{from.stride});
        else
            loaded.load(run, copy.input_dtype,
                        [&](int i) { return strided(min(i, from.count - 1), from.stride); });
        loaded.widen(values, copy.input_dtype);
    }
    const CopiedRun to(copy, WRITTEN);
    if (copy.plan.has_lanes_inside[READ] != copy.plan.has_lanes_inside[WRITTEN]) {
        store_vectors(shared_at<T>(0) + from.slot, values);
        __syncthreads();
        load_vectors(values, shared_at<T>(0) + to.slot);
    }
    if (to.count > 0)
        copy.storer.store(settled(copy.output + to.offset), values, to.count,
                          EvenlySpaced{to.stride});
}

template <class T>
static olaconv_status copy_as(const Job &job, const Copying &plan) {
    const CopyArguments<T> copy(job, plan);
    const bool exchanges = plan.has_lanes_inside[READ] != plan.has_lanes_inside[WRITTEN];
    const int slots = exchanges ? plan.stretch * (plan.lanes | 1) : 0;
    return launch(
        copy_runs<T>,
        {plan.blocks, plan.lanes * plan.stretch, slots * copy.run_pitch * int{sizeof(T)}, true},
        job.stream, copy);
}

olaconv_status copy_on_gpu(const Job *job, const Copying *copying) {
    return is_double(job->geometry->sum_dtype) ? copy_as<double>(*job, *copying)
                                               : copy_as<float>(*job, *copying);
}
