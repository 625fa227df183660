/* Packs the caller's weights as the real taps that taps.h describes. */
#include "direct/cpu/taps.h"

#include "runtime/threads/workers.h"

int64_t real_taps_bytes(const Geometry *geometry) {
    const int64_t sums =
        geometry->groups * geometry->output_channels * part_count(geometry->tap_dtype);
    return saturating_product(saturating_product(sums, term_count(geometry)),
                              real_bytes(geometry->tap_dtype));
}

/* `term` counts within the real part of the input. */
static void write_weight(const FilterJob *job, int64_t output_channel, int64_t term,
                         Weight weight) {
    const Geometry *geometry = job->geometry;
    const olaconv_dtype dtype = geometry->tap_dtype;
    const int64_t to_real = first_tap(geometry, output_channel, 0) + term;
    write_real(job->prepared, dtype, to_real, weight.real);
    if (!is_complex(dtype))
        return;

    const int64_t to_imaginary = first_tap(geometry, output_channel, 1) + term;
    const int64_t from_imaginary = term_count(geometry) / 2;
    write_real(job->prepared, dtype, to_real + from_imaginary, -weight.imaginary);
    write_real(job->prepared, dtype, to_imaginary, weight.imaginary);
    write_real(job->prepared, dtype, to_imaginary + from_imaginary, weight.real);
}

olaconv_status prepare_real_taps(const FilterJob *job) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    for (int64_t output = 0; output < geometry->groups * geometry->output_channels; output++) {
        if (!workers_poll(job->workers, 0))
            return OLACONV_ERROR_CANCELLED;
        int64_t term = 0;
        for (int64_t input = 0; input < geometry->input_channels; input++)
            for (int64_t z = 0; z < axis[Z].taps; z++)
                for (int64_t y = 0; y < axis[Y].taps; y++)
                    for (int64_t x = 0; x < axis[X].taps; x++) {
                        const int64_t offset = tap_offset(job->view, output, input, z, y, x);
                        write_weight(job, output, term++, read_weight(job, output, offset));
                    }
    }
    return OLACONV_OK;
}
