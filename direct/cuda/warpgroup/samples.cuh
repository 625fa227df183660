// Fetches a thread's samples from global memory, straight into the registers that the tensor cores
// read. A thread has two rows, and a quarter of each stage of both.
//
// A sample's address is its row's plus its term's. Whether it lies inside the input is one test for
// all the axes. Each has a field of bits with a guard bit on top, which is set if the rest is not
// negative:
//
//     from the start    row.after_start + term.shift
//     to the end        row.before_end  - term.shift
#ifndef OLACONV_DIRECT_CUDA_WARPGROUP_SAMPLES_CUH
#define OLACONV_DIRECT_CUDA_WARPGROUP_SAMPLES_CUH

#include "direct/cuda/warpgroup/terms.cuh"
#include "internal/cuda/block.cuh"
#include "runtime/cuda/launch.cuh"

// A guard bit that is always set in a row, and that the terms beyond the last flip.
constexpr unsigned IS_A_TERM = 1U << 31;

struct RowIndex {
    int item, at[AXES];
};

// What a block keeps to.
struct Slice {
    int group, tile, part;
};

template <class T>
struct ProductArguments {
    Product product;
    TermOrder<T> order;
    Source<T> source;
    Sink<T> sink;
    const char *slots;
    const float *bias;
    float *part_sums; // or null, with one part
    float floor;      // of the results
    int smooth;
    int length_stored;
    int inputs, outputs; // in a group
    Divisor lengths[AXES], parts, column_tiles, slices;
    Divisor shares, groups; // of the parts' sums
    int64_t step[AXES], dilation[AXES], pad[AXES];
    unsigned unit[AXES], guards; // of each axis's field, and all the guard bits

    ProductArguments(const Job &job, const Geometry &geometry, float *sums)
        : product(parameters_of<Product>(job.candidate)), order(geometry, product), source(job),
          sink(job), slots(static_cast<const char *>(job.filter)),
          bias(geometry.epilogue.has_bias ? static_cast<const float *>(job.bias) : nullptr),
          part_sums(product.parts > 1 ? sums : nullptr),
          floor(geometry.epilogue.rectifies ? 0 : -INFINITY), smooth(geometry.epilogue.smooth),
          length_stored(aligned_length(sink.data, store_length(&geometry))),
          inputs(static_cast<int>(geometry.input_channels)),
          outputs(static_cast<int>(geometry.output_channels)), parts(product.parts),
          column_tiles(product.column_tiles),
          slices(geometry.groups * product.column_tiles * product.parts),
          shares(divide_up(outputs, SHARE)), groups(geometry.groups), step(), dilation(), pad(),
          unit(), guards(IS_A_TERM) {
        for (int axis = 0, used = 0; axis < AXES; used += product.field_bits[axis++]) {
            const Axis &along = geometry.axis[axis];
            lengths[axis] = Divisor(along.output);
            step[axis] = along.step;
            dilation[axis] = along.dilation;
            pad[axis] = along.pad;
            unit[axis] = product.field_bits[axis] > 0 ? 1U << used : 0;
            guards |=
                product.field_bits[axis] > 0 ? unit[axis] << (product.field_bits[axis] - 1) : 0;
        }
    }

    __device__ __forceinline__ RowIndex row_index(int row) const {
        RowIndex index = {};
#pragma unroll
        for (int axis = X; axis >= Z; axis--)
            index.at[axis] = lengths[axis].take(row);
        index.item = row;
        return index;
    }

    __device__ __forceinline__ int first_term(const Slice &slice) const {
        return slice.part * product.stages * TermOrder<T>::IN_STAGE;
    }

    // By the definition, for a term that exists.
    __device__ __forceinline__ T sample(int group, const RowIndex &row, const Term &term) const {
        const T *at = source.map(row.item, int64_t{group} * inputs + term.channel);
#pragma unroll 1
        for (int axis = 0; axis < AXES; axis++)
            at = source.along(
                at, axis, row.at[axis] * step[axis] + term.at[axis] * dilation[axis] - pad[axis]);
        return source.read(at);
    }
};

template <class T, Fetching FETCHING>
class SampleFetcher {
    static constexpr int IN_WORD = TermOrder<T>::IN_WORD, WORDS = STAGE_WORDS / 4;
    static constexpr bool HAS_VECTORS = FETCHING == FETCH_VECTORS;

  public:
    __device__ __forceinline__ SampleFetcher(const ProductArguments<T> &arguments, char *shared,
                                             const Slice &slice)
        : arguments(arguments),
          table(reinterpret_cast<TermPlace *>(shared + table_at(&arguments.product))),
          group(slice.group), first_term(arguments.first_term(slice)) {}

    // It has an entry for each load, in the tensor cores' order. A barrier must follow.
    __device__ __forceinline__ void write_table() const {
        constexpr int LOADS = STAGE_BYTES / (HAS_VECTORS ? size_t{VECTOR_BYTES} : sizeof(T));
        const TermOrder<T> &order = arguments.order;
        for_each_in_block(
            FETCHING == FETCH_SLOWLY ? 0 : arguments.product.stages * LOADS, [&](int entry) {
                const int number =
                    first_term + (HAS_VECTORS ? entry * VECTOR_LENGTH<T> : order.number_at(entry));
                TermPlace place = {0, IS_A_TERM};
                if (number < order.count) {
                    const Term term = order.term(number);
                    place = {static_cast<int>(term.channel * arguments.source.channel_stride), 0};
#pragma unroll
                    for (int axis = 0; axis < AXES; axis++) {
                        const int64_t distance = term.at[axis] * arguments.dilation[axis];
                        place.offset += static_cast<int>(distance * arguments.source.stride[axis]);
                        place.shift += static_cast<unsigned>(distance) * arguments.unit[axis];
                    }
                }
                table[entry] = place;
            });
    }

    // The thread's rows become this one and the eighth after it. Any beyond the last repeat that.
    __device__ __forceinline__ void move_to(int first) {
        const Source<T> &source = arguments.source;
#pragma unroll
        for (int r = 0; r < 2; r++) {
            Row &row = rows[r];
            row.number = min(first + 8 * r, arguments.product.rows - 1);
            const RowIndex index = arguments.row_index(row.number);
            int64_t offset = 0;
            row.after_start = row.before_end = arguments.guards;
#pragma unroll
            for (int axis = 0; axis < AXES; axis++) {
                const int64_t start = index.at[axis] * arguments.step[axis] - arguments.pad[axis];
                offset += start * source.stride[axis];
                row.after_start += static_cast<unsigned>(start) * arguments.unit[axis];
                row.before_end +=
                    static_cast<unsigned>(source.length[axis] - 1 - start) * arguments.unit[axis];
            }
            row.origin = settled(source.map(index.item, int64_t{group} * arguments.inputs) +
                                 (FETCHING == FETCH_SLOWLY ? 0 : offset));
        }
    }

    // Starts the loads. Nothing waits for them until `word`.
    __device__ __forceinline__ void fetch(int stage) {
        const int lane = thread_index() % 4;
        if constexpr (HAS_VECTORS) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const TermPlace place = table[(2 * stage + half) * 4 + lane];
#pragma unroll
                for (int r = 0; r < 2; r++) {
                    vectors[r][half] = {};
                    if (is_inside(rows[r], place))
                        vectors[r][half] = *reinterpret_cast<const Vector<unsigned> *>(
                            rows[r].origin + place.offset);
                }
            }
        } else {
#pragma unroll
            for (int w = 0; w < WORDS; w++)
                fetch_word(w, (stage * STAGE_WORDS + 4 * w + lane) * IN_WORD);
        }
    }

    // Of a row's eight in the stage.
    __device__ __forceinline__ unsigned word(int row, int w) const {
        if constexpr (HAS_VECTORS)
            return vectors[row][w / 4].at[w % 4];
        else if constexpr (IN_WORD == 1)
            return __float_as_uint(elements[row][w][0]);
        else
            return __float_as_uint(elements[row][w][0]) +
                   (__float_as_uint(elements[row][w][1]) << 16);
    }

  private:
    struct Row {
        const T *origin; // of the first term, which may lie outside
        unsigned after_start, before_end;
        int number;
    };

    const ProductArguments<T> &arguments;
    TermPlace *table;
    int group, first_term;
    Row rows[2] = {};
    Vector<unsigned> vectors[2][2] = {};
    float elements[2][WORDS][IN_WORD] = {}; // as load_if carries them

    __device__ __forceinline__ bool is_inside(const Row &row, TermPlace place) const {
        return (~((row.after_start + place.shift) & (row.before_end - place.shift)) &
                arguments.guards) == 0;
    }

    static __device__ __noinline__ float fetch_slowly(const ProductArguments<T> &arguments,
                                                      int group, int row, int number) {
        return number < arguments.order.count
                   ? carried(arguments.sample(group, arguments.row_index(row),
                                              arguments.order.term(number)))
                   : 0;
    }

    __device__ __forceinline__ void fetch_word(int w, int first) {
        Pack<TermPlace, IN_WORD> places = {};
        if constexpr (FETCHING == FETCH_ELEMENTS)
            places = *reinterpret_cast<const Pack<TermPlace, IN_WORD> *>(table + first);
#pragma unroll
        for (int part = 0; part < IN_WORD; part++)
#pragma unroll
            for (int r = 0; r < 2; r++) {
                float &element = elements[r][w][part];
                element = FETCHING == FETCH_SLOWLY ? fetch_slowly(arguments, group, rows[r].number,
                                                                  first_term + first + part)
                                                   : 0;
                if constexpr (FETCHING == FETCH_ELEMENTS)
                    load_if(is_inside(rows[r], places.at[part]), element,
                            displaced(rows[r].origin, places.at[part].offset));
            }
    }
};

#endif
