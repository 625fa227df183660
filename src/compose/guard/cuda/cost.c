/* The guard's time on a GPU, and the shape of its patches. */
#include "src/compose/guard/cuda/layout.h"

double guard_seconds(const Request *request, const Candidate *solver) {
    static const double KERNELS_SECONDS = 5e-6, REPORTS_SHARE = 0.05;
    (void)request;
    return KERNELS_SECONDS + REPORTS_SHARE * solver->seconds;
}

/* Two real samples make one point. */
static int point_bits(const Geometry *geometry, const int bits[AXES]) {
    return bits[Z] + bits[Y] + bits[X] - !is_complex(geometry->sum_dtype);
}

/* The axis along which a patch of twice the length leaves the fewest points to transform, if that
 * is at most `most` times as many as now. Otherwise -1. */
static int best_axis_to_grow(const Geometry *geometry, const int bits[AXES], double most) {
    int best = -1;
    for (int along = 0; along < AXES; along++) {
        const Axis *axis = &geometry->axis[along];
        const double ratio = 2 *
                             (double)divide_up(axis->output, patch_outputs(axis, bits[along] + 1)) /
                             (double)divide_up(axis->output, patch_outputs(axis, bits[along]));
        if (ratio <= most) {
            most = ratio;
            best = along;
        }
    }
    return best;
}

/* Double precision helps only float data, and would need a spectrum for each pair of channels that
 * a layer sums. */
PatchShape choose_patches(const Geometry *geometry, const DeviceFacts *facts, int64_t limit) {
    /* A round of patches this large stays in the last cache. */
    static const int64_t ROUND_BYTES = 32 << 20;
    static const double SLOTS_PER_POINT = 250, DOUBLES_PER_POINT = 200;
    const PatchShape none = {0};
    if (is_double(geometry->sum_dtype) || geometry->input_channels > 1)
        return none;
    PatchShape shape = {0};
    for (int axis = 0; axis < AXES; axis++)
        while (INT64_C(1) << shape.bits[axis] < filter_extent(&geometry->axis[axis]))
            shape.bits[axis]++;

    const int64_t room = smaller(limit, larger(ROUND_BYTES, 4 * (int64_t)least_bytes(geometry)));
    const int64_t point_bytes = element_bytes(OLACONV_C128);
    int bits = point_bits(geometry, shape.bits);
    for (; bits < MAX_PATCH_BITS && ldexp(4.0 * (double)point_bytes, bits) <= (double)room;
         bits++) {
        const int axis = best_axis_to_grow(geometry, shape.bits, bits > PATCH_TILE_BITS ? 0.85 : 2);
        if (axis < 0)
            break;
        shape.bits[axis]++;
    }
    if (bits <= PATCH_TILE_BITS || bits > MAX_PATCH_BITS || 2 * point_bytes << bits > room)
        return none;

    const BoxGrid grid = patch_grid(geometry, shape.bits);
    const double slots = SLOTS_PER_POINT + DOUBLES_PER_POINT * facts->double_slowdown;
    shape.least_marks =
        (int64_t)ceil(ldexp(slots, bits) / (GATHER_SLOTS * (double)terms_in_sum(geometry)));
    if (shape.least_marks > grid.size[Z] * grid.size[Y] * grid.size[X] / 2)
        return none;
    /* With one filter, all the patches share its spectrum. */
    const int64_t channels = geometry->groups * geometry->output_channels;
    const int64_t buffers = larger(smaller(room, ROUND_BYTES) / point_bytes >> bits, 2);
    shape.held = (int)smaller(channels == 1 ? buffers - 1 : buffers / 2,
                              geometry->batch * channels * grid.in_map);
    shape.bytes = (channels == 1 ? shape.held + 1 : 2 * shape.held) * point_bytes << bits;
    return shape;
}
