#include "internal/cpu/epilogue.h"
#include "src/adapter/adapter.h"

static double pass_cycles(const Geometry *pass) {
    const double per_run = 50, per_sample = 1.2, per_half_read = 4, per_half_write = 4;
    const double results = (double)result_count(pass), sums = pooled_sums(pass);
    return (double)part_count(pass->dtype) *
           ((double)result_run_count(pass) * per_run * (1 + sums / fmax(results, 1)) +
            sums * (is_half(pass->dtype) ? per_half_read : per_sample) +
            results * (is_half(pass->output_dtype) ? per_half_write : 0));
}

double cpu_pass_seconds(const DeviceFacts *facts, const Geometry *pass) {
    return results_seconds(pass, facts, pass_cycles(pass));
}

static void read_samples(const Job *job, const SumRun *run, double *samples) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->dtype);
    int64_t offset =
        run->item * geometry->input_batch_stride + run->channel * geometry->input_channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        offset += run->first[axis] * geometry->axis[axis].input_stride;
    read_reals(job->input, geometry->dtype, offset * parts + run->part,
               run->count > 1 ? run->step * geometry->axis[X].input_stride * parts : 0, samples,
               run->count);
}

olaconv_status run_pass_on_cpu(const Job *job) {
    write_results(job, read_samples, pass_cycles(job->geometry));
    return OLACONV_OK;
}
