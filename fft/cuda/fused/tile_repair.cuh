// An FFT spreads one NaN or infinity over its whole tile. The plane kernels recompute such a tile's
// results by direct sums themselves, because a separate repair kernel would add up to a third to
// their time. Any one of a thread's points reveals the problem, so finite data costs only one test
// and one barrier.
#ifndef OLACONV_FFT_CUDA_FUSED_TILE_REPAIR_CUH
#define OLACONV_FFT_CUDA_FUSED_TILE_REPAIR_CUH

#include "fft/cuda/fused/tile.cuh"
#include "internal/cuda/repair.cuh"

template <class T>
class TileRepair {
  public:
    explicit TileRepair(const Job &job)
        : real_taps(job), own_taps(job), has_real_taps(!is_complex(job.geometry->tap_dtype)) {}

    // The block, which is one thread group with one filter, must call this after its stores.
    __device__ __forceinline__ void run(const FusedArguments<T> &fused, bool is_non_finite) const {
        if (!__syncthreads_or(is_non_finite))
            return;
        // The tile is located again here, because keeping it would hold registers all through the
        // transforms.
        const FusedTile<T> tile(fused, unhoisted(static_cast<int>(blockIdx.x)));
        const int width = tile.outputs(X);
        for_each_in_block(width * tile.outputs(Y), [&](int result) {
            const OutputIndex place = tile.index_at(result / width, result % width);
            if (Traits<T>::COMPLEX && has_real_taps)
                real_taps.repair(place);
            else
                own_taps.repair(place);
        });
    }

  private:
    Repairer<T, RealOf<SumOf<T>>> real_taps; // for complex data only
    Repairer<T, SumOf<T>> own_taps;
    bool has_real_taps;
};

// Each kernel is also built without repair, because even unused repair code slows it by 3%.
struct NoRepair {
    template <class T>
    __device__ __forceinline__ void run(const FusedArguments<T> &, bool) const {}
};

#endif
