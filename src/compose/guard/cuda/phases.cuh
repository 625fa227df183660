// Lets one kernel run in *phases*, each of which sees all that the earlier ones wrote.
//
// How many phases there are depends on the data, and the host must not wait to learn it. Separate
// kernels would each cost a launch, even when there is nothing to do. A plain barrier across the
// grid would hang unless all blocks were resident. So a phase is cut into shares, and blocks draw
// tickets for them in order. A block then waits only for shares that running blocks hold.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_PHASES_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_PHASES_CUH

#include "src/compose/guard/cuda/state.cuh"

// All threads of the grid must run the same phases, with the same numbers of tasks. A block may
// start after they have ended, so those numbers must come from values that never change again.
class Phases {
  public:
    static constexpr int SHARED_BYTES = VECTOR_BYTES;

    __device__ __forceinline__ explicit Phases(Tally &tally) : tally(tally), ticket(draw()) {}

    static __device__ __forceinline__ int warps() {
        return static_cast<int>(gridDim.x * (blockDim.x / WARP));
    }

    // A whole block does each task.
    template <class Work>
    __device__ __forceinline__ void for_blocks(int tasks, Work work) {
        constexpr int SHARES_PER_BLOCK = 4;
        const int shares = min(tasks, SHARES_PER_BLOCK * static_cast<int>(gridDim.x));
        if (shares == 0)
            return;
        const unsigned first = end;
        for (end += shares; ticket < end; ticket = draw()) {
#pragma unroll 1
            for (auto task = static_cast<int>(ticket - first); task < tasks; task += shares)
                work(task);
            __syncthreads();
            if (thread_index() == 0) {
                __threadfence();
                atomicAdd(&tally.finished, 1U);
            }
        }
        if (thread_index() == 0)
            wait_for_count(&tally.finished, end);
        __syncthreads();
    }

    // A whole warp does each task.
    template <class Work>
    __device__ __forceinline__ void for_warps(int tasks, Work work) {
        const auto warps = static_cast<int>(blockDim.x / WARP);
        for_blocks((tasks + warps - 1) / warps, [&](int batch) {
            const int task = batch * warps + warp_index();
            if (task < tasks)
                work(task);
        });
    }

  private:
    Tally &tally;
    unsigned ticket, end = 0;

    __device__ __forceinline__ unsigned draw() const {
        unsigned &drawn = *shared_at<unsigned>(0);
        if (thread_index() == 0)
            drawn = atomicAdd(&tally.tickets, 1U);
        __syncthreads();
        return drawn;
    }
};

#endif
