/* NaN, infinity, huge samples and silence reach the outputs that the definition gives. */
#include "tests/streaming/feed.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

/* Filters shorter than a block, of several levels, and longer than three of their partitions. */
static const Signals SHAPES[] = {
    {.taps = 1, .length = 100, .block = 32},
    {.groups = 2, .taps = 7, .length = 300, .block = 128, .input_layout = INTERLEAVED},
    {.taps = 900, .length = 2300, .block = 32},
    {.dtype = OLACONV_F64, .batch = 2, .taps = 130, .length = 600, .block = 32, .correlates = true},
    {.inputs = 2, .outputs = 2, .taps = 33, .length = 300, .block = 32},
    {.dtype = OLACONV_C64, .taps = 64, .length = 400, .block = 32, .conjugates = true},
    {.dtype = OLACONV_C128,
     .filter_dtype = OLACONV_F64,
     .taps = 40,
     .length = 300,
     .block = 64,
     .filter_layout = SPREAD_AND_REVERSED,
     .output_layout = SPREAD_AND_REVERSED},
};

static bool matches(double actual, double expected, olaconv_dtype dtype) {
    const double rounded = is_double(dtype) ? expected : (float)expected;
    if (!isfinite(rounded) || expected == 0)
        return isnan(rounded) ? isnan(actual) : actual == rounded;
    /* The ordinary samples and taps are at most 1, and their sums a few tens. */
    return fabs(actual - expected) <= (is_double(dtype) ? 1e-12 : 1e-5) * (10 + fabs(expected));
}

/* Streams the input in pieces of up to `most` samples, and closes the feed. */
static void expect_the_definition(Feed *feed, int64_t most) {
    feed_start(feed);
    feed_finish(feed, most, 1);
    buffer_download(&feed->output);
    cr_expect(buffer_gaps_are_intact(&feed->output));
    const olaconv_dtype dtype = feed->output.tensor.dtype;
    const int64_t reals = buffer_reals(&feed->output);
    double *expected = feed_reference(feed);
    int64_t real = 0;
    while (real < reals && matches(buffer_get(&feed->output, real), expected[real], dtype))
        real++;
    if (real < reals)
        cr_expect_fail("%s, %" PRId64 " taps: real %" PRId64 " is %g, and should be %g",
                       dtype_name(dtype), feed->filter.tensor.shape[2], real,
                       buffer_get(&feed->output, real), expected[real]);
    free(expected);
    feed_close(feed);
}

static void check_every_shape(Route route, void (*plant)(Feed *feed, Random *random)) {
    Random random = {(uint64_t)setting("OLACONV_TEST_SEED", 1)};
    for (int index = 0; index < LENGTH_OF(SHAPES); index++) {
        Feed feed = feed_open(route, SHAPES[index]);
        plant(&feed, &random);
        expect_the_definition(&feed, one_in(&random, 3) ? 40 : 300);
    }
}

static int64_t any_real(const Buffer *buffer, Random *random) {
    return random_between(random, 0, buffer_reals(buffer) - 1);
}

/* Two values near one another, so that their footprints overlap. */
static void plant_pair(Feed *feed, Random *random, double first, double second) {
    const int64_t real = any_real(&feed->input, random);
    const int64_t gap = random_between(random, 1, feed->filter.tensor.shape[2]);
    buffer_set(&feed->input, real, first);
    buffer_set(&feed->input, (real + gap) % buffer_reals(&feed->input), second);
}

static void plant_nans(Feed *feed, Random *random) {
    plant_pair(feed, random, NAN, NAN);
}

static void plant_infinities(Feed *feed, Random *random) {
    plant_pair(feed, random, INFINITY, -INFINITY);
    plant_pair(feed, random, INFINITY, one_in(random, 3) ? NAN : INFINITY);
    if (buffer_reals(&feed->filter) > 1)
        buffer_set(&feed->filter, any_real(&feed->filter, random), 0);
}

static void plant_huge_samples(Feed *feed, Random *random) {
    const double largest = is_double(feed->input.tensor.dtype) ? DBL_MAX : FLT_MAX;
    plant_pair(feed, random, largest / 2, -largest / 3);
    buffer_set(&feed->input, any_real(&feed->input, random), largest / 100);
}

/* Runs of one kind of sample, which span blocks and calls and may overlap. */
static void plant_bursts(Feed *feed, Random *random) {
    const double values[] = {0, INFINITY, 0, -INFINITY, NAN};
    const int64_t reals = buffer_reals(&feed->input);
    for (int index = 0; index < LENGTH_OF(values); index++) {
        const int64_t first = any_real(&feed->input, random);
        const int64_t end = smaller(reals, first + random_between(random, 2, 70));
        for (int64_t real = first; real < end; real++)
            buffer_set(&feed->input, real, values[index]);
    }
}

/* In every line: a late start, then gaps one short of the filter's length and well beyond it. */
static void plant_silence(Feed *feed, Random *random) {
    const int64_t taps = feed->filter.tensor.shape[2], length = feed->input.tensor.shape[2];
    const int64_t start = random_between(random, 1, 40), click = start + 20 + taps - 1;
    const int64_t parts = buffer_parts(&feed->input);
    for (int64_t real = 0; real < buffer_reals(&feed->input); real++) {
        const int64_t time = real / parts % length;
        if (time < start || (time >= start + 20 && time != click && time < length - 30))
            buffer_set(&feed->input, real, 0);
    }
}

STREAMING_TEST(nans_are_contained) {
    check_every_shape(route, plant_nans);
}

STREAMING_TEST(infinities_are_contained_with_their_signs) {
    check_every_shape(route, plant_infinities);
}

STREAMING_TEST(huge_samples_are_contained) {
    check_every_shape(route, plant_huge_samples);
}

STREAMING_TEST(bursts_are_contained) {
    check_every_shape(route, plant_bursts);
}

STREAMING_TEST(silence_is_exact) {
    check_every_shape(route, plant_silence);
}

/* Whether a transform overflows depends on the filter's gain too. */
STREAMING_TEST(a_huge_signal_has_finite_means) {
    const double levels[][2] = {{1e38, 1.0 / 200}, {1e20, 1e15}};
    for (int index = 0; index < LENGTH_OF(levels); index++) {
        Feed feed = feed_open(route, (Signals){.taps = 200, .length = 500, .block = 32});
        pattern_fill(&feed.input, FLAT, levels[index][0], 3);
        pattern_fill(&feed.filter, FLAT, levels[index][1], 4);
        expect_the_definition(&feed, 100);
    }
}

/* Were the tap flushed to zero, the product would be NaN. */
STREAMING_TEST(an_infinity_survives_a_denormal_tap) {
    Feed feed = feed_open(route, (Signals){.taps = 3, .length = 20, .block = 32});
    buffer_set(&feed.filter, 2, FLT_MIN / 4);
    buffer_set(&feed.input, 5, INFINITY);
    expect_the_definition(&feed, 100);
}

STREAMING_TEST(silence_does_not_hide_a_nan_in_the_filter) {
    Feed feed = feed_open(route, (Signals){.taps = 3, .length = 20, .block = 32});
    pattern_fill(&feed.input, ZEROS, 1, 1);
    buffer_set(&feed.filter, 1, NAN);
    expect_the_definition(&feed, 100);
}
