/* Bad input gets a status and a message that names the cause, and leaves a stream as it was. */
#include "tests/streaming/feed.h"

static const Signals stereo = {.groups = 2, .taps = 40, .length = 50, .block = 32};

/* `change` is a statement that spoils `problem`, `options` or `weights`. */
#define CREATE_REFUSED(change, status, cause)                                                      \
    do {                                                                                           \
        olaconv_streaming_problem problem = feed.problem;                                          \
        olaconv_options options = feed.options;                                                    \
        olaconv_weights weights = feed.weights;                                                    \
        olaconv_streaming *made = feed.streaming;                                                  \
        change;                                                                                    \
        EXPECT_REFUSAL(olaconv_streaming_create(&made, &problem, &options, &weights, NULL),        \
                       OLACONV_ERROR_##status, cause);                                             \
        cr_expect_null(made);                                                                      \
    } while (0)

Test(cpu_streaming, bad_problems) {
    Feed feed = feed_open((Route){.backend = OLACONV_BACKEND_CPU}, stereo);
    feed_start(&feed);
    CREATE_REFUSED(problem.struct_size = 0, INVALID, "OLACONV_STREAMING_PROBLEM_INIT");
    CREATE_REFUSED(problem.operation = 0, INVALID, "problem.operation is 0");
    CREATE_REFUSED(problem.filter.rank = 4, INVALID, "problem.filter.rank is 4");
    CREATE_REFUSED(problem.filter.shape[0] = 0, INVALID, "problem.filter.shape[0] is 0");
    CREATE_REFUSED(problem.filter.shape[1] = 0, INVALID, "problem.filter.shape[1] is 0");
    CREATE_REFUSED(problem.filter.shape[2] = 0, INVALID, "problem.filter.shape[2] is 0");
    CREATE_REFUSED(problem.filter.dtype = OLACONV_F16, UNSUPPORTED, "filter.dtype is f16");
    CREATE_REFUSED(problem.dtype = OLACONV_C128, UNSUPPORTED, "must be the same, or c64");
    CREATE_REFUSED(problem.dtype = -3, INVALID, "problem.dtype is -3");
    CREATE_REFUSED(problem.block = -1, INVALID, "problem.block is -1");
    CREATE_REFUSED(problem.step = -1, INVALID, "problem.step is -1");
    CREATE_REFUSED(problem.changes_filter = 2, INVALID, "problem.changes_filter is 2");
    CREATE_REFUSED(problem.batch = INT64_MAX, INVALID, "problem.batch is 9223372036854775807");
    CREATE_REFUSED(problem.batch = MAX_SIZE, INVALID, "overflow");
    CREATE_REFUSED(problem.batch = MAX_SIZE / 2, OUT_OF_MEMORY, "needs more than");
    CREATE_REFUSED(problem.groups = 3, INVALID, "multiple of problem.groups, 3");
    CREATE_REFUSED(problem.conjugate = 2, INVALID, "problem.conjugate is 2");
    CREATE_REFUSED(problem.memory = 2, INVALID, "problem.memory is 2");
    CREATE_REFUSED(problem.memory = OLACONV_MEMORY_DEVICE, INVALID, "asks for the CPU");
    CREATE_REFUSED(options.algorithm = OLACONV_ALGORITHM_DIRECT, UNSUPPORTED, "options.algorithm");
    CREATE_REFUSED(options.solver = "cpu-generic", UNSUPPORTED, "options.solver");
    CREATE_REFUSED(options.threads = -1, INVALID, "options.threads is -1");
    CREATE_REFUSED(weights.struct_size = 0, INVALID, "OLACONV_WEIGHTS_INIT");
    CREATE_REFUSED(weights.values = NULL, INVALID, "weights.values is NULL");
    CREATE_REFUSED(weights.values = (const char *)weights.values + 1, INVALID, "must be aligned");
    CREATE_REFUSED(weights.bias = weights.values, UNSUPPORTED, "weights.bias is set");
    CREATE_REFUSED(weights.scales = weights.values, UNSUPPORTED, "weights.scales is set");

    olaconv_streaming *made;
    olaconv_streaming_info info = {0};
    const olaconv_status invalid = OLACONV_ERROR_INVALID;
    EXPECT_REFUSAL(olaconv_streaming_create(NULL, NULL, NULL, NULL, NULL), invalid, "streaming is");
    EXPECT_REFUSAL(olaconv_streaming_create(&made, NULL, NULL, NULL, NULL), invalid, "problem is");
    EXPECT_REFUSAL(olaconv_streaming_process(NULL, NULL, NULL, NULL, NULL, NULL), invalid,
                   "streaming is");
    EXPECT_REFUSAL(olaconv_streaming_flush(NULL, NULL, NULL, NULL, NULL), invalid, "streaming is");
    EXPECT_REFUSAL(olaconv_streaming_reset(NULL), invalid, "streaming is");
    EXPECT_REFUSAL(olaconv_streaming_query(NULL, &info), invalid, "streaming is");
    EXPECT_REFUSAL(olaconv_streaming_query(feed.streaming, &info), invalid, "info.struct_size");
    olaconv_streaming_destroy(NULL);
    feed_close(&feed);
}

/* `change` is a statement that spoils `input` or `output`. */
#define PROCESS_REFUSED(change, cause)                                                             \
    do {                                                                                           \
        Piece input = piece_of(&feed.input, 10, 20), output = piece_of(&feed.output, 10, 20);      \
        change;                                                                                    \
        EXPECT_REFUSAL(olaconv_streaming_process(feed.streaming, &input.tensor, input.data,        \
                                                 &output.tensor, output.data, NULL),               \
                       OLACONV_ERROR_INVALID, cause);                                              \
    } while (0)

STREAMING_TEST(bad_calls) {
    Feed feed = feed_open(route, stereo);
    feed_start(&feed);
    feed_process(&feed, 10);
    buffer_download(&feed.output);

    PROCESS_REFUSED(input.tensor.rank = 4, "input_tensor.rank is 4");
    PROCESS_REFUSED(input.tensor.dtype = OLACONV_F64, "input_tensor.dtype is f64");
    PROCESS_REFUSED(input.tensor.shape[0] = 2, "input_tensor.shape[0] is 2");
    PROCESS_REFUSED(input.tensor.shape[1] = 1, "input_tensor.shape[1] is 1");
    PROCESS_REFUSED(input.tensor.shape[2] = -1, "input_tensor.shape[2] is -1");
    PROCESS_REFUSED(output.tensor.shape[1] = 1, "output_tensor.shape[1] is 1");
    PROCESS_REFUSED(output.tensor.shape[2] = 21, "output_tensor.shape[2] is 21");
    PROCESS_REFUSED(output.tensor.stride[1] = 19, "overlaps itself");
    PROCESS_REFUSED(input.data = NULL, "input is NULL");
    PROCESS_REFUSED(output.data = NULL, "output is NULL");
    PROCESS_REFUSED(input.data = (char *)input.data + 1, "must be aligned");
    PROCESS_REFUSED(input.data = output.data, "output overlaps input");
    PROCESS_REFUSED(input = piece_of(&feed.output, 11, 20), "output overlaps input");
    if (route.backend == OLACONV_BACKEND_CUDA) {
        const bool is_host = route.memory == OLACONV_MEMORY_HOST;
        Buffer elsewhere = buffer_create(&feed.input.tensor, is_host ? 0 : NO_DEVICE, GUARD_ZONES);
        PROCESS_REFUSED(input.data = buffer_data(&elsewhere), "but problem.memory is");
        buffer_destroy(&elsewhere);
    }
    int64_t written = 7;
    EXPECT_REFUSAL(olaconv_streaming_flush(feed.streaming, NULL, NULL, &written, NULL),
                   OLACONV_ERROR_INVALID, "output_tensor is NULL");
    cr_expect(written == 7 && buffer_is_unchanged(&feed.output), "a refused call wrote");

    feed_finish(&feed, 20, 1);
    feed_verify(&feed);
    feed_close(&feed);
}
