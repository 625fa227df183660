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
    const void *bias;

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
        job.bias = bias;
        return with_input_and_tap_types(level.outer, [&]<class T>(T, auto) {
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

// Lays the weights out without gaps, dilated and conjugated.
template <class T, class Tap>
struct TapPacking {
    Weights<Tap> weights;
    WideDivisor extent[AXES], dilation[AXES];
    int64_t count;
    T *taps;
};

template <class T, class Tap>
static __global__ void pack_taps(const __grid_constant__ TapPacking<T, Tap> packing) {
    wait_for_previous_kernel();
    for (int64_t index = first_in_grid(); index < packing.count; index += grid_stride()) {
        int64_t channel = index, tap[AXES];
        bool is_tap = true;
#pragma unroll
        for (int axis = X; axis >= Z; axis--) {
            tap[axis] = packing.extent[axis].take(channel);
            is_tap &= packing.dilation[axis].take(tap[axis]) == 0;
        }
        const Tap value =
            is_tap ? conjugate(packing.weights.at(channel, 0, tap[Z], tap[Y], tap[X])) : Tap{};
        if constexpr (Traits<T>::COMPLEX)
            packing.taps[index] = as_complex(value);
        else
            packing.taps[index] = value;
    }
}

static olaconv_status write_taps(const FilterJob &job, const Geometry &packed, void *taps) {
    return with_sum_and_tap_types(*job.geometry, [&]<class T, class Tap>(T, Tap) {
        TapPacking<T, Tap> packing = {
            Weights<Tap>(job), {}, {}, input_count(&packed), static_cast<T *>(taps)};
        for (int axis = 0; axis < AXES; axis++) {
            packing.extent[axis] = WideDivisor(packed.axis[axis].input);
            packing.dilation[axis] = WideDivisor(job.geometry->axis[axis].dilation);
        }
        return launch(pack_taps<T, Tap>, starting_early(strided_grid(packing.count)), job.stream,
                      packing);
    });
}

// True if the column kernels can read the weights where they lie, as they read samples.
static bool are_like_samples(const Geometry &geometry, const FilterView &view) {
    for (const Axis &axis : geometry.axis)
        if (filter_extent(&axis) > axis.taps)
            return false;
    return geometry.weight_dtype == geometry.sum_dtype && view.group_channels == 0 &&
           (view.conjugate || !is_complex(geometry.sum_dtype));
}

static olaconv_status prepare_twiddles(const Level &level, void *table, cudaStream_t stream) {
    return with_sum_type(level.inner.sum_dtype, [&]<class T>(T) {
        return launch(write_twiddles<PointOf<T>>,
                      starting_early(strided_grid(twiddle_count(&level))), stream, level.shape,
                      level.fold, twiddle_count(&level), static_cast<PointOf<T> *>(table));
    });
}

// Correlating with w correlates each bin with the conjugate of that bin of w's conjugate.
static olaconv_status prepare_filter(const FilterJob *job) {
    const auto passes = parameters_of<Passes>(job->candidate);
    const FusedTiling tiling = decompose(job->geometry, &passes, 0, 0).tiling;
    const bool needs_packing = !are_like_samples(*job->geometry, *job->view);
    const Decomposition taps =
        decompose_filter(job->geometry, &passes, needs_packing ? nullptr : job->view);
    const FilterParts parts = filter_parts(job->geometry, &passes, &tiling);
    char *const prepared = static_cast<char *>(job->prepared);
    for (int depth = 0; depth < taps.levels; depth++)
        TRY(prepare_twiddles(taps.level[depth], prepared + parts.twiddles[depth], job->stream));
    if (needs_packing) // into the room of their spectra, which come last
        TRY(write_taps(*job, taps.level[0].outer, prepared));
    const Chunk chunk = {taps,    parts,       prepared, prepared + parts.columns,
                         nullptr, job->stream, nullptr,  nullptr};
    TRY(chunk.transform(needs_packing
                            ? prepared
                            : static_cast<const char *>(job->values) +
                                  job->view->offset * element_bytes(job->geometry->weight_dtype)));

    const Geometry *bins = fused_geometry(&taps);
    const FilterView view = {
        0, bins->input_channel_stride, 0, {0, bins->axis[Y].input_stride, 1}, true};
    const Candidate candidate = candidate_of(tiling);
    const GainReports gains = {job->gains ? job->gains->largest : nullptr, tiling.outer_gain};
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
                         job.reports,
                         job.bias};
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
    .takes = fused_takes,
    .propose = propose_passes,
    .price = price_passes,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
