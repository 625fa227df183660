// Moves a thread's column of a tile between its registers and the tensors.
//
// Each thread works out where one of the tile's rows lies in the input and in the output, and the
// thread group shares those. So every stride, step and boundary costs one addition for each sample.
#ifndef OLACONV_FFT_CUDA_FUSED_PLANE_IO_CUH
#define OLACONV_FFT_CUDA_FUSED_PLANE_IO_CUH

#include "fft/cuda/fused/tile.cuh"

template <class Transform, class T>
class PlaneIo {
  public:
    using Point = typename Transform::Point;
    static constexpr int POINTS = Transform::POINTS;

    // The whole thread group must construct this.
    __device__ __forceinline__ PlaneIo(const FusedTile<T> &tile, int thread, Point *shared)
        : fused(tile.fused), rows(reinterpret_cast<int *>(shared + Transform::SHARED_POINTS)) {
        const Source<T> &source = fused.source;
        // Coordinates are clamped to the last one that an output reads. A sample beyond it could be
        // a NaN, which the transform would spread over the tile.
        const auto coordinate = [&](int axis, int place) {
            return smaller(tile.first_input(axis) + place, fused.read_end[axis] - 1);
        };
        const int64_t origin = smaller(larger(tile.first_input(Y), 0), source.length[Y] - 1);
        const T *const plane = tile.input_plane(), *const line = source.along(
                                                       plane, X, coordinate(X, thread));
        input = line ? line + origin * source.stride[Y] : nullptr;
        is_whole = source.boundary != OLACONV_BOUNDARY_CONSTANT ||
                   (plane && source.holds(X, tile.first_input(X), coordinate(X, THREADS - 1)) &&
                    source.holds(Y, tile.first_input(Y), coordinate(Y, LENGTH - 1)));

        int place = thread;
        const bool has_column = fused.step[X].take(place) == 0 && place < tile.outputs(X);
        output = tile.exists && has_column ? tile.output_at(place) : nullptr;

        const int64_t row =
            extended_index(coordinate(Y, thread), source.length[Y], source.boundary);
        rows[thread] = row >= 0 ? static_cast<int>((row - origin) * source.stride[Y]) : ABSENT;
        place = thread;
        const bool has_row = fused.step[Y].take(place) == 0 && place < tile.outputs(Y);
        rows[THREADS + thread] = has_row ? static_cast<int>(place * fused.sink.stride[Y]) : ABSENT;
        Transform::synchronise();
    }

    __device__ __forceinline__ void load(Point (&points)[POINTS]) const {
        const T *const start = settled(input ? input : fused.source.data);
        if (is_whole) {
            for_each_row(rows, LENGTH, [&](int i, int offset) {
                sample_of<T>(points, i) = carried(start[offset]);
            });
        } else {
            const int least = input ? ABSENT + 1 : INT32_MAX;
            for_each_row(rows, LENGTH, [&](int i, int offset) {
                sample_of<T>(points, i) = carried(fused.source.fill);
                load_if(offset >= least, sample_of<T>(points, i), start + offset);
            });
        }
        fused.to_sum_type(points);
    }

    // Stores the results of filter first_filter + filter_in_set.
    __device__ __forceinline__ void store(Point (&points)[POINTS], int filter_in_set,
                                          bool wanted) const {
        if (!output || !wanted)
            return;
        T *const start = settled(output + filter_in_set * fused.sink.channel_stride);
        for_each_row(rows + THREADS, fused.tiling.axis[Y].outputs * fused.step[Y].value,
                     [&](int i, int offset) {
                         store_if(offset != ABSENT, start + offset, sample_of<T>(points, i));
                     });
    }

  private:
    static constexpr int THREADS = Transform::THREADS, LENGTH = FRAGMENT_LENGTH<T, POINTS>;
    static constexpr int ABSENT = INT32_MIN;
    static_assert(THREADS <= MAX_SIDE);

    const FusedArguments<T> &fused;
    int *rows;      // offsets in the input, then in the output
    const T *input; // null where the fill value stands
    T *output;      // null in a column that wrapped round

    bool is_whole; // the tile needs no fill value

    // Visits `count` rows at least.
    template <class Visit>
    static __device__ __forceinline__ void for_each_row(const int *table, int count, Visit visit) {
#pragma unroll
        for (int first = 0; first < LENGTH; first += VECTOR_LENGTH<int>) {
            if (first >= LENGTH / 2 && first % 8 == 0 && first >= count)
                return;
            int offsets[VECTOR_LENGTH<int>];
            load_vectors(offsets, table + first);
#pragma unroll
            for (int i = 0; i < VECTOR_LENGTH<int>; i++)
                if (first + i < LENGTH)
                    visit(first + i, offsets[i]);
        }
    }
};

#endif
