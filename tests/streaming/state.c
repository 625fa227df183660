/* What a stream remembers and forgets, and where it runs. */
#include "tests/streaming/feed.h"

#include <float.h>

static const Signals three_channels = {.groups = 3, .taps = 900, .length = 500, .block = 32};

static void expect_same_output(Feed *first, Feed *second) {
    buffer_download(&first->output);
    buffer_download(&second->output);
    cr_expect(memcmp(first->output.image, second->output.image, (size_t)first->output.bytes) == 0);
}

static void fill_input(Feed *feed, double value) {
    for (int64_t real = 0; real < buffer_reals(&feed->input); real++)
        buffer_set(&feed->input, real, value);
    buffer_upload(&feed->input);
}

STREAMING_TEST(a_reset_or_a_whole_flush_starts_afresh) {
    const Signals signals = {.taps = 900, .length = 500, .block = 32};
    Feed fresh = feed_open(route, signals), used = feed_open(route, signals);
    feed_start(&fresh);
    cr_assert_eq(feed_flush(&fresh, 5), 0, "a stream without input has a tail");
    feed_process(&fresh, 0);
    cr_assert_eq(feed_info(&fresh).pending, 0);
    feed_finish(&fresh, 200, 1);

    feed_start(&used);
    for (int resets = 0; resets < 2; resets++) {
        fill_input(&used, resets ? NAN : INFINITY);
        used.done = 0;
        feed_process(&used, 487);
        feed_flush(&used, resets ? 700 : 899);
        if (resets)
            ASSERT_OK(olaconv_streaming_reset(used.streaming));
        cr_assert_eq(feed_info(&used).pending, 0);

        pattern_fill(&used.input, NOISE, 1, 1);
        buffer_upload(&used.input);
        used.done = 0;
        feed_finish(&used, 200, 1);
        expect_same_output(&fresh, &used);
    }
    feed_close(&fresh);
    feed_close(&used);
}

STREAMING_TEST(input_after_part_of_a_flush_follows_silence) {
    Feed feed = feed_open(route, (Signals){.taps = 150, .length = 200, .block = 32});
    for (int index = 50; index < 120; index++)
        buffer_set(&feed.input, index, 0);
    feed_start(&feed);
    feed_process(&feed, 50);
    cr_assert_eq(feed_flush(&feed, 70), 70);
    feed_finish(&feed, 100, 1);
    feed_verify(&feed);
    feed_close(&feed);
}

STREAMING_TEST(a_nan_changes_no_bit_outside_its_footprint) {
    Signals signals = three_channels;
    signals.groups = signals.batch = 2;
    Feed clean = feed_open(route, signals), spoilt = feed_open(route, signals);
    const int64_t line = 2, when = 70, total = clean.output.tensor.shape[2];
    buffer_set(&clean.input, line * signals.length + when, 0);
    buffer_set(&spoilt.input, line * signals.length + when, NAN);
    spoilt.options.non_finite = OLACONV_NON_FINITE_CONTAIN;
    Feed *feeds[] = {&clean, &spoilt};
    for (int index = 0; index < LENGTH_OF(feeds); index++) {
        feed_start(feeds[index]);
        feed_process(feeds[index], signals.length);
        feed_flush(feeds[index], signals.taps - 1);
        buffer_download(&feeds[index]->output);
    }

    const olaconv_streaming_info info = feed_info(&spoilt);
    cr_assert_gt(info.longest_partition, info.shortest_partition);
    int64_t wrong = 0;
    for (int64_t real = 0; real < buffer_reals(&clean.output); real++) {
        const int64_t time = real % total;
        const double value = buffer_get(&spoilt.output, real);
        const bool is_reached = real / total == line && time >= when && time < when + signals.taps;
        wrong += is_reached ? !isnan(value) : value != buffer_get(&clean.output, real);
    }
    cr_expect_eq(wrong, 0);
    feed_close(&clean);
    feed_close(&spoilt);
}

STREAMING_TEST(the_output_may_replace_the_input) {
    const Signals signals = {.inputs = 2,
                             .outputs = 2,
                             .taps = 100,
                             .length = 150,
                             .block = 32,
                             .input_layout = INTERLEAVED};
    Feed apart = feed_open(route, signals), same = feed_open(route, signals);
    feed_start(&apart);
    feed_process(&apart, signals.length);
    buffer_download(&apart.output);
    feed_start(&same);
    void *data = buffer_data(&same.input);
    ASSERT_OK(olaconv_streaming_process(same.streaming, &same.input.tensor, data,
                                        &same.input.tensor, data, NULL));
    buffer_download(&same.input);
    int64_t wrong = 0;
    for (int64_t real = 0; real < buffer_reals(&same.input); real++)
        wrong += buffer_get(&same.input, real) !=
                 buffer_get(&apart.output, real + real / signals.length * (signals.taps - 1));
    cr_expect_eq(wrong, 0);
    feed_close(&apart);
    feed_close(&same);
}

STREAMING_TEST(streams_in_turn_share_nothing) {
    Feed feeds[2];
    for (int index = 0; index < 2; index++) {
        feeds[index] = feed_open(route, (Signals){.taps = 100, .length = 200, .block = 32});
        pattern_fill(&feeds[index].filter, NOISE, 1, 5 + (uint64_t)index);
        feed_start(&feeds[index]);
    }
    for (int turn = 0; turn < 20; turn++)
        feed_process(&feeds[turn % 2], 20);
    for (int index = 0; index < 2; index++) {
        feed_finish(&feeds[index], 100, 1);
        feed_verify(&feeds[index]);
        feed_close(&feeds[index]);
    }
}

#if defined(__x86_64__) || defined(__aarch64__)
Test(cpu_streaming, denormals_are_flushed_only_inside_a_call) {
    Feed feed = feed_open((Route){.backend = OLACONV_BACKEND_CPU}, three_channels);
    feed_start(&feed);
    fill_input(&feed, FLT_MIN / 4);
    feed_process(&feed, three_channels.length);
    buffer_download(&feed.output);
    cr_expect(buffer_get(&feed.output, three_channels.length - 1) == 0);
    volatile float smallest = FLT_MIN;
    cr_expect(smallest / 4 > 0, "the caller's arithmetic was left flushing");
    feed_close(&feed);
}
#endif

static olaconv_backend automatic_backend(Signals signals) {
    Feed feed = feed_open((Route){0}, signals);
    feed_start(&feed);
    const olaconv_streaming_info info = feed_info(&feed);
    cr_expect_eq(info.device, info.backend == OLACONV_BACKEND_CPU ? 0 : OLACONV_DEVICE(0));
    feed_close(&feed);
    return (olaconv_backend)info.backend;
}

Test(cpu_streaming, a_stereo_reverb_stays_on_the_cpu) {
    cr_expect_eq(automatic_backend((Signals){.groups = 2, .taps = 96000, .length = 1}),
                 OLACONV_BACKEND_CPU);
}

Test(cuda_streaming, a_heavy_stream_goes_to_the_gpu) {
    need_backend(OLACONV_BACKEND_CUDA);
    cr_expect_eq(automatic_backend((Signals){.batch = 1024, .taps = 64, .length = 1, .block = 32}),
                 OLACONV_BACKEND_CUDA);
}
