/* Settles where a live stream runs, and sets it up there. */
#include "runtime/cpu.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "src/host/staging.h"
#include "src/problem/operands.h"
#include "src/streaming/checks.h"
#include "src/streaming/streaming.h"

#include <inttypes.h>
#include <stdlib.h>

/* A stream states no rate, so the automatic backend takes audio's: it stays on the CPU if that
 * needs no more than a quarter of a core at 48 kHz. */
static const double EASY_SECONDS_PER_SAMPLE = 0.25 / 48000;

static const Engine *engine_of(const Device *device) {
#ifdef OLACONV_WITH_CUDA
    if (device->ordinal != NO_DEVICE)
        return &cuda_partitioned_engine;
#endif
    (void)device;
    return &cpu_partitioned_engine;
}

static Partitioning partition_on(const Device *device, const olaconv_streaming_problem *problem) {
    const StreamShape shape = {.dtype = problem->dtype,
                               .batch = problem->batch,
                               .groups = problem->groups,
                               .inputs = problem->filter.shape[1],
                               .outputs = problem->filter.shape[0] / problem->groups,
                               .taps = problem->filter.shape[2],
                               .filter_parts = is_complex(problem->filter.dtype) ? 2 : 1,
                               .step = problem->step,
                               .changes_filter = problem->changes_filter};
    return partition_filter(&shape, problem->block,
                            engine_of(device)->most_points(&device->facts, shape.dtype));
}

/* A product's time is that of reading its two bins. */
static bool is_easy(const Device *cpu, const olaconv_streaming_problem *problem) {
    const double bytes = partition_on(cpu, problem).cost * 4 * (double)real_bytes(problem->dtype);
    return bytes / cpu->facts.bytes_per_second <= EASY_SECONDS_PER_SAMPLE;
}

static bool exceeds_limit(const Device *device, const olaconv_streaming_problem *problem,
                          const olaconv_options *options) {
    return device->ordinal != NO_DEVICE && options->device_memory_limit &&
           partition_on(device, problem).bytes > options->device_memory_limit;
}

static olaconv_status choose_device(Device *device, const olaconv_streaming_problem *problem,
                                    olaconv_options options) {
    if (options.backend == OLACONV_BACKEND_AUTO && problem->memory == OLACONV_MEMORY_HOST &&
        !options.device) {
        device->ordinal = NO_DEVICE;
        TRY(cpu_facts(&options, &device->facts));
        Device gpu;
        options.backend = OLACONV_BACKEND_CUDA;
        if (!is_easy(device, problem) && may_take_gpu(&options) &&
            device_select(&gpu, OLACONV_MEMORY_HOST, &options) == OLACONV_OK &&
            !exceeds_limit(&gpu, problem, &options) && device_start(&gpu) == OLACONV_OK)
            *device = gpu;
        return OLACONV_OK;
    }
    TRY(device_select(device, (olaconv_memory)problem->memory, &options));
    return device_start(device);
}

static olaconv_status prepare(olaconv_streaming *streaming, const Device *device,
                              const olaconv_tensor *tensor, const void *filter,
                              struct CUstream_st *stream) {
    const Response response = response_of(&streaming->problem, tensor, filter);
    Convolver *convolver = &streaming->convolver;
    Workers workers = workers_begin(streaming->work);
    (void)workers_narrow_range(&workers, 0, 0);
    olaconv_status status = convolver->engine->create(convolver, &device->facts, stream, &workers);
    if (status == OLACONV_OK)
        status = convolver->engine->prepare(convolver, &response, stream, &workers);
    TRY(workers_end(&workers, status));
    return device->ordinal == NO_DEVICE ? OLACONV_OK : gpu_wait(stream);
}

static olaconv_status prepare_from_host(olaconv_streaming *streaming, const Device *device,
                                        const void *filter) {
    TRY(transfer_create(&streaming->transfer, device->ordinal, &streaming->convolver.partitioning));
    struct CUstream_st *stream = streaming->transfer.stream;
    Staging *copy = &streaming->staged_filter;
    TRY(staging_create(copy, device->ordinal, &streaming->problem.filter, "a copy of the filter"));
    TRY(staging_upload(copy, filter, stream));
    TRY(prepare(streaming, device, &copy->device, staging_data(copy), stream));
    if (!streaming->problem.changes_filter) {
        staging_destroy(copy, device->ordinal);
        *copy = (Staging){0};
    }
    return OLACONV_OK;
}

static olaconv_status set_up(olaconv_streaming *streaming, const Device *device, const void *filter,
                             struct CUstream_st *stream) {
    const olaconv_streaming_problem *problem = &streaming->problem;
    const Location location = {(olaconv_memory)problem->memory, device->ordinal, driver_if_loaded(),
                               stream};
    TRY(check_data(filter, &problem->filter, "weights.values", &location));
    Convolver *convolver = &streaming->convolver;
    convolver->engine = engine_of(device);
    convolver->partitioning = partition_on(device, problem);
    const int64_t bytes = convolver->partitioning.bytes;
    if (bytes > device->facts.memory_bytes)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY,
                    "the stream needs %s%" PRId64 " bytes, and %s has %" PRId64,
                    bytes == SATURATED ? "more than " : "", bytes, device->facts.name,
                    device->facts.memory_bytes);
    if (problem->memory == OLACONV_MEMORY_DEVICE)
        TRY(convolver->engine->check_stream(stream));
    TRY(device_allocate(device->ordinal, &convolver->state, bytes, "a stream's spectra"));
    return device->ordinal != NO_DEVICE && problem->memory == OLACONV_MEMORY_HOST
               ? prepare_from_host(streaming, device, filter)
               : prepare(streaming, device, &problem->filter, filter, stream);
}

static olaconv_status build(olaconv_streaming *streaming, const olaconv_streaming_problem *problem,
                            const olaconv_options *their_options,
                            const olaconv_weights *their_weights, struct CUstream_st *stream) {
    olaconv_options options;
    olaconv_weights weights;
    Device device;
    TRY(read_streaming_problem(&streaming->problem, problem));
    TRY(read_streaming_options(&options, their_options));
    TRY(read_streaming_weights(&weights, their_weights));
    TRY(choose_device(&device, &streaming->problem, options));
    streaming->ordinal = device.ordinal;
    streaming->work = work_settings(&options);
    if (exceeds_limit(&device, &streaming->problem, &options))
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "the stream needs %" PRId64
                    " bytes, and options.device_memory_limit allows %" PRId64,
                    partition_on(&device, &streaming->problem).bytes, options.device_memory_limit);
    GpuScope scope;
    TRY(device_enter(device.ordinal, &scope));
    const olaconv_status status = set_up(streaming, &device, weights.values, stream);
    device_leave(&scope);
    return status;
}

olaconv_status olaconv_streaming_create(olaconv_streaming **streaming,
                                        const olaconv_streaming_problem *problem,
                                        const olaconv_options *options,
                                        const olaconv_weights *weights,
                                        struct CUstream_st *stream) {
    if (!streaming)
        return FAIL(OLACONV_ERROR_INVALID,
                    "streaming is NULL; it must point to a place for the stream");
    *streaming = NULL;
    olaconv_streaming *made = malloc(sizeof *made);
    if (!made)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a stream");
    *made = (olaconv_streaming){.ordinal = NO_DEVICE};
    const olaconv_status status = build(made, problem, options, weights, stream);
    if (status == OLACONV_OK)
        *streaming = made;
    else
        olaconv_streaming_destroy(made);
    return status;
}

void olaconv_streaming_destroy(olaconv_streaming *streaming) {
    if (!streaming)
        return;
    const int ordinal = streaming->ordinal;
    GpuScope scope;
    (void)device_enter(ordinal, &scope); /* if the device is lost, host memory is still freed */
    transfer_destroy(&streaming->transfer, ordinal);
    staging_destroy(&streaming->staged_filter, ordinal);
    Convolver *convolver = &streaming->convolver;
    if (convolver->own)
        convolver->engine->destroy(convolver);
    device_release(ordinal, convolver->state);
    device_leave(&scope);
    free(streaming);
}
