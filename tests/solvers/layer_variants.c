/* Variants that small random problems seldom reach: each kind, on shapes that cross its seams. */
#include "tests/support/generator.h"

#include <math.h>

typedef struct Case {
    const char *word; /* in the variant's name */
    Shape shape;
} Case;

#define F16 .dtype = OLACONV_F16
#define BF16 .dtype = OLACONV_BF16
#define BIAS(type) .has_bias = true, .bias_dtype = OLACONV_##type

/* Samples and taps that are not finite must reach just the outputs that they do by the definition.
 */
static void check_with_faults(Trial trial, Random *random) {
    for (int round = 0; round < 3; round++) {
        trial.seed = random_bits(random) >> 32;
        trial.misalignment = round == 0 ? 0 : random_between(random, 0, 7);
        cr_assert(trial_open(&trial));
        Buffer *spoilt = round == 1 ? &trial.input : &trial.weights;
        if (round > 0)
            buffer_set(spoilt, random_between(random, 0, buffer_reals(spoilt) - 1), INFINITY);
        if (round == 1)
            buffer_set(spoilt, buffer_reals(spoilt) - 1, NAN);
        trial_run(&trial);
        trial_verify(&trial);
        trial_close(&trial);
    }
}

static void check_cases(const char *solver, const Case *cases, int count) {
    need_backend(OLACONV_BACKEND_CUDA);
    static Variants variants;
    Random random = {(uint64_t)setting("OLACONV_TEST_SEED", 1)};
    for (int i = 0; i < count; i++) {
        Trial trial = trial_of(solver_named(solver), problem_of(cases[i].shape));
        if (cases[i].shape.dtype == OLACONV_BF16 && gpu_at_hand().compute_capability < 80)
            continue;
        trial_list_variants_with(&trial, cases[i].word, &variants);
        for (int turn = 0; turn < problem_limit(IS_BRIEF ? 1 : 6); turn++) {
            trial_force_variant(&trial, random_variant(&variants, &random));
            check_with_faults(trial, &random);
        }
    }
}

Test(cuda_variants, of_bands_along_lines) {
    static const Case cases[] = {
        {"lines", {F16, .size = {2053}, .taps = {4}, .groups = 3, .mode = OLACONV_FULL}},
        {"lines", {BF16, .size = {1024}, .taps = {31}, .batch = 2, .layer = {BIAS(BF16)}}},
        {"lines", {F16, .size = {1100}, .taps = {700}, .mode = OLACONV_CAUSAL}},
        {"lines",
         {BF16, .size = {521}, .taps = {9}, .dilation = {5}, .outputs = 2,
          .boundary = OLACONV_BOUNDARY_MIRROR, .layer.smooth = OLACONV_ACTIVATION_SILU}},
        {"lines", {F16, .size = {5, 70}, .taps = {1, 6}, .step = {2, 1}, .mode = OLACONV_VALID}},
        {"lines+moved", {F16, .size = {90}, .taps = {7}, .groups = 5, .channels_last = true}},
    };
    check_cases("cuda-matrix", cases, LENGTH_OF(cases));
}

Test(cuda_variants, of_bands_on_maps) {
    static const Case cases[] = {
        {"maps", {BF16, .size = {14, 14}, .taps = {27, 27}, .batch = 9, .groups = 2}},
        {"maps16",
         {F16, .size = {7, 7}, .taps = {7, 7}, .batch = 3, .groups = 19, .channels_last = true,
          .layer = {BIAS(F16), .rectifies = true}}},
        {"maps", {F16, .size = {16, 35}, .taps = {3, 13}, .outputs = 2, .mode = OLACONV_FULL}},
        {"maps",
         {BF16, .size = {29, 40}, .taps = {4, 5}, .step = {3, 2}, .dilation = {2, 3}, .groups = 3,
          .mode = OLACONV_VALID, .layer.smooth = OLACONV_ACTIVATION_GELU}},
    };
    check_cases("cuda-matrix", cases, LENGTH_OF(cases));
}

Test(cuda_variants, of_warpgroups_in_parts_or_repacked) {
    static const Case cases[] = {
        {"k",
         {F16, .size = {5, 5}, .taps = {3, 3}, .inputs = 48, .outputs = 26, .channels_last = true,
          .layer = {BIAS(F16), .rectifies = true}}},
        {"k",
         {.size = {19},
          .taps = {11},
          .groups = 2,
          .inputs = 21,
          .outputs = 5,
          .layer = {BIAS(BF16), .smooth = OLACONV_ACTIVATION_SILU}}},
        {"r",
         {BF16, .size = {6, 7}, .taps = {3, 2}, .batch = 2, .groups = 2, .inputs = 13,
          .outputs = 9}},
        {"r",
         {.size = {3, 4, 5},
          .taps = {2, 3, 3},
          .inputs = 6,
          .outputs = 6,
          .step = {1, 2, 1},
          .channels_last = true,
          .boundary = OLACONV_BOUNDARY_WRAP}},
    };
    need_backend(OLACONV_BACKEND_CUDA);
    if (gpu_at_hand().compute_capability != 90)
        cr_skip_test("it needs a Hopper GPU");
    check_cases("cuda-warpgroup", cases, LENGTH_OF(cases));
}

Test(cuda_variants, of_channels_that_are_moved_to_planes) {
    static const Case matrices[] = {
        {"+moved",
         {F16, .size = {13, 20}, .taps = {9, 9}, .batch = 2, .groups = 5, .channels_last = true,
          .layer = {BIAS(F16), .rectifies = true}}},
    };
    static const Case planes[] = {
        {"+moved",
         {BF16, .size = {20, 21}, .taps = {13, 13}, .groups = 3, .channels_last = true,
          .layer.has_bias = true}},
    };
    check_cases("cuda-matrix", matrices, LENGTH_OF(matrices));
    check_cases("cuda-fused-plane", planes, LENGTH_OF(planes));
}
