/* A live stream with a whole signal to feed it, and room for the whole result. */
#ifndef OLACONV_TESTS_STREAMING_FEED_H
#define OLACONV_TESTS_STREAMING_FEED_H

#include "olaconv/streaming.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/random.h"

/* Where a stream runs, and where its samples are. */
typedef struct Route {
    olaconv_backend backend;
    olaconv_memory memory;
    olaconv_instructions instructions;
} Route;

typedef enum Layout { PLANAR, INTERLEAVED, SPREAD_AND_REVERSED, LAYOUTS } Layout;

/* Zero means f32, convolution, one of each count, and the library's block. */
typedef struct Signals {
    olaconv_dtype dtype, filter_dtype;
    int64_t batch, groups, inputs, outputs; /* the last two in one group */
    int64_t taps, length, block;
    bool correlates, conjugates;
    Layout input_layout, filter_layout, output_layout;
} Signals;

typedef struct Feed {
    olaconv_streaming_problem problem;
    olaconv_options options;
    olaconv_weights weights; /* set by feed_start */
    olaconv_streaming *streaming;
    Buffer input, filter, output;
    int64_t done; /* samples of the output */
} Feed;

/* The buffers hold noise, which a test may change before feed_start creates the stream. */
Feed feed_open(Route route, Signals signals);
void feed_start(Feed *feed);
void feed_close(Feed *feed);

olaconv_streaming_info feed_info(const Feed *feed);

/* `count` samples from `first` on, as a tensor and its pointer. */
typedef struct Piece {
    olaconv_tensor tensor;
    void *data;
} Piece;
Piece piece_of(const Buffer *buffer, int64_t first, int64_t count);

/* Each fills the output from feed->done on. */
void feed_process(Feed *feed, int64_t count);
int64_t feed_flush(Feed *feed, int64_t capacity);

/* The rest of the input and then the tail, in pieces of random lengths up to `most`. */
void feed_finish(Feed *feed, int64_t most, uint64_t seed);

/* The one-shot result by the definition, numbered as the output's reals. The caller frees it. */
double *feed_reference(const Feed *feed);

/* Downloads the output, which must be the one-shot result within the verifier's FFT bounds. */
void feed_verify(Feed *feed);

/* Runs `body` on the CPU, and on a GPU from host and from device memory. */
#define STREAMING_TEST(name)                                                                       \
    static void name(Route route);                                                                 \
    Test(cpu_streaming, name) {                                                                    \
        name((Route){.backend = OLACONV_BACKEND_CPU});                                             \
    }                                                                                              \
    Test(cuda_streaming, name) {                                                                   \
        need_backend(OLACONV_BACKEND_CUDA);                                                        \
        name((Route){.backend = OLACONV_BACKEND_CUDA});                                            \
        name((Route){.backend = OLACONV_BACKEND_CUDA, .memory = OLACONV_MEMORY_DEVICE});           \
    }                                                                                              \
    static void name(Route route)

#endif
