/* Says which problems the packed kernel takes, and prices it. */
#include "direct/cuda/strips/packed.h"

#include "internal/gpu_constants.h"

static bool has_packed_types(const Geometry *geometry) {
    return is_integer(geometry->input_dtype) && is_integer(geometry->output_dtype) &&
           real_bytes(geometry->input_dtype) == real_bytes(geometry->output_dtype) &&
           (geometry->sum_dtype == OLACONV_F32 || real_bytes(geometry->input_dtype) == 2) &&
           isfinite(geometry->fill[0]) && (float)geometry->fill[0] == geometry->fill[0] &&
           !has_epilogue(geometry);
}

static bool has_strides(const Axis *axis, int64_t stride) {
    return axis->input == axis->output && axis->input_stride == stride &&
           axis->output_stride == stride;
}

/* Each row, with all its lanes, is whole bundles in both tensors, and its lanes share their taps.
 */
static bool has_packed_rows(const Geometry *geometry, const Strips *strips) {
    const Axis lane = axis_in_role(geometry, strips, LANE),
               across = axis_in_role(geometry, strips, ACROSS);
    if (strips->lanes > 1 && (strips->tap_sets > 1 || lane.output != strips->lanes ||
                              lane.pad != 0 || !has_strides(&lane, 1)))
        return false;
    for (int role = strips->lanes > 1 ? DOWN : LANE; role < ROLES; role++) {
        const Axis axis = axis_in_role(geometry, strips, (Role)role);
        if (role != ACROSS && (axis.input_stride % BUNDLE != 0 || axis.output_stride % BUNDLE != 0))
            return false;
    }
    return has_strides(&across, strips->lanes) && across.output * strips->lanes % BUNDLE == 0 &&
           across.output * strips->lanes > BUNDLE;
}

/* Across, the window is centred on its output. */
static bool kernel_takes(const PackedKernel *kernel, const Geometry *geometry,
                         const Strips *strips) {
    const int64_t before = kernel->side / 2 - axis_in_role(geometry, strips, ACROSS).pad;
    return kernel->lanes == strips->lanes && before >= 0 &&
           before + strips->across.count <= kernel->side && strips->down.count <= kernel->side &&
           axis_in_role(geometry, strips, DEPTH).taps <= kernel->planes;
}

bool plan_packing(Packing *packing, const Geometry *geometry, const Strips *strips) {
    if (has_two_passes(strips) || !has_packed_types(geometry) || !has_packed_rows(geometry, strips))
        return false;
    for (packing->kernel = 0; !kernel_takes(&packed_kernels[packing->kernel], geometry, strips);)
        if (++packing->kernel == LENGTH_OF(packed_kernels))
            return false;
    packing->bundles =
        (int)(axis_in_role(geometry, strips, ACROSS).output * strips->lanes / BUNDLE);
    packing->bands =
        (int)divide_up(axis_in_role(geometry, strips, DOWN).output, strips->packed_band);
    const int64_t threads = (int64_t)packing->bundles * packing->bands;
    packing->blocks_in_image = (int)smaller(divide_up(threads, PACKED_THREADS), INT32_MAX);
    packing->images = strips->count[LANE];
    for (int role = DEPTH; role < ROLES; role++)
        packing->images *= axis_in_role(geometry, strips, (Role)role).output;
    packing->blocks = saturating_product(packing->images, packing->blocks_in_image);
    return larger(packing->blocks, threads + PACKED_THREADS) <= INT32_MAX;
}

int resident_packings(const Request *request, const Packing *packing) {
    return resident_blocks(
        request->facts, PACKED_THREADS,
        packed_kernels[packing->kernel].resident[is_double(request->geometry->sum_dtype)] *
            PACKED_THREADS,
        0);
}

double packed_seconds(const Request *request, const Strips *strips) {
    const PackedConstants *fitted = &request->constants->packed;
    const DeviceFacts *facts = request->facts;
    Packing packing = {0};
    (void)plan_packing(&packing, request->geometry, strips);
    const PackedKernel kernel = packed_kernels[packing.kernel];
    const int samples = BUNDLE + (kernel.side - 1) * kernel.lanes,
              products = BUNDLE * kernel.side * kernel.side;
    const double product =
        fitted->slots_per_product + arithmetic_slots(facts, request->geometry->sum_dtype);
    const double rows = strips->packed_band + kernel.side - 1;
    const double slots =
        fitted->slots_per_band +
        rows * (fitted->slots_per_row +
                kernel.planes * (samples * fitted->slots_per_sample + products * product));
    const Waves waves = {.blocks = packing.blocks,
                         .warps = (int)PACKED_THREADS / WARP,
                         .resident = resident_packings(request, &packing),
                         .slots = slots,
                         .lone_cycles = slots + rows * fitted->row_cycles};
    return LAUNCH_SECONDS +
           pipelined(wave_seconds(facts, &waves) *
                         (1 + fitted->last_wave_loss * last_wave_share(facts, &waves)),
                     memory_seconds(facts, fitted->memory_cost * least_bytes(request->geometry)));
}
