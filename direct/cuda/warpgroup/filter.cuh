// Packs the weights as the slots that the kernel copies: [group][tile of columns][part][stage]. A
// slot of floats has their high parts, and then their low ones.
#ifndef OLACONV_DIRECT_CUDA_WARPGROUP_FILTER_CUH
#define OLACONV_DIRECT_CUDA_WARPGROUP_FILTER_CUH

#include "direct/cuda/warpgroup/terms.cuh"
#include "runtime/cuda/launch.cuh"

template <class T>
struct SlotPacking {
    static constexpr int IN_WORD = TermOrder<T>::IN_WORD, IN_STAGE = STAGE_WORDS / 4;
    TermOrder<T> order;
    Weights<float> weights;
    olaconv_dtype dtype;
    int inputs, outputs, stages, count;
    Divisor vectors, columns, tiles;
    // Neighbouring threads should read neighbouring weights. Where those are taps, the halves of
    // stages are taken a tap apart, which is `spacing` of them.
    int spacing;
    Divisor taps;
    unsigned *slots;

    SlotPacking(const FilterJob &job, const Geometry &geometry, const Product &product)
        : order(kernels_problem(&geometry, &product), product), weights(job),
          dtype(geometry.input_dtype), inputs(static_cast<int>(geometry.input_channels)),
          outputs(static_cast<int>(geometry.output_channels)),
          stages(product.parts * product.stages),
          count(static_cast<int>(geometry.groups) * product.column_tiles * product.columns *
                stages * IN_STAGE),
          vectors(int64_t{stages} * IN_STAGE), columns(product.columns),
          tiles(product.column_tiles),
          spacing(order.has_channels_last && magnitude(weights.view.input_channel_stride) > 1
                      ? order.channels.value / (TermOrder<T>::IN_STAGE / 2)
                      : 0),
          taps(tap_count(&geometry)), slots(static_cast<unsigned *>(job.prepared)) {}

    __device__ __forceinline__ int vector_in_turn(int turn) const {
        constexpr int IN_HALF = IN_STAGE / 2;
        int half = turn / IN_HALF;
        if (half >= spacing * taps.value)
            return turn;
        const int tap = taps.take(half);
        return (tap * spacing + half) * IN_HALF + turn % IN_HALF;
    }

    __device__ __forceinline__ float tap_of(int64_t output, int number) const {
        const Term term = order.term(number);
        return number < order.count && term.channel < inputs
                   ? weights.at(output, term.channel, term.at[Z], term.at[Y], term.at[X])
                   : 0;
    }
};

// A thread writes one vector of one column.
template <class T>
static __global__ void pack_slots(const __grid_constant__ SlotPacking<T> packing) {
    using Packing = SlotPacking<T>;
    auto number = static_cast<int>(first_in_grid());
    wait_for_previous_kernel();
    if (number >= packing.count)
        return;
    const int vector = packing.vector_in_turn(packing.vectors.take(number));
    const int column = packing.columns.take(number);
    const int64_t slot = int64_t{number} * packing.stages + vector / Packing::IN_STAGE;
    const int channel =
        packing.tiles.take(number) * packing.columns.value + channel_of_column(column);
    const int64_t output = int64_t{number} * packing.outputs + channel;
    Vector<unsigned> high = {}, low = {};
#pragma unroll
    for (int i = 0; i < 4 && channel < packing.outputs; i++) {
        const int term = packing.order.number_at((4 * vector + i) * Packing::IN_WORD);
        const float tap = packing.tap_of(output, term);
        if constexpr (IS_SAME<T, Half>) {
            high.at[i] = narrowed(tap, packing.dtype).bits |
                         unsigned{narrowed(packing.tap_of(output, term + 1), packing.dtype).bits}
                             << 16;
        } else {
            // The parts add up to the tap even if it is huge, for a sum by the definition.
            split_float(__float_as_uint(tap), high.at[i], low.at[i]);
            if (!isfinite(__uint_as_float(low.at[i]))) {
                high.at[i] = __float_as_uint(tap);
                low.at[i] = 0;
            }
        }
    }
    const int words = packing.columns.value * STAGE_WORDS;
    unsigned *const to = packing.slots + slot * words * (IS_SAME<T, float> ? 2 : 1) +
                         word_in_slot(column, vector % Packing::IN_STAGE * 4);
    *reinterpret_cast<Vector<unsigned> *>(to) = high;
    if constexpr (IS_SAME<T, float>)
        *reinterpret_cast<Vector<unsigned> *>(to + words) = low;
}

template <class T>
static olaconv_status prepare_slots(const FilterJob &job) {
    const SlotPacking<T> packing(job, *job.geometry, parameters_of<Product>(job.candidate));
    constexpr int THREADS = 256;
    return launch(pack_slots<T>, {divide_up(packing.count, THREADS), THREADS, 0, true}, job.stream,
                  packing);
}

#endif
