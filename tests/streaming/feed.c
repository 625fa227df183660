#include "tests/streaming/feed.h"

#include "olaconv/verify.h"

#include <inttypes.h>
#include <stdlib.h>

static Buffer open_buffer(olaconv_dtype dtype, const int64_t shape[3], Layout layout, int device) {
    olaconv_tensor tensor = olaconv_packed(dtype, 3, shape);
    if (layout == INTERLEAVED) {
        tensor.stride[1] = 1;
        tensor.stride[2] = shape[1];
    } else if (layout == SPREAD_AND_REVERSED) {
        tensor.stride[2] = -2;
        tensor.stride[0] = 2 * shape[2] + 1;
        tensor.stride[1] = -(tensor.stride[0] * shape[0] + 3);
    }
    return buffer_create(&tensor, device, GUARD_ZONES);
}

Feed feed_open(Route route, Signals signals) {
    const olaconv_dtype dtype = signals.dtype ? signals.dtype : OLACONV_F32;
    const int64_t batch = larger(signals.batch, 1), groups = larger(signals.groups, 1);
    const int64_t inputs = larger(signals.inputs, 1), outputs = groups * larger(signals.outputs, 1);
    const int device = route.memory == OLACONV_MEMORY_DEVICE ? 0 : NO_DEVICE;
    Feed feed = {
        .problem = OLACONV_STREAMING_PROBLEM_INIT,
        .options = OLACONV_OPTIONS_INIT,
        .input = open_buffer(dtype, (int64_t[]){batch, groups * inputs, signals.length},
                             signals.input_layout, device),
        .filter =
            open_buffer(signals.filter_dtype ? signals.filter_dtype : dtype,
                        (int64_t[]){outputs, inputs, signals.taps}, signals.filter_layout, device),
        .output = open_buffer(dtype, (int64_t[]){batch, outputs, signals.length + signals.taps - 1},
                              signals.output_layout, device),
    };
    feed.problem.operation = signals.correlates ? OLACONV_CORRELATE : OLACONV_CONVOLVE;
    feed.problem.filter = feed.filter.tensor;
    feed.problem.block = signals.block;
    feed.problem.batch = signals.batch;
    feed.problem.groups = signals.groups;
    feed.problem.dtype = signals.filter_dtype ? dtype : 0;
    feed.problem.conjugate = signals.conjugates;
    feed.problem.memory = route.memory;
    feed.options.backend = route.backend;
    feed.options.instructions = route.instructions;
    pattern_fill(&feed.input, NOISE, 1, 1);
    pattern_fill(&feed.filter, NOISE, 1, 2);
    return feed;
}

void feed_start(Feed *feed) {
    buffer_upload(&feed->input);
    buffer_upload(&feed->filter);
    buffer_upload(&feed->output);
    feed->weights = (olaconv_weights)OLACONV_WEIGHTS_INIT;
    feed->weights.values = buffer_data(&feed->filter);
    ASSERT_OK(olaconv_streaming_create(&feed->streaming, &feed->problem, &feed->options,
                                       &feed->weights, NULL));
}

void feed_close(Feed *feed) {
    olaconv_streaming_destroy(feed->streaming);
    buffer_destroy(&feed->input);
    buffer_destroy(&feed->filter);
    buffer_destroy(&feed->output);
}

olaconv_streaming_info feed_info(const Feed *feed) {
    olaconv_streaming_info info = OLACONV_STREAMING_INFO_INIT;
    ASSERT_OK(olaconv_streaming_query(feed->streaming, &info));
    return info;
}

Piece piece_of(const Buffer *buffer, int64_t first, int64_t count) {
    const olaconv_tensor *whole = &buffer->tensor;
    Piece piece = {*whole, (char *)buffer_data(buffer) +
                               first * whole->stride[2] * element_bytes(whole->dtype)};
    piece.tensor.shape[2] = count;
    return piece;
}

void feed_process(Feed *feed, int64_t count) {
    const Piece input = piece_of(&feed->input, feed->done, count);
    const Piece output = piece_of(&feed->output, feed->done, count);
    ASSERT_OK(olaconv_streaming_process(feed->streaming, &input.tensor, input.data, &output.tensor,
                                        output.data, NULL));
    feed->done += count;
}

int64_t feed_flush(Feed *feed, int64_t capacity) {
    const Piece output = piece_of(&feed->output, feed->done, capacity);
    int64_t written = -1;
    ASSERT_OK(
        olaconv_streaming_flush(feed->streaming, &output.tensor, output.data, &written, NULL));
    feed->done += written;
    return written;
}

static int64_t next_count(Random *random, int64_t left, int64_t most) {
    return smaller(left, random_between(random, 0, one_in(random, 4) ? 1 : most));
}

void feed_finish(Feed *feed, int64_t most, uint64_t seed) {
    Random random = {seed};
    const int64_t length = feed->input.tensor.shape[2], total = feed->output.tensor.shape[2];
    while (feed->done < length)
        feed_process(feed, next_count(&random, length - feed->done, most));
    while (feed->done < total) {
        cr_assert_eq(feed_info(feed).pending, total - feed->done);
        const int64_t capacity = next_count(&random, total - feed->done, most);
        cr_assert_eq(feed_flush(feed, capacity), capacity);
    }
    cr_assert_eq(feed_flush(feed, 0), 0);
}

static const void *image_of(const Buffer *buffer) {
    return buffer->image + buffer->origin;
}

static olaconv_problem whole_problem(const Feed *feed) {
    olaconv_problem whole = OLACONV_PROBLEM_INIT;
    whole.operation = feed->problem.operation;
    whole.input = feed->input.tensor;
    whole.filter = feed->filter.tensor;
    whole.groups = feed->problem.groups;
    whole.conjugate = feed->problem.conjugate;
    ASSERT_OK(olaconv_set_mode(&whole, OLACONV_FULL));
    whole.output = feed->output.tensor;
    return whole;
}

double *feed_reference(const Feed *feed) {
    const olaconv_problem whole = whole_problem(feed);
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = image_of(&feed->filter);
    double *reals = malloc((size_t)buffer_reals(&feed->output) * sizeof *reals);
    cr_assert_not_null(reals);
    ASSERT_OK(olaconv_reference(&whole, image_of(&feed->input), &weights, reals));
    return reals;
}

void feed_verify(Feed *feed) {
    buffer_download(&feed->output);
    cr_assert(buffer_gaps_are_intact(&feed->output), "a stream wrote outside its output");
    cr_assert(buffer_is_unchanged(&feed->input), "a stream changed its input");

    const olaconv_problem whole = whole_problem(feed);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = OLACONV_BACKEND_CPU;
    options.algorithm = OLACONV_ALGORITHM_FFT;
    options.non_finite = OLACONV_NON_FINITE_MAY_SPREAD; /* a stream has a bare FFT's bounds */
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = image_of(&feed->filter);
    cr_assert(olaconv_verify(&whole, &options, image_of(&feed->input), &weights,
                             image_of(&feed->output), NULL) == OLACONV_OK,
              "%s, %" PRId64 " samples, %" PRId64 " taps, blocks of %" PRId64 ": %s",
              dtype_name(whole.input.dtype), whole.input.shape[2], whole.filter.shape[2],
              feed->problem.block, olaconv_last_error());
}
