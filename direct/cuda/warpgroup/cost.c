/* Estimates the warpgroup kernel's time. */
#include "direct/cuda/warpgroup/warpgroup.h"

#include "internal/gpu_constants.h"

/* The lines of the first cache that one load of a warp touches: 8 rows of 4 neighbouring terms. */
static double lines_per_load(const Geometry *geometry, const Product *product) {
    const Axis *x = &geometry->axis[X];
    const double bytes = (double)element_bytes(geometry->input_dtype);
    const double across =
        fmin(8, 1 + 7 * bytes * (double)x->step * (double)magnitude(x->input_stride) / LINE_BYTES);
    return product->has_channels_last ? across
                                      : across * fmin(4, 1 + 3 * (4 / bytes) / (double)x->taps);
}

/* The cycles of a multiprocessor for one stage of all its warpgroups. */
static double stage_cycles(const WarpgroupConstants *fitted, const Geometry *geometry,
                           const Product *product) {
    const bool is_split = geometry->input_dtype == OLACONV_F32;
    const double loads = product->fetching == FETCH_VECTORS ? 4 : is_split ? 16 : 32;
    const double tensor = fitted->tensor_cycles * product->columns * (is_split ? 3 : 1);
    const double slots = fitted->slots_per_stage + (is_split ? 48 + product->columns / 2 : 0) +
                         loads * (product->fetching == FETCH_SLOWLY ? fitted->slots_per_slow_load
                                                                    : fitted->slots_per_load);
    const double cache =
        tensor / 2 + fitted->cycles_per_line * 4 * loads * lines_per_load(geometry, product);
    const double together = product->warpgroups * overlapped(overlapped(tensor, slots), cache);
    return overlapped(together,
                      fmax(fitted->stage_latency + tensor + 2 * slots, fitted->load_latency));
}

/* Of the main kernel, on its own problem. */
static double product_seconds(const Request *request, const Geometry *geometry, Product product) {
    const WarpgroupConstants *fitted = &request->constants->warpgroup;
    const DeviceFacts *facts = request->facts;
    const int64_t column_tiles = geometry->groups * product.column_tiles * product.parts;
    const int64_t row_tiles = divide_up(product.rows, (int64_t)product.warpgroups * WARPGROUP_ROWS);
    const double waves = (double)divide_up(column_tiles * product.walkers, facts->processors);
    const double store_cycles =
        product.warpgroups * product.columns *
        (geometry->output_channel_stride == 1 || product.parts > 1 ? fitted->vector_store_cycles
                                                                   : fitted->element_store_cycles);
    const double tile_cycles =
        product.stages * stage_cycles(fitted, geometry, &product) + store_cycles;
    const double cycles = waves * (fitted->start_cycles +
                                   (double)divide_up(row_tiles, product.walkers) * tile_cycles);

    /* The first cache saves the samples' other taps along a row, unless those are far apart. */
    const Axis *x = &geometry->axis[X];
    const double reuse = fmax(
        1, fmin((double)x->taps, (double)x->taps / (double)(x->step * (x->dilation > 4 ? 2 : 1))));
    const double samples = (double)product.rows * product.stages * STAGE_BYTES / reuse;
    const double taps = (double)(product.slots == product.stages ? product.walkers : row_tiles) *
                        product.stages * product.slot_bytes;
    const double traffic = overlapped(
        memory_seconds(facts, fitted->memory_cost * least_bytes(geometry)),
        cache_seconds(facts, fitted->cache_cost * (double)column_tiles * (samples + taps)));
    /* A warp stores 8 results of a channel at a time. Where those are not whole sectors, the rest
     * of a sector often comes too late to be merged. */
    const int64_t bytes = element_bytes(geometry->output_dtype);
    const bool splits_sectors =
        geometry->output_channel_stride != 1 && product.parts == 1 &&
        (geometry->output_channel_stride * bytes % SECTOR_BYTES != 0 || 8 * bytes < SECTOR_BYTES);
    const double written = (double)(output_count(geometry) * bytes);
    /* With channels last, each store shorter than a vector passes over the same sectors again. */
    const double passes = geometry->output_channel_stride == 1 && product.parts == 1
                              ? (double)VECTOR_BYTES / (double)(store_length(geometry) * bytes) - 1
                              : 0;
    const double stores =
        memory_seconds(facts, splits_sectors * fitted->split_store_cost * written) +
        cache_seconds(facts, passes * fitted->short_store_cost * written);
    return LAUNCH_SECONDS +
           overlapped(cycles / facts->cycles_per_second, overlapped(traffic, stores));
}

/* Of a kernel before or after that one, which moves these bytes; or 0 if it moves none. */
static double pass_seconds(const Request *request, double bytes) {
    const DeviceFacts *facts = request->facts;
    return bytes > 0 ? request->constants->warpgroup.pass_cycles / facts->cycles_per_second +
                           memory_seconds(facts, bytes)
                     : 0;
}

void price_product(const Request *request, Candidate *candidate) {
    const WarpgroupConstants *fitted = &request->constants->warpgroup;
    const SetupConstants *setup = &request->constants->setup;
    Product product;
    memcpy(&product, candidate->parameters, sizeof product);
    const Geometry problem = kernels_problem(request->geometry, &product);
    candidate->seconds =
        pass_seconds(request,
                     fitted->repack_cost * 2 * (double)repacked_bytes(&problem, &product)) +
        product_seconds(request, &problem, product) +
        pass_seconds(request, fitted->part_cost * (double)part_bytes(&problem, &product));
    candidate->setup_seconds =
        gpu_setup_seconds(request->facts, setup->taps_seconds, setup->warpgroup_slots_per_byte,
                          candidate->filter_bytes);
}
