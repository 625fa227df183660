// Small maps, whole in shared memory. The columns of a product are 8 batch items, so a map needs no
// halo, and the rows of a large filter that meet only padding are skipped:
//
//     unit of outputs  +=  [ 16 x 16 band of a filter's row ]  x  [ unit of samples ]
//
// A warp has a few rows of one unit across. Elements come and go one by one, with neighbouring
// threads along whichever of the channels and the columns is faster, so any layout will do.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_BANDS_MAPS_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_BANDS_MAPS_CUH

#include "direct/cuda/matrix/bands/arguments.cuh"

// One sample or result of a block, in all its items.
struct MapPlace {
    int channel, y, x;
    int slot; // the first item's offset in shared memory
};

// Numbers the places of a block's input or output, in the order of memory.
struct MapOrder {
    Divisor channels, width, height;
    int units, channel_bytes, count;
    int batch_stride, channel_stride, y_stride, x_stride;
    bool has_channels_last;

    template <class Tensor>
    MapOrder(const Bands &plan, int64_t columns, int64_t rows, const Tensor &tensor)
        : channels(plan.channels), width(columns), height(rows),
          units(static_cast<int>(divide_up(columns, UNIT_COLUMNS))),
          channel_bytes(plan.channel_bytes),
          count(static_cast<int>(plan.channels * columns * rows)),
          batch_stride(static_cast<int>(tensor.batch_stride)),
          channel_stride(static_cast<int>(tensor.channel_stride)),
          y_stride(static_cast<int>(tensor.stride[Y])),
          x_stride(static_cast<int>(tensor.stride[X])),
          has_channels_last(channels_interleave(channel_stride, x_stride)) {}

    // From the block's first item.
    template <class T>
    __device__ __forceinline__ T *find(T *items, int channel, const MapPlace &place) const {
        return settled(items +
                       (channel * channel_stride + place.y * y_stride + place.x * x_stride));
    }

    __device__ __forceinline__ MapPlace at(int number) const {
        MapPlace place = {has_channels_last ? channels.take(number) : 0, 0, 0, 0};
        place.x = width.take(number);
        place.y = height.take(number);
        place.channel += number;
        const auto x = static_cast<unsigned>(place.x);
        place.slot = place.channel * channel_bytes + static_cast<int>(x % UNIT_COLUMNS) * 2 +
                     (place.y * units + static_cast<int>(x / UNIT_COLUMNS)) * UNIT_BYTES;
        return place;
    }
};

// An axis in ints.
struct MapAxis {
    int input, taps, step, dilation, pad;
    Divisor dilations;

    explicit MapAxis(const Axis &axis)
        : input(static_cast<int>(axis.input)), taps(static_cast<int>(axis.taps)),
          step(static_cast<int>(axis.step)),
          dilation(taps > 1 ? static_cast<int>(axis.dilation) : 1), pad(static_cast<int>(axis.pad)),
          dilations(dilation) {}
};

struct MapArguments : BandArguments {
    MapAxis y, x;
    MapOrder samples, results;
    Divisor channel_blocks, row_groups, output_units;
    int channels;
    int64_t batch;

    MapArguments(const Job &job, const Geometry &geometry)
        : BandArguments(job), y(geometry.axis[Y]), x(geometry.axis[X]),
          samples(plan, int64_t{plan.input_units} * UNIT_COLUMNS, y.input + 1, definition.source),
          results(plan, sink.length[X], sink.length[Y], sink),
          channel_blocks(divide_up(channel_pair_count(&geometry), plan.channels)),
          row_groups(plan.row_groups), output_units(plan.output_units),
          channels(static_cast<int>(channel_pair_count(&geometry))), batch(geometry.batch) {}
};

template <olaconv_dtype DTYPE>
class MapBlock {
  public:
    __device__ __forceinline__ explicit MapBlock(const MapArguments &arguments)
        : arguments(arguments), plan(arguments.plan) {
        auto block = static_cast<int>(blockIdx.x);
        first_channel = arguments.channel_blocks.take(block) * plan.channels;
        first_item = int64_t{block} * UNIT_ITEMS;
        channels = min(plan.channels, arguments.channels - first_channel);
        items = static_cast<int>(smaller(UNIT_ITEMS, arguments.batch - first_item));
        channel = thread_index() / WARP;
        unit = arguments.output_units.take(channel);
        first_row = arguments.row_groups.take(channel) * plan.rows;
    }

    __device__ __forceinline__ void run() const {
        stage();
        const bool has_work = channel < channels;
        const float bias = has_work ? arguments.bias_of(first_channel + channel) : 0;
        wait_for_copies();
        __syncthreads();
        float sums[MAP_ROWS][4] = {};
        if (has_work)
            multiply(sums);
        const float probe = arguments.finish(sums, bias);
        __syncthreads();
        hand_over(sums);
        const bool has_nan = __syncthreads_or(isnan(probe));
        store();
        if (has_nan)
            repair();
    }

  private:
    const MapArguments &arguments;
    const Bands &plan;
    int64_t first_item;
    int first_channel, channels, items; // of the block
    int channel, unit, first_row;       // of the warp, within those

    __device__ __forceinline__ int channel_words() const {
        return arguments.y.taps * plan.table_words;
    }

    // A thread loads for several places before it stores any, to keep more bytes in flight.
    __device__ __forceinline__ void stage() const {
        constexpr int PLACES = 4;
        const unsigned *const tables = arguments.tables + int64_t{first_channel} * channel_words();
        for_each_in_block(channels * channel_words() / 4, [&](int vector) {
            copy_async<VECTOR_BYTES>(shared_at<unsigned>(plan.tables_at) + 4 * vector,
                                     tables + 4 * vector);
        });
        const auto threads = static_cast<int>(blockDim.x);
        const Half *const input = settled(arguments.definition.source.map(first_item, 0));
#pragma unroll 1
        for (int first = thread_index(); first < arguments.samples.count;
             first += PLACES * threads) {
            float samples[PLACES][UNIT_ITEMS] = {};
            int slots[PLACES];
#pragma unroll
            for (int i = 0; i < PLACES; i++)
                slots[i] = first + i * threads < arguments.samples.count
                               ? load(samples[i], input, arguments.samples.at(first + i * threads))
                               : -1;
#pragma unroll
            for (int i = 0; i < PLACES; i++)
#pragma unroll
                for (int item = 0; item < UNIT_ITEMS; item++)
                    if (slots[i] >= 0)
                        *shared_at<Half>(slots[i] + item * ITEM_BYTES) =
                            uncarried<Half>(samples[i][item]);
        }
    }

    // Leaves the zeros where there is no sample, and returns the slot.
    __device__ __forceinline__ int load(float (&samples)[UNIT_ITEMS], const Half *input,
                                        const MapPlace &place) const {
        const MapOrder &order = arguments.samples;
        if (place.x >= arguments.x.input || place.y >= arguments.y.input ||
            place.channel >= channels)
            return place.slot;
        const Half *const first =
            order.find(input, arguments.multiplier.quotient(first_channel + place.channel), place);
#pragma unroll
        for (int item = 0; item < UNIT_ITEMS; item++)
            load_if(item < items, samples[item], displaced(first, item * order.batch_stride));
        return place.slot;
    }

    // Lane 4 g + t has samples 4 t to 4 t + 3 of item g, and outputs 2 g and 2 g + 1. A row of
    // zeros after the map stands for all those outside it.
    __device__ __forceinline__ void multiply(float (&sums)[MAP_ROWS][4]) const {
        const MapAxis &y = arguments.y, &x = arguments.x;
        const int lane = thread_index() % WARP, g = lane / 4, t = lane % 4;
        const int left = unit * UNIT_COLUMNS * x.step - x.pad;
        const int right = left + (UNIT_COLUMNS - 1) * x.step + (x.taps - 1) * x.dilation;
        const int top = first_row * y.step - y.pad, bottom = top + (plan.rows - 1) * y.step;
        const int first_tap = bottom < 0 ? y.dilations.quotient(-bottom - 1) + 1 : 0;
        const int end_tap =
            top < y.input ? min(y.dilations.quotient(y.input - 1 - top) + 1, y.taps) : 0;
        const int row_bytes = plan.input_units * UNIT_BYTES;
        const auto zeros = static_cast<unsigned>(unhoisted(y.input * row_bytes));
        const int pitch = unhoisted(y.step * row_bytes);
#pragma unroll 1
        for (int across = max(left, 0) / UNIT_COLUMNS;
             across < plan.input_units && across * UNIT_COLUMNS <= right; across++) {
            const char *const column =
                shared_at<char>(channel * plan.channel_bytes + across * UNIT_BYTES + 8 * lane);
            int word = channel * channel_words() + first_tap * plan.table_words + plan.origin +
                       across * UNIT_COLUMNS + 4 * t - left - 2 * g * x.step;
            int row = (top + first_tap * y.dilation) * row_bytes;
#pragma unroll 1
            for (int tap = first_tap; tap < end_tap; tap++) {
                const unsigned *const words = shared_at<unsigned>(plan.tables_at) + word;
                const unsigned band[4] = {words[0], words[-x.step], words[2], words[2 - x.step]};
                Pack<unsigned, 2> samples[MAP_ROWS];
#pragma unroll
                for (int r = 0; r < MAP_ROWS; r++)
                    samples[r] = *reinterpret_cast<const Pack<unsigned, 2> *>(
                        column + min(static_cast<unsigned>(row + r * pitch), zeros));
#pragma unroll
                for (int r = 0; r < MAP_ROWS; r++)
                    if (r + 1 < MAP_ROWS || plan.rows == MAP_ROWS)
                        add_narrow_product<OPERANDS_OF<DTYPE>>(sums[r], band, samples[r].at);
                word += plan.table_words;
                row += y.dilation * row_bytes;
            }
        }
    }

    // Puts the results where the samples were.
    __device__ __forceinline__ void hand_over(const float (&sums)[MAP_ROWS][4]) const {
        const int lane = thread_index() % WARP, row_bytes = plan.output_units * UNIT_BYTES;
        const int slot = channel * plan.channel_bytes + first_row * row_bytes + unit * UNIT_BYTES +
                         lane % 4 * 2 * ITEM_BYTES + lane / 4 * 4;
#pragma unroll
        for (int r = 0; r < MAP_ROWS; r++)
#pragma unroll
            for (int item = 0; item < 2; item++)
                if (r < plan.rows)
                    *shared_at<unsigned>(slot + r * row_bytes + item * ITEM_BYTES) =
                        pack_halves<(DTYPE == OLACONV_BF16)>(sums[r][item], sums[r][2 + item]);
    }

    template <class Visit>
    __device__ __forceinline__ void for_each_result(Visit visit) const {
        for_each_in_block(arguments.results.count, [&](int number) {
            if (const MapPlace place = arguments.results.at(number); place.channel < channels)
                visit(place);
        });
    }

    __device__ __forceinline__ void store() const {
        const MapOrder &order = arguments.results;
        Half *const output = settled(arguments.sink.at(first_item, 0, 0, 0, 0));
        for_each_result([&](const MapPlace &place) {
            Half *const first = order.find(output, first_channel + place.channel, place);
            float results[UNIT_ITEMS];
#pragma unroll
            for (int item = 0; item < UNIT_ITEMS; item++)
                results[item] = carried(*shared_at<Half>(place.slot + item * ITEM_BYTES));
#pragma unroll
            for (int item = 0; item < UNIT_ITEMS; item++)
                store_if(item < items, displaced(first, item * order.batch_stride), results[item]);
        });
    }

    __device__ __forceinline__ void repair() const {
        for_each_result([&](const MapPlace &place) {
#pragma unroll 1
            for (int item = 0; item < items; item++)
                if (is_nan<DTYPE>(*shared_at<Half>(place.slot + item * ITEM_BYTES)))
                    write_by_definition(arguments, first_item + item, first_channel + place.channel,
                                        0, place.y, place.x);
        });
    }
};

template <olaconv_dtype DTYPE>
static __global__ void __launch_bounds__(int{MAP_WARPS} * WARP)
    filter_maps(const __grid_constant__ MapArguments arguments) {
    const MapBlock<DTYPE> block(arguments);
    wait_for_previous_kernel();
    block.run();
}

#endif
