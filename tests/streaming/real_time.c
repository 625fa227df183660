/* What a stream must not do between its creation and its end. */
#include "tests/streaming/feed.h"
#include "tests/support/watch.h"

static const Signals stereo = {.groups = 2, .taps = 900, .length = 600, .block = 32};

/* Counts every kind of call that follows creation. Criterion allocates, so nothing asserts here. */
static int failures_in_use(Feed *feed) {
    enum { COUNT = 75 };
    olaconv_streaming_info info = OLACONV_STREAMING_INFO_INIT;
    int failures = 0;
    watch = (Watch){.gpu_look_ups = watch.gpu_look_ups};
    for (int64_t done = 0; done < stereo.length; done += COUNT) {
        const Piece input = piece_of(&feed->input, done, COUNT);
        const Piece output = piece_of(&feed->output, done, COUNT);
        failures += olaconv_streaming_process(feed->streaming, &input.tensor, input.data,
                                              &output.tensor, output.data, NULL);
        failures += olaconv_streaming_update(feed->streaming, &feed->weights, done / 2, NULL);
    }
    const Piece tail = piece_of(&feed->output, stereo.length, COUNT);
    failures += olaconv_streaming_flush(feed->streaming, &tail.tensor, tail.data, NULL, NULL);
    failures += olaconv_streaming_query(feed->streaming, &info);
    failures += info.longest_partition == info.shortest_partition;
    return failures + olaconv_streaming_reset(feed->streaming);
}

Test(cpu_real_time, a_stream_allocates_nothing_locks_nothing_and_leaves_cuda_alone) {
    watch.gpu_look_ups = 0;
    Feed feed = feed_open((Route){0}, stereo);
    feed.problem.changes_filter = 1;
    feed_start(&feed);
    cr_assert_gt(watch.host_calls, 0, "the linker wrapped nothing");
    const int failures = failures_in_use(&feed), counted = watch.host_calls + watch.threads;
    cr_expect_eq(failures, 0);
    cr_expect_eq(counted, 0, "%d allocations, locks and threads", counted);
    feed_close(&feed);

    cr_expect_eq(watch.gpu_look_ups, 0);
    (void)olaconv_backend_check(OLACONV_BACKEND_CUDA);
    cr_expect_gt(watch.gpu_look_ups, 0, "the linker wrapped nothing");
}

Test(cuda_real_time, a_stream_allocates_nothing_and_waits_only_for_host_memory) {
    need_backend(OLACONV_BACKEND_CUDA);
    for (int memory = OLACONV_MEMORY_HOST; memory <= OLACONV_MEMORY_DEVICE; memory++) {
        Feed feed = feed_open((Route){.backend = OLACONV_BACKEND_CUDA, .memory = memory}, stereo);
        feed.problem.changes_filter = 1;
        watch.gpu_allocations = 0;
        feed_start(&feed);
        cr_assert_gt(watch.gpu_allocations, 0, "the linker wrapped nothing");
        cr_expect_eq(failures_in_use(&feed), 0);
        cr_expect_eq(watch.gpu_allocations + watch.threads, 0);
        cr_expect_eq(watch.gpu_waits > 0, memory == OLACONV_MEMORY_HOST);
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
        watch.records_fail = call == 0;
        EXPECT_REFUSAL(olaconv_streaming_process(feed.streaming, &input.tensor, input.data,
                                                 &output.tensor, output.data, NULL),
                       OLACONV_ERROR_DEVICE, call == 0 ? "planted" : "olaconv_streaming_reset");
    }
    ASSERT_OK(olaconv_streaming_reset(feed.streaming));
    feed_finish(&feed, 200, 1);
    feed_verify(&feed);
    feed_close(&feed);
}
