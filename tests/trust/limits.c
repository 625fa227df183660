/* The limits that docs/api.md, planner.md and training.md state. What is just within one is taken,
 * and what is beyond it is refused with the cause. */
#include "src/planner/ranking.h"
#include "src/problem/problem.h"
#include "src/problem/reduce.h"
#include "tests/support/cards.h"
#include "tests/support/trial.h"

typedef struct Limit {
    const char *solver, *cause;
    Shape within, beyond;
} Limit;

/* Fields of a Shape. A filter of two taps spans its dilation and one more. */
#define IMAGE(height, width) .size = {4096, 40000}, .taps = {height, width}
#define MAP(side) .size = {200, 200}, .taps = {side, side}
#define SIGNAL(samples, length) .size = {samples}, .taps = {length}
#define SIGNAL_SPANNING(span) .size = {1 << 26}, .taps = {2}, .dilation = {(span) - 1}
#define LAYER(from, to) .size = {32, 32}, .taps = {3, 3}, .inputs = (from), .outputs = (to)
#define DEPTHWISE(height, width)                                                                   \
    .size = {56, 56}, .taps = {height, width}, .groups = 64, .channels_last = true
#define VOLUME(depth, height, width) .size = {16, 2048, 64}, .taps = {depth, height, width}
#define WRAPPED(side) .size = {side, side}, .taps = {3, 3}, .boundary = OLACONV_BOUNDARY_WRAP
#define STEP(samples) .step = {samples, samples}
#define TYPE(name) .dtype = OLACONV_##name

static const Limit limits[] = {
    {"cpu-short", "128 outputs", {.size = {128}, .taps = {3}}, {.size = {129}, .taps = {3}}},
    {"cpu-tiled", "fit in a tile", {IMAGE(255, 255)}, {.size = {9}, .taps = {INT64_C(1) << 31}}},
    {"cpu-overlap-save", "int8", {LAYER(4, 4)}, {LAYER(4, 4), TYPE(I8)}},
    {"cpu-overlap-save",
     "2^30",
     {.size = {1 << 20}, .taps = {1 << 20}},
     {.size = {9}, .taps = {(1 << 30) + 1}}},
    {"cuda-rolling", "8 taps", {IMAGE(8, 8)}, {IMAGE(8, 9)}},
    {"cuda-rolling", "8 taps", {IMAGE(8, 8)}, {IMAGE(9, 8)}},
    {"cuda-rolling", "256 products", {VOLUME(4, 8, 8)}, {VOLUME(5, 8, 8)}},
    {"cuda-rolling", "step", {IMAGE(3, 3)}, {IMAGE(3, 3), .step = {1, 2}}},
    {"cuda-rolling", "dilation", {IMAGE(3, 3)}, {IMAGE(3, 3), .dilation = {2, 1}}},
    {"cuda-rolling", "f32", {IMAGE(3, 3)}, {IMAGE(3, 3), TYPE(F64)}},
    {"cuda-rolling",
     "2^28",
     {.size = {16000, 16000}, .taps = {3, 3}},
     {.size = {16385, 16385}, .taps = {3, 3}}},
    {"cuda-interleaved", "256 taps", {DEPTHWISE(16, 16)}, {DEPTHWISE(16, 17)}},
    {"cuda-interleaved",
     "step",
     {DEPTHWISE(3, 3), .step = {3, 2}},
     {DEPTHWISE(3, 3), .step = {2, 3}}},
    {"cuda-interleaved", "depthwise", {DEPTHWISE(3, 3)}, {DEPTHWISE(3, 3), .inputs = 2}},
    {"cuda-vectors", "8 taps wide", {IMAGE(32, 8)}, {IMAGE(3, 9)}},
    {"cuda-vectors", "256 taps", {IMAGE(32, 8)}, {IMAGE(33, 8)}},
    {"cuda-vectors", "step", {IMAGE(3, 3), .step = {3, 2}}, {IMAGE(3, 3), .step = {2, 3}}},
    {"cuda-fan", "32 terms", {IMAGE(4, 4), .inputs = 2}, {IMAGE(3, 11)}},
    {"cuda-warpgroup", "f32 and halves", {LAYER(4, 4)}, {LAYER(4, 4), TYPE(F64)}},
    {"cuda-warpgroup", "2^20 terms", {MAP(32), .inputs = 1024}, {MAP(32), .inputs = 1025}},
    {"cuda-strips", "256 products", {IMAGE(16, 16)}, {IMAGE(16, 17)}},
    {"cuda-strips",
     "256 products",
     {IMAGE(256, 256), .is_separable = true},
     {IMAGE(257, 9), .is_separable = true}},
    {"cuda-strips", "9 taps high", {VOLUME(3, 9, 3)}, {VOLUME(3, 10, 3)}},
    {"cuda-strips", "step", {IMAGE(3, 3)}, {IMAGE(3, 3), .step = {1, 2}}},
    {"cuda-strips", "dilation", {IMAGE(3, 3)}, {IMAGE(3, 3), .dilation = {2, 1}}},
    {"cuda-strips", "real", {IMAGE(3, 3), TYPE(F64)}, {IMAGE(3, 3), TYPE(C64)}},
    {"cuda-strips", "depthwise", {DEPTHWISE(3, 3)}, {DEPTHWISE(3, 3), .outputs = 2}},
    {"cuda-strips", "2^28", {SIGNAL(1 << 28, 3)}, {SIGNAL((1 << 28) + 1, 3)}},
    {"cuda-polyphase", "one axis", {IMAGE(9, 1)}, {IMAGE(9, 2)}},
    {"cuda-polyphase",
     "real taps",
     {SIGNAL(9000, 9), TYPE(C64), .real_filter = true},
     {SIGNAL(9000, 9), TYPE(C64)}},
    {"cuda-polyphase", "dilation", {SIGNAL_SPANNING(2)}, {SIGNAL_SPANNING(3)}},
    {"cuda-polyphase",
     "256 periods",
     {SIGNAL(9000, 1024), .step = {4}},
     {SIGNAL(9000, 1025), .step = {4}}},
    {"cuda-polyphase",
     "4,096",
     {SIGNAL(1 << 20, 9), .step = {4096}},
     {SIGNAL(1 << 20, 9), .step = {4097}}},
    {"cuda-polyphase",
     "shared memory",
     {SIGNAL(1 << 20, 2000), .step = {1000}},
     {SIGNAL(1 << 20, 4000), .step = {2000}}},
    {"cuda-tiled", "2^26", {SIGNAL(1 << 20, 1 << 26)}, {SIGNAL(1 << 20, (1 << 26) + 1)}},
    {"cuda-tiled", "2^31", {WRAPPED(40000)}, {WRAPPED(50000)}},
    {"cuda-matrix", "shared memory", {IMAGE(3, 3), STEP(4)}, {IMAGE(3, 3), STEP(31)}},
    {"cuda-matrix", "2^31", {WRAPPED(40000)}, {WRAPPED(50000)}},
    {"cuda-matrix", "only f32", {LAYER(16, 16)}, {LAYER(16, 16), TYPE(C64)}},
    {"cuda-matrix", "shared memory", {IMAGE(31, 31)}, {IMAGE(511, 511)}},
    {"cuda-fused-line", "block", {SIGNAL_SPANNING(32000)}, {SIGNAL_SPANNING(32769)}},
    {"cuda-fused-line",
     "block",
     {SIGNAL_SPANNING(16000), TYPE(C64)},
     {SIGNAL_SPANNING(16385), TYPE(C64)}},
    {"cuda-fused-line",
     "block",
     {SIGNAL_SPANNING(16000), TYPE(F64)},
     {SIGNAL_SPANNING(16385), TYPE(F64)}},
    {"cuda-fused-line", "rows", {IMAGE(1, 9)}, {IMAGE(2, 9)}},
    {"cuda-fused-plane", "block", {IMAGE(120, 120)}, {IMAGE(120, 129)}},
    {"cuda-fused-plane", "planes", {VOLUME(1, 9, 9)}, {VOLUME(2, 9, 9)}},
    {"cuda-fused-plane", "block", {IMAGE(60, 60), TYPE(F64)}, {IMAGE(60, 65), TYPE(F64)}},
    {"cuda-fused-plane", "input channels", {LAYER(1, 4)}, {LAYER(2, 4)}},
    {"cuda-passes", "spans", {IMAGE(2048, 9), STEP(2)}, {IMAGE(2049, 9), STEP(2)}},
    {"cuda-passes", "spans", {IMAGE(4096, 8192)}, {IMAGE(4097, 8192)}},
    {"cuda-passes", "spans", {IMAGE(8192, 4096)}, {IMAGE(8192, 4097)}},
    {"cuda-passes", "spans", {IMAGE(2048, 8192), TYPE(C64)}, {IMAGE(2049, 8192), TYPE(C64)}},
    {"cuda-passes", "spans", {IMAGE(2048, 2048), TYPE(F64)}, {IMAGE(2049, 2048), TYPE(F64)}},
    {"cuda-passes", "spans", {VOLUME(3, 1024, 3)}, {VOLUME(3, 1025, 3)}},
    {"cuda-passes", "spans", {IMAGE(9, 16384)}, {IMAGE(9, 16385)}},
    {"cuda-passes", "spans", {SIGNAL_SPANNING(1 << 25)}, {SIGNAL_SPANNING((1 << 25) + 1)}},
    {"cuda-passes", "input channels", {LAYER(1, 4)}, {LAYER(2, 4)}},
    {"cuda-mixing", "input channels", {LAYER(2, 4)}, {LAYER(1, 4)}},
    {"cuda-mixing", "input channels", {LAYER(512, 8)}, {LAYER(513, 8)}},
    {"cuda-mixing", "input channels", {LAYER(4096, 9)}, {LAYER(4097, 9)}},
    {"cuda-mixing",
     "across them",
     {VOLUME(3, 3, 3), .inputs = 2},
     {VOLUME(3, 3, 3), .inputs = 2, .step = {2}}},
    {"cuda-mixing", "double", {LAYER(2, 4)}, {LAYER(2, 4), TYPE(F64)}},
    {"cuda-mixing", "block", {IMAGE(100, 100), .inputs = 2}, {IMAGE(145, 145), .inputs = 2}},
    {"cuda-overlap-add", "2^30", {SIGNAL_SPANNING(1 << 30)}, {SIGNAL_SPANNING((1 << 30) + 1)}},
    {"cpu-tiled-gradient", "2^26 taps", {IMAGE(255, 255)}, {.size = {9}, .taps = {(1 << 26) + 1}}},
    {"cpu-fft-gradient", "2^30 taps", {SIGNAL(1 << 20, 1 << 20)}, {.size = {9}, .taps = {1 << 30}}},
    {"cuda-tiled-gradient",
     "16,384",
     {SIGNAL(1 << 20, 3), .step = {16384}},
     {SIGNAL(1 << 20, 3), .step = {16385}}},
    {"cuda-tiled-gradient", "2^30", {SIGNAL(1 << 29, 3)}, {SIGNAL(1 << 30, 3)}},
    {"cuda-matrix-gradient", "only f32", {LAYER(4, 4)}, {LAYER(4, 4), TYPE(F64)}},
    {"cuda-matrix-gradient", "one sum", {IMAGE(1, 2)}, {IMAGE(1, 1)}},
    {"cuda-fused-gradient", "block", {SIGNAL_SPANNING(16384)}, {SIGNAL_SPANNING(16385)}},
    {"cuda-fused-gradient", "block", {MAP(128)}, {MAP(129)}},
    {"cuda-mixing-gradient", "one input channel", {LAYER(2, 4)}, {LAYER(1, 4)}},
    {"cuda-mixing-gradient", "block", {MAP(80), .inputs = 2}, {MAP(81), .inputs = 2}},
    {"cuda-passes-gradient", "steps", {IMAGE(63, 63)}, {IMAGE(63, 63), .step = {1, 2}}},
    {"cuda-passes-gradient", "single precision", {IMAGE(63, 63)}, {IMAGE(63, 63), TYPE(F64)}},
};

/* On the first recorded device of the solver's backend. */
static olaconv_status plan_on_record(const Solver *solver, Shape shape) {
    const DeviceFacts *facts = devices;
    while (facts->backend != solver->backend)
        facts++;
    const olaconv_problem given = problem_of(shape);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.solver = solver->name;
    olaconv_problem problem;
    ASSERT_OK(read_problem(&problem, &given));
    Reduction reduction = reduce_problem(&problem);
    reduction.geometry.is_filter_gradient = solves_filter_gradients(solver);
    Ranking ranking;
    const olaconv_status status = rank_candidates(&ranking, &reduction.geometry, facts, &options);
    ranking_free(&ranking);
    return status;
}

Test(planner, solvers_keep_to_their_stated_limits) {
    for (int i = 0; i < LENGTH_OF(limits); i++) {
        const Solver *solver = solver_named(limits[i].solver);
        if (!solver && LENGTH_OF(devices) == 1) /* a build without CUDA */
            continue;
        cr_assert_not_null(solver, "there is no solver %s", limits[i].solver);
        cr_expect(plan_on_record(solver, limits[i].within) == OLACONV_OK, "limit %d: %s", i,
                  olaconv_last_error());
        const olaconv_status status = plan_on_record(solver, limits[i].beyond);
        cr_expect(status == OLACONV_ERROR_UNSUPPORTED &&
                      strstr(olaconv_last_error(), limits[i].cause),
                  "limit %d, \"%s\" on %s: %s", i, limits[i].cause, solver->name,
                  status == OLACONV_OK ? "it was taken" : olaconv_last_error());
    }
}

Test(refusals, interleaved_views_of_one_array) {
    float samples[16] = {0};
    static const float taps[] = {1, 2, 3};
    olaconv_problem problem = problem_of((Shape){.size = {8}, .taps = {3}});
    problem.input.stride[2] = problem.output.stride[2] = 2;
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = taps;
    EXPECT_REFUSAL(olaconv_convolve(&problem, NULL, samples, &weights, samples + 1),
                   OLACONV_ERROR_INVALID, "output overlaps input");
}

Test(cuda_refusals, complex_data_aligned_only_to_its_parts) {
    need_backend(OLACONV_BACKEND_CUDA);
    Trial trial = trial_of(solver_named("cuda-generic"),
                           problem_of((Shape){.size = {8}, .taps = {3}, TYPE(C64)}));
    cr_assert(trial_open(&trial));
    trial_upload(&trial);
    const float *input = buffer_data(&trial.input);
    EXPECT_REFUSAL(olaconv_execute(trial.plan, trial.filter, input + 1, buffer_data(&trial.output),
                                   NULL, 0, NULL),
                   OLACONV_ERROR_INVALID, "aligned to 8 bytes");
    trial_close(&trial);
}
