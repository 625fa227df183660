// Float32 layers on tensor cores, at float32 accuracy.
//
// Tensor cores round their operands to TF32's 11 bits. So each operand is split into a high part of
// 11 bits and the rest, and three products stand for one: high x high, high x low and low x high.
// TF32 has float32's exponents, so this works at any scale. Tensor cores also truncate their sums,
// so those stay short and are added up by ordinary arithmetic.
//
// A warp multiplies the matrices of tensor_lines.cuh by the samples of 16 workers. A lane keeps a
// window of two lines in registers and slides it along the filter, so each sample is loaded and
// split once for all the taps along X.
#include "direct/cuda/tensor_lines.cuh"
#include "direct/cuda/tile_loop.cuh"
#include "direct/cuda/tile_store.cuh"

using Arguments = TileArguments<float, float>;
constexpr int PIXELS = VECTOR_LENGTH<float>;

struct alignas(16) WorkerRecord {
    Share share;
    int first_sample;
};
static_assert(sizeof(WorkerRecord) == WORKER_RECORD_BYTES);

// A lane's part of four products, whose columns are 8 workers at pixels 0, VECTORS, 2 * VECTORS and
// 3 * VECTORS. Lane 4 * g + t holds row g of columns 2 * t and 2 * t + 1, then row g + 8 of the
// same.
struct Fragment {
    float at[PIXELS][4];
};

// Neighbouring columns are 64 bytes apart, which suits both the banks and the stores.
template <int VECTORS>
static __device__ __forceinline__ int worker_in_column(int column) {
    return VECTORS == 1 ? column / 2 + column % 2 * 4
                        : column / 4 * 4 + column / 2 % 2 + column % 2 * 2;
}

// One batch of lines under a strip of the filter.
struct Batch {
    const TapMatrix *matrices;
    const int *lines; // bytes from a worker's first sample
    int samples_at;   // added to a worker's first sample
    int width;
};

// With HALVES of 1, only the batch's first four lines.
template <int VECTORS, int HALVES>
static __device__ __forceinline__ Fragment multiply(const Batch &batch, int first_sample) {
    const int lane = thread_index() % WARP;
    const Vector<float> *lines[HALVES];
#pragma unroll
    for (int half = 0; half < HALVES; half++)
        lines[half] = shared_at<Vector<float>>(batch.samples_at + first_sample +
                                               batch.lines[lane % 4 + 4 * half]);

    Fragment large = {}, small = {};
    Vector<float> loaded[HALVES];
    constexpr int REACH = (PIXELS - 1) * VECTORS;
    float high[SWEEP_WIDTH + REACH][HALVES], low[SWEEP_WIDTH + REACH][HALVES];
#pragma unroll
    for (int tap = 0; tap < SWEEP_WIDTH; tap++) {
#pragma unroll
        for (int x = tap == 0 ? 0 : tap + REACH; x <= tap + REACH; x++)
#pragma unroll
            for (int half = 0; half < HALVES; half++) {
                if (x % PIXELS == 0)
                    loaded[half] = lines[half][x / PIXELS];
                split_for_tf32(loaded[half].at[x % PIXELS], high[x][half], low[x][half]);
            }
        const auto taps =
            *reinterpret_cast<const Pack<float, 2 * HALVES> *>(&batch.matrices[tap].lane[lane]);
        float high_taps[2 * HALVES], low_taps[2 * HALVES];
#pragma unroll
        for (int i = 0; i < 2 * HALVES; i++)
            split_for_tf32(taps.at[i], high_taps[i], low_taps[i]);
#pragma unroll
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            add_matrix_product(small.at[pixel], high_taps, low[tap + pixel * VECTORS]);
            add_matrix_product(large.at[pixel], high_taps, high[tap + pixel * VECTORS]);
        }
#pragma unroll
        for (int pixel = 0; pixel < PIXELS; pixel++)
            add_matrix_product(small.at[pixel], low_taps, high[tap + pixel * VECTORS]);
        if (tap + 1 == batch.width)
            break;
    }
#pragma unroll
    for (int pixel = 0; pixel < PIXELS; pixel++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            large.at[pixel][i] += small.at[pixel][i];
    return large;
}

// Splitting turns an infinity into NaN, and a matrix's zeros carry a NaN beyond the filter's
// footprint. So wherever a sum is not finite, it is taken again by the definition.
template <int VECTORS>
static __device__ __forceinline__ void add_plainly(Fragment &sums, const Batch &batch,
                                                   const WorkerRecord *workers) {
    const int lane = thread_index() % WARP;
    sums = {};
#pragma unroll 1
    for (int index = 0; index < LINE_BATCH * batch.width; index++) {
        const int line = index % LINE_BATCH, x = index / LINE_BATCH;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float tap = batch.matrices[x].at(lane / 4 + i / 2 * 8, line);
            const float *samples = shared_at<float>(
                batch.samples_at + batch.lines[line] +
                workers[worker_in_column<VECTORS>(lane % 4 * 2 + i % 2)].first_sample);
#pragma unroll
            for (int pixel = 0; pixel < PIXELS; pixel++)
                if (__float_as_uint(tap) != NO_TAP)
                    sums.at[pixel][i] += samples[x + pixel * VECTORS] * tap;
        }
    }
}

template <int VECTORS>
static __device__ __forceinline__ void add_batch(Fragment &sums, const Batch &batch, bool is_half,
                                                 const WorkerRecord *workers) {
    const int first_sample =
        workers[worker_in_column<VECTORS>(thread_index() % WARP / 4)].first_sample;
    Fragment part = is_half ? multiply<VECTORS, 1>(batch, first_sample)
                            : multiply<VECTORS, 2>(batch, first_sample);

    float probe = 0;
#pragma unroll
    for (int pixel = 0; pixel < PIXELS; pixel++)
        probe += (part.at[pixel][0] + part.at[pixel][1]) + (part.at[pixel][2] + part.at[pixel][3]);
    if (!isfinite(probe))
        add_plainly<VECTORS>(part, batch, workers);
    __syncwarp();
#pragma unroll
    for (int pixel = 0; pixel < PIXELS; pixel++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            sums.at[pixel][i] += part.at[pixel][i];
}

template <int VECTORS>
static __device__ __forceinline__ void add_stage(Fragment (&sums)[2], const Arguments &tile,
                                                 const WorkerRecord *workers, int buffer,
                                                 int first_row) {
    const Tiling &tiling = tile.tiling;
    const int taps = tiling.matrices;
    const int samples_at = buffer * tiling.samples_bytes + first_row * tile.sample_pitch;
    const TapMatrix *const matrices =
        shared_at<TapMatrix>(tiling.taps_at + buffer * tile.tap_buffer_bytes);
#pragma unroll 1
    for (int line = 0; line < tiling.lines; line += LINE_BATCH)
#pragma unroll 1
        for (int left = 0; left < taps; left += SWEEP_WIDTH) {
            const Batch batch = {matrices + (line / LINE_BATCH * taps + left),
                                 shared_at<int>(tiling.lines_at) + line,
                                 samples_at + left * int{sizeof(float)},
                                 taps - left < SWEEP_WIDTH ? taps - left : SWEEP_WIDTH};
#pragma unroll
            for (int eight = 0; eight < 2; eight++)
                add_batch<VECTORS>(sums[eight], batch, line + LINE_BATCH / 2 >= tiling.lines,
                                   workers + 8 * eight);
        }
}

template <int VECTORS, int WIDTH>
static __device__ __forceinline__ void store_sums(const Fragment (&sums)[2], const Arguments &tile,
                                                  float *origin, const WorkerRecord *workers,
                                                  int first_row) {
    const int lane = thread_index() % WARP;
    const auto channel_stride = static_cast<int>(tile.output_tile.extent[CHANNEL].stride);
#pragma unroll
    for (int half = 0; half < 2; half++) {
        int row = lane / 4 + (VECTORS == 1 ? half * 8 : 0);
        const int channel = tile.set_channels.take(row);
        row += first_row;
        float *const first =
            settled(origin + (row * tile.output_row_stride + channel * channel_stride));
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int eight = i / 2, column = i % 2;
            const Share share =
                workers[8 * eight + worker_in_column<VECTORS>(lane % 4 * 2 + column)].share;
            Vector<float> vector;
#pragma unroll
            for (int x = 0; x < PIXELS; x++)
                vector.at[x] = VECTORS == 1 ? sums[eight].at[x][2 * half + column]
                                            : sums[eight].at[2 * half + x / 2][x % 2 * 2 + column];
            if (row < share.rows && channel < share.channels)
                store_vector<WIDTH>(tile, first + share.offset, share, row,
                                    VECTORS == 1 ? 0 : half * PIXELS, vector);
        }
    }
}

static __device__ __forceinline__ void describe_lines(const Arguments &tile) {
    const Tiling &tiling = tile.tiling;
    const int count = (tiling.lines + LINE_BATCH - 1) / LINE_BATCH * LINE_BATCH;
#pragma unroll 1
    for (int index = tiling.threads - 1 - thread_index(); index < count; index += tiling.threads) {
        const Line line(tiling, tile.filter_taps[Z], min(index, tiling.lines - 1));
        shared_at<int>(tiling.lines_at)[index] = staged_row_at<float>(
            tiling, line.channel, line.depth, line.phase_y, line.phase_x, line.row);
    }
}

template <int VECTORS>
static __global__ void __launch_bounds__(TENSOR_RESIDENT_THREADS, 1)
    correlate_on_tensor_cores(const __grid_constant__ Arguments tile) {
    const Tiling &tiling = tile.tiling;
    const int lane = thread_index() % WARP, first_worker = thread_index() / WARP * WARP_WORKERS;
    WorkerRecord *const workers = shared_at<WorkerRecord>(tiling.workers_at) + first_worker;
    if (lane < WARP_WORKERS) // a worker that only fills out the warp repeats the last one
        workers[lane].first_sample =
            first_places(tile, min(first_worker + lane, tiling.workers - 1)).sample;
    describe_lines(tile);

    Fragment sums[2] = {};
    for_each_stage(tile, [&](const TileRecord &record, int stage, int buffer) {
        if (stage == 0 && record.new_output_tables) {
            if (lane < WARP_WORKERS)
                workers[lane].share = share_of(tile, record, first_worker + lane);
            __syncwarp();
        }
#pragma unroll 1
        for (int row = 0; row < tiling.axis[Y].outputs; row += tile.pass_rows) {
            if (stage == 0)
                sums[0] = sums[1] = {};
            add_stage<VECTORS>(sums, tile, workers, buffer, row);
            if (stage + 1 < tiling.stages)
                return;
            with_length<PIXELS>(record.store_length, [&]<int WIDTH>() {
                store_sums<VECTORS, WIDTH>(sums, tile, tile.output + record.output_offset, workers,
                                           row);
            });
        }
    });
}

static olaconv_status create(const Geometry *, Candidate *, void **) {
    return require_tf32(correlate_on_tensor_cores<1>, OLACONV_ERROR_UNAVAILABLE);
}

static olaconv_status prepare_filter(const FilterJob *job) {
    const int64_t count = job->candidate->filter_bytes / int64_t{sizeof(float)};
    return launch(pack_matrices, strided_grid(count), job->stream, *job->geometry,
                  tiling_of(job->geometry, job->candidate), Weights<float>(*job),
                  static_cast<float *>(job->prepared), count);
}

static olaconv_status run(const Job *job) {
    const Tiling tiling = tiling_of(job->geometry, job->candidate);
    return launch_tiles(tiling.shape.vectors == 1 ? correlate_on_tensor_cores<1>
                                                  : correlate_on_tensor_cores<2>,
                        *job, tiling);
}

extern "C" const Solver cuda_tensor_solver = {
    .name = "cuda-tensor",
    .summary = "float32 layers as split products on tensor cores",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = nullptr,
    .propose = propose_tensor_tilings,
    .create = create,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
