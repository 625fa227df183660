// Dense and grouped layers as an implicit GEMM on Hopper's warpgroup tensor cores (wgmma).
//
//                    terms              columns           columns
//               [           ]         [         ]       [         ]
//          rows [  samples  ]    x    [  taps   ]   =   [  sums   ]
//               [           ]         [         ]       [         ]
//                 registers          shared memory       registers
//
// The copy engine (TMA) streams the prepared taps through a ring of slots, a stage at a time. The
// samples never pass through shared memory: each thread fetches the next stage's while the tensor
// cores work on this one, and the first cache serves the taps that overlap. So every layout, step
// and dilation takes the same path. Warpgroups wait only for the ring and not for each other, so
// one multiplies while another fetches or stores.
//
// Where rows are too few for the multiprocessors, blocks share out the terms too (split-K). And an
// input that is read many times may first be copied to the layout that is quickest to fetch.
//
// A float is split into two TF32 numbers, with three products for one. Tensor cores truncate their
// sums, so those of floats move to a total after each stage. warpgroup.h defines the terms.
#include "internal/cuda/warpgroup.cuh"

#include "direct/cuda/warpgroup/filter.cuh"
#include "direct/cuda/warpgroup/repack.cuh"
#include "direct/cuda/warpgroup/results.cuh"

// The block's ring of slots. Its stages are counted on through all its tiles of rows.
class Ring {
  public:
    __device__ __forceinline__ Ring(const Product &product, char *shared, const char *taps,
                                    int tiles)
        : product(product), shared(shared), taps(taps),
          filled(reinterpret_cast<RoundBarrier *>(shared + product.slots * product.slot_bytes)),
          to_copy(stays() ? product.stages : int64_t{tiles} * product.stages) {}

    // For one thread. A barrier of the block must follow.
    __device__ __forceinline__ void start(int warps) {
#pragma unroll 1
        for (int i = 0; i < product.slots; i++) {
            filled[i].start(1);
            filled[MAX_SLOTS + i].start(warps);
        }
        publish_barriers();
#pragma unroll 1
        for (int i = 0; i < product.slots && to_copy > 0; i++)
            copy_next(i);
    }

    // Waits for the current stage's taps. The first thread also refills the slot of the stage
    // before last, which leaves the other warpgroups time to finish with it.
    __device__ __forceinline__ const char *acquire() {
        if (thread_index() == 0 && to_copy > 0 && (round > 0 || slot >= LAG)) {
            const int old = slot >= LAG ? slot - LAG : slot - LAG + product.slots;
            filled[MAX_SLOTS + old].wait(round - (slot < LAG));
            copy_next(old);
        }
        __syncwarp();
        filled[slot].wait(stays() ? 0 : round);
        return shared + slot * product.slot_bytes;
    }

    // Once the warp's products have finished.
    __device__ __forceinline__ void release() {
        if (thread_index() % WARP == 0 && !stays())
            filled[MAX_SLOTS + slot].arrive();
        round += ++slot == product.slots;
        slot = slot == product.slots ? 0 : slot;
    }

  private:
    static constexpr int LAG = 2;
    const Product &product;
    char *shared;
    const char *taps;
    RoundBarrier *filled; // of each slot, and from MAX_SLOTS on whether it has been emptied
    int64_t to_copy;
    int next_stage = 0, slot = 0, round = 0;

    __device__ __forceinline__ bool stays() const { return product.slots == product.stages; }

    __device__ __forceinline__ void copy_next(int into) {
        filled[into].arrive_after_copy(shared + into * product.slot_bytes,
                                       taps + int64_t{next_stage} * product.slot_bytes,
                                       product.slot_bytes);
        next_stage = next_stage + 1 == product.stages ? 0 : next_stage + 1;
        to_copy--;
    }
};

// A thread's samples of one stage, as the four operands of its products.
template <olaconv_dtype DTYPE>
struct StageSamples {
    unsigned high[4][4], low[4][4];

    template <class Fetcher>
    __device__ __forceinline__ explicit StageSamples(const Fetcher &fetcher) : high(), low() {
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                high[quarter][i] = fetcher.word(i % 2, 2 * quarter + i / 2);
                if constexpr (DTYPE == OLACONV_F32)
                    split_float(high[quarter][i], high[quarter][i], low[quarter][i]);
            }
            pin(high[quarter]);
            if constexpr (DTYPE == OLACONV_F32)
                pin(low[quarter]);
        }
    }

    // The small products come first, so that their bits are not truncated one by one.
    template <int COUNT>
    __device__ __forceinline__ void multiply(float (&sums)[COUNT], const char *taps,
                                             bool adds) const {
        pin(sums);
        start_products();
        if constexpr (DTYPE == OLACONV_F32) {
#pragma unroll
            for (int quarter = 0; quarter < 4; quarter++) {
                add_warpgroup_product<DTYPE>(sums, low[quarter], taps, quarter, quarter > 0);
                add_warpgroup_product<DTYPE>(sums, high[quarter], taps + 2 * COUNT * STAGE_BYTES,
                                             quarter, true);
            }
        }
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++)
            add_warpgroup_product<DTYPE>(sums, high[quarter], taps, quarter,
                                         adds || quarter > 0 || DTYPE == OLACONV_F32);
        finish_products(sums);
    }
};

// Code for another architecture allows no warpgroup, which is how `create` tells.
template <olaconv_dtype DTYPE, int COLUMNS, Fetching FETCHING, class T>
static __global__ void
__launch_bounds__(HAS_WARPGROUPS
                      ? most_warpgroups(DTYPE == OLACONV_F32, COLUMNS, FETCHING) * WARPGROUP_THREADS
                      : WARP,
                  1) multiply_rows(const __grid_constant__ ProductArguments<T> arguments) {
    if constexpr (HAS_WARPGROUPS) {
        const Product &product = arguments.product;
        char *const shared = dynamic_shared() + -shared_address(dynamic_shared()) % SLOT_ALIGNMENT;
        auto walker = static_cast<int>(blockIdx.x);
        Slice slice = {arguments.slices.take(walker), 0, 0};
        const char *const taps =
            arguments.slots + int64_t{slice.group} * product.stages * product.slot_bytes;
        slice.part = arguments.parts.take(slice.group);
        slice.tile = arguments.column_tiles.take(slice.group);
        const int warps = static_cast<int>(blockDim.x) / WARP, tile_rows = 16 * warps,
                  pitch = tile_rows * product.walkers;
        const int tiles = (product.rows - walker * tile_rows + pitch - 1) / pitch;

        SampleFetcher<T, FETCHING> fetcher(arguments, shared, slice);
        const ResultWriter<DTYPE, COLUMNS, T> writer(arguments, shared, slice, taps);
        Ring ring(product, shared, taps, tiles);
        int row = walker * tile_rows + thread_index() / WARP * 16 + thread_index() % WARP / 4;
        fetcher.write_table();
        fetcher.move_to(row);
        wait_for_previous_kernel();
        if (thread_index() == 0)
            ring.start(warps);
        writer.load_biases();
        __syncthreads();

        fetcher.fetch(0);
        float sums[COLUMNS / 2] = {};
#pragma unroll 1
        for (int left = tiles; left > 0; left--, row += pitch) {
            float totals[COLUMNS / 2] = {};
#pragma unroll 1
            for (int stage = 0; stage < product.stages; stage++) {
                const StageSamples<DTYPE> samples(fetcher);
                const bool is_last = stage + 1 == product.stages;
                if (is_last)
                    fetcher.move_to(row + pitch);
                fetcher.fetch(is_last ? 0 : stage + 1);
                samples.multiply(sums, ring.acquire(), stage > 0);
                ring.release();
                if constexpr (DTYPE == OLACONV_F32)
#pragma unroll
                    for (int i = 0; i < COLUMNS / 2; i++)
                        totals[i] += sums[i];
            }
            writer.write(DTYPE == OLACONV_F32 ? totals : sums, row);
        }
    }
}

template <olaconv_dtype DTYPE, class T>
static olaconv_status multiply(const ProductArguments<T> &arguments, cudaStream_t stream) {
    static constexpr void (*kernels[][2])(ProductArguments<T>) = {
        {multiply_rows<DTYPE, NARROW_TILE, FETCH_VECTORS, T>,
         multiply_rows<DTYPE, WIDE_TILE, FETCH_VECTORS, T>},
        {multiply_rows<DTYPE, NARROW_TILE, FETCH_ELEMENTS, T>,
         multiply_rows<DTYPE, WIDE_TILE, FETCH_ELEMENTS, T>},
        {multiply_rows<DTYPE, NARROW_TILE, FETCH_SLOWLY, T>, nullptr}};
    const Product &product = arguments.product;
    const bool is_aligned =
        aligned_length(arguments.source.data, VECTOR_LENGTH<T>) == VECTOR_LENGTH<T>;
    const Fetching fetching =
        product.fetching == FETCH_VECTORS && !is_aligned ? FETCH_ELEMENTS : product.fetching;
    const int64_t warpgroups = smaller(
        product.warpgroups, most_warpgroups(DTYPE == OLACONV_F32, product.columns, fetching));
    const int64_t bytes =
        larger(product.least_shared_bytes,
               product_shared_bytes(&product,
                                    fetching == FETCH_VECTORS ? size_t{VECTOR_BYTES} : sizeof(T)));
    return launch(kernels[fetching][product.columns == WIDE_TILE],
                  {int64_t{product.walkers} * arguments.slices.value,
                   static_cast<int>(warpgroups) * WARPGROUP_THREADS, static_cast<int>(bytes), true},
                  stream, arguments);
}

template <olaconv_dtype DTYPE, class T>
static olaconv_status run_as(Job job) {
    const auto product = parameters_of<Product>(job.candidate);
    const Geometry problem = kernels_problem(job.geometry, &product);
    if (product.is_repacked) {
        TRY(repack_input<T>(job, problem));
        job.input = job.workspace;
        job.geometry = &problem;
    }
    auto *const sums = static_cast<float *>(job.workspace) + repacked_bytes(&problem, &product) / 4;
    const ProductArguments<T> arguments(job, problem, sums);
    TRY(multiply<DTYPE>(arguments, job.stream));
    return product.parts > 1 ? finish_parts<DTYPE>(arguments, job.stream) : OLACONV_OK;
}

static olaconv_status run(const Job *job) {
    const olaconv_dtype dtype = job->geometry->input_dtype;
    return dtype == OLACONV_F16    ? run_as<OLACONV_F16, Half>(*job)
           : dtype == OLACONV_BF16 ? run_as<OLACONV_BF16, Half>(*job)
                                   : run_as<OLACONV_F32, float>(*job);
}

static olaconv_status create(const Geometry *, Candidate *, void **) {
    cudaFuncAttributes built = {};
    TRY(cuda_status(
        cudaFuncGetAttributes(&built, multiply_rows<OLACONV_F16, NARROW_TILE, FETCH_VECTORS, Half>),
        "load a kernel"));
    return built.maxThreadsPerBlock >= WARPGROUP_THREADS
               ? OLACONV_OK
               : FAIL(OLACONV_ERROR_UNAVAILABLE,
                      "this build has no code for sm_90a; set gpu_architectures");
}

static olaconv_status prepare_filter(const FilterJob *job) {
    return is_half(job->geometry->input_dtype) ? prepare_slots<Half>(*job)
                                               : prepare_slots<float>(*job);
}

extern "C" const Solver cuda_warpgroup_solver = {
    .name = "cuda-warpgroup",
    .summary = "dense layers on Hopper's warpgroup tensor cores",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = warpgroup_takes,
    .propose = propose_products,
    .price = price_product,
    .create = create,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_SMOOTH_ACTIVATION,
};
