/* The linker sends the library's allocations, locks and GPU calls through here, to be counted. */
#include "src/gpu.h"
#include "tests/streaming/feed.h"

#include <pthread.h>

/* The CUDA runtime is linked in too, so on a GPU `host_calls` would count its work as ours. */
static _Thread_local int host_calls, threads, gpu_allocations, gpu_waits, gpu_look_ups;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAPPED(result, name, parameters)                                                          \
    result real_##name parameters __asm__("__real_" #name);                                        \
    result wrapped_##name parameters __asm__("__wrap_" #name);                                     \
    result wrapped_##name parameters

#define COUNTED(counter, result, name, parameters, arguments)                                      \
    WRAPPED(result, name, parameters) {                                                            \
        counter++;                                                                                 \
        return real_##name arguments;                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

COUNTED(host_calls, void *, malloc, (size_t bytes), (bytes))
COUNTED(host_calls, void *, calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(host_calls, void *, realloc, (void *memory, size_t bytes), (memory, bytes))
COUNTED(host_calls, void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
COUNTED(host_calls, int, posix_memalign, (void **memory, size_t alignment, size_t bytes),
        (memory, alignment, bytes))
COUNTED(host_calls, int, pthread_mutex_lock, (pthread_mutex_t * lock), (lock))
COUNTED(threads, int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context),
        (thread, attributes, run, context))
COUNTED(gpu_allocations, olaconv_status, gpu_allocate, (void **memory, int64_t bytes),
        (memory, bytes))
COUNTED(gpu_allocations, olaconv_status, gpu_pin, (void *memory, int64_t bytes), (memory, bytes))
COUNTED(gpu_waits, olaconv_status, gpu_wait, (struct CUstream_st * stream), (stream))
COUNTED(gpu_waits, olaconv_status, gpu_event_wait, (struct CUevent_st * event), (event))
COUNTED(gpu_look_ups, olaconv_status, gpu_current, (int *ordinal), (ordinal))

static _Thread_local bool records_fail;

WRAPPED(olaconv_status, gpu_event_record, (struct CUevent_st * event, struct CUstream_st *stream)) {
    return records_fail ? FAIL(OLACONV_ERROR_DEVICE, "a planted failure")
                        : real_gpu_event_record(event, stream);
}

static const Signals stereo = {.groups = 2, .taps = 900, .length = 600, .block = 32};

/* Counts every kind of call that follows creation. Criterion allocates, so nothing asserts here. */
static int failures_in_use(Feed *feed) {
    enum { COUNT = 75 };
    olaconv_streaming_info info = OLACONV_STREAMING_INFO_INIT;
    int failures = host_calls = threads = gpu_allocations = gpu_waits = 0;
    for (int64_t done = 0; done < stereo.length; done += COUNT) {
        const Piece input = piece_of(&feed->input, done, COUNT);
        const Piece output = piece_of(&feed->output, done, COUNT);
        failures += olaconv_streaming_process(feed->streaming, &input.tensor, input.data,
                                              &output.tensor, output.data, NULL);
    }
    const Piece tail = piece_of(&feed->output, stereo.length, COUNT);
    failures += olaconv_streaming_flush(feed->streaming, &tail.tensor, tail.data, NULL, NULL);
    failures += olaconv_streaming_query(feed->streaming, &info);
    failures += info.longest_partition == info.shortest_partition;
    return failures + olaconv_streaming_reset(feed->streaming);
}

Test(cpu_real_time, a_stream_allocates_nothing_locks_nothing_and_leaves_cuda_alone) {
    gpu_look_ups = 0;
    Feed feed = feed_open((Route){0}, stereo);
    feed_start(&feed);
    cr_assert_gt(host_calls, 0, "the linker wrapped nothing");
    const int failures = failures_in_use(&feed), counted = host_calls + threads;
    cr_expect_eq(failures, 0);
    cr_expect_eq(counted, 0, "%d allocations, locks and threads", counted);
    feed_close(&feed);

    cr_expect_eq(gpu_look_ups, 0);
    (void)olaconv_backend_check(OLACONV_BACKEND_CUDA);
    cr_expect_gt(gpu_look_ups, 0, "the linker wrapped nothing");
}

Test(cuda_real_time, a_stream_allocates_nothing_and_waits_only_for_host_memory) {
    need_backend(OLACONV_BACKEND_CUDA);
    for (int memory = OLACONV_MEMORY_HOST; memory <= OLACONV_MEMORY_DEVICE; memory++) {
        Feed feed = feed_open((Route){.backend = OLACONV_BACKEND_CUDA, .memory = memory}, stereo);
        gpu_allocations = 0;
        feed_start(&feed);
        cr_assert_gt(gpu_allocations, 0, "the linker wrapped nothing");
        cr_expect_eq(failures_in_use(&feed), 0);
        cr_expect_eq(gpu_allocations + threads, 0);
        cr_expect_eq(gpu_waits > 0, memory == OLACONV_MEMORY_HOST);
        buffer_download(&feed.output);
        feed_close(&feed);
    }
}

Test(cuda_real_time, a_failed_call_stops_the_stream_until_it_is_reset) {
    need_backend(OLACONV_BACKEND_CUDA);
    Feed feed = feed_open((Route){.backend = OLACONV_BACKEND_CUDA}, stereo);
    feed_start(&feed);
    const Piece input = piece_of(&feed.input, 0, 32), output = piece_of(&feed.output, 0, 32);
    for (int call = 0; call < 2; call++) {
        records_fail = call == 0;
        EXPECT_REFUSAL(olaconv_streaming_process(feed.streaming, &input.tensor, input.data,
                                                 &output.tensor, output.data, NULL),
                       OLACONV_ERROR_DEVICE, call == 0 ? "planted" : "olaconv_streaming_reset");
    }
    ASSERT_OK(olaconv_streaming_reset(feed.streaming));
    feed_finish(&feed, 200, 1);
    feed_verify(&feed);
    feed_close(&feed);
}
