/* Converts rows straight between the caller's memory and the workspace, a piece in each task. */
#include "src/compose/pointwise_rows.h"

#include "internal/cpu/convert.h"
#include "runtime/threads/workers.h"

enum { PIECE_RESULTS = 1 << 14 };

static void convert_piece(const void *context, int64_t number, int thread) {
    (void)thread;
    const Job *job = context;
    const Geometry *pass = job->geometry;
    const Axis *axis = pass->axis;
    const int64_t pieces = divide_up(axis[X].output, PIECE_RESULTS);
    const int64_t x = number % pieces * PIECE_RESULTS;
    const int64_t count = smaller(PIECE_RESULTS, axis[X].output - x);
    const int64_t digits[][3] = {
        {axis[Y].output, axis[Y].input_stride, axis[Y].output_stride},
        {axis[Z].output, axis[Z].input_stride, axis[Z].output_stride},
        {pass->groups * pass->output_channels, pass->input_channel_stride,
         pass->output_channel_stride},
        {pass->batch, pass->input_batch_stride, pass->output_batch_stride},
    };
    int64_t from = x * axis[X].input_stride, to = x * axis[X].output_stride, rest = number / pieces;
    for (int digit = 0; digit < LENGTH_OF(digits); rest /= digits[digit++][0]) {
        from += rest % digits[digit][0] * digits[digit][1];
        to += rest % digits[digit][0] * digits[digit][2];
    }
    if (!workers_poll(job->workers, 0))
        return;
    if (pass->output_dtype == pass->sum_dtype)
        widen_row((Real *)job->output + to, job, from, axis[X].input_stride, count);
    else
        narrow_row(job, to, axis[X].output_stride, (const Real *)job->input + from, count);
}

static void convert(const Job *job, int threads) {
    const int64_t width = job->geometry->axis[X].output;
    workers_run(job->workers, threads,
                result_count(job->geometry) / width * divide_up(width, PIECE_RESULTS),
                convert_piece, job);
}

const RowKernels IN_THIS_BUILD(row_kernels) = {convert};
