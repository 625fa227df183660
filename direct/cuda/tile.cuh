// What the parts of the tiled kernel share: its parameters, and where a block and a thread stand.
#ifndef OLACONV_DIRECT_CUDA_TILE_CUH
#define OLACONV_DIRECT_CUDA_TILE_CUH

#include "direct/cuda/tiling.h"
#include "internal/cuda/divisor.cuh"
#include "internal/cuda/intrinsics.cuh"
#include "internal/cuda/tensors.cuh"

// A WalkShape, ready for the device.
struct Walk {
    Divisor inner_planes, columns, runs;
    int rows, run, units;

    struct Unit {
        int plane, column, first_row, end_row;
    };

    explicit Walk(const WalkShape &shape)
        : inner_planes(shape.inner_planes), columns(shape.columns),
          runs(divide_up(shape.rows, shape.run)), rows(shape.rows), run(shape.run),
          units(shape.planes * shape.columns * runs.value) {}

    __device__ __forceinline__ Unit unit(int index) const {
        const int inner = inner_planes.take(index), column = columns.take(index);
        const int first_row = runs.take(index) * run;
        return {index * inner_planes.value + inner, column, first_row, min(first_row + run, rows)};
    }
};

// The radices of every index that the kernel takes apart.
struct Radices {
    Divisor set_blocks, inner_item_blocks, tiles[AXES]; // a block's index
    Divisor threads[AXES], sets;                        // a thread's
    Divisor output_phases[AXES], groups;                // an item's
    Divisor tap_phases[AXES], stage_channels, items;    // a staged plane's
    Divisor block_channels;                             // an output plane's, with `items`
    Divisor bank_vectors;                               // a staged tap's, with `sets`
    Divisor depth_taps, output_period[AXES], tap_period[AXES];

    Radices(const Geometry &geometry, const Tiling &tiling)
        : set_blocks(divide_up(tiling.sets, tiling.choice.sets)),
          // Items that share cache lines run side by side.
          inner_item_blocks(
              interleaved_items(&geometry) > 1 ? divide_up(tiling.items, tiling.choice.items) : 1),
          sets(tiling.choice.sets), groups(geometry.groups),
          stage_channels(tiling.choice.stage_channels), items(tiling.choice.items),
          block_channels(int64_t{tiling.choice.sets} * tiling.shape.channels),
          bank_vectors(element_bytes(geometry.filter_dtype) * tiling.choice.stage_channels *
                       tiling.channel_taps / VECTOR_BYTES),
          depth_taps(geometry.axis[Z].taps) {
        for (int axis = 0; axis < AXES; axis++) {
            tiles[axis] = Divisor(tiling.axis[axis].tiles);
            threads[axis] = Divisor(tiling.choice.threads[axis]);
            output_phases[axis] = Divisor(tiling.axis[axis].output_phases);
            tap_phases[axis] = Divisor(tiling.axis[axis].tap_phases);
            output_period[axis] = Divisor(tiling.axis[axis].output_period);
            tap_period[axis] = Divisor(tiling.axis[axis].tap_period);
        }
    }
};

template <class T, class Tap>
struct TileArguments {
    Geometry geometry;
    Tiling tiling;
    Radices radices;
    Source<T> source;
    Sink<T> sink;
    const Tap *taps;
    bool loads_vectors, stores_vectors;
    Walk input, output;
    int row_axis;        // along which the tile's rows follow each other
    int64_t row_spacing; // from one staged row to the next, in input coordinates

    TileArguments(const Job &job, const Tiling &chosen)
        : geometry(*job.geometry), tiling(chosen), radices(geometry, tiling), source(job),
          sink(job), taps(static_cast<const Tap *>(job.filter)),
          loads_vectors(tiling.loads_vectors && is_vector_aligned(job.input)),
          stores_vectors(tiling.stores_vectors && is_vector_aligned(job.output)),
          input(input_walk(&tiling, loads_vectors)), output(output_walk(&tiling)),
          row_axis(tiling.folded ? X : Y),
          row_spacing(tiling.axis[row_axis].spacing *
                      (tiling.folded ? tiling.axis[X].outputs : 1)) {}
};

struct BlockPlace {
    int first_set, first_item;
    int tile[AXES];

    __device__ __forceinline__ explicit BlockPlace(const Radices &radices) {
        int index = static_cast<int>(blockIdx.x);
        first_set = radices.set_blocks.take(index) * radices.sets.value;
        const int inner_item_block = radices.inner_item_blocks.take(index);
#pragma unroll
        for (int axis = X; axis >= Z; axis--)
            tile[axis] = radices.tiles[axis].take(index);
        first_item = (inner_item_block + index) * radices.items.value; // one of the two is 0
    }
};

// Within the block. A thread that only rounds the block up to whole warps has an item past the end.
struct ThreadPlace {
    int at[AXES];
    int set, item;

    __device__ __forceinline__ explicit ThreadPlace(const Radices &radices)
        : item(static_cast<int>(threadIdx.x)) {
#pragma unroll
        for (int axis = X; axis >= Z; axis--)
            at[axis] = radices.threads[axis].take(item);
        set = radices.sets.take(item);
    }
};

// One of the block's items. Those past the problem's last are not `present`.
struct ItemPlace {
    bool present;
    int batch_item, group;
    int64_t first_output[AXES];

    __device__ __forceinline__ ItemPlace(const Tiling &tiling, const Radices &radices,
                                         const BlockPlace &block, int item)
        : present(block.first_item + item < tiling.items),
          batch_item(present ? block.first_item + item : 0) {
        int phase[AXES];
        phase[X] = radices.output_phases[X].take(batch_item);
        group = radices.groups.take(batch_item);
        phase[Y] = radices.output_phases[Y].take(batch_item);
        phase[Z] = radices.output_phases[Z].take(batch_item);
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            first_output[axis] =
                block.tile[axis] * tiling.axis[axis].reach * tiling.axis[axis].output_period +
                phase[axis];
    }
};

template <class T>
static __device__ __forceinline__ T *shared_at(int byte_offset) {
    return reinterpret_cast<T *>(dynamic_shared() + byte_offset);
}

#endif
