/* Streams that change their filter, or keep only some of their outputs. */
#include "internal/cpu/reals.h"
#include "tests/streaming/feed.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { CHANGES = 4 };

/* A stream, with the whole result that the definition gives it so far. */
typedef struct Changing {
    Feed feed;
    Random random;
    int64_t step, taken; /* samples of input, and then of the zeros after it */
    double *expected;
} Changing;

static Changing changing_open(Route route, Signals signals, int64_t step, uint64_t seed) {
    Changing changing = {feed_open(route, signals), {seed}, step, 0, NULL};
    changing.feed.problem.changes_filter = seed % 4 != 3;
    changing.feed.problem.step = step;
    return changing;
}

static void changing_start(Changing *changing) {
    feed_start(&changing->feed);
    changing->expected = feed_reference(&changing->feed);
}

static void process_until(Changing *changing, int64_t end) {
    Feed *feed = &changing->feed;
    while (changing->taken < end) {
        const int64_t count =
            smaller(random_between(&changing->random, 0, 90), end - changing->taken);
        const int64_t kept = divide_up(changing->taken + count, changing->step) - feed->done;
        cr_assert_eq(olaconv_streaming_output_length(feed->streaming, count), kept);
        const Piece input = piece_of(&feed->input, changing->taken, count);
        const Piece output = piece_of(&feed->output, feed->done, kept);
        ASSERT_OK(olaconv_streaming_process(feed->streaming, &input.tensor, input.data,
                                            &output.tensor, output.data, NULL));
        changing->taken += count;
        feed->done += kept;
    }
}

/* The fade starts from whatever the last output was a mixture of. `mixture` is that filter's whole
 * result, and becomes the one at which this fade is cut short, after `lasts` samples. */
static void change(Changing *changing, double *mixture, int64_t fade, int64_t lasts) {
    Feed *feed = &changing->feed;
    pattern_fill(&feed->filter, NOISE, 1, (uint64_t)changing->taken + 3);
    buffer_upload(&feed->filter);
    ASSERT_OK(olaconv_streaming_update(feed->streaming, &feed->weights, fade, NULL));

    double *newer = feed_reference(feed);
    const int64_t parts = part_count(feed->output.tensor.dtype);
    for (int64_t i = 0; i < buffer_reals(&feed->output); i++) {
        const int64_t elapsed = i / parts % feed->output.tensor.shape[2] - changing->taken;
        const double share = (double)(elapsed + 1) / (double)(fade + 1);
        const double last_share = (double)lasts / (double)(fade + 1);
        if (elapsed >= 0)
            changing->expected[i] =
                share < 1 ? share * newer[i] + (1 - share) * mixture[i] : newer[i];
        mixture[i] =
            lasts < fade ? last_share * newer[i] + (1 - last_share) * mixture[i] : newer[i];
    }
    free(newer);
}

static void finish_and_check(Changing *changing) {
    Feed *feed = &changing->feed;
    const int64_t length = feed->output.tensor.shape[2], step = changing->step;
    process_until(changing, feed->input.tensor.shape[2]);
    for (int64_t left; (left = divide_up(length, step) - feed->done) > 0;) {
        cr_assert_eq(feed_info(feed).pending, left);
        const int64_t capacity = smaller(random_between(&changing->random, 0, 70), left);
        cr_assert_eq(feed_flush(feed, capacity), capacity);
    }
    cr_assert_eq(feed_info(feed).pending, 0);

    buffer_download(&feed->output);
    cr_assert(buffer_gaps_are_intact(&feed->output));
    const olaconv_dtype dtype = feed->output.tensor.dtype;
    const olaconv_tensor *filter = &feed->filter.tensor;
    const double tolerance = (is_double(dtype) ? 0x1p-47 : 0x1p-18) *
                             sqrt((double)(filter->shape[1] * filter->shape[2]));
    const int64_t parts = part_count(dtype);
    for (int64_t i = 0; i < buffer_reals(&feed->output); i++) {
        const int64_t time = i / parts % length;
        if (time % step != 0)
            continue;
        const double actual = buffer_get(&feed->output, i - (time - time / step) * parts);
        const double expected = changing->expected[i];
        cr_assert(isnan(expected) ? isnan(actual)
                  : expected == 0 ? actual == 0
                                  : fabs(actual - expected) <= tolerance,
                  "%" PRId64 " taps, step %" PRId64 ": sample %" PRId64 " is %g and not %g",
                  filter->shape[2], step, time, actual, expected);
    }
    free(changing->expected);
    feed_close(feed);
}

static const Signals cases[] = {
    {.taps = 1, .length = 300, .block = 32},
    {.taps = 100, .length = 700, .block = 32, .groups = 2, .output_layout = INTERLEAVED},
    {.taps = 900, .length = 2500, .block = 32, .dtype = OLACONV_F64, .correlates = true},
    {.taps = 40, .length = 400, .inputs = 2, .outputs = 2, .batch = 2, .dtype = OLACONV_C64},
    {.taps = 1500, .length = 3000, .block = 32, .groups = 2, .filter_layout = SPREAD_AND_REVERSED},
    {.taps = 700, .length = 1500, .block = 32, .dtype = OLACONV_C128, .conjugates = true},
};

/* Some fades end before the next change, some are cut short, and the last may run into the tail. */
static void run_with_changes(Changing *changing) {
    const Feed *feed = &changing->feed;
    const int64_t length = feed->input.tensor.shape[2];
    double *mixture = feed_reference(feed);
    for (int number = 0; number < CHANGES && feed->problem.changes_filter; number++) {
        const int64_t lasts = random_between(&changing->random, 1, 2 * length / CHANGES);
        const int64_t end = smaller(changing->taken + lasts, length);
        const int64_t fade = random_between(&changing->random, 0, 2) * lasts * 2 / 3;
        change(changing, mixture, fade, end - changing->taken);
        process_until(changing, end);
    }
    free(mixture);
    finish_and_check(changing);
}

STREAMING_TEST(fades_between_whole_results_and_keeps_every_few) {
    static const int64_t steps[] = {1, 3, 1, 50};
    const int seeds =
        route.backend == OLACONV_BACKEND_CPU ? 4 * LENGTH_OF(cases) : LENGTH_OF(cases);
    for (int seed = 0; seed < seeds; seed++) {
        const int turn = seed / LENGTH_OF(cases);
        Changing changing = changing_open(route, cases[seed % LENGTH_OF(cases)],
                                          steps[(seed + turn) % 4], (uint64_t)seed);
        changing_start(&changing);
        run_with_changes(&changing);
    }
}

STREAMING_TEST(a_change_keeps_nan_and_silence_in_place) {
    Changing changing =
        changing_open(route, (Signals){.taps = 500, .length = 2400, .block = 32}, 1, 1);
    buffer_set(&changing.feed.input, 300, NAN);
    for (int64_t i = 1000; i < 2200; i++)
        buffer_set(&changing.feed.input, i, 0);
    changing_start(&changing);
    run_with_changes(&changing);
}

Test(cpu_streaming, a_reset_ends_a_fade) {
    Feed feed = feed_open((Route){0}, (Signals){.taps = 300, .length = 400, .block = 32});
    feed.problem.changes_filter = 1;
    feed_start(&feed);
    feed_process(&feed, 100);
    pattern_fill(&feed.filter, NOISE, 1, 9);
    buffer_upload(&feed.filter);
    ASSERT_OK(olaconv_streaming_update(feed.streaming, &feed.weights, 1000, NULL));
    feed_process(&feed, 100);
    ASSERT_OK(olaconv_streaming_reset(feed.streaming));
    feed.done = 0;
    feed_finish(&feed, 100, 1);
    feed_verify(&feed);
    feed_close(&feed);
}

Test(cpu_streaming, bad_changes_and_lengths) {
    const olaconv_status invalid = OLACONV_ERROR_INVALID;
    for (int changes = 0; changes <= 1; changes++) {
        Feed feed = feed_open((Route){0}, (Signals){.taps = 40, .length = 50});
        feed.problem.changes_filter = changes;
        feed.problem.step = 4;
        feed_start(&feed);
        EXPECT_REFUSAL(olaconv_streaming_update(feed.streaming, &feed.weights, -1, NULL), invalid,
                       changes ? "fade is -1" : "problem.changes_filter");
        feed.weights.values = NULL;
        EXPECT_REFUSAL(olaconv_streaming_update(feed.streaming, &feed.weights, 0, NULL), invalid,
                       changes ? "weights.values is NULL" : "problem.changes_filter");
        const Piece input = piece_of(&feed.input, 0, 10), output = piece_of(&feed.output, 0, 2);
        EXPECT_REFUSAL(olaconv_streaming_process(feed.streaming, &input.tensor, input.data,
                                                 &output.tensor, output.data, NULL),
                       invalid, "the next 10 samples give 3");
        feed_close(&feed);
    }
    EXPECT_REFUSAL(olaconv_streaming_update(NULL, NULL, 0, NULL), invalid, "streaming is");
    cr_expect_eq(olaconv_streaming_output_length(NULL, 5), 0);
}
