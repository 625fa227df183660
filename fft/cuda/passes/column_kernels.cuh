// The passes of a level. A block of threads transforms COLUMNS columns that lie side by side, so
// that its accesses are whole sectors and all its columns have the same twiddles.
//
// A column has POINTS x SHARERS bins. First each sharer transforms its strip. Then, through shared
// memory, the sharers take turns over the strips' bins k and transform across the strips, into the
// bins k + POINTS j, which are stored in the order [k][j]. Only that short second step depends on
// SHARERS, so one kernel has a case for each of many lengths.
#ifndef OLACONV_FFT_CUDA_PASSES_COLUMN_KERNELS_CUH
#define OLACONV_FFT_CUDA_PASSES_COLUMN_KERNELS_CUH

#include "fft/cuda/passes/column_group.cuh"
#include "runtime/cuda/launch.cuh"

// With w = exp(-2 pi i / bins) and the shift s, the table has w^(j (k + s)) at [k][j]. Then, for a
// fold of width W, w^(x (k + s) / W) at [k][x], and w^(x POINTS j / W) at [j][x].
static __global__ void write_twiddles(ColumnShape shape, int fold, int count, Point *table) {
    const int bins = column_bins(&shape);
    for (auto index = static_cast<int>(first_in_grid()); index < count;
         index += static_cast<int>(grid_stride())) {
        const int width = index < bins ? shape.sharers : fold,
                  place = index < bins ? index : index - bins;
        const int row = place / width;
        const double bin =
            row < shape.points ? row + REAL_SHIFT / 4.0 : shape.points * (row - shape.points);
        table[index] = root_of_turns(-bin * (place % width) / bins / (index < bins ? 1 : fold));
    }
}

// Starts to bring the block the twiddles that all its crossings read.
template <class T, int POINTS>
static __device__ __forceinline__ void fetch_twiddles(const ColumnArguments<T> &arguments,
                                                      const ColumnGroup<T, POINTS> &group) {
    const int bins = column_bins(&arguments.level.shape), fold = arguments.level.fold;
    constexpr int EACH = POINTS / COLUMNS;
    Point *const shared = shared_at<Point>(0) + bins * COLUMNS;
    copy_async<EACH * POINT_BYTES>(shared + EACH * thread_index(),
                                   arguments.twiddles + EACH * thread_index());
    if (fold > 0)
        copy_async<POINT_BYTES>(shared + bins + thread_index(), arguments.twiddles + bins +
                                                                    (POINTS + group.sharer) * fold +
                                                                    group.x);
}

// The step across the strips, for one of their bins.
template <class T, int POINTS, int SHARERS>
class Crossing {
  public:
    __device__ __forceinline__ Crossing(const ColumnArguments<T> &arguments,
                                        const ColumnGroup<T, POINTS> &group, int k)
        : cells(shared_at<Point>(0) + k * COLUMNS + group.column),
          twiddles(shared_at<Point>(0) + BINS * COLUMNS + k * SHARERS),
          turns(shared_at<Point>(0) + BINS * (COLUMNS + 1) + group.column), first_bin(k * SHARERS),
          is_folded(arguments.level.fold > 0) {
        if (is_folded)
            own_turn = arguments.twiddles[BINS + k * arguments.level.fold + group.x];
    }

    __device__ __forceinline__ void forward(Point *bins, int bin_stride) const {
        Point points[SHARERS];
#pragma unroll
        for (int j = 0; j < SHARERS; j++)
            points[j] = j == 0 ? cell(j) : cell(j) * twiddles[j];
        register_fft(points, FixedShift<NO_SHIFT>{});
        turn(points);
        Point *bin = bins + int64_t{bin_stride} * first_bin;
#pragma unroll
        for (int j = 0; j < SHARERS; j++, bin = settled(bin + bin_stride))
            *bin = points[j];
    }

    // In place in shared memory.
    __device__ __forceinline__ void inverse() const {
        Point points[SHARERS];
#pragma unroll
        for (int j = 0; j < SHARERS; j++)
            points[j] = conjugate(cell(j));
        turn(points);
        register_fft(points, FixedShift<NO_SHIFT>{});
#pragma unroll
        for (int j = 0; j < SHARERS; j++)
            cell(j) = conjugate(j == 0 ? points[j] : points[j] * twiddles[j]);
    }

  private:
    static constexpr int BINS = POINTS * SHARERS;
    Point *cells;
    const Point *twiddles, *turns;
    int first_bin;
    bool is_folded;
    Point own_turn = {};

    __device__ __forceinline__ Point &cell(int j) const { return cells[j * POINTS * COLUMNS]; }

    __device__ __forceinline__ void turn(Point (&points)[SHARERS]) const {
        if (!is_folded)
            return;
#pragma unroll
        for (int j = 0; j < SHARERS; j++)
            points[j] = points[j] * (j == 0 ? own_turn : own_turn * turns[j * COLUMNS]);
    }
};

// Calls `action` with each of the thread's crossings.
template <int... COUNTS, class T, int POINTS, class Action>
static __device__ __forceinline__ void for_each_crossing(const ColumnArguments<T> &arguments,
                                                         const ColumnGroup<T, POINTS> &group,
                                                         Action action) {
    const auto try_count = [&]<int SHARERS>() {
        if (arguments.level.shape.sharers != SHARERS)
            return false;
#pragma unroll 1
        for (int turn = 0; turn < (POINTS + SHARERS - 1) / SHARERS; turn++) {
            const int k = group.sharer + turn * SHARERS;
            if (k < POINTS)
                action(Crossing<T, POINTS, SHARERS>(arguments, group, k));
        }
        return true;
    };
    (void)(try_count.template operator()<COUNTS>() || ...);
}

template <class T, int POINTS, int THREADS, int RESIDENT_BLOCKS, int... COUNTS>
static __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    transform_columns(const __grid_constant__ ColumnArguments<T> arguments) {
    const ColumnGroup<T, POINTS> group(arguments);
    Point points[POINTS];
    wait_for_previous_kernel();
    fetch_twiddles(arguments, group);
    group.load(points);
    register_fft(points, FixedShift<REAL_SHIFT>{});
#pragma unroll
    for (int k = 0; k < POINTS; k++)
        group.cells[k * COLUMNS] = points[k];
    wait_for_copies();
    __syncthreads();
    const auto bin_stride = static_cast<int>(arguments.level.inner.input_channel_stride);
    for_each_crossing<COUNTS...>(
        arguments, group, [&](const auto &crossing) { crossing.forward(group.bins, bin_stride); });
}

// Neighbouring threads take turns to bring both their columns, as whole vectors.
template <class T, int POINTS>
static __device__ __forceinline__ void fetch_bins(const ColumnArguments<T> &arguments,
                                                  const ColumnGroup<T, POINTS> &group) {
    const auto bin_stride = static_cast<int>(arguments.level.inner.input_channel_stride);
    const int odd = group.column % 2, sharers = arguments.level.shape.sharers;
    if (!group.has_outputs(odd))
        return;
    const Point *const first =
        settled(group.bins - odd + int64_t{bin_stride} * (odd * sharers + group.sharer));
    const auto fetch = [&]<int BYTES>() {
#pragma unroll
        for (int k = 0; k < POINTS; k += 2)
            copy_async<BYTES>(group.cells - odd + (k + odd) * COLUMNS,
                              first + int64_t{bin_stride * sharers} * k);
    };
    if (arguments.level.fold || group.has_outputs(odd - 1))
        fetch.template operator()<VECTOR_BYTES>();
    else // nothing has written the column after an odd row's last
        fetch.template operator()<POINT_BYTES>();
}

template <class T, int POINTS, int THREADS, int RESIDENT_BLOCKS, int... COUNTS>
static __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    restore_columns(const __grid_constant__ ColumnArguments<T> arguments) {
    const ColumnGroup<T, POINTS> group(arguments);
    const bool is_wanted = group.has_outputs(0);
    const auto destination = group.destination();
    wait_for_previous_kernel();
    fetch_twiddles(arguments, group);
    fetch_bins(arguments, group);
    wait_for_copies();
    __syncthreads();
    if (is_wanted)
        for_each_crossing<COUNTS...>(arguments, group,
                                     [](const auto &crossing) { crossing.inverse(); });
    __syncthreads();
    if (!is_wanted)
        return;
    Point points[POINTS];
#pragma unroll
    for (int k = 0; k < POINTS; k++)
        points[k] = group.cells[k * COLUMNS];
    inverse_register_fft<REAL_SHIFT>(points);
    group.store(points, destination);
}

#endif
