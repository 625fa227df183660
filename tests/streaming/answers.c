/* Pieces of any length give the one-shot result. */
#include "runtime/cpu.h"
#include "tests/streaming/feed.h"

static const olaconv_dtype TYPES[][2] = {
    {OLACONV_F32, OLACONV_F32},   {OLACONV_F64, OLACONV_F64}, {OLACONV_C64, OLACONV_C64},
    {OLACONV_C128, OLACONV_C128}, {OLACONV_C64, OLACONV_F32}, {OLACONV_C128, OLACONV_F64},
};

static void check(Route route, Signals signals, int64_t most) {
    Feed feed = feed_open(route, signals);
    feed_start(&feed);
    feed_finish(&feed, most, (uint64_t)signals.taps);
    feed_verify(&feed);
    feed_close(&feed);
}

STREAMING_TEST(the_last_partition_counts) {
    Feed feed = feed_open(route, (Signals){.length = 5, .taps = 9, .block = 4});
    buffer_set_real_parts(&feed.input, (double[]){1, 2, 3, 4, 5});
    buffer_set_real_parts(&feed.filter, (double[]){1, 0, 0, 0, 0, 0, 0, 0, 2});
    feed_start(&feed);
    feed_process(&feed, 4);
    feed_process(&feed, 1);
    cr_assert_eq(feed_flush(&feed, 13), 8); /* more room than there is output */
    buffer_download(&feed.output);
    cr_expect(buffer_gaps_are_intact(&feed.output));
    const double expected[] = {1, 2, 3, 4, 5, 0, 0, 0, 2, 4, 6, 8, 10};
    for (int index = 0; index < LENGTH_OF(expected); index++)
        cr_expect_float_eq(buffer_get(&feed.output, index), expected[index], 1e-5);
    feed_close(&feed);
}

static void check_random_streams(Route route, int64_t count) {
    const int64_t first = setting("OLACONV_TEST_SEED", 1);
    for (int64_t seed = first; seed < first + problem_limit(count); seed++) {
        Random random = {(uint64_t)seed};
        Signals signals = {.dtype = TYPES[seed % LENGTH_OF(TYPES)][0],
                           .filter_dtype = TYPES[seed % LENGTH_OF(TYPES)][1]};
        int64_t *counts[] = {&signals.batch, &signals.groups, &signals.inputs, &signals.outputs};
        int64_t pairs = is_complex(signals.dtype) ? 4 : 1;
        for (int index = 0; index < LENGTH_OF(counts); index++)
            pairs *= *counts[index] = one_in(&random, 2) ? 1 : random_between(&random, 2, 3);
        const int64_t longest = (int64_t)sqrt((double)work_limit() / (double)pairs);
        signals.taps = random_between(&random, 1, one_in(&random, 4) ? 40 : longest);
        signals.length = random_between(&random, 1, longest);
        signals.block = random_between(&random, 1, one_in(&random, 3) ? 300 : 40);
        signals.correlates = one_in(&random, 2);
        signals.conjugates = one_in(&random, 2);
        signals.input_layout = (Layout)random_between(&random, 0, LAYOUTS - 1);
        signals.filter_layout = (Layout)random_between(&random, 0, LAYOUTS - 1);
        signals.output_layout = (Layout)random_between(&random, 0, LAYOUTS - 1);
        check(route, signals, one_in(&random, 2) ? 50 : 400);
    }
}

STREAMING_TEST(random_streams) {
    check_random_streams(route, IS_BRIEF ? 12 : 36);
}

/* The widest set is the automatic one. */
Test(cpu_streaming, narrower_instruction_sets) {
    for (int set = OLACONV_INSTRUCTIONS_PORTABLE; set < OLACONV_INSTRUCTIONS_AVX512; set++) {
        olaconv_options options = OLACONV_OPTIONS_INIT;
        options.instructions = set;
        DeviceFacts facts;
        if (cpu_facts(&options, &facts) == OLACONV_OK)
            check_random_streams((Route){.backend = OLACONV_BACKEND_CPU, .instructions = set}, 6);
    }
}

/* Each level's rings go round more than once, and it has lines enough to be cut into shares. */
STREAMING_TEST(several_levels) {
    const bool is_brief = IS_BRIEF && route.backend == OLACONV_BACKEND_CUDA;
    for (int type = 0; type < (IS_BRIEF ? 3 : 4); type += IS_BRIEF ? 2 : 1) {
        Feed feed = feed_open(route, (Signals){.dtype = TYPES[type][0],
                                               .groups = is_brief ? 1 : 3,
                                               .taps = 5001,
                                               .length = is_brief ? 700 : 7000,
                                               .block = 32});
        feed_start(&feed);
        const olaconv_streaming_info info = feed_info(&feed);
        cr_expect(info.shortest_partition == 32 && info.longest_partition >= 256);
        feed_finish(&feed, 500, 1);
        feed_verify(&feed);
        feed_close(&feed);
    }
}

STREAMING_TEST(filters_round_the_edges_of_partitions) {
    const int64_t taps[] = {1, 2, 31, 32, 33, 64, 65, 511, 512, 513, 1025};
    for (int index = 0; index < LENGTH_OF(taps); index++)
        check(route, (Signals){.taps = taps[index], .length = 97, .block = 1}, 300);
}

/* Each length of transform, and a block beyond the longest. */
STREAMING_TEST(long_blocks) {
    for (int bits = 9; bits <= 16; bits += IS_BRIEF ? 7 : 1) {
        const int64_t block = INT64_C(1) << bits, length = IS_BRIEF ? 600 : 2 * block + 5;
        for (int type = 0; type < 4; type += 3)
            check(route,
                  (Signals){.dtype = TYPES[type][0], .taps = 5, .length = length, .block = block},
                  2 * block);
    }
}

STREAMING_TEST(sums_of_equal_terms_do_not_drift) {
    const Pattern patterns[] = {FLAT, NYQUIST, TONE};
    for (int index = 0; index < (IS_BRIEF ? 1 : LENGTH_OF(patterns)); index++) {
        Feed feed =
            feed_open(route, (Signals){.inputs = 300, .taps = 70, .length = 70, .block = 32});
        pattern_fill(&feed.input, patterns[index], 1, 3);
        pattern_fill(&feed.filter, patterns[index], 1, 4);
        feed_start(&feed);
        feed_finish(&feed, 200, 1);
        feed_verify(&feed);
        feed_close(&feed);
    }
}

STREAMING_TEST(small_and_large_scales) {
    const double scales[][2] = {{1e-30, 1}, {1e30, 1e-30}, {1e-20, 1e20}, {1e15, 1e15}};
    for (int index = 0; index < LENGTH_OF(scales); index++) {
        Feed feed = feed_open(route, (Signals){.taps = 200, .length = 200, .block = 64});
        pattern_fill(&feed.input, NOISE, scales[index][0], 3);
        pattern_fill(&feed.filter, NOISE, scales[index][1], 4);
        feed_start(&feed);
        feed_finish(&feed, 200, 1);
        feed_verify(&feed);
        feed_close(&feed);
    }
}
