// Applies the bias and the activation to a thread's sums, and stores them. Of each 32 channels, the
// thread has a share. The sums of several parts go to the workspace instead, and a second kernel
// adds them in order.
#ifndef OLACONV_DIRECT_CUDA_WARPGROUP_RESULTS_CUH
#define OLACONV_DIRECT_CUDA_WARPGROUP_RESULTS_CUH

#include "direct/cuda/warpgroup/samples.cuh"
#include "internal/cuda/smooth.cuh"

// In these three, `channel` counts from the group's first.
template <class T>
static __device__ __forceinline__ T *result_at(const ProductArguments<T> &arguments, int row,
                                               int group, int channel) {
    const RowIndex index = arguments.row_index(row);
    return settled(arguments.sink.at(index.item, int64_t{group} * arguments.outputs + channel,
                                     index.at[Z], index.at[Y], index.at[X]));
}

template <class T>
static __device__ __forceinline__ float *part_sum_at(const ProductArguments<T> &arguments, int part,
                                                     int row, int group, int channel) {
    const int place = (part * arguments.product.rows + row) * arguments.groups.value + group;
    return arguments.part_sums + (place * arguments.shares.value * SHARE + channel);
}

template <olaconv_dtype DTYPE, class T>
static __device__ __forceinline__ void store_share(const ProductArguments<T> &arguments, T *to,
                                                   int channel, const float (&results)[SHARE]) {
    const int left = arguments.outputs - channel;
    if (arguments.length_stored == 1) {
#pragma unroll
        for (int i = 0; i < SHARE; i++, to += arguments.sink.channel_stride)
            if constexpr (DTYPE == OLACONV_F32)
                store_if(i < left, to, results[i]);
            else
                store_if(i < left, to, carried(narrowed(results[i], DTYPE)));
        return;
    }
    constexpr int IN_WORD = TermOrder<T>::IN_WORD;
    unsigned words[SHARE / IN_WORD];
#pragma unroll
    for (int i = 0; i < SHARE / IN_WORD; i++)
        if constexpr (DTYPE == OLACONV_F32)
            words[i] = __float_as_uint(results[i]);
        else
            words[i] = pack_halves<(DTYPE == OLACONV_BF16)>(results[2 * i], results[2 * i + 1]);
    with_length<4>(arguments.length_stored / IN_WORD, [&]<int WORDS>() {
#pragma unroll
        for (int first = 0; first < SHARE / IN_WORD; first += WORDS) {
            Pack<unsigned, WORDS> piece;
#pragma unroll
            for (int i = 0; i < WORDS; i++)
                piece.at[i] = words[first + i];
            if (first * IN_WORD < left)
                *reinterpret_cast<Pack<unsigned, WORDS> *>(to + first * IN_WORD) = piece;
        }
    });
}

template <class T>
static __device__ __forceinline__ float bias_of(const ProductArguments<T> &arguments, int group,
                                                int channel) {
    return arguments.bias && channel < arguments.outputs
               ? arguments.bias[int64_t{group} * arguments.outputs + channel]
               : 0;
}

template <olaconv_dtype DTYPE, int COLUMNS, class T>
class ResultWriter {
  public:
    // `slots` are the slice's taps in the prepared filter.
    __device__ __forceinline__ ResultWriter(const ProductArguments<T> &arguments, char *shared,
                                            const Slice &slice, const char *slots)
        : arguments(arguments),
          biases(reinterpret_cast<float *>(shared + bias_at(&arguments.product))),
          slots(reinterpret_cast<const float *>(slots)), slice(slice),
          first_channel(slice.tile * COLUMNS) {}

    // A barrier must follow.
    __device__ __forceinline__ void load_biases() const {
        for_each_in_block(COLUMNS, [&](int i) {
            biases[i] = bias_of(arguments, slice.group, first_channel + i);
        });
    }

    // For the thread's rows, the first of which is `first`.
    __device__ __forceinline__ void write(const float (&sums)[COLUMNS / 2], int first) const {
        const float probe = arguments.part_sums ? write_part(sums, first)
                            : arguments.smooth  ? write_results<true>(sums, first)
                                                : write_results<false>(sums, first);
        if constexpr (DTYPE == OLACONV_F32)
            if (probe != 0)
                write_by_definition(first);
    }

  private:
    const ProductArguments<T> &arguments;
    float *biases;
    const float *slots;
    Slice slice;
    int first_channel;

    // Calls `store(row_start(row), channel, share)`, with channels that count from the tile's
    // first. Returns NaN if a sum is not finite, or else 0.
    template <class RowStart, class Store>
    __device__ __forceinline__ float for_each_share(const float (&sums)[COLUMNS / 2], int first,
                                                    RowStart row_start, Store store) const {
        float probe = 0;
#pragma unroll
        for (int r = 0; r < 2; r++) {
            if (first + 8 * r >= arguments.product.rows)
                continue;
            auto *const row = row_start(first + 8 * r);
#pragma unroll
            for (int block = 0; block < COLUMNS / 32; block++) {
                const int channel = 32 * block + thread_index() % 4 * SHARE;
                float share[SHARE];
#pragma unroll
                for (int i = 0; i < SHARE; i++) {
                    share[i] = sums[16 * block + i / 2 * 4 + 2 * r + i % 2];
                    probe = fmaf(share[i], 0, probe);
                }
                if (first_channel + channel < arguments.outputs)
                    store(row, channel, share);
            }
        }
        return probe;
    }

    template <bool IS_SMOOTH>
    __device__ __forceinline__ float write_results(const float (&sums)[COLUMNS / 2],
                                                   int first) const {
        return for_each_share(
            sums, first,
            [&](int row) { return result_at(arguments, row, slice.group, first_channel); },
            [&](T *row, int channel, const float(&share)[SHARE]) {
                float results[SHARE];
                load_vectors(results, biases + channel);
#pragma unroll
                for (int i = 0; i < SHARE; i++)
                    results[i] = larger_or_nan(share[i] + results[i], arguments.floor);
                if constexpr (IS_SMOOTH)
                    smooth_all(arguments.smooth, results);
                store_share<DTYPE>(arguments, row + channel * arguments.sink.channel_stride,
                                   first_channel + channel, results);
            });
    }

    __device__ __forceinline__ float write_part(const float (&sums)[COLUMNS / 2], int first) const {
        return for_each_share(
            sums, first,
            [&](int row) {
                return part_sum_at(arguments, slice.part, row, slice.group, first_channel);
            },
            [](float *row, int channel, const float(&share)[SHARE]) {
                store_vectors(row + channel, share);
            });
    }

    // Split products make NaN of an infinity, so a thread that has a sum which is not finite takes
    // all of its own again.
    __device__ __forceinline__ void write_by_definition(int first) const {
#pragma unroll 1
        for (int number = 0; number < COLUMNS / 2; number++) {
            const int row = first + number % 2 * 8;
            const int column = number / 4 * 8 + thread_index() % 4 * 2 + number / 2 % 2;
            const int own = channel_of_column(column), channel = first_channel + own;
            if (row >= arguments.product.rows || channel >= arguments.outputs)
                continue;
            const float sum = sum_by_definition(row, column);
            if (arguments.part_sums)
                *part_sum_at(arguments, slice.part, row, slice.group, channel) = sum;
            else
                *result_at(arguments, row, slice.group, channel) =
                    smooth_one(arguments.smooth, larger_or_nan(sum + biases[own], arguments.floor));
        }
    }

    // A NaN ends it early.
    __device__ __forceinline__ float sum_by_definition(int row, int column) const {
        const TermOrder<T> &order = arguments.order;
        const RowIndex index = arguments.row_index(row);
        float total = 0;
#pragma unroll 1
        for (int stage = 0; stage < arguments.product.stages && !isnan(total); stage++) {
            float sum = 0;
#pragma unroll 1
            for (int word = 0; word < STAGE_WORDS && !isnan(sum); word++) {
                const int term =
                    arguments.first_term(slice) + order.number_at(stage * STAGE_WORDS + word);
                const float *const high =
                    slots + 2 * stage * COLUMNS * STAGE_WORDS + word_in_slot(column, word);
                if (term < order.count)
                    add_product(sum, arguments.sample(slice.group, index, order.term(term)),
                                *high + high[COLUMNS * STAGE_WORDS]);
            }
            total += sum;
        }
        return total;
    }
};

// A thread has one share of one row. Neighbouring threads have neighbouring results.
template <olaconv_dtype DTYPE, class T>
static __global__ void add_parts(const __grid_constant__ ProductArguments<T> arguments,
                                 Divisor rows, int count) {
    auto number = static_cast<int>(first_in_grid());
    wait_for_previous_kernel();
    if (number >= count)
        return;
    const bool has_channels_last = arguments.sink.channel_stride == 1;
    int row = has_channels_last ? 0 : rows.take(number);
    const int channel = arguments.shares.take(number) * SHARE,
              group = arguments.groups.take(number);
    row += number;

    float results[SHARE] = {};
#pragma unroll 4
    for (int part = 0; part < arguments.product.parts; part++) {
        float sums[SHARE];
        load_vectors(sums, part_sum_at(arguments, part, row, group, channel));
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            results[i] += sums[i];
    }
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        results[i] =
            larger_or_nan(results[i] + bias_of(arguments, group, channel + i), arguments.floor);
    smooth_all(arguments.smooth, results);
    store_share<DTYPE>(arguments, result_at(arguments, row, group, channel), channel, results);
}

template <olaconv_dtype DTYPE, class T>
static olaconv_status finish_parts(const ProductArguments<T> &arguments, cudaStream_t stream) {
    constexpr int THREADS = 128;
    const int rows = arguments.product.rows,
              count = rows * arguments.groups.value * arguments.shares.value;
    return launch(add_parts<DTYPE, T>, {divide_up(count, THREADS), THREADS, 0, true}, stream,
                  arguments, Divisor(rows), count);
}

#endif
