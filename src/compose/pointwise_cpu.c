/* Widens an input or finishes a solver's sums on the CPU, a run of results at a time. */
#include "direct/cpu/results.h"

static double pass_cycles(const Geometry *pass) {
    const double per_run = 50, per_sample = 1.2, per_narrow_read = 4, per_narrow_write = 4;
    const double results = (double)result_count(pass), sums = pooled_sums(pass);
    return (double)part_count(pass->sum_dtype) *
           ((double)result_run_count(pass) * per_run * (1 + sums / fmax(results, 1)) +
            sums * (pass->input_dtype != pass->sum_dtype ? per_narrow_read : per_sample) +
            results * (pass->output_dtype != pass->sum_dtype ? per_narrow_write : 0));
}

static const char *propose(const Request *request) {
    const Geometry *pass = request->geometry;
    request->offer(
        request, &(Candidate){.seconds = results_seconds(pass, request->facts, pass_cycles(pass))});
    return NULL;
}

static void read_samples(const Job *job, const SumRun *run, double *samples) {
    const Geometry *geometry = job->geometry;
    const int64_t parts = part_count(geometry->sum_dtype);
    int64_t offset =
        run->item * geometry->input_batch_stride + run->channel * geometry->input_channel_stride;
    for (int axis = 0; axis < AXES; axis++)
        offset += run->first[axis] * geometry->axis[axis].input_stride;
    read_reals(job->input, geometry->input_dtype, offset * parts + run->part,
               run->count > 1 ? run->step * geometry->axis[X].input_stride * parts : 0, samples,
               run->count);
}

static olaconv_status run(const Job *job) {
    write_results(job, read_samples, pass_cycles(job->geometry));
    return OLACONV_OK;
}

const Solver cpu_pointwise_solver = {
    .name = "cpu-pointwise",
    .summary = "converts and applies the epilogue; only as a child",
    .backend = OLACONV_BACKEND_CPU,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = takes_everything,
    .propose = propose,
    .run = run,
};
