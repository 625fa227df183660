/* `streaming`: times each call of a live stream from host memory, as an audio callback would see
 * it. */
#include "bench/cli/commands.h"
#include "bench/common/report.h"
#include "bench/common/statistics.h"

#include <inttypes.h>
#include <math.h>
#include <olaconv/streaming.h>
#include <olaconv/verify.h>
#include <time.h>

static const double SAMPLES_PER_SECOND = 48000;

/* Calls rotate through this many buffers, as an audio driver's do. */
enum { BUFFERS = 4 };

typedef struct Run {
    const StreamSettings *settings;
    int channels;
    olaconv_streaming_problem problem;
    olaconv_streaming *streaming;
    olaconv_weights weights;
} Run;

static float *allocate_samples(const olaconv_tensor *tensor) {
    return resize(NULL, 1, olaconv_tensor_bytes(tensor));
}

/* Uniform from -1 to 1: the high bits of a linear congruential generator. */
static float *create_noise(const olaconv_tensor *tensor, uint64_t state) {
    float *values = allocate_samples(tensor);
    const size_t count = olaconv_tensor_bytes(tensor) / sizeof *values;
    for (size_t index = 0; index < count; index++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        values[index] = (float)(state >> 40) * 0x1p-23F - 1;
    }
    return values;
}

static olaconv_tensor samples_tensor(const Run *run, int64_t count) {
    olaconv_tensor tensor = olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, run->channels, count});
    if (run->settings->interleaved) {
        tensor.stride[1] = 1;
        tensor.stride[2] = run->channels;
    }
    return tensor;
}

/* Enough blocks for every partition to come into use. */
static int64_t blocks_to_fill(const Run *run) {
    return run->settings->taps / run->settings->block * 5 / 4 + 2;
}

/* Streams a signal longer than the filter, flushes, and checks the whole. */
static olaconv_status verify(const Run *run, olaconv_report *report) {
    const int64_t block = run->settings->block, length = blocks_to_fill(run) * block;
    olaconv_problem whole = OLACONV_PROBLEM_INIT;
    whole.operation = run->problem.operation;
    whole.groups = run->problem.groups;
    whole.filter = run->problem.filter;
    whole.input = samples_tensor(run, length);
    whole.output = samples_tensor(run, length + run->settings->taps - 1);
    whole.pad_before[0] = whole.pad_after[0] = run->settings->taps - 1;
    float *input = create_noise(&whole.input, 2), *output = allocate_samples(&whole.output);

    olaconv_tensor from = whole.input, to = whole.output;
    from.shape[2] = to.shape[2] = block;
    olaconv_status status = OLACONV_OK;
    for (int64_t done = 0; !status && done < length; done += block)
        status = olaconv_streaming_process(run->streaming, &from, input + done * from.stride[2],
                                           &to, output + done * to.stride[2], NULL);
    to.shape[2] = run->settings->taps - 1;
    if (!status)
        status = olaconv_streaming_flush(run->streaming, &to, output + length * to.stride[2], NULL,
                                         NULL);

    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CPU;
    options.algorithm = OLACONV_ALGORITHM_FFT;
    options.non_finite = OLACONV_NON_FINITE_MAY_SPREAD; /* a stream has a bare FFT's bounds */
    if (!status)
        status = olaconv_verify(&whole, &options, input, &run->weights, output, report);
    free(input);
    free(output);
    return status;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void sleep_until(double seconds) {
    const struct timespec when = {(time_t)seconds, (long)(1e9 * fmod(seconds, 1))};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL);
}

static olaconv_status time_calls(const Run *run, double *times) {
    const StreamSettings *settings = run->settings;
    const olaconv_tensor piece = samples_tensor(run, settings->block);
    const olaconv_tensor all = samples_tensor(run, (int64_t)BUFFERS * settings->block);
    float *input = create_noise(&all, 3), *output = allocate_samples(&all);
    olaconv_status status = OLACONV_OK;
    double first_start = 0;
    for (int64_t call = -blocks_to_fill(run); !status && call < settings->calls; call++) {
        if (settings->paced && call > 0)
            sleep_until(first_start + (double)call * settings->block / SAMPLES_PER_SECOND);
        const int64_t offset = llabs(call) % BUFFERS * run->channels * settings->block;
        const double start = seconds_now();
        status = olaconv_streaming_process(run->streaming, &piece, input + offset, &piece,
                                           output + offset, NULL);
        if (call >= 0)
            times[call] = seconds_now() - start;
        if (call == 0)
            first_start = start;
    }
    free(input);
    free(output);
    return status;
}

static void print_row(const Run *run, double *times, double error) {
    const int calls = run->settings->calls;
    sort_ascending(times, calls);
    double total = 0;
    for (int call = 0; call < calls; call++)
        total += times[call];
    olaconv_streaming_info info = OLACONV_STREAMING_INFO_INIT;
    if (olaconv_streaming_query(run->streaming, &info))
        die(EXIT_FAILURE, "%s", olaconv_last_error());
    printf("%8d %10s %10s %10s %7.2f%% %9.1f %9s  %" PRId64 " to %" PRId64 "\n", run->channels,
           format_milliseconds(times[calls / 2]).text,
           format_milliseconds(times[calls - 1 - calls / 1000]).text,
           format_milliseconds(times[calls - 1]).text,
           100 * total / calls * SAMPLES_PER_SECOND / run->settings->block,
           1e-6 * (double)info.memory_size, format_figure("%.1e", error).text,
           info.shortest_partition, info.longest_partition);
}

static bool run_channels(const Settings *settings, int channels) {
    Run run = {.settings = &settings->stream,
               .channels = channels,
               .problem = OLACONV_STREAMING_PROBLEM_INIT,
               .weights = OLACONV_WEIGHTS_INIT};
    run.problem.operation = OLACONV_CONVOLVE;
    run.problem.filter =
        olaconv_packed(OLACONV_F32, 3, (int64_t[]){channels, 1, run.settings->taps});
    run.problem.groups = channels;
    run.problem.block = run.settings->block;
    float *filter = create_noise(&run.problem.filter, 1);
    run.weights.values = filter;
    double *times = resize(NULL, run.settings->calls, sizeof *times);
    olaconv_report report = OLACONV_REPORT_INIT;
    report.relative_l2_error = NAN;

    olaconv_status status = olaconv_streaming_create(&run.streaming, &run.problem,
                                                     &settings->options, &run.weights, NULL);
    if (!status && settings->method.verify)
        status = verify(&run, &report);
    if (!status)
        status = time_calls(&run, times);
    if (status)
        printf("%8d %s\n", channels, olaconv_last_error());
    else
        print_row(&run, times, report.relative_l2_error);
    olaconv_streaming_destroy(run.streaming);
    free(filter);
    free(times);
    return !status;
}

bool run_streaming(const Settings *settings) {
    const StreamSettings *stream = &settings->stream;
    printf("%d calls of %d %s samples, %s; each channel has its own %d taps.\n"
           "At 48 kHz a block lasts %s ms; the load is the mean call's share of that.\n\n",
           stream->calls, stream->block, stream->interleaved ? "interleaved" : "planar",
           stream->paced ? "in real time" : "back to back", stream->taps,
           format_milliseconds(stream->block / SAMPLES_PER_SECOND).text);
    printf("channels  median ms   99.9%% ms   worst ms     load        MB  L2 error  partitions\n");
    if (stream->channels)
        return run_channels(settings, stream->channels);
    const bool is_right = run_channels(settings, 2);
    return run_channels(settings, settings->options.backend == OLACONV_BACKEND_CPU ? 32 : 1024) &&
           is_right;
}
