// How the tiled kernel's indices are taken apart.
//
// A tile, a thread, and a row or column of a table are each numbered in a mixed radix. Every digit
// moves some way along one dimension of a tensor and some way through shared memory. The host lists
// the digits, so the kernel has one small loop for all layouts, steps and dilations.
#ifndef OLACONV_DIRECT_CUDA_TILED_INDEX_CUH
#define OLACONV_DIRECT_CUDA_TILED_INDEX_CUH

#include "direct/cuda/tiled/tiling.h"
#include "internal/cuda/divisor.cuh"

#include <initializer_list>

// The dimensions after Z, Y and X. A channel is counted within its group.
enum { CHANNEL = AXES, GROUP, ITEM, DIMENSIONS };

struct Digits {
    struct Digit {
        Divisor radix;
        int dimension, scale, shared_stride;
    };
    int count = 0;
    Digit at[9] = {};

    // From the fastest digit on, with those of one dimension together.
    void add(int dimension, int64_t radix, int64_t scale, int shared_stride = 0) {
        if (radix > 1)
            at[count++] = {Divisor(radix), dimension, static_cast<int>(scale), shared_stride};
    }

    // Makes decode() visit the dimension even if no digit moves along it, so its bounds are tested.
    void require(int dimension) {
        if (count == 0 || at[count - 1].dimension != dimension)
            at[count++] = {Divisor(1), dimension, 0, 0};
    }

    // Calls visit(dimension, coordinate) for each dimension; returns the offset in shared memory.
    template <class Coordinate = int, class Visit>
    __device__ __forceinline__ int decode(int index, Visit visit) const {
        int shared = 0;
        Coordinate coordinate = 0;
#pragma unroll 1
        for (int i = 0; i < count; i++) {
            const int digit = at[i].radix.take(index);
            coordinate += static_cast<Coordinate>(digit) * at[i].scale;
            shared += digit * at[i].shared_stride;
            if (i + 1 == count || at[i + 1].dimension != at[i].dimension) {
                visit(at[i].dimension, coordinate);
                coordinate = 0;
            }
        }
        return shared;
    }
};

// One dimension of the input or the output. A tile whose first output is at `origin` covers
// origin * step - pad and the `span` coordinates after it.
struct Extent {
    int64_t length = 1, stride = 0, step = 1, pad = 0;
    int span = 0;

    __device__ __forceinline__ int64_t start(int64_t origin) const { return origin * step - pad; }

    __device__ __forceinline__ bool holds_tile(int64_t origin) const {
        return start(origin) >= 0 && start(origin) + span < length;
    }
};

// A tile's elements in the input or the output, and in shared memory (in bytes).
struct TileView {
    Extent extent[DIMENSIONS];
    Digits rows, columns;
    TableShape tables;
    int fold_step = 0; // along X, from one row of a folded tile to the next
    Divisor fold_rows;

    // Works out the spans, once the digits are listed.
    void finish(const Tiling &tiling, int tile_rows, int64_t row_step) {
        for (const Digits *digits : {&rows, &columns})
            for (int i = 0; i < digits->count; i++)
                extent[digits->at[i].dimension].span +=
                    (digits->at[i].radix.value - 1) * digits->at[i].scale;
        if (!tiling.folded)
            return;
        fold_step = static_cast<int>(row_step);
        fold_rows = Divisor(tile_rows);
        extent[Y].length = tile_rows;
        extent[Y].stride = row_step * extent[X].stride;
        extent[X].span += (tile_rows - 1) * fold_step;
    }
};

static inline TileView input_view(const Geometry &geometry, const Tiling &tiling) {
    const TileChoice &choice = tiling.choice;
    const TileAxis(&tile)[AXES] = tiling.axis;
    const int element = static_cast<int>(element_bytes(geometry.input_dtype));
    const int plane = tiling.input_plane * element, channel = plane * tiling.tap_phases;
    const int map = channel * choice.stage_channels;
    const int phase_stride[AXES] = {plane * tile[X].tap_phases * tile[Y].tap_phases,
                                    plane * tile[X].tap_phases, plane};
    const int sample_stride[AXES] = {map * tiling.maps, tile[X].staged * element, element};

    TileView view = {};
    view.tables = tiling.input;
    view.extent[CHANNEL] = {geometry.input_channels, geometry.input_channel_stride, 0};
    view.extent[GROUP] = {geometry.groups, geometry.input_channels * geometry.input_channel_stride};
    view.extent[ITEM] = {geometry.batch, geometry.input_batch_stride};
    const auto add_channels = [&](Digits &digits) {
        digits.add(CHANNEL, choice.stage_channels, 1, channel);
        digits.add(GROUP, choice.groups, 1, map * choice.phases);
    };

    if (view.tables.interleaved)
        add_channels(view.columns);
    view.columns.add(X, choice.phases, geometry.axis[X].step, map);
    for (int index = X; index >= Z; index--) {
        const Axis &axis = geometry.axis[index];
        Digits &digits = index == X ? view.columns : view.rows;
        view.extent[index] = {axis.input, axis.input_stride, axis.step,
                              axis.pad + (index == X ? tiling.lead : 0)};
        digits.add(index, tile[index].tap_phases, axis.dilation, phase_stride[index]);
        digits.add(index, tile[index].staged, tile[index].spacing, sample_stride[index]);
        if (axis.pad != 0 || axis.output > 1)
            digits.require(index);
    }
    if (!view.tables.interleaved)
        add_channels(view.rows);
    view.rows.add(ITEM, choice.items, 1, map * choice.phases * choice.groups);
    view.finish(tiling, tile[Y].staged, tile[X].outputs * tile[X].spacing);
    return view;
}

// Byte strides of the output's planes in shared memory.
struct OutputStrides {
    int element, row, plane, set, map, z_plane;

    OutputStrides(const Geometry &geometry, const Tiling &tiling)
        : element(static_cast<int>(element_bytes(geometry.input_dtype))),
          row(element * tiling.axis[X].outputs), plane(element * tiling.output_plane),
          set(plane * tiling.round_channels), map(set * tiling.choice.sets),
          z_plane(map * tiling.maps) {}
};

// The rows end with a digit for the round, which has no place in shared memory.
static inline TileView output_view(const Geometry &geometry, const Tiling &tiling) {
    const TileChoice &choice = tiling.choice;
    const TileAxis(&tile)[AXES] = tiling.axis;
    const OutputStrides shared(geometry, tiling);

    TileView view = {};
    view.tables = tiling.output;
    for (int axis = 0; axis < AXES; axis++)
        view.extent[axis] = {geometry.axis[axis].output, geometry.axis[axis].output_stride};
    view.extent[CHANNEL] = {geometry.output_channels, geometry.output_channel_stride};
    view.extent[GROUP] = {geometry.groups,
                          geometry.output_channels * geometry.output_channel_stride};
    view.extent[ITEM] = {geometry.batch, geometry.output_batch_stride};
    const auto add_groups = [&](Digits &digits) {
        digits.add(GROUP, choice.groups, 1, shared.map * choice.phases);
    };
    const auto add_channels = [&](Digits &digits) {
        digits.add(CHANNEL, tiling.round_channels, 1, shared.plane);
        digits.add(CHANNEL, choice.sets, tiling.shape.channels, shared.set);
        digits.add(CHANNEL, tiling.shape.channels / tiling.round_channels, tiling.round_channels);
    };

    if (view.tables.interleaved) {
        add_channels(view.columns);
        add_groups(view.columns);
    }
    view.columns.add(X, choice.phases, 1, shared.map);
    view.columns.add(X, tile[X].outputs, tile[X].output_period, shared.element);
    view.columns.require(X);
    view.rows.add(Y, tile[Y].outputs, tile[Y].output_period, shared.row);
    view.rows.require(Y);
    view.rows.add(Z, tile[Z].outputs, tile[Z].output_period, shared.z_plane);
    view.rows.require(Z);
    view.rows.add(ITEM, choice.items, 1, shared.map * choice.phases * choice.groups);
    if (!view.tables.interleaved) {
        add_groups(view.rows);
        add_channels(view.rows);
    }
    view.finish(tiling, tile[Y].outputs, int64_t{tile[X].outputs} * tile[X].output_period);
    return view;
}

// A thread's first output, and its place among the outputs in shared memory.
static inline Digits thread_digits(const Geometry &geometry, const Tiling &tiling) {
    const TileChoice &choice = tiling.choice;
    const OutputStrides shared(geometry, tiling);
    const int per_thread[AXES] = {1, tiling.shape.rows, tiling.vector};
    const int stride[AXES] = {shared.z_plane, shared.row, shared.element};
    Digits digits;
    for (int axis = X; axis >= Z; axis--) {
        digits.add(axis, choice.threads[axis],
                   int64_t{per_thread[axis]} * tiling.axis[axis].output_period,
                   per_thread[axis] * stride[axis]);
        if (axis == X)
            digits.add(X, choice.phases, 1, shared.map);
        if (axis != Z || geometry.axis[Z].output > 1)
            digits.require(axis);
    }
    digits.add(CHANNEL, choice.sets, tiling.shape.channels, shared.set);
    if (tiling.shape.channels > 1)
        digits.require(CHANNEL);
    digits.add(GROUP, choice.groups, 1, shared.map * choice.phases);
    digits.add(ITEM, choice.items, 1, shared.map * choice.phases * choice.groups);
    return digits;
}

// A tile's first output. Tiles that share samples or cache lines are numbered close together.
static inline Digits tile_digits(const Geometry &geometry, const Tiling &tiling) {
    const TileChoice &choice = tiling.choice;
    const bool groups_first = has_interleaved_channels(&geometry);
    const int64_t group_tiles = divide_up(geometry.groups, choice.groups);
    Digits digits;
    digits.add(CHANNEL, divide_up(tiling.sets, choice.sets),
               int64_t{choice.sets} * tiling.shape.channels);
    digits.add(GROUP, groups_first ? group_tiles : 1, choice.groups);
    for (int index = X; index >= Z; index--) {
        const TileAxis &axis = tiling.axis[index];
        const int phases = index == X ? choice.phases : 1;
        digits.add(index, axis.output_phases / phases, phases);
        digits.add(index, axis.tiles, axis.reach * axis.output_period);
    }
    digits.add(GROUP, groups_first ? 1 : group_tiles, choice.groups);
    digits.add(ITEM, divide_up(geometry.batch, choice.items), choice.items);
    return digits;
}

#endif
