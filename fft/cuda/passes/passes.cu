// Overlap-save for filters too large for a tile on chip, in a few passes over global memory.
//
// An FFT along a block's slowest axis leaves an independent complex convolution for each bin, with
// one axis fewer. A fused kernel solves those, and an inverse FFT finishes the block.
//
//        block                 workspace                  outputs
//     | | | | | |  column    bin 0 -------  inverse     | | | | | |
//     | | | | | |  FFTs      bin 1 -------  column FFTs | | | | | |
//     | | | | | |  ------->  bin 2 -------  ----------> | | | | | |
//                            fused kernel
//
// A long signal is first folded into a matrix, as in the four-step FFT. It is fast because the
// forward FFT, the product and the inverse along the last axes are one kernel, so one level takes
// three passes in all. passes.h has the data structures.
#include "fft/cuda/passes/column_kernels.cuh"
#include "runtime/error.h"

template <class T, class Point>
struct ColumnKernels {
    void (*forward)(ColumnArguments<T, Point>), (*inverse)(ColumnArguments<T, Point>);
};

template <class T, class Point>
static ColumnKernels<T, Point> column_kernels(int index) {
#define AS_KERNELS(...)                                                                            \
    {transform_columns<T, Point, __VA_ARGS__>, restore_columns<T, Point, __VA_ARGS__>},
    if constexpr (IS_SAME<Point, C128>) {
        const ColumnKernels<T, Point> kernels[] = {DOUBLE_COLUMN_KERNELS(AS_KERNELS)};
        return kernels[index];
    } else {
        const ColumnKernels<T, Point> kernels[] = {FLOAT_COLUMN_KERNELS(AS_KERNELS)};
        return kernels[index];
    }
}

template <class T, class Point>
static olaconv_status launch_pass(const Job &job, const Level &level, const Point *twiddles,
                                  bool is_forward) {
    const ColumnKernels<T, Point> chosen = column_kernels<T, Point>(level.shape.kernel);
    const ColumnArguments<T, Point> arguments(job, level, twiddles, is_forward);
    return launch(is_forward ? chosen.forward : chosen.inverse,
                  {arguments.group_count(), COLUMNS * level.shape.column_threads,
                   column_group_bytes(&level.shape, level.inner.sum_dtype), true},
                  job.stream, arguments);
}

static Job plain_job(const Geometry *geometry, const void *input, void *output, void *workspace,
                     cudaStream_t stream) {
    Job job = {};
    job.geometry = geometry;
    job.input = input;
    job.output = output;
    job.workspace = workspace;
    job.stream = stream;
    return job;
}

// The steps of one chunk, whose bins go from the `first` buffer to the `second`.
struct Chunk {
    const Decomposition &decomposition;
    const FilterParts &parts;
    const char *prepared;
    void *first, *second;
    cudaStream_t stream;
    const Reports *reports; // or null

    olaconv_status transform(const void *input) const {
        for (int depth = 0; depth < decomposition.levels; depth++)
            TRY(run_pass(depth, depth == 0 ? input : first, nullptr));
        return OLACONV_OK;
    }

    olaconv_status restore(void *output) const {
        for (int depth = decomposition.levels - 1; depth >= 0; depth--)
            TRY(run_pass(depth, nullptr, depth == 0 ? output : second));
        return OLACONV_OK;
    }

    olaconv_status run_pass(int depth, const void *input, void *output) const {
        const Level &level = decomposition.level[depth];
        Job job = plain_job(&level.outer, input, output, input ? first : second, stream);
        job.reports = depth == 0 ? reports : nullptr;
        return with_sum_type(level.outer.sum_dtype, [&]<class T>(T) {
            const auto *twiddles =
                reinterpret_cast<const PointOf<T> *>(prepared + parts.twiddles[depth]);
            return launch_pass<T>(job, level, twiddles, input != nullptr);
        });
    }
};

static const Solver &fused_solver(const Passes &passes) {
    return passes.has_planes ? cuda_fused_plane_solver : cuda_fused_line_solver;
}

static Candidate candidate_of(const FusedTiling &tiling) {
    Candidate candidate = {};
    memcpy(candidate.parameters, &tiling, sizeof tiling);
    return candidate;
}

// Lays the weights out as `packed` says: dilated, conjugated, and after their lead of zeros.
template <class T, class Tap>
static __global__ void pack_taps(Geometry geometry, Geometry packed, Weights<Tap> weights,
                                 RealOf<T> scale, T *taps) {
    for (int64_t index = first_in_grid(); index < input_count(&packed); index += grid_stride()) {
        int64_t channel = index, tap[AXES];
        bool is_tap = true;
#pragma unroll
        for (int axis = X; axis >= Z; axis--) {
            const int64_t length = packed.axis[axis].input;
            tap[axis] = tap_at(&geometry.axis[axis], take_digit(channel, length) - length +
                                                         filter_extent(&geometry.axis[axis]));
            is_tap = is_tap && tap[axis] >= 0;
        }
        const Tap value =
            is_tap ? conjugate(weights.at(channel, 0, tap[Z], tap[Y], tap[X])) * scale : Tap{};
        if constexpr (Traits<T>::COMPLEX)
            taps[index] = as_complex(value);
        else
            taps[index] = value;
    }
}

static olaconv_status write_taps(const FilterJob &job, const Geometry &packed, int gain,
                                 void *taps) {
    return with_sum_and_tap_types(*job.geometry, [&]<class T, class Tap>(T, Tap) {
        return launch(pack_taps<T, Tap>, strided_grid(input_count(&packed)), job.stream,
                      *job.geometry, packed, Weights<Tap>(job), 1 / static_cast<RealOf<T>>(gain),
                      static_cast<T *>(taps));
    });
}

static olaconv_status prepare_twiddles(const Level &level, void *table, cudaStream_t stream) {
    return with_sum_type(level.inner.sum_dtype, [&]<class T>(T) {
        return launch(write_twiddles<PointOf<T>>, strided_grid(twiddle_count(&level)), stream,
                      level.shape, level.fold, twiddle_count(&level),
                      static_cast<PointOf<T> *>(table));
    });
}

// Correlating with w correlates each bin with the conjugate of that bin of w's conjugate.
static olaconv_status prepare_filter(const FilterJob *job) {
    const auto passes = parameters_of<Passes>(job->candidate);
    const FusedTiling tiling = decompose(job->geometry, &passes, 0, 0).tiling;
    const Decomposition taps = decompose_filter(job->geometry, &passes);
    const FilterParts parts = filter_parts(job->geometry, &passes, &tiling);
    char *const prepared = static_cast<char *>(job->prepared);
    int gain = 1;
    for (int depth = 0; depth < taps.levels; depth++) {
        const Level &level = taps.level[depth];
        gain *= column_bins(&level.shape);
        TRY(prepare_twiddles(level, prepared + parts.twiddles[depth], job->stream));
    }
    TRY(write_taps(*job, taps.level[0].outer, gain, prepared + parts.taps));
    const Chunk chunk = {taps,    parts,       prepared, prepared + parts.columns,
                         nullptr, job->stream, nullptr};
    TRY(chunk.transform(prepared + parts.taps));

    const Geometry *bins = fused_geometry(&taps);
    const FilterView view = {
        0, bins->input_channel_stride, 0, {0, bins->axis[Y].input_stride, 1}, true};
    const Candidate candidate = candidate_of(tiling);
    const GainReports gains = {job->gains ? job->gains->largest : nullptr,
                               static_cast<int>(bins->groups / channel_pair_count(job->geometry)),
                               static_cast<double>(gain)};
    const FilterJob fused = {bins,    &candidate, nullptr,     &view,   chunk.first,
                             nullptr, prepared,   job->stream, nullptr, &gains};
    return fused_solver(passes).prepare_filter(&fused);
}

static olaconv_status run_chunk(const Job &job, const Passes &passes, const FilterParts &parts,
                                const Decomposition &decomposition) {
    char *const workspace = static_cast<char *>(job.workspace);
    const Chunk chunk = {decomposition,
                         parts,
                         static_cast<const char *>(job.filter),
                         workspace,
                         workspace + (decomposition.buffers - 1) * decomposition.buffer_bytes,
                         job.stream,
                         job.reports};
    const Candidate candidate = candidate_of(decomposition.tiling);
    Job fused =
        plain_job(fused_geometry(&decomposition), chunk.first, chunk.second, nullptr, job.stream);
    fused.candidate = &candidate;
    fused.filter = job.filter;
    TRY(chunk.transform(job.input));
    TRY(fused_solver(passes).run(&fused));
    return chunk.restore(job.output);
}

static olaconv_status run(const Job *job) {
    const Geometry *geometry = job->geometry;
    const auto passes = parameters_of<Passes>(job->candidate);
    const FusedTiling tiling = decompose(geometry, &passes, 0, 0).tiling;
    const FilterParts parts = filter_parts(geometry, &passes, &tiling);
    for (int channel = 0; channel < channel_pair_count(geometry); channel += passes.channels)
        for (int block = 0; block < block_count(geometry, &passes); block += passes.blocks)
            TRY(run_chunk(*job, passes, parts, decompose(geometry, &passes, channel, block)));
    return OLACONV_OK;
}

extern "C" const Solver cuda_passes_solver = {
    .name = "cuda-passes",
    .summary = "overlap-save in a pass for each axis, round a fused kernel",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_FFT,
    .takes = nullptr,
    .propose = propose_passes,
    .price = price_passes,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
