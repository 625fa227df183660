#include "internal/cpu/epilogue.h"
#include "src/adapter/adapter.h"

static double sample_at(const Job *job, const SumPlace *place) {
    const Geometry *geometry = job->geometry;
    int64_t offset = place->item * geometry->input_batch_stride +
                     place->channel * geometry->input_channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        offset += place->position[axis] * geometry->axis[axis].input_stride;
    return read_real(job->input, geometry->dtype,
                     offset * part_count(geometry->dtype) + place->part);
}

olaconv_status run_pass_on_cpu(const Job *job) {
    write_results(job, sample_at);
    return OLACONV_OK;
}
